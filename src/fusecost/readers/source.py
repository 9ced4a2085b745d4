"""A graph file that has been read, but whose symbolic dimensions are still open."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from math import log2

from fusecost.graph.dataflow import dataflow_of
from fusecost.graph.types import Graph
from fusecost.support.diagnostics import Diagnostic
from fusecost.support.errors import GraphError, InputError, show
from fusecost.support.prose import listed, printable

Dims = Mapping[str, int]
DimsOrRanges = Mapping[str, int | Sequence[int]]  # a range is its least and its greatest size

MAX_RANGES = 4
MOST_NAMED_SIZES = 8
_BETWEEN = (0.25, 0.5, 0.75)  # where a range is sampled, on a log scale


@dataclass(frozen=True, eq=False)
class GraphSource:
    format: str
    name: str
    op_counts: Counter[str]  # as the file holds them, before any folding
    symbols: tuple[str, ...]
    build: Callable[[Dims], Graph]
    assumed: Dims = field(default_factory=dict)  # sizes for symbols that the caller need not give
    compiled_for: str = ""
    # Of its ops and tensors, where the file has more than its graph does. Each has that of any op that it is inside.
    names: Callable[[], Mapping[str, str]] = field(default=dict, kw_only=True)

    @property
    def is_sized(self) -> bool:
        """Whether it can be bound with no sizes given."""
        return self.assumed.keys() >= {*self.symbols}

    def bind(self, dims: DimsOrRanges | None = None) -> Graph:
        ranges = {symbol: _as_range(symbol, size) for symbol, size in (dims or {}).items()}
        if unbound := [symbol for symbol in self.symbols if symbol not in ranges and symbol not in self.assumed]:
            raise GraphError(
                f"symbolic dimensions {show(unbound)} have no size; give each one with --dim NAME=SIZE or `dims`"
            )
        least, greatest = ({symbol: ends[end] for symbol, ends in ranges.items()} for end in (0, 1))
        if not (varying := [symbol for symbol in ranges if least[symbol] < greatest[symbol]]):
            graph = self._built(greatest)
            return replace(graph, dims={**greatest, **graph.dims}) if greatest else graph
        if len(varying) > MAX_RANGES:
            raise InputError(f"at most {MAX_RANGES} dimensions can have a range, not {show(varying)}")
        largest = replace(self._built(greatest), dims=greatest)
        smaller = [self._build_like(largest, least)]
        samples = [{symbol: _between(*ends, share) for symbol, ends in ranges.items()} for share in _BETWEEN]
        for sample in [*samples, *(least | {symbol: greatest[symbol]} for symbol in varying)]:
            if sample not in (greatest, *(graph.dims for graph in smaller)):
                with suppress(GraphError):  # a size that we picked may not suit a reshape
                    smaller.append(self._build_like(largest, sample))
        return replace(largest, smaller=tuple(smaller))

    def sizes_used(self, dims: DimsOrRanges, graph: Graph) -> DimsOrRanges:
        """Of the graph that `bind` made: those assumed, and those given that name something in it."""
        if not dims:
            return self.assumed
        loops = {block.rpartition("/")[0] for block in graph.blocks}

        def is_known(name: str) -> bool:
            owner, colon, _ = name.rpartition(":")
            is_owned = owner in graph.tensors or f"{owner}:0" in graph.tensors or owner in loops
            return name in self.symbols or (bool(colon) and is_owned)

        return {**self.assumed, **{name: size for name, size in dims.items() if is_known(name)}}

    def unused_dims(self, dims: DimsOrRanges, graph: Graph) -> list[Diagnostic]:
        used = self.sizes_used(dims, graph)
        unused = (name for name in dims if name not in used)
        return [
            Diagnostic("unused_dim", f"the graph has no symbolic dimension {show(name)}", (name,)) for name in unused
        ]

    def fused_groups(self, unfused: "GraphSource", graph: Graph) -> list[list[str]] | None:
        """What its compiler fused, as groups of the nodes of a graph from before that. None if the file cannot tell."""
        return None

    def _built(self, dims: Dims) -> Graph:
        """A fault may be in the sizes as well as in the file, so its message has them."""
        try:
            graph = self.build(dims)
        except GraphError as error:
            if not dims:
                raise
            inputs = f"; it reads {error.inputs}" if error.inputs else ""
            raise GraphError(f"with {_sizes_text(dims)}: {error}{inputs}") from None
        zeros = {symbol: 0 for symbol in self.symbols if dims.get(symbol) == 0 and not symbol.endswith(":rank")}
        if zeros and (tensor := _empty_work(graph)):
            shape = show(list(graph.tensors[tensor].shape))
            raise GraphError(
                f"with {_sizes_text(zeros)}, {show(tensor)} has the empty shape {shape}; give sizes from 1 up"
            )
        return graph

    def _build_like(self, largest: Graph, dims: Dims) -> Graph:
        graph = replace(self._built(dims), dims=dims)
        ours, theirs = dataflow_of(graph), dataflow_of(largest)
        if (ours.number, ours.reads) != (theirs.number, theirs.reads):
            raise GraphError(f"the graph has other nodes at {show(dims)} than at {show(largest.dims)}; plan them apart")
        return graph


def _sizes_text(dims: Dims) -> str:
    return listed([f"{printable(symbol[:100])}={size}" for symbol, size in dims.items()], MOST_NAMED_SIZES)


def _empty_work(graph: Graph) -> str | None:
    """A tensor that leaves a node nothing to do. An empty cache that is joined to more, as in a first step, is none."""
    for node in dataflow_of(graph).nodes:
        for names in (node.inputs, node.outputs):
            tensors = {name: graph.tensors[name] for name in names if name}
            empty = [name for name, tensor in tensors.items() if not tensor.numel]
            if empty and all(name in empty or tensor.is_immediate for name, tensor in tensors.items()):
                return empty[0]
    return None


def _as_range(symbol: str, size: object) -> tuple[int, int]:
    ends = size if isinstance(size, list | tuple) else (size, size)
    if len(ends) != 2 or set(map(type, ends)) != {int} or not 0 <= ends[0] <= ends[1]:
        raise InputError(f"dimension {show(symbol)} must be a whole number, or two in rising order, not {show(size)}")
    return ends[0], ends[1]


def _between(low: int, high: int, share: float) -> int:
    """A power of two, as most sizes that a graph accepts are."""
    exponent = round((1 - share) * log2(low or 1) + share * log2(high or 1))
    return min(max(1 << exponent, low), high)
