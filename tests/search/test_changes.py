"""Kinds of change, and the climber that makes them."""

import random
from dataclasses import replace
from itertools import pairwise
from math import fsum

import pytest
from helpers import (
    ROOT,
    as_candidate,
    dependencies,
    document,
    graph,
    is_acyclic,
    node,
    random_document,
    shaped_document,
)

import fusecost
from fusecost.graph.changes.kinds import Edit
from fusecost.graph.changes.plan import OwnPlan
from fusecost.graph.dataflow import dataflow_of
from fusecost.measure.tuning.results import Machine
from fusecost.measure.tuning.tuner import Offer, Tuner
from fusecost.model.cost_model import unmeasured
from fusecost.readers.graph_json import graph_to_json
from fusecost.report.account import Account, account_lines
from fusecost.search.climbing.steps import Values
from fusecost.search.memory.liveness import frugal_orders
from fusecost.search.own_plan import own_plan
from fusecost.training.dataset import read_dataset

AMEND = fusecost.Options(strategy="amend")


def model_for(codegen):
    model = fusecost.load_model("inductor-cpu")
    return replace(model, target=model.target.stating(codegen=codegen, rules="generic"))


class Scripted:
    """A scorer for a compiler, whose times are a function of the names of a group's nodes and of its marks."""

    def __init__(self, codegen, time_us):
        self.info, self._time_us = model_for(codegen).info, time_us

    def estimate(self, graph, groups):
        nodes = dataflow_of(graph).nodes
        times = [self._time_us({nodes[n].name for n in group.nodes}, dict(group.marks)) for group in groups]
        return [unmeasured(time_us)._replace(basis="measured") for time_us in times]


def marks(plan):
    return {tensor: mark for group in plan.groups for tensor, mark in group.marks.items()}


def members(plan):
    return ["".join(group.nodes) for group in plan.groups]


def test_two_marks_that_each_lose_are_made_together():
    nodes = node("a", "Sin", "x"), node("b", "Erf", "y"), node("c", "Add", "a", "b"), node("d", "Neg", "c")
    loaded = graph({"x": [512, 512], "y": [512, 512]}, *nodes)

    def time_us(names, marks):
        """The sum is slow while either of its operands is inlined into it."""
        is_slow = "c" in names and any(name in names and marks.get(name) != "cut" for name in "ab")
        return 1000 * is_slow + 20 * len(names) + 50 * len(marks)

    assert marks(fusecost.plan(loaded, Scripted("cpp", time_us), AMEND)) == {"a": "cut", "b": "cut"}


def test_a_value_that_the_compiler_stores_can_be_cut():
    nodes = node("sum", "ReduceSum", "x", axes=[1], keepdims=1), node("y", "Div", "x", "sum")
    loaded = graph({"x": [512, 512]}, *nodes)
    own = own_plan(loaded, model_for("cpp").target)
    assert (len(own.at), own.is_stored("sum")) == (1, True)
    scorer = Scripted("cpp", lambda names, marks: 100 if marks.get("sum") == "cut" else 500 * len(names) - 400)
    assert marks(fusecost.plan(loaded, scorer, AMEND)) == {"sum": "cut"}


def test_a_kernel_of_hundreds_of_nodes_is_amended():
    names = ["wide", *(f"n{at}" for at in range(200))]
    chain = (node(name, "Neg", before) for before, name in pairwise(names))
    loaded = graph({"x": [512], "b": [512, 512]}, node("s", "Atan", "x"), node("wide", "Add", "s", "b"), *chain)
    assert max(len(kernel.nodes) for kernel in own_plan(loaded, model_for("cpp").target).at.values()) > 128
    scorer = Scripted("cpp", lambda names, marks: 1000 if {"s", "wide"} <= names and marks.get("s") != "cut" else 100)
    assert marks(fusecost.plan(loaded, scorer, AMEND)) == {"s": "cut"}


def fused_as(*kernels):
    nodes = node("a", "Sin", "x"), node("b", "Neg", "a"), node("c", "Exp", "b"), node("d", "Relu", "c")
    document = graph_to_json(graph({"x": [512, 512]}, *nodes))
    return fusecost.load_graph(document | {"fused": {kernel: list(kernel) for kernel in kernels}})


@pytest.mark.parametrize(
    ("own", "best"),
    [
        (["ab", "cd"], ["abcd"]),  # a merge
        (["abcd"], ["ab", "cd"]),  # a split
        (["ab", "cd"], ["abc", "d"]),  # a move
        (["a", "b", "c", "d"], ["abc", "d"]),  # two merges, of which the first loses
    ],
)
def test_a_compiler_of_whole_partitions_merges_splits_and_moves(own, best):
    def time_us(names, _):
        kernel = "".join(sorted(names))
        return 10 if kernel in best else 100 if kernel in own else 1000

    assert members(fusecost.plan(fused_as(*own), Scripted("generic", time_us), AMEND)) == best


def test_regrouping_keeps_to_the_rules():
    scorer, apart = Scripted("generic", lambda *_: 100), fused_as("a", "b", "c", "d")
    assert members(fusecost.plan(apart, scorer, AMEND)) == ["abcd"]
    assert members(fusecost.plan(apart, scorer, replace(AMEND, forbid=[["b", "c"]]))) == ["ab", "cd"]


@pytest.mark.parametrize("seed", range(25))
def test_no_regrouping_closes_a_cycle(seed):
    """Every merge wins, so only the check for cycles holds the search back."""
    source = random_document(seed, 25)
    first = dataflow_of(fusecost.load_graph(source)).nodes[0].name
    loaded = fusecost.load_graph(source | {"fused": {first: [first]}})
    plan = fusecost.plan(loaded, Scripted("generic", lambda *_: 100), replace(AMEND, max_nodes=4))
    assert len(plan.groups) < len(dataflow_of(loaded).nodes)
    assert is_acyclic(dependencies(source), as_candidate(plan)["groups"])


def assert_can_run(plan):
    flow, written = plan.flow, set()
    for kernel in plan.groups():
        assert all(name in written for name in flow.loads(kernel) if name in flow.writer)
        written.update(flow.stores(kernel))
    assert written >= flow.results & flow.writer.keys()
    assert {number for kernel in plan.groups() for number in kernel.nodes} == set(range(len(flow.nodes)))


@pytest.mark.parametrize("codegen", ["cpp", "xla", "generic"])
def test_any_changes_leave_kernels_that_can_run(codegen):
    rng, target, kinds = random.Random(0), model_for(codegen).target, set()
    for seed in range(12):
        source = ROOT / "examples" / "diffuse.hlo" if codegen == "xla" or seed == 0 else shaped_document(seed, 20)
        loaded = fusecost.load_graph(source)
        if codegen == "generic" and seed:
            groups = fusecost.plan(loaded, options=fusecost.Options(recompute=bool(seed % 2))).groups
            loaded = fusecost.load_graph(source | {"fused": {g.kernel: [*g.nodes, *g.recomputed] for g in groups}})
        plan = own_plan(loaded, target)
        for _ in range(15):
            edits = [edit for place in plan.at for edit in plan.edits_in(place)]
            chosen = {edit.node: edit for edit in rng.sample(edits, min(len(edits), rng.choice([1, 2])))}
            if (change := plan.change(list(chosen.values()))) and plan.make(change):
                kinds.update(edit.name for edit in change.edits)
                assert_can_run(plan)
    assert kinds == {"cut", "inline"} | {"cpp": {"store"}, "xla": {"loop"}, "generic": {"merge", "move"}}[codegen]


def test_a_budget_that_ends_a_climb_leaves_no_slower_plan():
    module = fusecost.load_graph(ROOT / "examples" / "diffuse.hlo")
    plans = [fusecost.plan(module, options=replace(AMEND, budget_steps=steps)) for steps in (0, 10, 10_000)]
    assert [plan.stopped_early for plan in plans] == [True, True, False]
    assert plans[0].baseline_us == pytest.approx(fsum(group.time_us for group in plans[0].groups))
    assert plans[0].time_us >= plans[1].time_us > plans[2].time_us


def test_another_package_adds_a_kind_of_change(outside_compilers, tmp_path, monkeypatch):
    monkeypatch.setenv("FUSECOST_CACHE", str(tmp_path))
    sums = (node(name, "ReduceSum", f"{name}_rows", axes=[1], keepdims=0) for name in ("short", "long"))
    loaded = graph({"short_rows": [4096, 3], "long_rows": [4096, 512]}, *sums, node("y", "Add", "short", "long"))

    predicted = Scripted("unrolling", lambda _, marks: 100 if marks == {"short": "unroll"} else 200)
    assert marks(fusecost.plan(loaded, predicted, AMEND)) == {"short": "unroll"}

    model = model_for("unrolling")
    loaded = replace(loaded, name="sums")
    tuner = Tuner(model, AMEND, 600, Machine("unrolling", "made up", threads=1), setup="")
    result = tuner.tune(loaded, lambda _: Offer(loaded, is_raced=lambda _: True)).result
    assert Values(loaded).marks(result.steps) == {"short": "unroll"}
    assert account_lines(Account("sums", result.steps), loaded)[1].endswith("200.0 us become 150.0, 1.33x, measured")
    [folder] = (tmp_path / "timings").iterdir()
    assert {pair.edits: pair.after.time_us for pair in read_dataset(folder).pairs()[:2]} == {
        (("unroll", "short"),): 150,
        (("unroll", "long"),): 300,
    }


def test_a_split_never_closes_a_cycle_with_a_control_edge():
    late = node("b", "Erf", "y") | {"after": ["a"]}
    fused = document({"x": [512, 512], "y": [512, 512]}, node("a", "Sin", "x"), late, node("c", "Add", "a", "b"))
    loaded = fusecost.load_graph(fused | {"fused": {"k": ["a", "b", "c"]}})
    times = {"abc": 1000, "bc": 1000, "ac": 10, "a": 500, "b": 10, "c": 500}
    plan = fusecost.plan(loaded, Scripted("xla", lambda names, _: times["".join(sorted(names))]), AMEND)
    assert members(plan) in (["abc"], ["a", "b", "c"])


@pytest.mark.parametrize("cap", [None, 4 * 2**20])
def test_kernels_that_each_recompute_both_ends_of_a_control_edge_can_run(cap):
    nodes = [node("a", "Sin", "x"), node("b", "Erf", "a") | {"after": ["a"]}, node("c", "Neg", "b")]
    nodes += [node("d", "Exp", "b"), node("e", "Add", "c", "d"), node("f", "Neg", "e"), node("g", "Neg", "f")]
    kernels = {name: list(name) for name in ("g", "f", "e", "abc", "abd")}
    loaded = fusecost.load_graph(document({"x": [512, 512]}, *nodes) | {"fused": kernels})
    plan = fusecost.plan(loaded, Scripted("xla", lambda *_: 10), replace(AMEND, max_memory=cap))
    assert [group.nodes[-1] for group in plan.groups] == list("cdefg")


def test_a_value_that_many_kernels_recompute_is_not_paired_in_each(monkeypatch):
    nodes = [each for at in range(60) for each in (node(f"a{at}", "Erf", "s"), node(f"b{at}", "Sin", f"a{at}"))]
    fanned = document({"x": [512, 512]}, node("s", "Exp", "x"), *nodes, outputs=[f"b{at}" for at in range(60)])
    loaded = fusecost.load_graph(fanned | {"fused": {f"k{at}": ["s", f"a{at}", f"b{at}"] for at in range(60)}})
    touched, change = [], OwnPlan.change
    monkeypatch.setattr(OwnPlan, "change", lambda *args: touched.extend(OwnPlan.touched(*args)) or change(*args))
    assert not marks(fusecost.plan(loaded, Scripted("xla", lambda *_: 100), AMEND))
    assert 60 < len(touched) < 60 * 60 / 2


def fused_plan(kernels, *nodes, **options):
    loaded = fusecost.load_graph(document({"x": [64, 64]}, *nodes, **options) | {"fused": kernels})
    return own_plan(loaded, model_for("generic").target)


def test_a_split_stays_while_a_library_call_loads_its_value():
    nodes = node("a", "Exp", "x"), node("b", "Sin", "a"), node("c", "Erf", "a"), node("d", "MatMul", "c", "x")
    plan = fused_plan({"k": ["a", "b"], "l": ["a", "c"]}, *nodes, outputs=["b", "d"])
    (split, merge, _), number = plan.kinds, plan.flow.number
    plan.make_all([Edit(split, number["a"])])
    assert plan.change([undoing := Edit(split, number["a"], undoes=True)])
    plan.make_all([Edit(merge, number["c"], number["d"])])
    assert plan.change([undoing]) is None


def test_a_split_never_repeats_an_update_in_place():
    update = node("u", "aten.add_.Tensor", "x", "x")
    plan = fused_plan({"k": ["u", "a", "b"]}, update, node("a", "Sin", "u"), node("b", "Add", "a", "u"))
    assert plan.change([Edit(plan.kinds[0], plan.flow.number["a"])]) is None


def test_an_order_that_saves_memory_waits_for_every_copy_of_a_node():
    nodes = [node("r", "Exp", "x"), node("a", "Sin", "r"), node("b", "ReduceSum", "r", axes=[1])]
    nodes.append(node("w", "ReduceMax", "x", axes=[1]) | {"after": ["r"]})
    plan = fused_plan({"k": ["r", "a"], "l": ["r", "b"]}, *nodes, outputs=["a", "b", "w"])
    assert {order[-1].nodes for order in frugal_orders(plan.graph, plan.groups())} == {(plan.flow.number["w"],)}
