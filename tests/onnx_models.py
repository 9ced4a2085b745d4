"""Small ONNX models, from text or of one node."""

import numpy as np
from onnx import helper, numpy_helper

from fusecost.readers.loading import read_content

OPSETS = {"com.microsoft": 1, "com.microsoft.nchwc": 1, "vendor": 1}


def as_text(graph, opset=21):
    imports = ", ".join(f'"{domain}": {version}' for domain, version in {"": opset, **OPSETS}.items())
    return f"<ir_version: 10, opset_import: [{imports}]>\n{graph}"


def from_text(graph, dims=None, opset=21):
    return read_content(as_text(graph, opset).encode()).bind(dims)


class Constant:
    def __init__(self, value, dtype=None):
        self.value = np.asarray(value, dtype)


def ones(*shape, dtype="float32"):
    return np.ones(shape, dtype)


def model_of(nodes, feeds, constants, outputs, opset=21):
    inputs = [
        helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(value.dtype), value.shape)
        for name, value in feeds.items()
    ]
    weights = [numpy_helper.from_array(value, name) for name, value in constants.items()]
    results = [helper.make_empty_tensor_value_info(name) for name in outputs]
    opsets = [helper.make_opsetid(*each) for each in {"": opset, **OPSETS}.items()]
    return helper.make_model(
        helper.make_graph(nodes, "g", inputs, results, weights), opset_imports=opsets, ir_version=10
    )


def one_node(op, *inputs, outputs=1, version=21, **attributes):
    """The model and its feeds. An input is an array to feed, a Constant, or None."""
    domain, _, name = op.rpartition(".")
    names = ["" if value is None else f"x{position}" for position, value in enumerate(inputs)]
    feeds = {name: value for name, value in zip(names, inputs) if isinstance(value, np.ndarray)}
    constants = {name: value.value for name, value in zip(names, inputs) if isinstance(value, Constant)}
    results = [f"y{position}" for position in range(outputs)]
    node = helper.make_node(name, names, results, domain=domain.replace("ms", "com.microsoft"), **attributes)
    return model_of([node], feeds, constants, results, version), feeds


def graph_of(model):
    return read_content(model.SerializeToString()).bind()
