"""A reason must be true of the kernels that it is given for."""

import re

import numpy as np
import pytest
from helpers import EXAMPLE

import fusecost
from fusecost.features import schema
from fusecost.features.descriptions import DESCRIPTIONS
from fusecost.graph.dataflow import Group, dataflow_of
from fusecost.model.targets.registry import built_in_compilers
from fusecost.report.reasons import column_text, reasons

HLO = EXAMPLE.with_name("diffuse.hlo")


def test_every_column_has_words_of_its_own():
    assert DESCRIPTIONS.keys() == set(schema.COLUMNS)
    assert len({each.words for each in DESCRIPTIONS.values()}) == len(schema.COLUMNS)
    assert all(DESCRIPTIONS[term].adds_up and DESCRIPTIONS[term].topic for term in schema.TERMS)


@pytest.mark.parametrize(
    ("amounts", "hurts", "sentence"),
    [
        ([1, 1, 3], True, "it has more {}"),
        ([0, 0, 3], True, "it adds {}"),
        ([2, 2, 3], False, "it has fewer {}"),
        ([2, 0, 0], False, "it has no {}"),
        ([2, 2, 3], True, "it has fewer {}, which the model counts against it"),
    ],
)
def test_the_sentence_on_any_column_follows_its_amounts(amounts, hurts, sentence):
    figures = f"{{}} is {amounts[2]}, against {amounts[0]} and {amounts[1]} apart"
    for compiler in built_in_compilers():
        assert compiler.column_words.keys() <= DESCRIPTIONS.keys()
        for column, (_, words, adds_up) in DESCRIPTIONS.items():
            expected = (sentence if adds_up else figures).format(compiler.column_words.get(column, words))
            assert column_text(compiler, column, np.array(amounts, np.float32), hurts) == expected


@pytest.mark.parametrize("name", ["inductor-cpu", "inductor-h200", "xla-cpu", "ascend"])
def test_a_reason_names_only_what_fusing_changes(name):
    model, graph, judged = fusecost.load_model(name), fusecost.load_graph(HLO if name == "xla-cpu" else EXAMPLE), 0
    flow = dataflow_of(graph)
    for pair in ((producer, reader) for reader, producers in enumerate(flow.producers) for producer in producers):
        if flow.library_calls.isdisjoint(pair) and flow.runs_of(pair[:1]) == flow.runs_of(pair):
            groups = [Group(pair[:1]), Group(pair[1:]), Group(pair)]
            rows, estimates = model.target.featurize(graph, groups), model.estimate(graph, groups)
            for reason in reasons(graph, model, groups, estimates, with_trees=True):
                for column in reason["features"]:
                    first, second, fused = rows[:, schema.COLUMN_INDEX[column]]
                    assert (first + second != fused) if DESCRIPTIONS[column].adds_up else not first == second == fused
                assert "reduc" not in reason["text"] or "mean" in flow.names(pair)
                judged += 1
    assert judged > 5


def test_a_stencil_is_not_blamed_on_reductions():
    answer = fusecost.explain(fusecost.load_graph(HLO), "%tanh.2", "add.2")
    assert answer["nodes"] == ["tanh.2", "multiply_add_fusion"]
    said = "; ".join(reason["text"] for reason in answer["reasons"])
    assert "reduc" not in said
    assert re.search("tanh.2 would be evaluated 2 times per element, and it adds .*scalar", said)
