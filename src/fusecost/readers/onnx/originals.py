"""What an ONNX model says where our nodes say otherwise: moved inputs, attributes, domains and small constants."""

from collections.abc import Sequence
from typing import Any

import onnx
from numpy.typing import NDArray

from fusecost.graph.types import Node, Original
from fusecost.readers.onnx.dialect import ONNX_DTYPES
from fusecost.readers.onnx.nodes import plain_attributes, plain_numbers
from fusecost.readers.onnx.scope import Scope, small_value, standard_domain

_INDICES = ("int32", "int64", "bool")  # random ones would not run; other constants of several elements are weights


def original_of(worked: Sequence[tuple[Node, onnx.NodeProto]], scope: Scope, opsets: dict[str, int]) -> Original:
    nodes, constants = {}, {}
    for node, proto in worked:
        # A graph has no sequences, so an op of one keeps the form that takes its tensors.
        if node.bodies or not scope.sequences.keys().isdisjoint((*proto.input, *proto.output)):
            continue
        moved = [name if name not in node.inputs[at : at + 1] else "" for at, name in enumerate(proto.input)]
        for name in filter(scope.values.__contains__, proto.input):
            tensor = scope.tensors[name]
            if name in moved or tensor.numel == 1 or tensor.dtype in _INDICES:
                constants[name] = _constant(tensor.shape, tensor.dtype, scope.values[name], node.name)
        if entry := _differences(node, proto, moved):
            nodes[node.name] = entry
    return Original(nodes, constants, opsets)


def _differences(node: Node, proto: onnx.NodeProto, moved: list[str]) -> dict[str, Any]:
    entry: dict[str, Any] = {}
    if domain := standard_domain(proto.domain):
        entry |= {"op": proto.op_type, "domain": domain}
    if any(moved):
        entry["inputs"] = moved
    if (attrs := _attributes(proto, node.name)) != node.attrs:
        entry["attrs"] = attrs
    return entry


def _attributes(proto: onnx.NodeProto, name: str) -> dict[str, Any]:
    """With those that say nothing of cost."""
    attrs = plain_attributes(proto, name)
    for attribute in proto.attribute:
        if attribute.type == attribute.STRINGS:
            attrs[str(attribute.name)] = [text.decode(errors="replace") for text in attribute.strings]
        elif attribute.type == attribute.TENSOR:
            tensor, dtype = attribute.t, ONNX_DTYPES.get(attribute.t.data_type, "")
            attrs[str(attribute.name)] = _constant(tensor.dims, dtype, small_value(tensor), name)
    return attrs


def _constant(shape: Sequence[int], dtype: str, value: NDArray[Any] | None, node: str) -> dict[str, Any]:
    entry = {"shape": list(shape), "dtype": dtype, "constant": True}
    numbers = None if value is None else plain_numbers(value.ravel() if value.ndim else value, node)
    return entry if numbers is None else entry | {"value": numbers}
