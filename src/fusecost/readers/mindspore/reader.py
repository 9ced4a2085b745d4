"""Reads MindSpore's graph-kernel composites. Their ops have no names, so a node is named after its output tensor."""

from collections import Counter
from dataclasses import replace
from typing import Any

from fusecost.graph.build import build_graph, sort_nodes
from fusecost.graph.dtypes import canonical_dtype
from fusecost.graph.layouts import canonical_format
from fusecost.graph.ops.dialect import find_op
from fusecost.graph.ops.kinds import Form
from fusecost.graph.overwrites import after_readers
from fusecost.graph.types import INPUT_FORMATS, INPUT_SHAPES, Graph, Node, Original, Tensor
from fusecost.readers.graph_json import plain_attribute
from fusecost.readers.source import Dims, GraphSource
from fusecost.support.errors import GraphError, show
from fusecost.support.json_text import objects, typed_field

ASSIGNMENTS = ("Assign", "InplaceAssign")  # they overwrite their first operand

_DEVICES = {"aicore": "ascend", "cuda": "cuda", "cpu": "cpu"}
_NOISE = {"visited", "pri_format", "is_backed_cast", "SrcT", "DstT", "input_names", "output_names"}
# Newer files give these attributes as a last, constant operand.
_OPERANDS = {"Reshape": "shape", "BroadcastTo": "shape", "Transpose": "perm", "Tile": "multiples", "ExpandDims": "axis"}


def read_composite(document: dict[str, Any]) -> GraphSource:
    name = typed_field(document, "op", str, "the composite", "composite")
    tensors: dict[str, Tensor] = {}
    for entry in _operands(document, "the composite"):
        _declare(entry, tensors, "the composite")
    ops = objects(document, "op_desc", "the composite")
    written = {_name(result, "an op") for entry in ops for result in objects(entry, "output_desc", "an op")}
    listed = [_read_op(entry, index, tensors, written) for index, entry in enumerate(ops)]
    original = _original(ops, listed, tensors)
    outputs = [_name(entry, "the composite") for entry in objects(document, "output_desc", "the composite")]
    nodes = sort_nodes(after_readers(listed, lambda node: node.op in ASSIGNMENTS), tensors, outputs)
    symbols = {
        f"{tensor}:{axis}": None
        for tensor, described in tensors.items()
        for axis, size in enumerate(described.shape)
        if size < 0 and tensor not in written
    }
    device = _DEVICES.get(str(document.get("process")).lower(), "")

    def build(dims: Dims) -> Graph:
        bound = {
            tensor: replace(t, shape=tuple(dims[f"{tensor}:{at}"] if n < 0 else n for at, n in enumerate(t.shape)))
            for tensor, t in tensors.items()
            if tensor not in written or min(t.shape, default=0) >= 0  # a result of dynamic size is inferred
        }
        graph = build_graph(name, bound, nodes, list(dict.fromkeys(outputs)), compiled_for=device)
        return replace(graph, original=original)

    return GraphSource(
        "mindspore", name, Counter(node.op for node in nodes), tuple(symbols), build, compiled_for=device
    )


def _operands(entry: dict[str, Any], where: str) -> list[dict[str, Any]]:
    """An inner list has one tensor, or all those of a variadic operand."""
    lists = typed_field(entry, "input_desc", list, where, [])
    flat = [tensor for inner in lists for tensor in (inner if isinstance(inner, list) else [inner])]
    return objects({"input_desc": flat}, "input_desc", where)


def _name(entry: dict[str, Any], where: str) -> str:
    if not (name := typed_field(entry, "tensor_name", str, f"a tensor of {where}")):
        raise GraphError(f"a tensor of {where} has an empty 'tensor_name'")
    return str(name)


def _described(entry: dict[str, Any], where: str) -> Tensor | None:
    """None if it is left to inference."""
    if entry.get("shape") is None or entry.get("data_type") is None:
        return None
    where = f"tensor {show(_name(entry, where))}"
    shape, spelling = typed_field(entry, "shape", list, where), typed_field(entry, "data_type", str, where)
    if not all(type(size) is int and size >= -1 for size in shape):
        raise GraphError(f"{where}: 'shape' must hold sizes, or -1 for a dynamic one, not {show(shape)}")
    if (dtype := canonical_dtype(spelling)) is None:
        raise GraphError(f"{where}: unknown dtype {show(spelling)}")
    format_ = canonical_format(typed_field(entry, "format", str, where, "ND"))
    return Tensor(tuple(shape), dtype, format=format_, constant="value" in entry)


def _declare(entry: dict[str, Any], tensors: dict[str, Tensor], where: str) -> str:
    """The first description of a tensor stands."""
    name = _name(entry, where)
    if tensor := _described(entry, where):
        if name in tensors and tensor.constant and tensors[name] != tensor:  # constants may share a name
            name = f"{name}@{len(tensors)}"
        tensors.setdefault(name, tensor)
    return name


def _read_op(entry: dict[str, Any], index: int, tensors: dict[str, Tensor], written: set[str]) -> Node:
    where = f"op_desc[{index}]"
    op, operands = typed_field(entry, "name", str, where), _operands(entry, where)
    attrs = _attributes(entry, where)
    parameter = "axis" if find_op(op).form is Form.REDUCE or op == "Gather" else _OPERANDS.get(op)
    position = 2 if op == "Gather" else 1
    if parameter and len(operands) == position + 1 and "value" in operands[position]:
        attrs[parameter] = operands.pop()["value"]
    inputs = tuple(
        name if (name := _name(operand, where)) in written else _declare(operand, tensors, where)
        for operand in operands
    )
    attrs |= _as_read([(tensors.get(name), _described(operand, where)) for name, operand in zip(inputs, operands)])
    if not (results := objects(entry, "output_desc", where)):
        raise GraphError(f"{where} ({show(op)}) has no output, by which it would be named")
    outputs = tuple(_name(result, where) for result in results)
    tensors.update({name: tensor for name, result in zip(outputs, results) if (tensor := _described(result, where))})
    attrs = plain_attribute({key: value for key, value in attrs.items() if key not in _NOISE}, where)
    return Node(outputs[0], op, inputs, outputs, attrs, dialect="mindspore")


def _attributes(entry: dict[str, Any], where: str) -> dict[str, Any]:
    return {str(item.get("name")): item.get("value") for item in objects(entry, "attr", where)}


def _original(ops: list[dict[str, Any]], nodes: list[Node], tensors: dict[str, Tensor]) -> Original:
    """How a node sees its inputs is said nowhere else, so that stays among its attributes."""
    entries, constants = {}, dict[str, dict[str, Any]]()
    for entry, node in zip(ops, nodes):
        where = f"op {show(node.name)}"
        operands = _operands(entry, where)
        for name, operand in zip(node.inputs, operands):
            if "value" in operand:
                constants.setdefault(name, _constant(operand, where))
        attrs = _attributes(entry, where)
        attrs |= {key: value for key, value in node.attrs.items() if key in (INPUT_SHAPES, INPUT_FORMATS)}
        differences: dict[str, Any] = {} if attrs == node.attrs else {"attrs": plain_attribute(attrs, where)}
        if len(operands) > len(node.inputs):
            name = str(operands[-1].get("tensor_name") or "")
            if not name or name in tensors or name in constants:  # constants may share a name
                name = f"{name}@{node.name}"
            constants[name] = _constant(operands[-1], where)
            differences["inputs"] = [*("" for _ in node.inputs), name]
        if differences:
            entries[node.name] = differences
    return Original(entries, constants)


def _constant(operand: dict[str, Any], where: str) -> dict[str, Any]:
    shape, spelling = operand.get("shape"), str(operand.get("data_type"))
    described = {"shape": shape if isinstance(shape, list) else [], "dtype": canonical_dtype(spelling) or spelling}
    return dict(plain_attribute(described | {"constant": True, "value": operand["value"]}, where))


def _as_read(operands: list[tuple[Tensor | None, Tensor | None]]) -> dict[str, list[Any]]:
    """The shapes and formats in which an op sees its inputs, where those are not the tensors' own."""
    seen: dict[str, list[Any]] = {INPUT_SHAPES: [], INPUT_FORMATS: []}
    for own, read in operands:
        is_static = own and read and min(own.shape + read.shape, default=0) >= 0 and own.numel == read.numel
        seen[INPUT_SHAPES].append(list(read.shape) if own and read and is_static and own.shape != read.shape else None)
        seen[INPUT_FORMATS].append(read.format if read and read.format != (own.format if own else "ND") else None)
    return {name: entries for name, entries in seen.items() if any([entry is not None for entry in entries])}
