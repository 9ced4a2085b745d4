"""Compares what we infer for an ONNX model with what ONNX Runtime computes."""

import os

import numpy as np
import onnx
import pytest

import fusecost
from fusecost.features import encoding
from fusecost.readers.graph_json import graph_to_json
from fusecost.readers.loading import read_content
from fusecost.search.warnings import graph_warnings

os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # before it loads, or it reports to its makers over the network
ort = pytest.importorskip("onnxruntime")
ort.set_default_logger_severity(4)

LEVELS = ort.GraphOptimizationLevel


def session(model, level=LEVELS.ORT_DISABLE_ALL, save_to=""):
    options = ort.SessionOptions()
    options.graph_optimization_level, options.optimized_model_filepath = level, str(save_to)
    options.intra_op_num_threads = 1
    return ort.InferenceSession(model.SerializeToString(), options, providers=["CPUExecutionProvider"])


def optimized(model, level, folder):
    session(model, level, folder / "optimized.onnx")
    return onnx.load(folder / "optimized.onnx")


def without_recorded_types(original):
    model = onnx.ModelProto()
    model.CopyFrom(original)
    del model.graph.value_info[:]
    for info in model.graph.output:
        info.ClearField("type")
    return model


def read(model, feeds, dims=None):
    sizes = {
        each.dim_param or f"{info.name}:{axis}": feeds[info.name].shape[axis]
        for info in model.graph.input
        if info.name in feeds
        for axis, each in enumerate(info.type.tensor_type.shape.dim)
        if not each.HasField("dim_value")
    }
    return read_content(without_recorded_types(model).SerializeToString()).bind(sizes | (dims or {}))


def computed(original, feeds, names):
    """The shape and dtype of each of these tensors that a node writes."""
    model = without_recorded_types(original)
    del model.graph.output[:]
    written = [name for node in model.graph.node for name in node.output if name in names]
    model.graph.output.extend(onnx.ValueInfoProto(name=name) for name in written)
    values = session(model).run(written, feeds)
    return {name: (value.shape, value.dtype.name) for name, value in zip(written, values) if value is not None}


def assert_agrees(model, feeds, dims=None):
    """Every tensor is right, every op is known and is costed by its parts, and graph JSON loses none of that."""
    graph = read(model, feeds, dims)
    theirs = computed(model, feeds, graph.tensors)
    assert theirs
    assert {name: (graph.tensors[name].shape, graph.tensors[name].dtype) for name in theirs} == theirs
    assert graph_warnings(graph) == []
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(encoding, "approximate", lambda op, call: pytest.fail(f"{call.node} is only approximated"))
        [alone] = fusecost.score(graph, [{"groups": []}])
    assert np.isfinite(alone.time_us)
    assert fusecost.score(fusecost.load_graph(graph_to_json(graph)), [{"groups": []}]) == [alone]
    return graph
