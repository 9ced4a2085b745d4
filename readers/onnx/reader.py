"""Reads ONNX models. Weights are never needed, so external data files may be missing."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import onnx
from google.protobuf.message import DecodeError, Message
from onnx import helper, inliner

from fusecost.graph.build import build_graph, sort_nodes
from fusecost.graph.types import ASSUMED_SHAPES, Graph, Node
from fusecost.readers.graph_json import plain_attribute
from fusecost.readers.onnx.folding import Folder, captured_tensors
from fusecost.readers.source import Dims, GraphSource
from fusecost.support.errors import GraphError, show

# Inputs that are really parameters. Where their values are known they become attributes, as in older opsets.
_PARAMETERS = {"shape", "axes", "axis", "starts", "ends", "steps", "split", "repeats", "pads", "constant_value"}
_PARAMETERS |= {"roi", "scales", "sizes", "min", "max", "k", "K", "ratio", "training_mode", "depth"}
_DOMAINS = ("", "ai.onnx", "com.microsoft")


def read_onnx(content: bytes) -> GraphSource:
    try:
        model = onnx.load_model_from_string(content)
    except DecodeError:
        raise GraphError("not a whole ONNX model: the file is cut short or damaged") from None
    if not model.HasField("graph"):
        raise GraphError("the ONNX model holds no graph")
    _check_text(model)
    op_counts = Counter(map(_op_name, model.graph.node))
    if model.functions:
        try:
            model = inliner.inline_local_functions(model)
        except (RuntimeError, onnx.checker.ValidationError) as error:
            raise GraphError(f"the model's local functions cannot be inlined: {show(str(error))}") from None
    weights = {tensor.name for tensor in model.graph.initializer}
    inputs = {info.name: _input_shape(info) for info in model.graph.input if info.name not in weights}
    symbols = tuple(dict.fromkeys(size for shape in inputs.values() for size in shape if isinstance(size, str)))
    return GraphSource("onnx", model.graph.name, op_counts, symbols, lambda dims: _build(model, inputs, dims))


def _check_text(message: Message) -> None:
    """Protobuf hands back bytes for a string that is not UTF-8."""
    for field in message.DESCRIPTOR.fields:
        if field.type in (field.TYPE_STRING, field.TYPE_MESSAGE) and field.name != "doc_string":
            value = getattr(message, field.name)
            if isinstance(value, Message) and not message.HasField(field.name):
                continue
            for item in [value] if isinstance(value, str | bytes | Message) else value:
                if isinstance(item, bytes):
                    raise GraphError(f"the ONNX model is damaged: the {field.name} {show(item)} is not UTF-8")
                if isinstance(item, Message):
                    _check_text(item)


def _op_name(proto: onnx.NodeProto) -> str:
    return str(proto.op_type) if proto.domain in _DOMAINS else f"{proto.domain}.{proto.op_type}"


def _input_shape(info: onnx.ValueInfoProto) -> list[int | str]:
    if not info.type.tensor_type.HasField("shape"):
        raise GraphError(f"input {show(info.name)} is not a tensor of known rank")
    return [
        size.dim_value
        if size.HasField("dim_value") and size.dim_value >= 0
        else size.dim_param or f"{info.name}:{axis}"
        for axis, size in enumerate(info.type.tensor_type.shape.dim)
    ]


def _build(model: onnx.ModelProto, inputs: dict[str, list[int | str]], dims: Dims) -> Graph:
    folder = Folder(model, dims)
    for info in model.graph.input:
        if info.name in inputs:
            shape = tuple(dims[size] if isinstance(size, str) else size for size in inputs[info.name])
            folder.declare(info.name, shape, info.type.tensor_type.elem_type)
    names: dict[str, None] = {}
    nodes = list(_unfolded_nodes(model.graph, folder, names))
    outputs = [info.name for info in model.graph.output]
    # What was computed only for its shape is no longer needed.
    needed, kept = set(outputs), []
    for node in reversed(nodes):
        if not needed.isdisjoint(node.outputs):
            needed.update(filter(None, node.inputs))
            kept.append(node)
    needed.update(inputs, *(node.outputs for node in kept))
    tensors = {name: tensor for name, tensor in folder.tensors.items() if name in needed}
    working = {node.name for node in kept}
    folded = [name for name in names if name not in working]
    ordered = sort_nodes(kept[::-1], tensors, outputs)
    return build_graph(model.graph.name, tensors, ordered, outputs, folder.warnings, folded=folded)


def _unfolded_nodes(graph: onnx.GraphProto, folder: Folder, names: dict[str, None]) -> Iterator[Node]:
    folder.enter(graph)
    outlines = [
        Node(_unique_name(proto, names), _op_name(proto), (*proto.input, *captured_tensors(proto)), tuple(proto.output))
        for proto in graph.node
    ]
    protos = {outline.name: proto for outline, proto in zip(outlines, graph.node)}
    for outline in sort_nodes(outlines, folder.tensors, [info.name for info in graph.output]):
        proto = protos[outline.name]
        if (branch := folder.taken_branch(proto)) is not None:
            inlined = onnx.GraphProto()
            inlined.CopyFrom(branch)
            for info, output in zip(branch.output, proto.output):
                if info.name != output:
                    inlined.node.append(helper.make_node("Identity", [info.name], [output]))
            yield from _unfolded_nodes(inlined, folder, names)
        else:
            node = _with_attributes(outline, proto, folder)
            if not folder.fold(proto, node):
                yield (
                    replace(node, attrs={**node.attrs, ASSUMED_SHAPES: True}) if folder.follows_a_guess(node) else node
                )


def _unique_name(proto: onnx.NodeProto, taken: dict[str, None]) -> str:
    """ONNX lets nodes go without a name or share one."""
    name = str(proto.name or f"{proto.op_type}:{next(filter(None, proto.output), '')}")
    while name in taken:
        name += f":{len(taken)}"
    taken[name] = None
    return name


def _with_attributes(node: Node, proto: onnx.NodeProto, folder: Folder) -> Node:
    attrs: dict[str, Any] = {}
    for attribute in proto.attribute:
        if attribute.type == attribute.STRING:
            attrs[str(attribute.name)] = attribute.s.decode(errors="replace")
        elif attribute.type in (attribute.INT, attribute.INTS, attribute.FLOAT, attribute.FLOATS):
            attrs[str(attribute.name)] = helper.get_attribute_value(attribute)
    inputs = list(node.inputs)
    schema = folder.schema(proto)
    for position, (formal, tensor) in enumerate(zip(schema.inputs if schema else (), proto.input)):
        name = "exponent" if (node.op, position) == ("Pow", 1) else formal.name
        value = folder.values.get(tensor)
        is_parameter = name in _PARAMETERS or (name == "exponent" and value is not None and value.size == 1)
        if position and is_parameter and value is not None:
            value = value.reshape(()) if name == "exponent" else value
            attrs[name], inputs[position] = (value if value.dtype.kind in "biu" else value.astype(float)).tolist(), ""
    while inputs and not inputs[-1]:
        inputs.pop()
    if node.op in ("Softmax", "LogSoftmax") and schema and schema.since_version < 13 and inputs:
        # Before opset 13 these flatten their input from `axis` on.
        rank, axis = len(folder.tensors[inputs[0]].shape), attrs.pop("axis", 1)
        attrs["axes"] = list(range(rank))[axis if isinstance(axis, int) else 1 :] or [-1]
    if node.op in ("ArgMax", "ArgMin"):
        attrs.setdefault("axis", 0)
    return replace(node, inputs=tuple(inputs), attrs=plain_attribute(attrs, f"node {show(node.name)}"))
