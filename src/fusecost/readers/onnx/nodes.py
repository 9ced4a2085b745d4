"""Makes our Node of an ONNX node: its op's spelling, its attributes, and the inputs that are really parameters."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any

import onnx
from numpy.typing import NDArray
from onnx import defs, helper

from fusecost.graph.ops.dialect import call_of
from fusecost.graph.types import Node
from fusecost.readers.graph_json import plain_attribute
from fusecost.readers.onnx.scope import Scope, standard_domain
from fusecost.support.errors import GraphError, show

_RUNTIME = "com.microsoft"
# ONNX Runtime's ops go by their bare names, but for those whose names mean something else elsewhere.
_QUALIFIED = {"Attention", "BiasAdd", "GroupNorm", "Unique", "SwiGLU", "LinearAttention", "CausalConvWithState"}
_AS_IN_ONNX = {"QuantizeLinear", "DequantizeLinear", "GatherND", "GridSample", "Pad", "Range", "Trilu"}

# Inputs that are really parameters. Where their values are known they become attributes, as in older opsets.
_PARAMETERS = {"shape", "axes", "axis", "starts", "ends", "steps", "split", "repeats", "pads", "constant_value"}
_PARAMETERS |= {"roi", "scales", "sizes", "min", "max", "k", "K", "ratio", "training_mode", "depth", "output_shape"}
_PARAMETERS |= {"frame_step", "frame_length"}
_PARAMETERS_BY_OP = {
    "ExpandDims": {1: "axis"},
    "GroupQueryAttention": {6: "total_sequence_length"},
    "RelativePositionBias": {1: "query_length", 2: "key_length"},
}


def op_name(proto: onnx.NodeProto) -> str:
    is_bare = proto.domain in ("", "ai.onnx") or (proto.domain == _RUNTIME and proto.op_type not in _QUALIFIED)
    return str(proto.op_type) if is_bare else f"{proto.domain}.{proto.op_type}"


def node_name(proto: onnx.NodeProto) -> str:
    return str(proto.name or f"{proto.op_type}:{next(filter(None, proto.output), '')}")


def error_at(node: Node, problem: str) -> GraphError:
    return call_of(node, {}).error(problem)


def with_nested(protos: Iterable[onnx.NodeProto]) -> Iterator[onnx.NodeProto]:
    """These nodes, and all that are in their bodies."""
    for proto in protos:
        yield proto
        for body in subgraphs(proto).values():
            yield from with_nested(body.node)


def schema_of(scope: Scope, proto: onnx.NodeProto) -> defs.OpSchema | None:
    if proto.domain == _RUNTIME and proto.op_type in _AS_IN_ONNX:
        return defs.get_schema(proto.op_type) if defs.has(proto.op_type) else None
    domain = standard_domain(proto.domain)
    try:
        return defs.get_schema(proto.op_type, scope.opsets.get(domain, defs.onnx_opset_version()), domain)
    except (defs.SchemaError, TypeError):
        return None


def subgraphs(proto: onnx.NodeProto) -> dict[str, onnx.GraphProto]:
    return {attribute.name: attribute.g for attribute in proto.attribute if attribute.type == attribute.GRAPH}


def captured_tensors(proto: onnx.NodeProto) -> Iterator[str]:
    """The tensors of the enclosing graph that a control-flow node's bodies read."""
    for body in subgraphs(proto).values():
        read = [name for inner in body.node for name in (*inner.input, *captured_tensors(inner))]
        own = defined_names(body) | {""}
        yield from (name for name in (*read, *(item.name for item in body.output)) if name not in own)


def defined_names(graph: onnx.GraphProto) -> set[str]:
    names = {item.name for item in graph.input} | {item.name for item in graph.initializer}
    names.update(item.values.name for item in graph.sparse_initializer)
    return names.union(*(node.output for node in graph.node)) - {""}


def plain_attributes(proto: onnx.NodeProto, name: str) -> dict[str, Any]:
    attrs: dict[str, Any] = {}
    for attribute in proto.attribute:
        if attribute.type == attribute.STRING:
            attrs[str(attribute.name)] = attribute.s.decode(errors="replace")
        elif attribute.type in (attribute.INT, attribute.INTS, attribute.FLOAT, attribute.FLOATS):
            attrs[str(attribute.name)] = None if attribute.ref_attr_name else helper.get_attribute_value(attribute)
    return dict(plain_attribute(attrs, f"node {show(name)}"))


def plain_numbers(value: NDArray[Any], node: str) -> Any:
    """As an attribute holds them. None for strings and complex numbers."""
    if value.dtype.kind in "OSUc":
        return None
    return plain_attribute((value if value.dtype.kind in "biu" else value.astype(float)).tolist(), f"node {show(node)}")


def with_attributes(node: Node, proto: onnx.NodeProto, scope: Scope) -> Node:
    attrs, inputs = dict(node.attrs), list(node.inputs)
    schema = schema_of(scope, proto)
    for position, name in _parameter_inputs(node, schema).items():
        value = scope.values.get(inputs[position]) if position < len(proto.input) else None
        if value is None or (name == "exponent" and value.size != 1):
            continue
        if (numbers := plain_numbers(value.reshape(()) if name == "exponent" else value, node.name)) is not None:
            attrs[name], inputs[position] = numbers, ""
    while inputs and not inputs[-1]:
        inputs.pop()
    inputs = scope.flat(inputs)
    if node.op in ("Softmax", "LogSoftmax") and schema and schema.since_version < 13 and inputs and inputs[0]:
        # Before opset 13 these flatten their input from `axis` on.
        rank, axis = len(scope.tensors[inputs[0]].shape), attrs.pop("axis", 1)
        attrs["axes"] = list(range(rank))[axis if isinstance(axis, int) else 1 :] or [-1]
    if node.op in ("ArgMax", "ArgMin"):
        attrs.setdefault("axis", 0)
    return replace(node, inputs=tuple(inputs), attrs=attrs)


def _parameter_inputs(node: Node, schema: defs.OpSchema | None) -> dict[int, str]:
    if node.op == "Pow":
        return {1: "exponent"}
    if schema is None:
        return _PARAMETERS_BY_OP.get(node.op, {})
    return {
        position: formal.name
        for position, formal in enumerate(schema.inputs)
        if position and formal.name in _PARAMETERS
    }


def padded_channels(graph: onnx.GraphProto) -> dict[str, int]:
    """By the result of a ReorderInput. The block size is that of the machine that wrote the file, so only the weights
    of the convolution that reads the result show how far it pads."""
    weights = {tensor.name: tensor.dims for tensor in graph.initializer}
    found = {}
    for proto in graph.node:
        if (
            op_name(proto) == f"{_RUNTIME}.nchwc.Conv"
            and len(proto.input) > 1
            and len(weights.get(proto.input[1], ())) > 1
        ):
            groups = next((attribute.i for attribute in proto.attribute if attribute.name == "group"), 1)
            found[proto.input[0]] = weights[proto.input[1]][1] * groups
    return found


def subgraph_named(proto: onnx.NodeProto, outline: Node, name: str, inputs: int, outputs: int) -> onnx.GraphProto:
    graph = subgraphs(proto).get(name)
    if graph is None or len(graph.input) != inputs or len(graph.output) < outputs:
        raise error_at(outline, f"it needs a {name!r} with {inputs} inputs and {outputs} outputs")
    return graph


def branches(proto: onnx.NodeProto, outline: Node) -> list[onnx.GraphProto]:
    return [subgraph_named(proto, outline, name, 0, len(proto.output)) for name in ("then_branch", "else_branch")]
