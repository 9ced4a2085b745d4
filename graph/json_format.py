"""Our own graph format; see docs/formats.md."""

import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import replace
from difflib import get_close_matches
from math import isfinite
from typing import Any

from fusecost.graph.build import build_graph, sort_nodes
from fusecost.graph.dtypes import ITEM_BYTES, canonical_dtype
from fusecost.graph.errors import GraphError, show
from fusecost.graph.source import Dims, GraphSource
from fusecost.graph.types import PLAIN_FORMATS, Graph, Node, Tensor

VERSION = 1
MAX_ATTRIBUTE_DEPTH = 16

_TYPE_NAMES = {dict: "an object", list: "a list", str: "a string", bool: "true or false"}
_TENSOR_FIELDS = ("shape", "dtype", "strides", "format", "constant")
_NODE_FIELDS = ("name", "op", "inputs", "outputs", "attrs")
_FORMAT = re.compile("|".join([*PLAIN_FORMATS, r".*C0.*|FRAC.*"]))
_REQUIRED = object()


def read_json_graph(document: Any) -> GraphSource:
    if not isinstance(document, dict):
        raise GraphError(f"a graph must be a JSON object, not {show(document)}")
    version = document.get("version")
    if version is None:
        raise GraphError(f"the graph has no 'version'; this release reads version {VERSION}")
    if version != VERSION or isinstance(version, bool):
        raise GraphError(
            f"unknown graph version {show(version)}; in this release 'version' must be the number {VERSION}"
        )
    name = _field(document, "name", str, "the graph", default="graph")
    entries = _field(document, "tensors", dict, "the graph")
    tensors = {tensor: _read_tensor(tensor, entry) for tensor, entry in entries.items()}
    symbolic = {tensor: entry["shape"] for tensor, entry in entries.items() if str in map(type, entry["shape"])}
    outputs = _strings(document, "outputs", "the graph")
    listed = [_read_node(index, entry) for index, entry in enumerate(_field(document, "nodes", list, "the graph"))]
    nodes = sort_nodes(listed, tensors, outputs)
    warnings = _strings(document, "warnings", "the graph", default=[])
    warnings += _misspellings(entries.values(), _TENSOR_FIELDS) + _misspellings(document["nodes"], _NODE_FIELDS)
    warnings += tuple(
        f"unknown format {show(name)}"
        for name in sorted({t.format for t in tensors.values()})
        if not _FORMAT.fullmatch(name)
    )

    def build(dims: Dims) -> Graph:
        bound = {
            tensor: replace(tensors[tensor], shape=tuple(dims.get(size, size) for size in shape))
            for tensor, shape in symbolic.items()
        }
        return build_graph(name, tensors | bound, nodes, outputs, warnings)

    symbols = {size for shape in symbolic.values() for size in shape if isinstance(size, str)}
    return GraphSource("json", name, Counter(node.op for node in nodes), tuple(sorted(symbols)), build)


def graph_to_json(graph: Graph) -> dict[str, Any]:
    document = {
        "version": VERSION,
        "name": graph.name,
        "tensors": {name: _write_tensor(tensor) for name, tensor in graph.tensors.items()},
        "nodes": [
            {"name": n.name, "op": n.op, "inputs": list(n.inputs), "outputs": list(n.outputs), "attrs": dict(n.attrs)}
            for n in graph.nodes
        ],
        "outputs": list(graph.outputs),
    }
    return document | ({"warnings": list(graph.warnings)} if graph.warnings else {})


def plain_attribute(value: Any, where: str, depth: int = 0) -> Any:
    """An attribute's value as strict JSON can hold it."""
    if depth > MAX_ATTRIBUTE_DEPTH:
        raise GraphError(f"{where}: 'attrs' is nested deeper than {MAX_ATTRIBUTE_DEPTH} levels")
    if isinstance(value, list | tuple):
        return [plain_attribute(item, where, depth + 1) for item in value]
    if isinstance(value, dict):
        return {key: plain_attribute(item, where, depth + 1) for key, item in value.items()}
    return str(value) if isinstance(value, float) and not isfinite(value) else value


def _misspellings(entries: Iterable[dict[str, Any]], known: tuple[str, ...]) -> tuple[str, ...]:
    """Fields of one's own are allowed, but one that looks like ours was probably meant to be."""
    unknown = sorted(set().union(*entries).difference(known))
    alike = {key: get_close_matches(key.lower(), known, 1, 0.65) for key in unknown[:100]}
    return tuple(f"the field {show(key)} is ignored; did you mean {ours[0]!r}?" for key, ours in alike.items() if ours)


def _field(entry: dict[str, Any], key: str, kind: type, where: str, default: Any = _REQUIRED) -> Any:
    value = entry.get(key)
    if isinstance(value, kind):
        return value
    if value is not None:
        raise GraphError(f"{where}: {key!r} must be {_TYPE_NAMES[kind]}, not {show(value)}")
    if default is _REQUIRED:
        raise GraphError(f"{where} has no {key!r}")
    return default


def _strings(entry: dict[str, Any], key: str, where: str, default: Any = _REQUIRED) -> tuple[str, ...]:
    values = _field(entry, key, list, where, default)
    if not set(map(type, values)) <= {str}:
        raise GraphError(f"{where}: {key!r} must be a list of strings, not {show(values)}")
    return tuple(values)


def _read_tensor(name: str, entry: Any) -> Tensor:
    where = f"tensor {show(name)}"
    if not name or not isinstance(entry, dict):
        raise GraphError(f"{where} must have a name and be an object with a 'shape' and a 'dtype'")
    shape = _field(entry, "shape", list, where)
    if not all((type(size) is int and size >= 0) or (type(size) is str and size) for size in shape):
        raise GraphError(f"{where}: 'shape' must hold sizes from 0 up, or symbols, not {show(shape)}")
    dtype = canonical_dtype(_field(entry, "dtype", str, where))
    if dtype is None:
        raise GraphError(f"{where}: unknown dtype {show(entry['dtype'])}; known are {', '.join(ITEM_BYTES)}")
    strides = _field(entry, "strides", list, where, default=None)
    if strides is not None:
        if len(strides) != len(shape) or not all(type(stride) is int and 0 <= stride < 2**63 for stride in strides):
            raise GraphError(f"{where}: 'strides' must hold {len(shape)} integers from 0 up, not {show(strides)}")
        strides = tuple(strides)
    format_ = _field(entry, "format", str, where, default="ND").strip().upper().removeprefix("FORMAT_")
    constant = _field(entry, "constant", bool, where, default=False)
    return Tensor(tuple(shape), dtype, strides, "ND" if format_ in ("", "DEFAULTFORMAT") else format_, constant)


def _read_node(index: int, entry: Any) -> Node:
    if not isinstance(entry, dict):
        raise GraphError(f"nodes[{index}] must be an object, not {show(entry)}")
    name = _field(entry, "name", str, f"nodes[{index}]")
    if not name:
        raise GraphError(f"nodes[{index}] has an empty 'name'")
    where = f"node {show(name)}"
    attrs = _field(entry, "attrs", dict, where, default={})
    return Node(
        name,
        _field(entry, "op", str, where).strip(),
        _strings(entry, "inputs", where, default=[]),
        _strings(entry, "outputs", where),
        attrs and plain_attribute(attrs, where),
    )


def _write_tensor(tensor: Tensor) -> dict[str, Any]:
    entry: dict[str, Any] = {"shape": list(tensor.shape), "dtype": tensor.dtype}
    if tensor.strides is not None:
        entry["strides"] = list(tensor.strides)
    if tensor.format != "ND":
        entry["format"] = tensor.format
    if tensor.constant:
        entry["constant"] = True
    return entry
