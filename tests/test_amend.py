from itertools import islice

import pytest
from helpers import EXAMPLE, dependencies, graph, node, random_document, row, shipped_documents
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
def test_real_graphs_give_loop_free_partitions(target):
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
