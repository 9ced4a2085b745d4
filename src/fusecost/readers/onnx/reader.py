"""Reads ONNX models. Weights are never needed, so external data files may be missing."""

from collections import Counter
from collections.abc import Callable
from functools import partial
from typing import Any

import onnx

from fusecost.graph.build import MAX_RANK
from fusecost.graph.types import Graph
from fusecost.readers.onnx import control_flow, parsing
from fusecost.readers.onnx.functions import local_functions
from fusecost.readers.onnx.nodes import defined_names, node_name, op_name, subgraphs
from fusecost.readers.onnx.scope import Scope, opsets_of, stated_sizes
from fusecost.readers.onnx.sequences import MAX_ITEMS
from fusecost.readers.onnx.source import OnnxSource
from fusecost.readers.onnx.walking import Visit, Walk, Walker
from fusecost.readers.source import Dims, GraphSource
from fusecost.support.errors import GraphError, show


def read_onnx(content: Any, parse: Callable[[Any], onnx.ModelProto] = parsing.from_binary) -> GraphSource:
    model = parse(content)
    if not model.HasField("graph"):
        raise GraphError("the ONNX model holds no graph")
    functions = local_functions(model)
    weights = {tensor.name for tensor in model.graph.initializer}
    inputs = [_Input(info) for info in model.graph.input if info.name not in weights]
    symbols = tuple(dict.fromkeys(symbol for each in inputs for symbol in each.symbols()))

    def walk(dims: Dims) -> tuple[Walker, list[Visit]]:
        scope = Scope({"": onnx.defs.onnx_opset_version()} | opsets_of(model.opset_import), dims)
        for each in inputs:
            each.declare(scope)
        walker = Walker(scope, Walk(functions, control_flow.reading_of))
        return walker, walker.walk(model.graph)

    def build(dims: Dims) -> Graph:
        walker, _ = walk(dims)
        scope = walker.scope
        outputs = scope.flat(info.name for info in model.graph.output)
        return walker.graph(model.graph.name, outputs, scope.flat(each.name for each in inputs), is_whole=True)

    def names() -> dict[str, str]:
        return dict(_names_in(model.graph, "")[::-1])

    op_counts = Counter(map(op_name, model.graph.node))
    return OnnxSource("onnx", model.graph.name, op_counts, symbols, build, names=names, model=model, walk=walk)


read_onnx_syntax = partial(read_onnx, parse=parsing.from_syntax)
read_onnx_protobuf_text = partial(read_onnx, parse=parsing.from_protobuf_text)
read_onnx_document = partial(read_onnx, parse=parsing.from_document)


def _names_in(graph: onnx.GraphProto, holder: str) -> list[tuple[str, str]]:
    """Each with the node whose body it is in. The outer ones come first."""
    own = [(name, holder) for name in (*sorted(defined_names(graph)), *(node.name for node in graph.node)) if name]
    bodies = [(body, node_name(node)) for node in graph.node for body in subgraphs(node).values()]
    return own + [pair for body in bodies for pair in _names_in(*body)]


class _Input:
    """A tensor, or a sequence of them. One that is optional is taken as given."""

    def __init__(self, info: onnx.ValueInfoProto) -> None:
        kind = info.type.optional_type.elem_type if info.type.HasField("optional_type") else info.type
        self.name, self._is_sequence = info.name, kind.HasField("sequence_type")
        kind = kind.sequence_type.elem_type if self._is_sequence else kind
        if not kind.HasField("tensor_type"):
            raise GraphError(f"input {show(info.name)} is neither a tensor nor a sequence of tensors")
        self._tensor = kind.tensor_type

    def symbols(self) -> list[str]:
        sizes = self._sizes(len(self._tensor.shape.dim)) if self._tensor.HasField("shape") else [f"{self.name}:rank"]
        length = [f"{self.name}:length"] if self._is_sequence else []
        return length + [size for size in sizes if isinstance(size, str)]

    def declare(self, scope: Scope) -> None:
        has_rank = self._tensor.HasField("shape")
        rank = len(self._tensor.shape.dim) if has_rank else self._count(scope, "rank", MAX_RANK)
        sizes = self._sizes(rank)
        if missing := [size for size in sizes if isinstance(size, str) and size not in scope.dims]:
            raise GraphError(f"{show(self.name)} is given rank {rank}, so give the sizes {show(missing)} too")
        shape = tuple(scope.dims[size] if isinstance(size, str) else size for size in sizes)
        if self._is_sequence:
            scope.new_sequence(self.name, self._count(scope, "length", MAX_ITEMS))
        for name in scope.flat([self.name]):
            own = scope.given_axes(name) if self._is_sequence else {}
            scope.declare(name, tuple(own.get(axis, size) for axis, size in enumerate(shape)), self._tensor.elem_type)

    def _count(self, scope: Scope, what: str, most: int) -> int:
        if (count := scope.dims[f"{self.name}:{what}"]) > most:
            raise GraphError(f"{show(self.name)} is given {what} {count}, and the limit is {most:,}")
        return count

    def _sizes(self, rank: int) -> list[int | str]:
        stated = stated_sizes(self._tensor) or [""] * rank
        return [f"{self.name}:{axis}" if size == "" else size for axis, size in enumerate(stated)]
