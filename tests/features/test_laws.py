"""What must hold of any group and any plan, for every compiler. The graphs are random, and seeded."""

import json
import random
from functools import cache
from itertools import pairwise, product

import pytest
from helpers import as_candidate, document, graph, node, row, shaped_document, shipped_documents
from hlo_files import OPTIMISED

import fusecost
from fusecost import Options
from fusecost.compilers.inductor import default_fusion
from fusecost.graph.cycles import cycle_through_outside
from fusecost.graph.dataflow import Group, dataflow_of
from fusecost.graph.ops.kinds import Category
from fusecost.model.targets.registry import built_in_compilers
from fusecost.report.diff_view import diff_view
from fusecost.report.plan_diff import diff_from_named, named_in
from fusecost.search import planning
from fusecost.search.refining import own_fusion

# The rows of flex-deployer say nothing of a group's results.
COMPILERS = [each.name for each in built_in_compilers() if each.name != "flex-deployer"]
MODELS = ["inductor-cpu", "inductor-h200", "ascend", "xla-cpu"]


def grown(rng, name, shapes):
    """A node that uses all of each input, and its result's shape."""
    x = rng.choice(list(shapes)[-4:])
    rows, columns = shapes[x]
    alike = [other for other, shape in shapes.items() if shape == shapes[x]]
    y, z = rng.choices(alike, k=2)
    return rng.choice(
        [
            (node(name, "aten.exp.default", x), (rows, columns)),
            (node(name, "aten.add.Tensor", x, y), (rows, columns)),
            (node(name, "aten.cat.default", x, y, dim=0), (2 * rows, columns)),
            (node(name, "aten.cat.default", x, y, z, dim=1), (rows, 3 * columns)),
            (node(name, "aten.cat.default", x, dim=1), (rows, columns)),
            (node(name, "aten.sum.dim_IntList", x, dim=[1], keepdim=True), (rows, 1)),
            (node(name, "aten.cumsum.default", x, dim=0), (rows, columns)),
            (node(name, "aten.constant_pad_nd.default", x, pad=[1, 2]), (rows, columns + 3)),
            (node(name, "aten.flip.default", x, dims=[0]), (rows, columns)),
            (node(name, "aten.repeat.default", x, repeats=[2, 1]), (2 * rows, columns)),
            (node(name, "aten.native_dropout.default", x, p=0.1), (rows, columns)),
            (node(name, "aten._foreach_mul.List", x, y), (rows, columns)),
            (node(name, "Softmax", x), (rows, columns)),
            (node(name, "Transpose", x), (columns, rows)),
            (node(name, "Reshape", x, shape=[columns, rows]), (columns, rows)),
            (node(name, "Identity", x), (rows, columns)),
        ]
    )


def layout_document(seed):
    rng, shapes, nodes = random.Random(seed), {"x": (48, 40), "y": (48, 40)}, []
    for index in range(rng.randint(2, 7)):
        made, shape = grown(rng, f"n{index}", shapes)
        nodes.append(made)
        shapes[made["name"]] = shape
    return document({"x": [48, 40], "y": [48, 40]}, *nodes, outputs=sorted({rng.choice(nodes)["name"], made["name"]}))


def only_relabels(loaded, made):
    is_vector = 1 in loaded.tensors[made.outputs[0]].shape
    return made.op in ("Reshape", "Identity") or (made.op == "Transpose" and is_vector)


def memory_of(loaded, group, name):
    """The tensor whose memory a result may share, since relabelling moves nothing."""
    flow = dataflow_of(loaded)
    while (writer := flow.writer.get(name)) in group.nodes and only_relabels(loaded, flow.nodes[writer]):
        name = flow.reads[writer][0]
    return name


@pytest.mark.parametrize("compiler", COMPILERS)
def test_a_group_writes_its_outputs_and_reads_its_inputs(compiler):
    for seed in range(400):
        loaded = fusecost.load_graph(layout_document(seed))
        flow = dataflow_of(loaded)
        count = len(flow.nodes)
        for group in (Group(tuple(range(start, end))) for end in range(1, count + 1) for start in range(end)):
            if cycle_through_outside(flow, group.nodes):
                continue
            results = {memory_of(loaded, group, name) for name in flow.stores(group)}
            written = {name for name in results if flow.writer.get(name) in group.nodes}
            working = [number for number in group.nodes if not only_relabels(loaded, flow.nodes[number])]
            used = {memory_of(loaded, group, name) for number in working for name in flow.reads[number]}
            features = row(loaded, [flow.nodes[number].name for number in group.nodes], compiler)
            features["bytes.written"] += features["bytes.overwritten"]
            for column, names in (("bytes.written", written), ("bytes.read", used.intersection(flow.loads(group)))):
                assert features[column] >= sum(4 * loaded.tensors[name].numel for name in names), (seed, group, column)


@pytest.mark.parametrize("model", MODELS)
def test_nested_concatenations_cost_at_least_a_copy_of_their_result(model):
    names = ["x", *(f"c{depth}" for depth in range(10))]
    joins = [node(name, "aten.cat.default", before, before) for before, name in pairwise(names)]
    copy = fusecost.plan(graph({"x": [2**16, 1024]}, node("y", "aten.clone.default", "x")), model)
    assert fusecost.plan(graph({"x": [64, 1024]}, *joins), model).time_us > 0.3 * copy.time_us


X = {"x": [512, 768]}
SPELLINGS = {
    "softmax": (
        [node("y", "Softmax", "x")],
        [
            node("m", "ReduceMax", "x", axes=[1]),
            node("s", "Sub", "x", "m"),
            node("e", "Exp", "s"),
            node("t", "ReduceSum", "e", axes=[1]),
            node("y", "Div", "e", "t"),
        ],
    ),
    "glu": (
        [node("y", "aten.glu.default", "x")],
        [
            node("a", "aten.split.Tensor", "x", split_size=384, dim=1) | {"outputs": ["a", "b"]},
            node("g", "aten.sigmoid.default", "b"),
            node("y", "aten.mul.Tensor", "a", "g"),
        ],
    ),
    "foreach": ([node("y", "aten._foreach_sqrt.default", "x")], [node("y", "Sqrt", "x")]),
    "reversal": ([node("y", "prims.rev.default", "x", dims=[1])], [node("y", "aten.flip.default", "x", dims=[1])]),
    "in place": ([node("y", "aten.relu_.default", "x")], [node("y", "Relu", "x")]),
}


@pytest.mark.parametrize("compiler", COMPILERS)
@pytest.mark.parametrize("work", SPELLINGS)
def test_the_same_work_spelled_two_ways_has_the_same_amounts(work, compiler):
    if (work, compiler) == ("softmax", "xla"):
        pytest.skip("XLA makes three kernels of the op, and a group of its parts is one kernel; their plans agree")
    first, second = (row(graph(X, *nodes), codegen=compiler) for nodes in SPELLINGS[work])
    assert (first["kernels"], first["bytes.read"]) == (second["kernels"], second["bytes.read"])
    assert first["bytes.written"] == pytest.approx(second["bytes.written"], rel=0.01)
    spent = [sum(amount for name, amount in each.items() if name.startswith("work.")) for each in (first, second)]
    assert spent[0] == pytest.approx(spent[1], rel=0.01)


@pytest.mark.parametrize("work", SPELLINGS)
def test_the_same_work_spelled_two_ways_is_planned_for_xla_at_about_the_same_time(work):
    first, second = (fusecost.plan(graph(X, *nodes), "xla-cpu").time_us for nodes in SPELLINGS[work])
    assert 0.5 < first / second < 2


def normalization_backward(size):
    def widened(name):
        return node(f"{name}32", "prims.convert_element_type.default", name, dtype="float32")

    def narrowed(name):
        return node(f"{name}16", "prims.convert_element_type.default", name, dtype="bfloat16")

    tensors = {"g": [size, size], "x": [size, size], "w": [size], "r": {"shape": [size, 1], "dtype": "float32"}}
    nodes = [
        *map(widened, "gxw"),
        node("normal", "aten.mul.Tensor", "x32", "r"),
        node("scaled", "aten.mul.Tensor", "g32", "w32"),
        node("both", "aten.mul.Tensor", "scaled", "normal"),
        node("mean", "aten.mean.dim", "both", dim=[1], keepdim=True),
        node("along", "aten.mul.Tensor", "normal", "mean"),
        node("rest", "aten.sub.Tensor", "scaled", "along"),
        node("dx", "aten.mul.Tensor", "rest", "r"),
        node("each", "aten.mul.Tensor", "g32", "normal"),
        node("dw", "aten.sum.dim_IntList", "each", dim=[0]),
        *map(narrowed, ("dx", "dw")),
    ]
    return document(tensors, *nodes, outputs=["dx16", "dw16"], dtype="bfloat16")


@pytest.mark.parametrize("model", MODELS)
def test_no_strategy_beats_the_default(model):
    others = [Options(strategy="exact"), Options(beam=4), *([Options(strategy="amend")] if "inductor" in model else [])]
    sources = [*map(normalization_backward, (512, 2048, 6144)), *(shaped_document(seed, 9) for seed in range(25))]
    for loaded in map(fusecost.load_graph, [*sources, *map(layout_document, range(25))]):
        plan = fusecost.plan(loaded, model)
        for options in others:
            assert plan.time_us <= 1.001 * fusecost.plan(loaded, model, options).time_us, (loaded.nodes, options)
        [score] = fusecost.score(loaded, [as_candidate(plan)], model)
        assert score.time_us == pytest.approx(plan.time_us)


def skipping_document(seed):
    """Concatenations and overwrites that reach across library calls."""
    rng, nodes, values, overwritten = random.Random(seed), [], ["x", "y"], False
    for name in (f"n{index}" for index in range(rng.randint(6, 14))):
        a, b = rng.choice(values[-3:]), rng.choice(values)
        kind = rng.choice(["mm", "mm", "cat", "cat", "sin", "add", "add", "copy_"])
        if kind == "cat":
            nodes += node(f"{name}c", "aten.cat.default", b, a, dim=1), node(name, "aten.mm.default", f"{name}c", "w")
        elif kind == "copy_" and not overwritten:
            nodes.append(node(name, "aten.copy_.default", "y", a))
            values.remove("y")
            overwritten = True
        elif kind == "sin":
            nodes.append(node(name, "aten.sin.default", b))
        else:
            nodes.append(node(name, "aten.mm.default" if kind == "mm" else "aten.add.Tensor", a, b))
        values.append(name)
    return document({"x": [128, 128], "y": [128, 128], "w": [256, 128]}, *nodes, outputs=values[-2:])


SHIPPED = ("dla34.b16r224cl.bfloat16.forward", "densenet121.b16r224cl.float32.backward", "unet.b2r96.float16.infer")
INDUCTOR = ("inductor-cpu", "inductor-h200")


@cache
def law_graphs():
    shipped = [each for each in shipped_documents("inductor-cpu") if each["name"] in SHIPPED]
    assert len(shipped) == len(SHIPPED)
    return list(map(fusecost.load_graph, [*shipped, *map(skipping_document, range(80))]))


@cache
def outcomes(model, strategy):
    graphs = law_graphs() if model in INDUCTOR else [fusecost.load_graph(OPTIMISED)]
    return [planning.search(each, fusecost.load_model(model), Options(strategy=strategy)) for each in graphs]


def through_json(outcome):
    return named_in(json.loads(json.dumps(outcome.plan.to_json())))


@pytest.mark.parametrize("model", INDUCTOR)
@pytest.mark.parametrize("strategy", ["greedy", "amend"])
def test_a_library_call_has_one_price_under_every_strategy(model, strategy):
    for task, groups, plan in outcomes(model, strategy):
        for group, planned in zip(groups, plan.groups):
            if calls := [number for number in group.nodes if task.flow.ops[number].category is Category.CUBE]:
                assert len(group.nodes) == 1
                assert planned.time_us == pytest.approx(task.times_alone[-1][min(calls)])


@pytest.mark.parametrize("model", [*INDUCTOR, "xla-cpu"])
def test_a_plan_compared_with_itself_is_equal_and_allowed(model):
    for default, amended in zip(outcomes(model, "greedy"), outcomes(model, "amend")):
        for ours, theirs in product((default, amended), repeat=2):
            diff = diff_from_named(ours, through_json(theirs), "theirs")
            assert diff["time_us"] == pytest.approx(theirs.plan.time_us, rel=1e-9)
            assert not any(each["refusal"] for each in diff["differences"])
            assert ours is not theirs or diff["differences"] == []


@pytest.mark.parametrize("model", [*INDUCTOR, "xla-cpu"])
def test_no_default_plan_is_predicted_to_be_slower_than_the_compilers_own(model):
    for outcome in outcomes(model, "greedy"):
        assert outcome.plan.time_us <= (1 + 1e-8) * diff_view(outcome, None)["time_us"]


def test_the_compilers_own_groups_give_way_only_to_what_the_caller_states(monkeypatch):
    """The compiler fuses more nodes than the search would, in a graph that is too large to amend."""
    monkeypatch.setattr(own_fusion, "MAX_NODES", 10)
    names = ["x", *(f"n{at}" for at in range(70))]
    loaded = graph({"x": [2**24]}, *(node(name, "aten.relu.default", before) for before, name in pairwise(names)))
    monkeypatch.setattr("fusecost.search.task.DEFAULT_MAX_NODES", 2)
    own = fusecost.plan(loaded, "inductor-h200", Options(strategy="amend"))
    assert fusecost.plan(loaded, "inductor-h200").time_us <= own.time_us
    assert max(len(group.nodes) for group in fusecost.plan(loaded, "inductor-h200", Options(max_nodes=3)).groups) <= 3


def test_predicting_kernels_takes_no_round_for_each_update_in_place(monkeypatch):
    """Each state is read again after a product, so its update must leave the kernel that computes its new value."""
    inputs, nodes = {"x0": [64, 64], "w": [64, 64]}, []
    for at in range(40):
        inputs[state := f"state{at}"] = [64, 64]
        nodes += [
            node(f"new{at}", "aten.add.Tensor", state, f"x{at}"),
            node(f"product{at}", "aten.mm.default", f"new{at}", "w"),
            node(f"gated{at}", "aten.mul.Tensor", state, f"product{at}"),
            node(f"update{at}", "aten.copy_.default", state, f"new{at}"),
            node(f"x{at + 1}", "aten.mm.default", f"gated{at}", "w"),
        ]
    rounds, needs = [], default_fusion._needs
    monkeypatch.setattr(default_fusion, "_needs", lambda *given: rounds.append(given) or needs(*given))
    fusecost.plan(graph(inputs, *nodes), "inductor-cpu")
    assert 1 < len(rounds) < 5
