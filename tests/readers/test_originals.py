"""A runner gets each node as its user's file has it, whichever reader made the graph."""

import json

import ge_files
import hlo_files
import numpy as np
import onnx
import onnxruntime
import pytest
from helpers import FIXTURES, document, node
from made_up_runner import MadeUpRunner
from onnx import helper, numpy_helper
from onnx_models import Constant, graph_of, one_node, ones

import fusecost
from fusecost.graph.dataflow import dataflow_of
from fusecost.graph.subgraph import extract
from fusecost.measure.campaign import Limits, profile
from fusecost.measure.choosing.by_committee import ByCommittee
from fusecost.measure.protocol import Answer
from fusecost.readers.graph_json import graph_to_json
from fusecost.readers.loading import read_content
from fusecost.readers.originals import as_written


def candidate(graph):
    """Of all its nodes, and by way of `convert`."""
    graph = fusecost.load_graph(json.loads(json.dumps(graph_to_json(graph), allow_nan=False)))
    written = as_written(graph_to_json(extract(graph, range(len(dataflow_of(graph).nodes)))), graph.original)
    assert len(fusecost.load_graph(written).nodes) == len(graph.nodes)
    return written


def array(tensor):
    return np.array(tensor["value"], tensor["dtype"]).reshape(tensor["shape"])


def rebuilt(written, original):
    """The original model, with the candidate's nodes, constants and opsets in place of its own."""
    model = onnx.ModelProto()
    model.CopyFrom(original)
    del model.graph.node[:], model.graph.initializer[:], model.opset_import[:]
    for each in written["nodes"]:
        attrs = {key: numpy_helper.from_array(array(x)) if type(x) is dict else x for key, x in each["attrs"].items()}
        made = helper.make_node(each["op"], each["inputs"], each["outputs"], domain=each.get("domain", ""), **attrs)
        model.graph.node.append(made)
    constants = {name: tensor for name, tensor in written["tensors"].items() if tensor.get("constant")}
    model.graph.initializer.extend(numpy_helper.from_array(array(each), name) for name, each in constants.items())
    model.opset_import.extend(helper.make_opsetid(*each) for each in written["opsets"].items())
    return model


X = np.random.default_rng(0).normal(size=(2, 3, 4, 4)).astype("float32")
ONNX_NODES = [
    one_node("Reshape", X, Constant([0, -1])),
    one_node("Softmax", X, version=11),
    one_node("LogSoftmax", X, version=11, axis=2),
    one_node("ArgMax", X),
    one_node("Slice", X, Constant([1]), Constant([2**63 - 1]), None, Constant([1])),
    one_node("Clip", X, None, Constant(np.inf, "float32")),
    one_node("Pow", X, Constant([2], "float32")),
    one_node("Mul", X, Constant(0.1, "float32")),
    one_node("Gather", X, Constant([[2, 0], [1, 1]]), axis=1),
    one_node("Resize", X, None, Constant([1, 1, 1.5, 2], "float32"), mode="linear"),
    one_node("ReduceSum", X, Constant([1]), keepdims=0),
    one_node("TopK", X, Constant([2]), outputs=2),
    one_node("ConstantOfShape", np.array([1]), value=numpy_helper.from_array(np.array([7], "int32"))),
    one_node("RNN", X[0], ones(1, 2, 4), ones(1, 2, 2), hidden_size=2, activations=["Relu"]),
    one_node("ms.FastGelu", X),
]


@pytest.mark.parametrize(("model", "feeds"), ONNX_NODES, ids=[model.graph.node[0].op_type for model, _ in ONNX_NODES])
def test_an_onnx_node_can_be_made_again(model, feeds):
    again = rebuilt(candidate(graph_of(model)), model)
    assert again.graph.node[0] == model.graph.node[0]
    ours, theirs = (onnxruntime.InferenceSession(each.SerializeToString()).run(None, feeds) for each in (again, model))
    assert all(map(np.array_equal, ours, theirs))


def test_profiling_asks_about_the_nodes_as_they_were(tmp_path):
    asked = []

    class Listener(MadeUpRunner):
        def answer(self, graph):
            asked.extend((each["op"], *each["inputs"], *each["attrs"]) for each in graph["nodes"])
            return Answer(time_us=5.0)

    profile(ByCommittee([fusecost.load_graph(FIXTURES / "graph-v1-original.json")]), [Listener()], tmp_path, Limits(60))
    assert set(asked) == {("Reshape", "x", "s"), ("Softmax", "r")}


def test_weights_are_left_out():
    model, _ = one_node("Add", X, Constant([1, 2, 3, 4], "float32"))
    assert candidate(graph_of(model))["tensors"]["x1"] == {"shape": [4], "dtype": "float32", "constant": True}


def test_a_ge_op_has_the_attributes_that_say_nothing_of_cost():
    tensor = ge_files.desc([8, 8])
    ops = ge_files.op("x", "Data", [], tensor), ge_files.op("y", "LeakyRelu", ["x:0"], tensor, ["a", "b"], slope=0.25)
    graph = read_content(json.dumps(ge_files.model(*ops)).encode()).bind()
    assert candidate(graph)["nodes"][0]["attrs"] == {"slope": 0.25}


def test_a_mindspore_op_has_its_constant_operands():
    def tensor(name, shape, dtype="float32", **more):
        return {"tensor_name": name, "shape": shape, "data_type": dtype, "format": "DefaultFormat", **more}

    x, y, z = tensor("x", [4, 6]), tensor("y", [24]), tensor("z", [24])
    ops = [
        {"name": "Reshape", "input_desc": [[x], [tensor("c", [1], "int64", value=[24])]], "output_desc": [y]},
        {"name": "Mul", "input_desc": [[y], [tensor("c", [1], value=0.5)]], "output_desc": [z]},
    ]
    composite = {"op": "Fused", "input_desc": [[x]], "op_desc": ops, "output_desc": [z]}
    written = candidate(read_content(json.dumps(composite).encode()).bind())
    assert [each["attrs"] for each in written["nodes"]] == [{}, {}]
    assert [written["tensors"][each["inputs"][1]]["value"] for each in written["nodes"]] == [[24], 0.5]


def test_an_hlo_instruction_has_its_opcode_and_what_it_applies():
    text = hlo_files.module(
        "x = f32[8] parameter(0)",
        "two = f32[] constant(2)",
        "twos = f32[8] broadcast(two), dimensions={}",
        "p = f32[8] power(x, twos)",
        "r = f32[8] remainder(p, twos)",
        "ROOT s = f32[] reduce(r, two), dimensions={0}, to_apply=sum",
        before=hlo_files.SUM,
    )
    *_, power, remainder, reduce = candidate(hlo_files.read(text))["nodes"]
    assert (power["attrs"], remainder["op"], reduce["op"]) == ({}, "hlo.remainder", "hlo.reduce")
    again = hlo_files.read(text.replace("to_apply=sum", f"to_apply={reduce['attrs']['to_apply']}"))
    assert again.nodes[-1].op == "hlo.reduce.add"


def test_a_json_constant_keeps_its_value():
    shape = {"shape": [2], "dtype": "int64", "constant": True, "value": [2, 4]}
    graph = fusecost.load_graph(document({"x": [8], "s": shape, "y": [2, 4]}, node("y", "Reshape", "x", "s")))
    assert candidate(graph)["tensors"]["s"] == shape


def test_a_stored_graph_keeps_its_original():
    written = candidate(fusecost.load_graph(FIXTURES / "graph-v1-original.json"))
    assert [(each["inputs"], each["attrs"]) for each in written["nodes"]] == [(["x", "s"], {}), (["r"], {})]
    assert (written["tensors"]["s"]["value"], written["opsets"][""]) == ([2, -1], 11)


@pytest.mark.parametrize(
    ("original", "cause"),
    [
        ([], "'original' must be an object"),
        ({"nodes": {"y": {"input": []}}}, "unknown field 'input'"),
        ({"nodes": {"y": {"inputs": ["", "s"]}}}, "reads 's', which is missing"),
        ({"constants": {"s": {"value": 1}}}, "has no 'shape'"),
        ({"opsets": {"": "11"}}, "a whole number for each domain"),
    ],
)
def test_a_slip_in_an_original_is_named(original, cause):
    with pytest.raises(fusecost.InputError, match=cause):
        fusecost.load_graph(document({"x": [8]}, node("y", "Relu", "x")) | {"original": original})
