"""What the profiler makes of a candidate: the ops that it runs, on which values, and the code that Inductor writes."""

import json

import numpy as np
import pytest
from helpers import document, node
from onnx import helper
from onnx.reference import ReferenceEvaluator
from onnx_models import from_text

import fusecost
from fusecost.graph.dataflow import dataflow_of
from fusecost.measure.choosing.by_model import ByModel
from fusecost.model.targets.registry import find_compiler
from fusecost.readers.graph_json import graph_to_json
from fusecost.readers.loading import read_content
from fusecost.training.dataset import read_dataset

torch = pytest.importorskip("torch")

from torch.fx.experimental.proxy_tensor import make_fx  # noqa: E402

from fusecost.compilers.inductor.timing import cpu  # noqa: E402
from fusecost.compilers.inductor.timing.inputs import make_inputs  # noqa: E402
from fusecost.compilers.inductor.timing.lowering import _FAKE, generate  # noqa: E402
from fusecost.compilers.inductor.timing.runnable import trace  # noqa: E402
from fusecost.readers.torch.fx import read_fx  # noqa: E402

pytestmark = pytest.mark.filterwarnings("ignore")
aten = torch.ops.aten
IMAGE = (2, 4, 9, 8)


def onnx_model(op, shapes, attributes):
    inputs = [helper.make_tensor_value_info(f"x{index}", 1, shape) for index, shape in enumerate(shapes)]
    call = helper.make_node(op, [each.name for each in inputs], ["y"], **attributes)
    graph = helper.make_graph([call], op, inputs, [helper.make_empty_tensor_value_info("y")])
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 23)])


def traced(graph):
    module = trace(graph, "cpu", _FAKE)
    module.recompile()
    return module


@pytest.mark.parametrize(
    ("op", "shapes", "attributes"),
    [
        ("MatMul", [(3, 5, 4), (4, 6)], {}),
        ("MatMul", [(4,), (2, 4, 6)], {}),
        ("Gemm", [(4, 5), (6, 4), (6,)], {"transA": 1, "transB": 1}),
        ("Einsum", [(2, 3, 4), (2, 5, 4)], {"equation": "bik,bjk->bij"}),
        ("Conv", [IMAGE, (6, 2, 3, 3), (6,)], {"group": 2, "pads": [1, 1, 1, 1], "strides": [2, 1]}),
        ("Conv", [IMAGE, (6, 4, 3, 2)], {"pads": [0, 1, 2, 0], "dilations": [2, 1]}),
        ("Conv", [(2, 4, 8), (6, 4, 3)], {"auto_pad": "SAME_UPPER", "strides": [2]}),
        ("ConvTranspose", [IMAGE, (4, 3, 3, 3)], {"strides": [2, 2], "pads": [1, 1, 1, 1], "output_padding": [1, 1]}),
        ("MaxPool", [IMAGE], {"kernel_shape": [3, 3], "strides": [2, 2], "pads": [0, 0, 1, 1]}),
        ("AveragePool", [(2, 4, 8)], {"kernel_shape": [2], "strides": [2]}),
        ("Attention", [(2, 4, 5, 8), (2, 2, 5, 8), (2, 2, 5, 8)], {"is_causal": 1}),
        ("Attention", [(2, 5, 16), (2, 6, 16), (2, 6, 16), (5, 6)], {"q_num_heads": 2, "kv_num_heads": 2}),
        ("LayerNormalization", [IMAGE, (8,), (8,)], {}),
        ("ReduceL2", [IMAGE], {}),
        ("ArgMax", [IMAGE], {"axis": 1}),
        ("DepthToSpace", [IMAGE], {"blocksize": 2}),
    ],
)
def test_an_onnx_op_computes_what_onnx_says(op, shapes, attributes):
    torch.manual_seed(0)
    model = onnx_model(op, shapes, attributes)
    graph = read_content(model.SerializeToString()).bind()
    inputs = make_inputs(graph, "cpu")
    [expected] = ReferenceEvaluator(model).run(None, {f"x{index}": x.numpy() for index, x in enumerate(inputs)})
    if op == "Attention" and len(shapes[0]) == 3:  # the order of its result's elements is left to the library
        expected = expected.reshape(2, 5, 2, 8).transpose(0, 2, 1, 3).reshape(expected.shape)
    np.testing.assert_allclose(traced(graph)(*inputs)[0], expected, rtol=1e-3, atol=1e-4)


@pytest.mark.parametrize(
    ("op", "shapes", "work"),
    [
        ("Softplus", [IMAGE], "log1p"),
        ("Elu", [IMAGE], "exp"),
        ("InstanceNormalization", [IMAGE, (4,), (4,)], "rsqrt"),
        ("BatchNormalization", [IMAGE, *[(4,)] * 4], "sqrt"),
        ("MeanVarianceNormalization", [IMAGE], "sqrt"),
        ("RandomNormalLike", [IMAGE], "randn"),
    ],
)
def test_a_composite_runs_as_its_parts(op, shapes, work):
    graph = read_content(onnx_model(op, shapes, {}).SerializeToString()).bind()
    module = traced(graph)
    assert f"aten.{work}." in module.code
    assert module(*make_inputs(graph, "cpu"))[0].shape == IMAGE


@pytest.mark.parametrize(("op", "shapes"), [("GridSample", [IMAGE, (2, 5, 5, 2)]), ("Det", [(4, 4)])])
def test_an_op_that_is_only_costed_like_another_is_not_timed_as_that(op, shapes):
    with pytest.raises(fusecost.GraphError, match="cannot run"):
        traced(read_content(onnx_model(op, shapes, {}).SerializeToString()).bind())


def test_profile_times_a_product_with_its_bias(tmp_path, cli):
    nodes = node("m", "MatMul", "a", "b"), node("s", "Add", "m", "c"), node("y", "Relu", "s")
    (tmp_path / "g.json").write_text(json.dumps(document({"a": [64, 32], "b": [32, 48], "c": [48]}, *nodes)))
    status, _, said = cli("profile", tmp_path / "g.json", "-o", tmp_path / "out")
    assert (status, "failed" in said) == (0, False)
    timed = [
        [dataflow_of(t.graph).nodes[n].op for n in t.group.nodes] for t in read_dataset(tmp_path / "out").timings()
    ]
    assert ["MatMul"] in timed
    assert ["MatMul", "Add", "Relu"] in timed


def update(x, y, ids):
    return aten.copy_(x, x * 0.5 + y)


def update_in_place(x, y, ids):
    return x.sin().add_(y).relu_()


def scatter(x, y, ids):
    return x.scatter_add(1, ids[None].expand(40, -1), y[:, :30].sin())


def put(x, y, ids):
    return aten.index_put(x * 2, [None, ids], y[:, :30].cos(), True)


def embedding_gradient(x, y, ids):
    return aten.embedding_dense_backward(x[:30].sin(), ids, 50, -1, False)


def each(x, y, ids):
    return aten._foreach_add([x, y], [y.sin(), x])


def dropout(x, y, ids):
    return torch.native_dropout(x.sin(), 0.5, True)[0]


def recorded(function):
    inputs = torch.rand(40, 50), torch.rand(40, 50), torch.zeros(30, dtype=torch.int64)
    graph = read_fx(make_fx(function, tracing_mode="fake")(*inputs).graph, function.__name__)
    return fusecost.load_graph(graph_to_json(graph))


def test_the_code_of_copies_scatters_and_draws_does_their_work():
    torch.manual_seed(0)
    functions = update, update_in_place, scatter, put, embedding_gradient, each, dropout
    graphs = [recorded(function) for function in functions]
    sources = [generate(graph, "cpu") for graph in graphs]
    for function, graph, call in zip(functions, graphs, cpu.build(sources)):
        inputs = make_inputs(graph, "cpu")
        copies = [value.clone() for value in inputs]
        expected, results = function(*copies), call(list(inputs))
        if function is dropout:
            assert 0.4 < (results[0] == 0).float().mean() < 0.6
        else:
            torch.testing.assert_close([*results, *inputs], [*torch.utils._pytree.tree_leaves(expected), *copies])
    assert "normalized_rand_cpu" in sources[-1]  # drawn in the loop, as for a user, and not by a library call


@pytest.mark.parametrize("function", [scatter, put, embedding_gradient])
def test_a_scatters_indices_are_spread_over_its_axis(function):
    torch.manual_seed(0)
    ids = make_inputs(recorded(function), "cpu")[2]
    assert 0 <= ids.min() <= ids.max() < 50
    assert len(ids.unique()) > 15


@pytest.mark.parametrize(("function", "op"), [(scatter, "scatter_add"), (dropout, "native_dropout"), (update, "copy_")])
def test_kinds_that_the_model_has_no_timings_of_are_chosen(function, op):
    chosen = (
        each.standalone for each in ByModel([recorded(function)], find_compiler("cpp"), fusecost.load_model()).choices()
    )
    assert f"aten.{op}.default" in [each.op for merge in chosen for each in merge.graph.nodes]


def chosen_from(text):
    return [
        each.standalone for each in ByModel([from_text(text)], find_compiler("cpp"), fusecost.load_model()).choices()
    ]


def test_an_op_that_a_function_defines_is_chosen_and_runs_as_its_body():
    [merge] = chosen_from("g (float[64, 64] x) => (y) { s = Shrink(x)  y = Neg(s) }")
    assert merge.graph.nodes[0].bodies
    assert traced(merge.graph).code.count("aten.where.") == 2


def test_a_branch_is_no_candidate():
    sides = "then_branch = t () => (a) { a = MatMul(s, s) }, else_branch = e () => (b) { b = Cos(s) }"
    chosen = chosen_from(
        f"g (float[64, 64] x, bool c) => (y) {{ s = Sin(x)  i = If <{sides}> (c)  n = Neg(i)  y = Abs(n) }}"
    )
    assert [[each.op for each in merge.graph.nodes] for merge in chosen] == [["Neg", "Abs"]]


def test_a_fused_convolution_runs_with_its_own_window():
    conv = 'com.microsoft.FusedConv <activation = "Relu", pads = [1, 1, 1, 1], strides = [2, 2]> (x, w)'
    graph = from_text(f"g (float[2, 4, 9, 8] x, float[6, 4, 3, 3] w) => (y) {{ y = {conv} }}")
    x, weights = make_inputs(graph, "cpu")
    expected = torch.nn.functional.conv2d(x - 1, weights, stride=2, padding=1).relu()
    torch.testing.assert_close(traced(graph)(x - 1, weights)[0], expected)
