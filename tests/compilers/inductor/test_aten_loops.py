"""The ops that Inductor makes loops of: their shapes, their prices, and the order that working in place needs."""

import re

import pytest
from helpers import as_candidate, document, graph, node, row

import fusecost
from fusecost import Options
from fusecost.graph.ops.dialect import find_op
from fusecost.graph.ops.table import UNKNOWN
from fusecost.model.targets.target import Target
from fusecost.readers.graph_json import graph_to_json

# Collectives, checks, sizes, storage, and other libraries' products and convolutions.
NO_LOOP = re.compile(
    r"c10d|symm_mem|_dtensor|fsdp|mkl|onednn|_test|_foobar|assert|\.sym_|_token|_local_scalar|storage|\.set_\.|mm(_|\.)"
    r"|shallow_copy_data_|\._to_dense\.|^fusecost\."
)
IDS = {"shape": [64], "dtype": "int64"}


def test_every_op_that_inductor_lowers_to_a_loop_is_known():
    torch = pytest.importorskip("torch")
    from torch._inductor import lowering
    from torch._inductor.codegen.common import pointwise_overrides_data
    from torch._inductor.decomposition import select_decomp_table

    elsewhere = {*lowering.fallbacks, *select_decomp_table()}
    names = {str(op) for op in lowering.lowerings if isinstance(op, torch._ops.OpOverload) and op not in elsewhere}
    names |= {f"aten.{each.name}.default" for each in pointwise_overrides_data.values()}
    assert len(names) > 500
    assert sorted(name for name in names if find_op(name) is UNKNOWN and not NO_LOOP.search(name)) == []


def test_inferred_results_are_pytorchs():
    torch = pytest.importorskip("torch")
    pytest.importorskip("torch._inductor.inductor_prims")
    from torch.fx.experimental.proxy_tensor import make_fx

    from fusecost.readers.torch.fx import read_fx

    aten, prims = torch.ops.aten, torch.ops.prims

    def program(x, ids, edges):
        diagonal = aten.diagonal(x, -2, 2, 0)
        return [
            aten.diagonal(x, 1),
            aten.diagonal_scatter(x, diagonal + 1, -2, 2, 0),
            aten.glu(x, 1),
            prims.rev(x, [0, 2]),
            prims.broadcast_in_dim(edges, [3, 9, 2], [1]),
            aten._unsafe_masked_index(x, (ids > 0)[:, None], [None, ids], 0),
            aten.bucketize(x, edges),
            aten.searchsorted(edges, x),
            aten.__lshift__(ids, 2),
            aten.expand_as(x[:1], x),
            aten.copysign(x, x),
            *aten.frexp(x),
            *aten.cummax(x, 1),
            *prims.prepare_softmax_online(x, 2),
            *aten._foreach_addcmul([x, edges], [x, edges], [x, edges]),
            *aten._foreach_mul([x, edges], x.sum()),
        ]

    inputs = torch.rand(4, 6, 8), torch.ones(5, dtype=torch.int64), torch.rand(9)
    recorded = read_fx(make_fx(program, tracing_mode="fake")(*inputs).graph, "program")
    stripped = graph_to_json(recorded)
    for name in (name for each in recorded.nodes for name in each.outputs):
        del stripped["tensors"][name]
    inferred = fusecost.load_graph(stripped)
    for name, tensor in recorded.tensors.items():
        assert (inferred.tensors[name].shape, inferred.tensors[name].dtype) == (tensor.shape, tensor.dtype), name
    assert not any("unknown" in warning for warning in fusecost.plan(inferred).warnings)


def test_a_diagonal_reads_only_its_elements():
    assert row(graph({"x": [1000, 1000]}, node("y", "aten.diagonal.default", "x")))["bytes.read"] == 4000


def test_softmax_as_it_reaches_a_gpu_is_one_kernel():
    nodes = [
        node("m", "prims.prepare_softmax_online.default", "x", dim=1) | {"outputs": ["m", "t"]},
        node("s", "aten.sub.Tensor", "x", "m"),
        node("e", "aten.exp.default", "s"),
        node("y", "aten.div.Tensor", "e", "t"),
    ]
    features = row(graph({"x": [512, 768]}, *nodes))
    assert (features["kernels"], features["bytes.read"], features["bytes.written"]) == (1, *[512 * 768 * 4] * 2)


def dropout():
    return graph(
        {"x": [1024, 1024], "seeds": {"shape": [2], "dtype": "int64"}},
        node("seed", "prims.inductor_lookup_seed.default", "seeds", index=1),
        node("draw", "prims.inductor_random.default", "seed", size=[1024, 1024], mode="rand"),
        node("kept", "aten.gt.Scalar", "draw", other=0.1),
        node("y", "aten.mul.Tensor", "x", "kept"),
    )


@pytest.mark.parametrize("compiler", ["cpp", "triton"])
def test_a_draw_shares_the_loop_of_its_reader(compiler):
    features = row(dropout(), codegen=compiler)
    assert (features["kernels"], features["kernels.library"], features["bytes.written"]) == (1, 0, 2**22)


def test_a_stored_model_keeps_seeing_a_draw_as_a_library_call():
    rows = [Target({"codegen": "cpp"}, version).featurize(dropout(), [((1,), None, frozenset())]) for version in (2, 3)]
    column = fusecost.features.schema.COLUMN_INDEX["kernels.library"]
    assert [each[0, column] for each in rows] == [1, 0]


def test_a_draw_is_never_computed_twice():
    nodes = node("r", "aten.rand.default", size=[512, 512]), node("m", "MatMul", "r", "x"), node("y", "Add", "m", "r")
    loaded = graph({"x": [512, 512]}, *nodes)
    assert not any(group.recomputed for group in fusecost.plan(loaded, "inductor-h200", Options(rules="none")).groups)
    assert fusecost.score(loaded, [{"groups": [["r"], ["r", "y"]]}])[0].reason.code == "recompute"


UPDATES = {
    "index_put": node("new", "aten.index_put.default", "cache", "ids", "v"),
    "index_copy": node("new", "aten.index_copy.default", "cache", "ids", "v", dim=0),
    "slice_scatter": node("new", "aten.slice_scatter.default", "cache", "v", dim=0, start=8, end=72),
}


@pytest.mark.parametrize("compiler", ["cpp", "triton"])
@pytest.mark.parametrize("update", UPDATES)
def test_an_update_that_is_copied_back_writes_only_what_changes(update, compiler):
    tensors = {"cache": [4096, 256], "ids": IDS, "x": [64, 256]}
    nodes = node("v", "aten.sin.default", "x"), UPDATES[update]
    functional = row(graph(tensors, *nodes), codegen=compiler)
    in_place = row(graph(tensors, *nodes, node("back", "aten.copy_.default", "cache", "new")), codegen=compiler)
    assert functional["bytes.written"] >= 4096 * 256 * 4
    assert (in_place["kernels"], in_place["bytes.written"]) == (1, 64 * 256 * 4)


def test_a_scatter_takes_in_what_feeds_it_but_not_what_follows():
    nodes = [
        node("zeros", "aten.full.default", size=[4096, 256], fill_value=0),
        node("v", "aten.sin.default", "x"),
        node("summed", "aten.index_put.default", "zeros", "ids", "v", accumulate=True),
        node("y", "aten.neg.default", "summed"),
    ]
    loaded = graph({"ids": IDS, "x": [64, 256]}, *nodes)
    assert [row(loaded, names)["kernels"] for names in (["zeros", "v", "summed"], None)] == [2, 3]
    assert fusecost.score(loaded, [{"nodes": ["zeros", "v", "summed", "y"]}])[0].legal


@pytest.mark.parametrize("strategy", ["greedy", "exact", "amend"])
def test_a_copy_in_place_waits_for_all_that_read_the_old_value(strategy):
    source = document(
        {"p": [256, 256], "g": [256, 256]},
        node("new", "aten.sub.Tensor", "p", "g"),
        node("back", "aten.copy_.default", "p", "new"),
        node("turned", "aten.t.default", "p"),
        node("y", "aten.mm.default", "turned", "new"),
    )
    loaded = fusecost.load_graph(source)
    plan = fusecost.plan(loaded, options=Options(strategy=strategy))
    place = {name: at for at, group in enumerate(plan.groups) for name in group.nodes}
    assert place["new"] < place["y"] < place["back"]
    assert fusecost.score(loaded, [{"nodes": ["new", "back"]}])[0].reason.code == "cycle"
    assert fusecost.score(loaded, [as_candidate(plan)])[0].legal
    assert fusecost.load_graph(graph_to_json(loaded)).nodes == loaded.nodes
