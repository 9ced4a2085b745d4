import json
import re
from dataclasses import replace
from itertools import pairwise

import pytest
from helpers import EXAMPLE, FIXTURES, document, graph, node

import fusecost
from fusecost.model.notes import NoteReason
from fusecost.model.scorer import Estimate
from fusecost.model.timed_range import WATCHED
from fusecost.readers.graph_json import graph_to_json
from fusecost.search.warnings import graph_warnings, plan_warnings, share_text
from fusecost.support.diagnostics import Diagnostic
from fusecost.support.prose import listed, quoted


def warned(*warnings, sizes=(64, 64)):
    nodes = node("a", "Relu", "x"), node("b", "Relu", "z")
    source = document({"x": [sizes[0]], "z": [sizes[1]]}, *nodes, outputs=["a", "b"])
    return replace(fusecost.load_graph(source), diagnostics=warnings)


def test_a_plan_says_what_share_of_its_time_is_backed():
    plan = fusecost.plan(fusecost.load_graph(EXAMPLE), "inductor-h200")
    [product] = [group for group in plan.groups if group.nodes == ("project",)]
    assert plan.to_json()["backed_share"] == plan.backed_share == pytest.approx(1 - product.time_us / plan.time_us)
    [warning] = plan.warnings
    assert f"({1 - plan.backed_share:.0%} of the time)" in warning
    assert fusecost.Plan("empty", "", (), ()).backed_share == 1


def test_a_plan_lists_the_nodes_that_were_folded_away():
    source = document({"x": [64]}, node("a", "Relu", "x")) | {"folded": ["shape", "gather"]}
    plan = fusecost.plan(fusecost.load_graph(source))
    assert plan.to_json()["folded"] == ["shape", "gather"]
    assert fusecost.Plan.from_json(json.loads(json.dumps(plan.to_json()))) == plan
    older = fusecost.Plan.from_json(json.loads((FIXTURES / "plan-v1.json").read_text()))
    assert (older.folded, older.groups[0].note) == ((), None)


@pytest.mark.parametrize(("side", "length", "first"), [(4096, 64, "matmul"), (8, 2**26, "'Odd'")])
def test_warnings_are_ranked_by_the_time_that_they_affect(side, length, first):
    tensors = {"x": [side, side], "v": [length], "odd": [length]}
    loaded = graph(tensors, node("mm", "MatMul", "x", "x"), node("odd", "Odd", "v"), outputs=["mm", "odd"])
    warnings = fusecost.plan(loaded, "inductor-h200").warnings
    assert (len(warnings), first in warnings[0]) == (2, True)


@pytest.mark.parametrize(("sizes", "first"), [((2**20, 8), "'a'"), ((8, 2**20), "'b'")])
def test_a_readers_warnings_are_ranked_by_the_nodes_that_they_name(sizes, first):
    loaded = warned(
        Diagnostic("odd", "'a' is odd", ("a",)), Diagnostic("strange", "'b' is strange", ("b",)), sizes=sizes
    )
    assert first in fusecost.plan(loaded, options=fusecost.Options(horizontal=False)).warnings[0]


def test_like_warnings_are_folded():
    guesses = [Diagnostic("guess", f"'t{n}' is a guess", (f"t{n}",), f"Set t{n}") for n in range(40)]
    folded = "'t0' is a guess. Set t0; likewise for 't1', 't2', 't3', 't4' and 35 more"
    others = [Diagnostic("other", "another matter"), Diagnostic("other", "and a third")]
    assert graph_warnings(warned(*guesses, *others)) == [folded, "another matter; and 1 more like it"]
    assert folded in fusecost.plan(warned(*guesses)).warnings


def test_a_stored_graph_keeps_the_codes_and_subjects_of_its_warnings():
    ours = warned(Diagnostic("guess", "a guess", ("a", "b"), "Set it", ("a:0",)), Diagnostic("", "only text"))
    stored = json.loads(json.dumps(graph_to_json(ours)))
    assert stored["warnings"] == ["a guess. Set it", "only text"]
    assert fusecost.load_graph(stored).diagnostics == ours.diagnostics
    assert fusecost.load_graph(stored | {"warnings": ["only text"]}).diagnostics == ours.diagnostics[1:]
    with pytest.raises(fusecost.InputError, match="a diagnostic needs"):
        fusecost.load_graph(stored | {"reader_diagnostics": [{"code": "guess", "message": "", "subjects": "a"}]})


def test_warnings_that_were_stored_as_text_alone_are_kept_whole():
    texts = ["the shape of 't0' is [1, 30]", "the shape of 't1' is [2, 30]"]
    stored = graph_to_json(warned()) | {"warnings": texts}
    assert graph_to_json(fusecost.load_graph(stored)) == stored
    assert fusecost.plan(fusecost.load_graph(stored)).warnings == tuple(texts)


def test_every_unknown_op_is_named_in_one_warning():
    names = ["x", *(f"n{n}" for n in range(30))]
    nodes = [node(name, f"Odd{at % 10}", before) for at, (before, name) in enumerate(pairwise(names))]
    [warning] = fusecost.plan(graph({name: [8] for name in names}, *nodes)).warnings
    assert all(f"'Odd{n}'" in warning for n in range(10))
    assert "[" not in warning


def test_no_warning_has_a_columns_name():
    huge = graph({"x": [2**20, 2**14]}, node("y", "ReduceSum", "x", axes=[0]), dtype="uint8")
    plan = fusecost.plan(huge)
    assert len(plan.groups[0].unfamiliar) > 2
    assert "bytes touched" in plan.warnings[0]
    assert not re.search(r"\[|footprint|" + "|".join(re.escape(c) for c in WATCHED if "." in c), plan.warnings[0])


def test_the_notes_of_estimates_are_folded_with_the_costliest_first():
    small, large = NoteReason.UNTIMED.about(["sort", "tanh"]), NoteReason.UNTIMED.about(["gathers, and scatters"])
    notes = [(small, 1.0), (Diagnostic("", "another"), 30.0), (large, 60.0), (None, 8.0), (small, 1.0)]
    estimates = [Estimate(time_us, 0, 0, "analytical", note=note) for note, time_us in notes]
    assert plan_warnings(warned(), [], estimates) == [
        "the model has no timings of gathers, and scatters, sort and tanh; the cost is a guess (62% of the time)",
        "another (30% of the time)",
    ]


def test_prose():
    assert [listed("abcde"[:count], most=3) for count in range(6)] == [
        *("", "a", "a and b", "a, b and c", "a, b, c and d", "a, b, c and 2 more")
    ]
    assert quoted(["a\nb", "c"]) == "'a\\nb' and 'c'"
    assert list(map(share_text, (0, 0.001, 0.5, 0.999, 1))) == ["0%", "under 1%", "50%", "over 99%", "100%"]
