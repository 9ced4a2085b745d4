"""Reads a torch.fx graph of ATen ops whose nodes carry example values. Tensors are named after their fx nodes."""

import operator
import os
import re
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import torch
from torch import fx

from fusecost.graph.build import build_graph
from fusecost.graph.dtypes import canonical_dtype
from fusecost.graph.types import Graph, Node, Source, Tensor
from fusecost.readers.graph_json import plain_attribute

Resolve = Callable[[Any], Any]  # gives a symbolic size its value
GUESSED_SIZE = 64
_SYMBOLIC = (torch.SymInt, torch.SymFloat, torch.SymBool)
_FRAME = re.compile(r'^\s*File "(.*)", line (\d+)', re.MULTILINE)
_TORCH = os.path.dirname(torch.__file__) + os.sep


def hint(size: Any) -> Any:
    """The value that a symbol had when it was traced, or a guess if it depends on data. This adds no guard on it."""
    if size.node.hint is not None:
        return size.node.hint
    known, expression = size.node.shape_env.backed_var_to_val, size.node.expr
    value = expression.subs({symbol: known.get(symbol, GUESSED_SIZE) for symbol in expression.free_symbols})
    return int(value) if value.is_Integer else 1


def read_fx(graph: fx.Graph, name: str, resolve: Resolve = hint) -> Graph:
    def concrete(value: Any) -> Any:
        if isinstance(value, fx.Node):
            value = value.meta.get("val")
        if isinstance(value, list | tuple):
            return [concrete(item) for item in value]
        if isinstance(value, _SYMBOLIC):
            return resolve(value)
        if isinstance(value, torch.dtype | torch.memory_format):
            return str(value).removeprefix("torch.")
        return value if isinstance(value, int | float | str) else None

    tensors: dict[str, Tensor] = {}
    names: dict[fx.Node, list[str]] = {}

    def describe(tensor_name: str, value: Any) -> str:
        if not isinstance(value, torch.Tensor):
            return ""
        strides = tuple(concrete(value.stride())) if value.layout is torch.strided else None
        dtype = canonical_dtype(str(value.dtype)) or "uint8"  # quantized and bit-packed types
        tensors[tensor_name] = Tensor(tuple(concrete(value.shape)), dtype, strides)
        return tensor_name

    nodes, outputs = [], []
    for node in graph.nodes:
        value = node.meta.get("val")
        if node.op == "output":
            outputs = [tensor for source in node.all_input_nodes for tensor in names[source] if tensor]
        elif node.target is operator.getitem and _is_flat_item(node):
            names[node] = [names[node.args[0]][node.args[1]] or describe(node.name, value)]
        else:
            if isinstance(value, list | tuple):
                names[node] = [describe(f"{node.name}:{index}", item) for index, item in enumerate(value)]
            else:
                names[node] = [describe(node.name, value)]
            if node.op == "call_function" and any(names[node]):
                nodes.append(_read_call(node, names, concrete))
    return build_graph(name, tensors, nodes, outputs)


def tensor_name(node: fx.Node) -> str:
    """What `read_fx` calls the node's value."""
    return f"{node.args[0]}:{node.args[1]}" if node.target is operator.getitem else node.name


def with_sources(ours: Graph, graph: fx.Graph) -> Graph:
    """Each node comes from the innermost line of its trace that is not in PyTorch itself."""
    sources = {}
    for node in graph.nodes:
        frames = [Source(file, int(line)) for file, line in _FRAME.findall(node.meta.get("stack_trace") or "")]
        if frames := [frame for frame in frames if not frame.file.startswith(_TORCH)] or frames:
            sources[node.name] = frames[-1]
    return replace(ours, sources=sources)


def _is_flat_item(node: Any) -> bool:
    """Whether a getitem takes one tensor of a list. Taking a nested list counts as an unknown op."""
    whole, index = node.args[0].meta.get("val"), node.args[1]
    return isinstance(whole, list | tuple) and isinstance(index, int) and not isinstance(whole[index], list | tuple)


def _read_call(node: fx.Node, names: dict[fx.Node, list[str]], concrete: Resolve) -> Node:
    if not isinstance(node.target, torch._ops.OpOverload):
        tensors = tuple(tensor for source in node.all_input_nodes for tensor in names[source] if tensor)
        return Node(node.name, f"fx.{getattr(node.target, '__name__', node.target)}", tensors, tuple(names[node]))
    inputs: list[str] = []
    attrs = {}
    arguments = node.target._schema.arguments
    given = dict(zip((argument.name for argument in arguments), node.args)) | node.kwargs
    for argument in arguments:
        if argument.name in given:
            value = given[argument.name]
            items = value if isinstance(value, list | tuple) else [value]
            found = [names[item][0] if isinstance(item, fx.Node) and names[item] else "" for item in items]
            if any(found) or (value is None and "Tensor" in str(argument.type)):
                inputs += found
            elif (plain := concrete(value)) is not None:
                attrs[argument.name] = plain_attribute(plain, node.name)
    return Node(node.name, str(node.target), tuple(inputs), tuple(names[node]), attrs)
