"""What must hold of any group and any plan, for every compiler. The graphs are random, and seeded."""

import random
from itertools import pairwise

import pytest
from helpers import as_candidate, document, graph, node, row, shaped_document

import fusecost
from fusecost import Options
from fusecost.graph.dataflow import Group, dataflow_of
from fusecost.search.legality.loops import loop_through_outside
from fusecost.targets.registry import built_in_compilers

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
            if loop_through_outside(flow, group.nodes):
                continue
            results = {memory_of(loaded, group, name) for name in flow.stores(group)}
            written = {name for name in results if flow.writer.get(name) in group.nodes}
            working = [number for number in group.nodes if not only_relabels(loaded, flow.nodes[number])]
            used = {memory_of(loaded, group, name) for number in working for name in flow.reads[number]}
            features = row(loaded, [flow.nodes[number].name for number in group.nodes], compiler)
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
    first, second = (row(graph(X, *nodes), codegen=compiler) for nodes in SPELLINGS[work])
    assert (first["kernels"], first["bytes.read"]) == (second["kernels"], second["bytes.read"])
    assert first["bytes.written"] == pytest.approx(second["bytes.written"], rel=0.01)
    spent = [sum(amount for name, amount in each.items() if name.startswith("work.")) for each in (first, second)]
    assert spent[0] == pytest.approx(spent[1], rel=0.01)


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
