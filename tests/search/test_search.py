import random
from itertools import islice

import pytest
from helpers import EXAMPLE, as_candidate, dependencies, graph, node, random_document, shipped_documents
from hypothesis import given
from hypothesis import strategies as st

import fusecost
from fusecost import Options
from fusecost.graph.dataflow import dataflow_of
from fusecost.model.baselines import FuseEverything, FuseNothing

MODEL = fusecost.load_model()


class Counting:
    info, asked = MODEL.info, 0

    def estimate(self, graph, groups):
        self.asked += len(groups)
        return MODEL.estimate(graph, groups)


def groups_of(*arguments, **options):
    return [set(group.nodes) for group in fusecost.plan(*arguments, options=Options(**options)).groups]


@given(st.integers(0, 10**6), st.sampled_from([MODEL, FuseEverything(MODEL.info)]), st.sampled_from(["none", None]))
def test_a_plan_covers_the_graph_in_an_order_that_runs(seed, scorer, rules):
    source = random_document(seed, 25)
    groups, dag = groups_of(fusecost.load_graph(source), scorer, rules=rules), dependencies(source)
    position = {name: index for index, group in enumerate(groups) for name in group}
    assert sorted(name for group in groups for name in group) == sorted(dag)
    assert all(position[producer] <= position[consumer] for producer, consumer in dag.edges)


@pytest.mark.parametrize("target", ["inductor-cpu", "inductor-h200"])
def test_plans_of_real_graphs_are_legal_and_score_as_they_say(target):
    for source in islice(shipped_documents(target), 0, None, 15):
        loaded = fusecost.load_graph(source)
        plan = fusecost.plan(loaded, target)
        [score] = fusecost.score(loaded, [as_candidate(plan)], target)
        assert (score.time_us, score.baseline_us) == pytest.approx((plan.time_us, plan.baseline_us))
        assert plan.time_us < plan.baseline_us or len(plan.groups) == len(dataflow_of(loaded).nodes) < 8
        assert sum(len(group.nodes) for group in plan.groups) == len(dataflow_of(loaded).nodes)
        assert not [warning for warning in plan.warnings if "unknown" in warning]


def test_the_order_of_nodes_in_the_file_does_not_matter():
    source = next(each for each in shipped_documents("inductor-cpu") if each["name"].startswith("bert"))
    shuffled = source | {"nodes": random.Random(0).sample(source["nodes"], len(source["nodes"]))}
    assert fusecost.plan(fusecost.load_graph(shuffled)) == fusecost.plan(fusecost.load_graph(source))


def test_rotary_tables_are_not_recomputed_for_every_head():
    groups = groups_of(fusecost.load_graph(EXAMPLE))
    assert {"sin", "mul_sin"} not in [group & {"sin", "mul_sin"} for group in groups]
    assert any({"mul_cos", "query"} <= group for group in groups)


def test_options():
    siblings = graph({"x": [2**18]}, *(node(name, "Relu", "x") for name in "abcd"), outputs=list("abcd"))
    assert groups_of(siblings, "inductor-h200") == [set("abcd")]
    assert len(groups_of(siblings, "inductor-h200", horizontal=False)) == 4
    assert len(groups_of(siblings, FuseNothing(MODEL.info))) == 4
    assert max(map(len, groups_of(siblings, "inductor-h200", max_nodes=2))) == 2

    def keeps_d_alone(_, nodes):
        return fusecost.Refusal("d", "d runs alone") if "d" in [each.name for each in nodes] else None

    assert {"d"} in groups_of(siblings, "inductor-h200", rules=keeps_d_alone)
    with pytest.raises(fusecost.InputError, match="'strict'"):
        groups_of(siblings, rules="strict")


def test_an_unknown_op_runs_alone_under_any_rules():
    odd = graph({"x": [64], "b": [64]}, node("a", "Relu", "x"), node("b", "Mystery", "a"), node("c", "Relu", "b"))
    plan = fusecost.plan(odd, FuseEverything(MODEL.info), Options(rules="none"))
    assert len(plan.groups) == 3
    assert "'Mystery'" in plan.warnings[0]


def test_odd_but_valid_graphs():
    tensors = {"scalar": [], "none": [0, 4], "flat": {"shape": [8, 4], "dtype": "float32", "strides": [0, 0]}}
    nodes = [
        node("full", "aten.full.default", size=[8, 4], fill_value="-inf", dtype=None),
        node("tail", "aten.slice.Tensor", "flat", dim=0, start=None, end=2**63 - 1),
        node("a", "aten.where.self", "tail", "scalar", "full"),
        node("b", "aten.sum.default", "none"),
    ]
    plan = fusecost.plan(graph(tensors, *nodes, outputs=["a", "b", "scalar"]))
    assert sorted(name for group in plan.groups for name in group.nodes) == ["a", "b", "full"]
    assert all(group.time_us > 0 for group in plan.groups)
    assert fusecost.plan(graph({"x": [1]}, outputs=["x"])).groups == ()


def asked_for(tensors, nodes):
    scorer = Counting()
    fusecost.plan(graph(tensors, *nodes), scorer)
    return scorer.asked


def test_repeated_layers_are_free():
    def layers(count):
        steps = [("MatMul", "w"), ("Add", "w"), ("Softmax",), ("Tanh",)] * count
        return [node(f"n{index + 1}", op, f"n{index}", *rest) for index, (op, *rest) in enumerate(steps)]

    tensors = {"n0": [256, 256], "w": [256, 256]}
    assert asked_for(tensors, layers(100)) == asked_for(tensors, layers(4))


def test_a_tensor_with_many_readers_costs_linear_work():
    def asked(readers):
        tensors = {"x": [4096, 1]} | {f"w{index}": [index + 2] for index in range(readers)}
        return asked_for(
            tensors, [node("hub", "Relu", "x"), *(node(f"n{w}", "Mul", "hub", w) for w in list(tensors)[1:])]
        )

    assert asked(400) < 6 * asked(100)


def test_a_very_wide_node_is_scored_only_so_often():
    tensors = {f"x{index}": [64, index + 1] for index in range(300)}
    pieces = [node(f"r{name}", "Relu", name) for name in tensors]
    assert asked_for(tensors, [*pieces, node("y", "Concat", *(piece["name"] for piece in pieces), axis=1)]) < 420
