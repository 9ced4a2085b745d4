"""Reads ONNX's own node tests without the shapes that they record. Run it to see the figures in docs/onnx.md."""

import warnings
from collections import defaultdict
from math import isfinite

import numpy as np
import onnx
from onnx import helper, numpy_helper

import fusecost
from fusecost.readers.loading import read_content
from fusecost.readers.onnx.dialect import ONNX_DTYPES
from fusecost.search.warnings import graph_warnings

MODEL = fusecost.load_model("inductor-cpu")
SIZED_BY_FIRST_INPUT = {"Range", "ConstantOfShape", "HannWindow", "HammingWindow", "BlackmanWindow", "MelWeightMatrix"}


def node_cases():
    with warnings.catch_warnings(), np.errstate(all="ignore"):
        warnings.simplefilter("ignore")
        from onnx.backend.test.case.node import collect_testcases

        return [(case.name, case.model, *case.data_sets[0]) for case in collect_testcases()]


def as_array(value):
    return numpy_helper.to_array(value) if isinstance(value, onnx.TensorProto) else np.asarray(value)


def prepared(original, inputs, with_parameters):
    """The tests pass as inputs what an exporter makes constants: shapes, axes, scales and the like."""
    model, dims = onnx.ModelProto(), {}
    model.CopyFrom(original)
    del model.graph.value_info[:]
    for info in model.graph.output:
        info.ClearField("type")
    for position, (info, value) in enumerate(zip(model.graph.input, inputs)):
        is_list = isinstance(value, list)
        if is_list:
            dims[f"{info.name}:length"] = len(value)
            for index, item in enumerate(value):
                dims |= {f"{info.name}:{index}:{axis}": size for axis, size in enumerate(item.shape)}
        if value is None or (is_list and not value):
            continue
        array = as_array(value[0] if is_list else value)
        dims |= {f"{info.name}:{axis}": size for axis, size in enumerate(array.shape)}
        dims[f"{info.name}:rank"] = array.ndim
        kind = info.type.sequence_type.elem_type if is_list else info.type
        dims |= {each.dim_param: size for each, size in zip(kind.tensor_type.shape.dim, array.shape) if each.dim_param}
        is_data = position == 0 and array.ndim > 0 and model.graph.node[0].op_type not in SIZED_BY_FIRST_INPUT
        if (
            with_parameters
            and not is_data
            and array.ndim <= 1
            and array.size <= 16
            and info.type.HasField("tensor_type")
        ):
            model.graph.initializer.append(numpy_helper.from_array(array, info.name))
    return model, dims


def expected_tensors(outputs):
    """A sequence stands for its tensors, and an empty optional for none."""
    items = [item for value in outputs for item in (value if isinstance(value, list) else [value]) if item is not None]
    return [(each.shape, ONNX_DTYPES.get(helper.np_dtype_to_tensor_dtype(each.dtype))) for each in map(as_array, items)]


def verdict(model, inputs, outputs, with_parameters):
    model, dims = prepared(model, inputs, with_parameters)
    try:
        graph = read_content(model.SerializeToString()).bind(dims)
    except fusecost.GraphError:
        return "refused"
    if len(model.graph.node) == 1:  # the others are the same ops again, spelled out
        assert isfinite(fusecost.score(graph, [{"groups": []}], MODEL)[0].time_us)
    found = [(graph.tensors[name].shape, graph.tensors[name].dtype) for name in graph.outputs]
    if found == expected_tensors(outputs):
        return "warned" if graph_warnings(graph) else "right"
    return (
        "warned"
        if any(each.code.startswith(("assumed_", "branches_differ")) for each in graph.diagnostics)
        else "silently wrong"
    )


def verdicts(cases, with_parameters):
    found = defaultdict(list)
    for name, *case in cases:
        try:
            found[verdict(*case, with_parameters)].append(name)
        except Exception as error:
            error.add_note(name)
            raise
    return found


if __name__ == "__main__":
    every = node_cases()
    for choice in (True, False):
        counts = {kind: len(names) for kind, names in verdicts(every, choice).items()}
        print(
            f"onnx {onnx.__version__}, {len(every)} cases, parameters as {'constants' if choice else 'inputs'}:", counts
        )
