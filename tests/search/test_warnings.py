import json
import re
from itertools import pairwise

import pytest
from helpers import EXAMPLE, FIXTURES, document, graph, node

import fusecost
from fusecost.model.notes import Reason
from fusecost.model.reach import WATCHED
from fusecost.search.warnings import graph_warnings, note_warnings, share_text
from fusecost.support.prose import listed, quoted


def warned(*warnings, sizes=(64, 64)):
    nodes = node("a", "Relu", "x"), node("b", "Relu", "z")
    source = document({"x": [sizes[0]], "z": [sizes[1]]}, *nodes, outputs=["a", "b"])
    return fusecost.load_graph(source | {"warnings": list(warnings)})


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
    loaded = warned("node 'a' is odd", "node 'b' is strange", sizes=sizes)
    assert first in fusecost.plan(loaded, options=fusecost.Options(horizontal=False)).warnings[0]


def test_like_warnings_are_folded():
    guesses = [f"the shape of 't{n}' is assumed to be [{n + 1}, 30]. Set it with --dim t{n}:1=SIZE" for n in range(40)]
    folded = (
        "the shape of 't0' is assumed to be 1 x 30. Set it with --dim t0:1=SIZE; "
        "likewise for the shape of 't1', 't2', 't3', 't4' and 35 more"
    )
    assert graph_warnings(warned(*guesses, "another matter")) == [folded, "another matter"]
    assert folded in fusecost.plan(warned(*guesses)).warnings


def test_every_unknown_op_is_named_in_one_warning():
    names = ["x", *(f"n{n}" for n in range(30))]
    nodes = [node(name, f"Odd{at % 10}", before) for at, (before, name) in enumerate(pairwise(names))]
    [warning] = fusecost.plan(graph({name: [8] for name in names}, *nodes)).warnings
    assert all(f"'Odd{n}'" in warning for n in range(10))
    assert "[" not in warning


@pytest.mark.parametrize(
    ("written", "worded"),
    [
        ("the sizes of ['a', \"b's\", 'c', ...] are guesses", "the sizes of 'a', \"b's\", 'c' and more are guesses"),
        ("the file's ['x:0=8'] is the model's", "the file's 'x:0=8' is the model's"),
        ("'layers[0]' and 'of [1, 2]' stay", "'layers[0]' and 'of [1, 2]' stay"),
        ("an open ['list and 'quote", "an open ['list and 'quote"),
    ],
)
def test_lists_are_put_in_words_and_names_are_left_alone(written, worded):
    assert graph_warnings(warned(written)) == [worded]


def test_no_warning_has_a_columns_name():
    huge = graph({"x": [2**20, 2**14]}, node("y", "ReduceSum", "x", axes=[0]), dtype="uint8")
    plan = fusecost.plan(huge)
    assert len(plan.groups[0].unfamiliar) > 2
    assert "bytes touched" in plan.warnings[0]
    assert not re.search(r"\[|footprint|" + "|".join(re.escape(c) for c in WATCHED if "." in c), plan.warnings[0])


def test_the_notes_of_scores_are_folded_with_the_costliest_first():
    small, large = Reason.UNTIMED.about(["sort", "tanh"]), Reason.UNTIMED.about(["matmul in int8"])
    notes = [(small, 1.0), ("another", 50.0), (large, 60.0), (None, 5.0), (None, None), (small, 1.0)]
    assert note_warnings(notes) == [Reason.UNTIMED.about(["matmul in int8", "sort", "tanh"]), "another"]


def test_prose():
    assert [listed("abcde"[:count], most=3) for count in range(6)] == [
        *("", "a", "a and b", "a, b and c", "a, b, c and d", "a, b, c and 2 more")
    ]
    assert quoted(["a\nb", "c"]) == "'a\\nb' and 'c'"
    assert list(map(share_text, (0, 0.001, 0.5, 0.999, 1))) == ["0%", "under 1%", "50%", "over 99%", "100%"]
