"""What a plan records of the request behind it: the graph, its sizes, the options and the release."""

import hashlib
from dataclasses import replace
from typing import Any
from weakref import WeakKeyDictionary

from fusecost.graph.types import Graph, Tensor
from fusecost.search.options import Options
from fusecost.search.plan import Plan, Sizes
from fusecost.support.json_text import json_text, parse_json
from fusecost.support.release import RELEASE

OWN_RULES = "(own)"  # stands for rules that are a file or a function

_HASHES: WeakKeyDictionary[Graph, str] = WeakKeyDictionary()


def with_origin(plan: Plan, graph: Graph, options: Options) -> Plan:
    return replace(plan, graph_hash=graph_hash(graph), dims=dims_of(graph), options=recorded(options), release=RELEASE)


def dims_of(graph: Graph) -> Sizes:
    """As they were given to bind it."""
    least = graph.smaller[0].dims if graph.smaller else graph.dims
    return {name: size if least[name] == size else (least[name], size) for name, size in sorted(graph.dims.items())}


def recorded(options: Options) -> dict[str, Any]:
    """Those that are not at their defaults, as JSON gives them back."""
    changed = options.changed() | ({"rules": OWN_RULES} if callable(options.rules) else {})
    fields: dict[str, Any] = parse_json(json_text(changed, sort_keys=True))
    return fields


def graph_hash(graph: Graph) -> str:
    """Stored plans rest on it staying so; docs/formats.md says what it covers.

    A plan names nodes, so names count and their order does not. The digest of tuned results is the other way round.
    """
    if graph not in _HASHES:
        parts = _node_lines(graph), _tensor_lines(graph), [json_text(_the_rest(graph), sort_keys=True)]
        digest = hashlib.sha256()
        for lines in parts:
            lines.sort()
            digest.update("\0".join([str(len(lines)), *lines, ""]).encode(errors="surrogatepass"))
        _HASHES[graph] = digest.hexdigest()[:32]
    return _HASHES[graph]


def _node_lines(graph: Graph) -> list[str]:
    """Text is several times as fast as JSON."""
    joined = "\1".join
    return [f"{node.name}\2{node.op}\2{joined(node.inputs)}\2{joined(node.outputs)}" for node in graph.nodes]


def _tensor_lines(graph: Graph) -> list[str]:
    texts: dict[int, str] = {}  # many names share one description

    def described(tensor: Tensor) -> str:
        text = f"\2{tensor.dtype}{tensor.shape}"
        if tensor.strides or tensor.format != "ND" or tensor.constant or tensor.origin or tensor.value:
            origin = tensor.origin and (tensor.origin.shape, tensor.origin.format)
            text += f"{tensor.strides} {tensor.format} {tensor.constant} {origin} {tensor.value}"
        return texts.setdefault(id(tensor), text)

    return [name + (texts.get(id(tensor)) or described(tensor)) for name, tensor in graph.tensors.items()]


def _the_rest(graph: Graph) -> dict[str, Any]:
    nodes = [node for node in graph.nodes if node.attrs or node.after or node.bodies]
    return {
        "attrs": {node.name: node.attrs for node in nodes},
        "after": {node.name: sorted(node.after) for node in nodes if node.after},
        "bodies": {
            node.name: [(graph_hash(body.graph), body.inputs, body.outputs, body.trips) for body in node.bodies]
            for node in nodes
            if node.bodies
        },
        "outputs": graph.outputs,
        "blocks": {name: (sorted(block.nodes), float(block.runs)) for name, block in graph.blocks.items()},
        "dialect": next((node.dialect for node in graph.nodes), ""),
        "compiler": (graph.compiled_for, graph.compiler_version, graph.threads),
    }
