"""Our own graph format; see docs/formats.md."""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from functools import lru_cache
from itertools import chain, repeat
from math import isfinite
from operator import attrgetter, itemgetter
from typing import Any

from fusecost.graph.build import build_graph, sort_nodes
from fusecost.graph.dtypes import ITEM_BYTES, canonical_dtype
from fusecost.graph.layouts import canonical_format
from fusecost.graph.ops.dialect import DIALECTS
from fusecost.graph.types import (
    MARKS,
    MOST_RUNS,
    PLAIN_FORMATS,
    Block,
    Body,
    Graph,
    Mark,
    Node,
    Original,
    Shape,
    Source,
    Tensor,
)
from fusecost.readers.onnx.dialect import ONNX
from fusecost.readers.originals import original_to_json, read_original
from fusecost.readers.source import Dims, GraphSource
from fusecost.support.diagnostics import Diagnostic, diagnostics_of
from fusecost.support.errors import GraphError, show
from fusecost.support.json_text import REQUIRED, objects, typed_field
from fusecost.support.prose import quoted
from fusecost.support.records import from_columns
from fusecost.support.spelling import misspellings

VERSION = 1
DIAGNOSTICS = "reader_diagnostics"  # the field that has the records of those `warnings` that have a code
MAX_ATTRIBUTE_DEPTH = 16
MAX_BODY_DEPTH = 32
MAX_THREADS = 4096
_ORIGINAL_DEPTH = 3  # at which `original` has attributes and values

_TENSOR_FIELDS = ("shape", "dtype", "strides", "format", "constant", "value", "origin_shape", "origin_format")
_NODE_FIELDS = ("name", "op", "inputs", "outputs", "attrs", "after", "bodies")
_GRAPH_FIELDS = (
    *("version", "name", "tensors", "nodes", "outputs", "warnings", "dialect", "compiled_for", "folded", "inlined"),
    *("parameters", "original", "fused", "threads", "compiler_version", "blocks", "sources", "timed_marks"),
    DIAGNOSTICS,
    "bound_with",
)
_BLOCK_FIELDS, _BODY_FIELDS = ("nodes", "runs"), ("graph", "inputs", "outputs", "trips")
_ATTRS_TYPES = {dict, type(None)}
_INTEGERS = {int}
_FORMAT = re.compile("|".join([*PLAIN_FORMATS, r".*C0.*|FRAC.*"]))


def read_json_graph(document: Any, depth: int = 0) -> GraphSource:
    if not isinstance(document, dict):
        raise GraphError(f"a graph must be a JSON object, not {show(document)}")
    version = document.get("version")
    if version is None:
        raise GraphError(f"the graph has no 'version'; this release reads version {VERSION}")
    if version != VERSION or isinstance(version, bool):
        raise GraphError(
            f"unknown graph version {show(version)}; in this release 'version' must be the number {VERSION}"
        )
    name = typed_field(document, "name", str, "the graph", default="graph")
    entries = typed_field(document, "tensors", dict, "the graph")
    tensors = {tensor: _read_tensor(tensor, entry) for tensor, entry in entries.items()}
    symbolic = {tensor: entry["shape"] for tensor, entry in entries.items() if str in map(type, entry["shape"])}
    outputs = _strings(document, "outputs", "the graph")
    dialect, compiled_for = (str(document.get(key) or "").strip().lower() for key in ("dialect", "compiled_for"))
    stated = dialect if dialect in _statable_dialects() else ""
    nodes = sort_nodes(_read_nodes(typed_field(document, "nodes", list, "the graph"), stated, depth), tensors, outputs)
    folded = tuple(dict.fromkeys(_strings(document, "folded", "the graph", default=[])))
    if folded and (both := {node.name for node in nodes}.intersection(folded)):
        raise GraphError(f"node {show(min(both))} is in both 'nodes' and 'folded'")
    inlined, parameters = _lists_of_names(document, "inlined"), _lists_of_names(document, "parameters")
    original = _read_original(_section(document, "original"), entries)
    fused = _lists_of_names(document, "fused")
    if fused and (missing := set().union(*fused.values()).difference(node.name for node in nodes)):
        raise GraphError(f"the graph's 'fused' names {show(min(missing))}, which is missing from its nodes")
    blocks = _read_blocks(_section(document, "blocks"), nodes)
    sources = _read_sources(_section(document, "sources"))
    marks = _read_marks(_section(document, "timed_marks"), nodes)
    threads = _whole_number(document, "threads", "the graph", range(1, MAX_THREADS + 1), default=1)
    compiler_version = str(document.get("compiler_version") or "")
    sizes = _section(document, "bound_with")
    earlier = {key: _whole_number(sizes, key, "the graph's 'bound_with'", range(2**63), 0) for key in sizes}
    warnings = list(_warnings(document, tensors, dialect))

    def build(dims: Dims) -> Graph:
        bound = {
            tensor: replace(tensors[tensor], shape=tuple(dims.get(size, size) for size in shape))
            for tensor, shape in symbolic.items()
        }
        graph = build_graph(name, tensors | bound, nodes, outputs, warnings, compiled_for, folded, inlined)
        graph = replace(graph, threads=threads, compiler_version=compiler_version, parameters=parameters)
        return replace(graph, fused=fused, blocks=blocks, sources=sources, marks=marks, original=original, dims=earlier)

    symbols = {size for shape in symbolic.values() for size in shape if isinstance(size, str)}
    return GraphSource(
        "json", name, Counter(map(attrgetter("op"), nodes)), tuple(sorted(symbols)), build, compiled_for=compiled_for
    )


def _warnings(document: dict[str, Any], tensors: dict[str, Tensor], dialect: str) -> Iterator[Diagnostic]:
    """Those that the file holds, and then those about the file."""
    texts = _strings(document, "warnings", "the graph", default=[])
    yield from diagnostics_of(texts, objects(document, DIAGNOSTICS, "the graph")).values()
    for entries, known in (
        (document["tensors"].values(), _TENSOR_FIELDS),
        (document["nodes"], _NODE_FIELDS),
        ([document], _GRAPH_FIELDS),
        (_section(document, "blocks").values(), _BLOCK_FIELDS),
        ([body for node in document["nodes"] for body in node.get("bodies") or ()], _BODY_FIELDS),
    ):
        for key, meant in misspellings(chain.from_iterable(entries), known, likeness=0.65).items():
            yield Diagnostic("misspelt_field", f"the field {show(key)} is ignored; did you mean {meant!r}?", (key,))
    if dialect not in (*DIALECTS, ONNX.name):
        message = f"the dialect {show(dialect)} is ignored; there are {quoted(_statable_dialects())}"
        yield Diagnostic("unknown_dialect", message)
    for name in sorted({tensor.format for tensor in tensors.values()}):
        if not _FORMAT.fullmatch(name):
            yield Diagnostic("unknown_format", f"unknown format {show(name)}", (name,))


def _read_original(entry: dict[str, Any], tensors: dict[str, Any]) -> Original:
    """A `value` that is no text means nothing to us, but its user's runner may need it."""
    original = read_original(plain_attribute(entry, "the graph's 'original'", depth=-_ORIGINAL_DEPTH))
    valued = {
        name: {"shape": its["shape"], "dtype": its["dtype"], "value": plain_attribute(its["value"], show(name))}
        for name, its in tensors.items()
        if "value" in its and isinstance(its["value"], int | float | list)
    }
    return original._replace(constants={**original.constants, **valued})


def _read_blocks(entries: dict[str, Any], nodes: list[Node]) -> dict[str, Block]:
    blocks, unplaced = {}, {node.name for node in nodes} if entries else set()
    for name in entries:
        entry, where = typed_field(entries, name, dict, "the graph's 'blocks'"), f"block {show(name)}"
        runs, members = entry.get("runs", 1), _strings(entry, "nodes", where)
        if type(runs) not in (int, float) or not 0 <= runs <= MOST_RUNS:
            raise GraphError(f"{where}: 'runs' must be a number from 0 to {MOST_RUNS:g}, not {show(runs)}")
        if others := set(members) - unplaced:
            raise GraphError(f"{where} names {show(min(others))}, which is missing from the nodes or in another block")
        unplaced.difference_update(members)
        blocks[name] = Block(members, float(runs))
    return blocks


def _read_sources(entries: dict[str, Any]) -> dict[str, Source]:
    sources = {}
    for name in entries:
        entry, where = typed_field(entries, name, dict, "the graph's 'sources'"), f"the source of {show(name)}"
        file, op_name = (typed_field(entry, key, str, where, default="") for key in ("file", "op_name"))
        sources[name] = Source(file, _whole_number(entry, "line", where, range(2**31), default=0), op_name)
    return sources


def _read_marks(marks: dict[str, Any], nodes: list[Node]) -> dict[str, Mark]:
    made = {tensor for node in nodes for tensor in node.outputs if tensor} if marks else ()
    for tensor, mark in marks.items():
        if tensor not in made:
            raise GraphError(f"the graph's 'timed_marks' names {show(tensor)}, which no node writes")
        if mark not in MARKS:
            raise GraphError(f"the mark on {show(tensor)} must be one of {', '.join(MARKS)}, not {show(mark)}")
    return marks


def _statable_dialects() -> list[str]:
    """One whose names have a namespace need not be stated."""
    return [name for name, dialect in DIALECTS.items() if name and not dialect.names_in]


def graph_to_json(graph: Graph) -> dict[str, Any]:
    document = {
        "version": VERSION,
        "name": graph.name,
        "tensors": {name: _write_tensor(tensor) for name, tensor in graph.tensors.items()},
        "nodes": [_write_node(node) for node in graph.nodes],
        "outputs": list(graph.outputs),
    }
    dialect = next((node.dialect for node in graph.nodes), "")
    optional = {
        "warnings": list(graph.warnings),
        DIAGNOSTICS: [each.to_json() for each in graph.diagnostics if each.code],
        "dialect": dialect,
        "compiled_for": graph.compiled_for,
        "folded": list(graph.folded),
        "inlined": {call: list(names) for call, names in graph.inlined.items()},
        "parameters": {node: list(names) for node, names in graph.parameters.items()},
        "original": original_to_json(graph.original),
        "fused": {kernel: list(names) for kernel, names in graph.fused.items()},
        "threads": graph.threads if graph.threads > 1 else None,
        "compiler_version": graph.compiler_version,
        "blocks": {name: {"nodes": list(block.nodes), "runs": block.runs} for name, block in graph.blocks.items()},
        "sources": {name: source._asdict() for name, source in graph.sources.items()},
        "timed_marks": dict(graph.marks),
        "bound_with": dict(graph.dims),
    }
    return document | {key: value for key, value in optional.items() if value}


def plain_attribute(value: Any, where: str, depth: int = 0) -> Any:
    """An attribute's value as strict JSON can hold it."""
    if depth > MAX_ATTRIBUTE_DEPTH:
        raise GraphError(f"{where}: 'attrs' is nested deeper than {MAX_ATTRIBUTE_DEPTH} levels")
    if isinstance(value, list | tuple):
        return [plain_attribute(item, where, depth + 1) for item in value]
    if isinstance(value, dict):
        return {key: plain_attribute(item, where, depth + 1) for key, item in value.items()}
    return str(value) if isinstance(value, float) and not isfinite(value) else value


def _section(document: dict[str, Any], key: str) -> dict[str, Any]:
    return dict(typed_field(document, key, dict, "the graph", default={}))


def _lists_of_names(document: dict[str, Any], key: str) -> dict[str, tuple[str, ...]]:
    section = _section(document, key)
    return {name: _strings(section, name, f"the graph's {key!r}") for name in section}


def _whole_number(entry: dict[str, Any], key: str, where: str, allowed: range, default: int) -> int:
    if type(number := entry.get(key, default)) is not int or number not in allowed:
        span = f"from {allowed[0]} to {allowed[-1]}"
        raise GraphError(f"{where}: {key!r} must be a whole number {span}, not {show(number)}")
    return number


def _strings(entry: dict[str, Any], key: str, where: str, default: Any = REQUIRED) -> tuple[str, ...]:
    values = typed_field(entry, key, list, where, default)
    if not set(map(type, values)) <= {str}:
        raise GraphError(f"{where}: {key!r} must be a list of strings, not {show(values)}")
    return tuple(values)


@lru_cache(maxsize=1024)
def _plain_tensor(shape: Shape, spelling: str) -> Tensor | None:
    dtype = canonical_dtype(spelling)
    return Tensor(shape, dtype) if dtype and min(shape, default=0) >= 0 else None


def _read_tensor(name: str, entry: Any) -> Tensor:
    if name and type(entry) is dict and len(entry) == 2:  # most have only these, and many are equal
        shape, dtype = entry.get("shape", ()), entry.get("dtype", ())
        is_plain = type(shape) is list and type(dtype) is str and _INTEGERS.issuperset(map(type, shape))
        if is_plain and (tensor := _plain_tensor(tuple(shape), dtype)):
            return tensor
    where = f"tensor {show(name)}"
    if not name or not isinstance(entry, dict):
        raise GraphError(f"{where} must have a name and be an object with a 'shape' and a 'dtype'")
    shape = typed_field(entry, "shape", list, where)
    if not all((type(size) is int and size >= 0) or (type(size) is str and size) for size in shape):
        raise GraphError(f"{where}: 'shape' must hold sizes from 0 up, or symbols, not {show(shape)}")
    dtype = canonical_dtype(typed_field(entry, "dtype", str, where))
    if dtype is None:
        raise GraphError(f"{where}: unknown dtype {show(entry['dtype'])}; known are {', '.join(ITEM_BYTES)}")
    strides = typed_field(entry, "strides", list, where, default=None)
    if strides is not None:
        if len(strides) != len(shape) or not all(type(stride) is int and 0 <= stride < 2**63 for stride in strides):
            raise GraphError(f"{where}: 'strides' must hold {len(shape)} integers from 0 up, not {show(strides)}")
        strides = tuple(strides)
    format_ = canonical_format(typed_field(entry, "format", str, where, default="ND"))
    constant = typed_field(entry, "constant", bool, where, default=False)
    origin = None
    if (sizes := entry.get("origin_shape")) is not None:
        if not isinstance(sizes, list) or not all(type(size) is int and size >= 0 for size in sizes):
            raise GraphError(f"{where}: 'origin_shape' must hold sizes from 0 up, not {show(sizes)}")
        origin = Tensor(
            tuple(sizes), dtype, format=canonical_format(typed_field(entry, "origin_format", str, where, "ND"))
        )
    value = entry.get("value")  # version 1 let it be a field of the user's own, of any type
    return Tensor(tuple(shape), dtype, strides, format_, constant, origin, value if type(value) is str else "")


def _read_nodes(entries: list[Any], dialect: str, depth: int) -> list[Node]:
    """A field at a time, if all are well formed. Otherwise one by one, which names the fault."""
    try:
        nodes = _plain_nodes(entries, dialect)
    except (KeyError, TypeError):
        return [_read_node(index, entry, dialect, depth) for index, entry in enumerate(entries)]
    for index, entry in enumerate(entries):
        if "after" in entry or "bodies" in entry:
            nodes[index] = _read_node(index, entry, dialect, depth)
    return nodes


def _plain_nodes(entries: list[Any], dialect: str) -> list[Node]:
    """Without their control edges and bodies."""
    names, ops, outputs = (list(map(itemgetter(key), entries)) for key in ("name", "op", "outputs"))
    inputs: list[Any] = list(map(dict.get, entries, repeat("inputs"), repeat([])))
    attrs = list(map(dict.get, entries, repeat("attrs")))
    if not (all(names) and {*map(type, inputs), *map(type, outputs)} <= {list} and {*map(type, attrs)} <= _ATTRS_TYPES):
        raise TypeError
    "".join(chain(names, chain.from_iterable(inputs), chain.from_iterable(outputs)))  # only strings join
    spellings = {op: str.strip(op) for op in set(ops)}
    return from_columns(
        Node,
        len(entries),
        name=names,
        op=map(spellings.__getitem__, ops),
        inputs=map(tuple, inputs),
        outputs=map(tuple, outputs),
        attrs=[plain_attribute(its, f"node {show(name)}") if its else {} for name, its in zip(names, attrs)],
        after=repeat(()),
        dialect=repeat(dialect),
        bodies=repeat(()),
    )


def _read_node(index: int, entry: Any, dialect: str, depth: int) -> Node:
    if not isinstance(entry, dict):
        raise GraphError(f"nodes[{index}] must be an object, not {show(entry)}")
    name = typed_field(entry, "name", str, f"nodes[{index}]")
    if not name:
        raise GraphError(f"nodes[{index}] has an empty 'name'")
    where = f"node {show(name)}"
    attrs = typed_field(entry, "attrs", dict, where, default={})
    return Node(
        name,
        typed_field(entry, "op", str, where).strip(),
        _strings(entry, "inputs", where, default=[]),
        _strings(entry, "outputs", where),
        attrs and plain_attribute(attrs, where),
        _strings(entry, "after", where, default=[]),
        dialect,
        tuple(_read_body(body, f"the body of {where}", depth + 1) for body in objects(entry, "bodies", where)),
    )


def _read_body(entry: dict[str, Any], where: str, depth: int) -> Body:
    if depth > MAX_BODY_DEPTH:
        raise GraphError(f"bodies are nested deeper than {MAX_BODY_DEPTH} levels")
    trips = _whole_number(entry, "trips", where, range(2**63), default=1)
    source = read_json_graph(typed_field(entry, "graph", dict, where), depth)
    if source.symbols:
        raise GraphError(f"{where} cannot have symbolic dimensions, but has {show(list(source.symbols))}")
    return Body(source.bind(), _strings(entry, "inputs", where), _strings(entry, "outputs", where), trips)


def _write_body(body: Body) -> dict[str, Any]:
    names = {"inputs": list(body.inputs), "outputs": list(body.outputs)}
    return {"graph": graph_to_json(body.graph), **names, "trips": body.trips}


def _write_node(node: Node) -> dict[str, Any]:
    entry = {"name": node.name, "op": node.op, "inputs": list(node.inputs), "outputs": list(node.outputs)}
    optional = {"after": list(node.after), "bodies": list(map(_write_body, node.bodies))}
    return entry | {"attrs": dict(node.attrs)} | {key: value for key, value in optional.items() if value}


def _write_tensor(tensor: Tensor) -> dict[str, Any]:
    entry: dict[str, Any] = {"shape": list(tensor.shape), "dtype": tensor.dtype}
    if tensor.strides is not None:
        entry["strides"] = list(tensor.strides)
    if tensor.format != "ND":
        entry["format"] = tensor.format
    if tensor.constant:
        entry["constant"] = True
    if tensor.value:
        entry["value"] = tensor.value
    if tensor.origin:
        entry.update(origin_shape=list(tensor.origin.shape), origin_format=tensor.origin.format)
    return entry
