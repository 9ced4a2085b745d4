import random
from dataclasses import replace
from itertools import islice

import pytest
from helpers import EXAMPLE, as_candidate, dependencies, graph, node, random_document, row, shipped_documents
from hypothesis import given
from hypothesis import strategies as st

import fusecost
from fusecost.graph.dataflow import dataflow_of

AMEND = fusecost.Options(strategy="amend")
LEAVE = fusecost.Options(strategy="amend", confidence=1)


def marks(plan):
    return {tensor: mark for group in plan.groups for tensor, mark in group.marks.items()}


def test_rotary_tables_are_cut():
    loaded = fusecost.load_graph(EXAMPLE)
    amended, default = fusecost.plan(loaded, options=AMEND), fusecost.plan(loaded, options=LEAVE)
    assert {"sin.out": "cut", "cos.out": "cut"}.items() <= marks(amended).items()
    assert not marks(default)
    assert amended.time_us < default.time_us


@pytest.mark.parametrize(("op", "recomputed"), [("Neg", ("shared",)), ("Atan", ())])
def test_a_cheap_value_is_recomputed_and_a_costly_one_is_not(op, recomputed):
    nodes = node("shared", op, "x"), node("a", "Relu", "shared"), node("mm", "MatMul", "a", "x")
    plan = fusecost.plan(graph({"x": [512, 512]}, *nodes, node("y", "Add", "mm", "shared")), options=AMEND)
    assert plan.groups[-1].recomputed == recomputed
    assert ("shared" in marks(plan)) != bool(recomputed)


@pytest.mark.parametrize(("side", "is_marked"), [(8, True), (8192, False)])
def test_marks_must_matter_to_the_whole_graph(side, is_marked):
    nodes = node("s", "Atan", "x"), node("y", "Add", "s", "b"), node("other", "Tanh", "c")
    loaded = graph({"x": [512], "b": [512, 512], "c": [side, side]}, *nodes)
    assert bool(marks(fusecost.plan(loaded, options=AMEND))) == is_marked


@pytest.mark.parametrize(("threads", "side", "is_marked"), [(1, 3500, True), (2, 8, True), (2, 3500, False)])
def test_on_several_threads_changes_to_a_fused_graph_must_matter_to_the_whole(threads, side, is_marked):
    nodes = node("s", "Atan", "x"), node("y", "Add", "s", "b"), node("other", "Tanh", "c")
    loaded = graph({"x": [512], "b": [512, 512], "c": [side, side]}, *nodes)
    fused = replace(loaded, fused={"first": ("s", "y"), "second": ("other",)}, threads=threads)
    assert bool(marks(fusecost.plan(fused, "xla-cpu", AMEND))) == is_marked


def test_marks_can_be_scored():
    wide = graph({"x": [512], "b": [512, 512]}, node("s", "Atan", "x"), node("y", "Add", "s", "b"))
    inline, cut, lost = fusecost.score(
        wide, [{"nodes": ["s", "y"], "marks": marks} for marks in ({"s": "inline"}, {"s": "cut"}, {"x": "cut"})]
    )
    assert inline.time_us > 3 * cut.time_us
    assert lost.reason.code == "unknown_tensor"
    assert row(wide)["kernels"] == 1
    with pytest.raises(fusecost.InputError, match="'marks'"):
        fusecost.score(wide, [{"nodes": ["s"], "marks": {"s": "snip"}}])


@given(st.integers(0, 10**6), st.sampled_from(["inductor-cpu", "inductor-h200"]))
def test_every_node_has_one_home_and_its_inputs_in_time(seed, model):
    source = random_document(seed, 25)
    dag, computed = dependencies(source), []
    for group in fusecost.plan(fusecost.load_graph(source), model, AMEND).groups:
        assert set(group.recomputed) <= set(computed)
        computed += group.nodes
        assert all(producer in computed for name in group.nodes for producer in dag.predecessors(name))
    assert sorted(computed) == sorted(dag)


@pytest.mark.parametrize("target", ["inductor-cpu", "inductor-h200"])
def test_real_graphs_give_acyclic_partitions(target):
    for source in islice(shipped_documents(target), 0, None, 15):
        loaded = fusecost.load_graph(source)
        groups = fusecost.plan(loaded, target, AMEND).groups
        partition = {"groups": [group.nodes + group.recomputed for group in groups]}
        assert fusecost.score(loaded, [partition], target, fusecost.Options(rules="none"))[0].legal
        assert sorted(name for group in groups for name in group.nodes) == sorted(dataflow_of(loaded).number)


def test_a_service_amends_alike(url):
    loaded = fusecost.load_graph(EXAMPLE)
    with fusecost.Client(url) as client:
        assert client.plan(loaded, AMEND) == fusecost.plan(loaded, options=AMEND)


def amend(loaded, model=None, **options):
    """The plan must be legal as a candidate under the same options, and run in its order."""
    plan = fusecost.plan(loaded, model, fusecost.Options(strategy="amend", **options))
    options.pop("max_memory", None)
    [score] = fusecost.score(loaded, [as_candidate(plan)], model, fusecost.Options(**{"rules": "none"} | options))
    assert score.reason is None
    written = {name for group in plan.groups for name in group.outputs}
    for group in plan.groups:
        assert written.isdisjoint(group.inputs)
        written -= set(group.outputs)
    assert not written
    return plan


def members(plan):
    return [" ".join(group.nodes + group.recomputed) for group in plan.groups]


CHAIN = graph({"x": [512, 512]}, *(node(name, "Neg", before) for before, name in zip("xabc", "abcd")))


@pytest.mark.parametrize(
    ("options", "groups", "cut"),
    [
        ({}, ["a b c d"], ""),
        ({"max_nodes": 4, "horizontal": False}, ["a b c d"], ""),
        ({"max_nodes": 2}, ["a b", "c d"], "b"),
        ({"forbid": [["a", "d"]]}, ["a b c", "d"], "c"),
        ({"forbid": [["b"]]}, ["a", "b", "c d"], "ab"),
    ],
)
def test_limits_are_met_by_cuts(options, groups, cut):
    plan = amend(CHAIN, "inductor-h200", **options)
    assert (members(plan), marks(plan), plan.warnings) == (groups, dict.fromkeys(cut, "cut"), ())


def test_without_recomputing_a_shared_value_is_cut():
    nodes = node("shared", "Neg", "x"), node("a", "Relu", "shared"), node("mm", "MatMul", "a", "x")
    plan = amend(graph({"x": [512, 512]}, *nodes, node("y", "Add", "mm", "shared")), recompute=False)
    assert marks(plan) == {"shared": "cut"}


def test_a_forced_pair_is_not_cut_and_other_marks_stay():
    plan = amend(fusecost.load_graph(EXAMPLE), force=[["sin", "mul_sin"]])
    assert ("sin.out" in marks(plan), "cos.out" in marks(plan)) == (False, True)
    assert any({"sin", "mul_sin"} <= set(group.nodes) for group in plan.groups)


def test_what_no_mark_can_ask_for_is_planned_with_a_warning():
    siblings = graph({"x": [512, 512]}, node("a", "Neg", "x"), node("b", "Relu", "x"), outputs=["a", "b"])
    assert members(amend(siblings)) == ["a b"]
    plan = amend(siblings, forbid=[["a", "b"]])
    assert sorted(members(plan)) == ["a", "b"]
    assert "it would not make 2 groups of this plan by itself" in plan.warnings[0]


def test_a_cap_gives_up_the_marks_that_break_it():
    loaded = graph({"x": [512], "b": [512, 512]}, node("s", "Atan", "x"), node("y", "Add", "s", "b"))
    free = amend(loaded)
    assert marks(free) == marks(amend(loaded, max_memory=free.peak_bytes)) == {"s": "cut"}
    capped = amend(loaded, max_memory=free.peak_bytes - 1)
    assert (marks(capped), members(capped)) == ({}, ["s y"])
    with pytest.raises(fusecost.InputError, match="no plan"):
        amend(loaded, max_memory=capped.peak_bytes - 1, max_nodes=1)


@pytest.mark.parametrize("target", ["inductor-cpu", "inductor-h200", "xla-cpu"])
def test_real_graphs_are_amended_within_any_limits(target):
    rng = random.Random(0)
    sources = list(islice((source for source in shipped_documents(target) if 30 < len(source["nodes"]) < 250), 2))
    assert len(sources) == 2
    for loaded in map(fusecost.load_graph, sources):
        flow = dataflow_of(loaded)
        joined = [group.nodes for group in fusecost.plan(loaded, target).groups if len(group.nodes) > 1]
        for options in (
            {"max_nodes": 4},
            {"max_arguments": 3, "horizontal": False},
            {"recompute": False},
            {"rules": "ascend"},
            {"forbid": [rng.sample(sorted(flow.number), 8)]},
            {"force": rng.sample(joined, min(len(joined), 2))},
        ):
            amend(loaded, target, **options)
        least = fusecost.plan(loaded, target, fusecost.Options(recompute=False)).peak_bytes
        assert amend(loaded, target, max_memory=least).peak_bytes <= least
