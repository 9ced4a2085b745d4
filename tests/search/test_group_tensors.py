"""The inputs and outputs of a plan's groups."""

import json
from itertools import islice

import pytest
from helpers import FIXTURES, ROOT, graph, node, random_document, shaped_document, shipped_documents

import fusecost
from fusecost import Options
from fusecost.features.boundaries import boundaries_of
from fusecost.features.program import program_of
from fusecost.graph.dataflow import dataflow_of
from fusecost.graph.ops.dialect import is_free_view
from fusecost.search import planning

STRATEGIES = pytest.mark.parametrize("options", [Options(), Options(strategy="amend"), Options(recompute=False)])


def check_that_it_runs(loaded, plan):
    """Each group sees only its inputs, and leaves only its outputs."""
    nodes = {each.name: each for each in loaded.nodes}
    base = {}
    for view in filter(is_free_view, loaded.nodes):
        base.update(dict.fromkeys(view.outputs, base.get(view.inputs[0], view.inputs[0])))
    in_memory = loaded.tensors.keys() - {name for each in loaded.nodes for name in each.outputs}
    for group in plan.groups:
        members = [nodes[name] for name in (*group.nodes, *group.recomputed)]
        made = {name for each in members for name in each.outputs}
        read = {base.get(name, name) for each in members for name in each.inputs if name}
        assert sorted(group.inputs) == sorted(read - made)
        assert in_memory.issuperset(group.inputs)
        assert made.issuperset(group.outputs)
        assert in_memory.isdisjoint(group.outputs)
        in_memory.update(group.outputs)
    assert in_memory.issuperset(base.get(name, name) for name in loaded.outputs)


@STRATEGIES
def test_groups_can_be_run_from_their_inputs_and_outputs(options):
    documents = [random_document(seed, 25) for seed in range(15)]
    documents += [shaped_document(seed, 20) for seed in range(15)]
    documents += islice(shipped_documents("inductor-cpu"), 0, None, 40)
    for loaded in map(fusecost.load_graph, documents):
        check_that_it_runs(loaded, fusecost.plan(loaded, options=options))


@STRATEGIES
def test_so_can_those_of_a_module_that_was_already_fused(options):
    loaded = fusecost.load_graph(ROOT / "examples" / "diffuse.hlo")
    check_that_it_runs(loaded, fusecost.plan(loaded, "xla-cpu", options))


def test_a_group_takes_constants_and_what_is_behind_a_view_and_leaves_what_is_used():
    tensors = {"x": [64, 64], "bias": {"shape": [64], "dtype": "float32", "constant": True}}
    nodes = node("t", "aten.t.default", "x"), node("a", "Add", "t", "bias"), node("b", "Sin", "a")
    loaded = graph(tensors, *nodes, node("c", "Relu", "b"), node("y", "aten.t.default", "c"), outputs=["a", "y"])
    [group] = fusecost.plan(loaded, options=Options(force=[["a", "b", "c"]])).to_json()["groups"]
    assert (group["inputs"], group["outputs"]) == (["x", "bias"], ["a", "c"])


def test_a_recomputed_value_is_neither_an_input_nor_an_output():
    nodes = node("shared", "Neg", "x"), node("a", "Relu", "shared"), node("mm", "MatMul", "a", "x")
    loaded = graph({"x": [512, 512]}, *nodes, node("y", "Add", "mm", "shared"))
    first, _, last = fusecost.plan(loaded, options=Options(strategy="amend")).groups
    assert (first.outputs, last.recomputed, set(last.inputs)) == (("a",), ("shared",), {"x", "mm"})


def test_a_plan_stored_without_them_still_opens():
    stored = fusecost.Plan.from_json(json.loads((FIXTURES / "plan-v1.json").read_text()))
    assert {(group.inputs, group.outputs) for group in stored.groups} == {((), ())}


@pytest.mark.parametrize("target", ["inductor-cpu", "xla-cpu"])
def test_the_core_and_the_dataflow_agree_on_what_groups_load_and_store(target):
    for loaded in map(fusecost.load_graph, islice(shipped_documents(target), 0, 60, 12)):
        flow = dataflow_of(loaded)
        for strategy in ("greedy", "amend"):
            groups = planning.search(loaded, fusecost.load_model(target), Options(strategy=strategy)).groups
            loads, stores = boundaries_of(loaded, groups)
            assert loads.names(loaded) == [tuple(flow.loads(group)) for group in groups]
            assert stores.names(loaded) == [tuple(flow.stores(group)) for group in groups]
            assert list(program_of(loaded).packed(groups)) == groups
