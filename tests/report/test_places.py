"""Where two plans differ."""

from collections import Counter
from math import fsum

import pytest
from helpers import document, node, shipped_documents

import fusecost
from fusecost.report.diff_view import diff_view
from fusecost.report.plan_diff import Named, diff_from_named, named_in
from fusecost.search import planning

DENSENET = "densenet121.b16r224cl.float32.backward"  # 240 of its kernels recompute one constant


def planned(graph, **options):
    return planning.search(graph, fusecost.load_model("inductor-cpu"), fusecost.Options(**options))


def places(outcome, named):
    diff = diff_from_named(outcome, named, "other")
    gains = [each["theirs_us"] - each["ours_us"] for each in diff["differences"]]
    assert fsum(gains) == pytest.approx(diff["time_us"] - outcome.plan.time_us, abs=1e-3)
    return diff["differences"]


@pytest.fixture(scope="module")
def amended():
    source = next(each for each in shipped_documents("inductor-cpu") if each["name"] == DENSENET)
    return planned(fusecost.load_graph(source), strategy="amend")


def test_a_recomputed_constant_joins_no_places(amended):
    found = places(planned(amended.task.graph, budget_steps=0), named_in(amended.plan.to_json()))
    assert len(found) > 100
    assert max(len(each["theirs"]) for each in found) < 10


def test_one_moved_node_is_one_small_place(amended):
    groups, marks = named_in(amended.plan.to_json())
    [(constant, copies)] = Counter(name for names in groups for name in names).most_common(1)
    assert copies > 100
    at = next(at for at, names in enumerate(groups) if constant in names)
    groups[at].remove(amended.plan.groups[at].nodes[-1])
    [place] = places(amended, Named(groups, marks))
    assert (len(place["theirs"]), len(place["ours"])) == (2, 1)


def test_no_work_vanishes_from_a_place_because_one_plan_recomputes_it():
    nodes = [node("s", "Sin", "b"), node("big", "Mul", "x", "s"), node("p", "Neg", "big"), node("q", "Abs", "big")]
    graph = fusecost.load_graph(document({"x": [512, 512], "b": [512]}, *nodes, outputs=["p", "q"]))
    outcome = planned(graph, budget_steps=0, force=[["s", "big"]])
    found = places(outcome, Named([["s"], ["big", "p"], ["big", "q"]]))
    [with_sine] = [each for each in found if ["s"] in each["theirs"]]
    assert len(found) == 2
    assert {name for names in with_sine["theirs"] for name in names} >= {"s", "big"}


def test_a_kernel_that_only_the_other_plan_has_is_a_place_with_a_kernel_to_show():
    outcome = planned(fusecost.load_graph(document({"x": [64, 64]}, node("a", "Neg", "x"), node("b", "Abs", "a"))))
    diff = diff_from_named(outcome, Named([["a", "b"], ["a"]]), "other")
    [place] = diff_view(outcome, diff)["differences"]
    assert (place["ours"], place["theirs"], place["main"]) == ([], [["a"]], 0)


def test_a_mark_is_one_place_however_many_kernels_it_reaches():
    products = [node(f"mul{at}", "Mul", f"x{at}", "sin") for at in range(3)]
    tensors = {"b": [4096]} | {f"x{at}": [512 + at, 4096] for at in range(3)}
    graph = document(tensors, node("sin", "Sin", "b"), *products, outputs=[each["name"] for each in products])
    [place] = diff_view(planned(fusecost.load_graph(graph), strategy="amend"), None)["differences"]
    assert (len(place["theirs"]), list(place["ours_marks"])) == (3, ["sin"])
