"""What is asked about next, and what is concluded, from a few answers of a made-up compiler."""

import pandas as pd
import pytest
from helpers import document, node

import fusecost
from fusecost.graph.dataflow import Group, dataflow_of
from fusecost.measure.choosing.by_committee import ByCommittee
from fusecost.search.legality.makeup import Makeup
from fusecost.search.legality.rule_files import rules_from_settings
from fusecost.sklearn import Featurizer, Regressor
from fusecost.training.dataset import Refused, Timing
from fusecost.training.learned_rules import learn_rules


def chain(ops, rows=8):
    nodes = [
        node(f"n{at + 1}", op, f"n{at}", *["w"] * (op in ("MatMul", "Add", "Div"))) for at, op in enumerate(ops.split())
    ]
    return fusecost.load_graph(document({"n0": [rows, 8, 8], "w": [8, 8]}, *nodes))


def whole(graph):
    return Group(tuple(range(len(graph.nodes))))


def built(graph):
    return Timing(graph, whole(graph), 10.0)


def refused(graph):
    return Refused(graph, whole(graph), "no")


def first_choices(graph, timings, refusals, count):
    chooser = ByCommittee([graph])
    for timing in timings:
        chooser.learn_time(timing)
    for refusal in refusals:
        chooser.learn_refusal(refusal)
    choices = list(chooser.choices(30, 1, 60))[:count]
    return [" ".join(dataflow_of(graph).nodes[number].op for number in choice.whole.nodes) for choice in choices]


def test_a_product_that_was_refused_with_much_else_is_still_tried_with_its_epilogue():
    others = ("Relu MatMul", "MatMul Softmax", "MatMul MatMul", "Identity MatMul")
    refusals = [refused(chain(ops, rows)) for ops in others for rows in range(2, 12)]
    assert "MatMul Add" in first_choices(chain("Relu MatMul Add Softmax MatMul"), [], refusals, 2)


def test_a_group_just_past_a_limit_is_asked_about_early():
    timings = [built(chain(ops)) for ops in ("MatMul Add", "Add Add Add Add Relu Exp Exp")]
    graph = chain("Exp Exp MatMul Add Add", rows=64)
    assert "MatMul Add Add" in first_choices(graph, timings, [], 2)


def test_refusals_of_pairs_that_were_never_built_set_no_limit_on_size():
    timings = [built(chain("MatMul Add")), built(chain("Relu Softmax", rows=512))]
    refusals = [refused(chain(ops, rows=64)) for ops in ("MatMul Div", "MatMul Softmax", "Relu MatMul")]
    settings, warnings = learn_rules(timings, refusals)
    larger = chain("MatMul Add", rows=256)
    assert (rules_from_settings(settings)(larger, larger.nodes), warnings) == (None, [])


def test_a_measure_that_alone_explains_the_refusals_becomes_a_limit():
    timings = [built(chain(ops)) for ops in ("Exp Relu Exp Relu", "Exp Exp")]
    settings, warnings = learn_rules(timings, [refused(chain("Exp Exp Exp"))])
    assert (settings["limits"][0]["slow"], warnings) == (2, [])


def test_the_regressor_learns_rules_from_its_timings():
    graphs = [chain(ops, rows) for ops in ("MatMul Add", "Relu") for rows in range(2, 8)]
    timings = pd.DataFrame({"graph": graphs, "nodes": [[each.name for each in graph.nodes] for graph in graphs]})
    rows = Featurizer({"codegen": "generic"}).fit_transform(timings)
    model = Regressor().fit(rows, range(5, 17), timings=timings).model_
    scores = fusecost.score(chain("MatMul Add Exp"), [{"nodes": ["n1", "n2"]}, {"nodes": ["n2", "n3"]}], model)
    assert [score.legal for score in scores] == [True, False]


def test_limits_without_their_base_ask_for_it():
    with pytest.raises(fusecost.InputError, match=r"\[\[limits\]\] needs the base 'listed', not 'ascend'"):
        rules_from_settings({"limits": [{"nodes": 3}]})


@pytest.mark.parametrize(
    ("measure", "amount"),
    {"inputs": 2, "operands": 3, "arguments": 5, "escapes": 1, "shapes": 2, "broadcasts": 1, "dtypes": 2}.items(),
)
def test_a_groups_measures(measure, amount):
    nodes = node("a", "Mul", "x", "two"), node("b", "Add", "a", "y"), node("c", "Less", "b", "y")
    content = document({"x": [8, 1], "y": [8, 4], "two": []}, *nodes) | {"outputs": ["a", "c"]}
    content["tensors"]["two"]["constant"] = True
    graph = fusecost.load_graph(content)
    assert Makeup(graph, whole(graph)).measures[measure] == amount
