"""A graph file that has been read, but whose symbolic dimensions are still open."""

from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass

from fusecost.graph.errors import GraphError, InputError, show
from fusecost.graph.types import Graph

Dims = Mapping[str, int]


@dataclass(frozen=True, eq=False)
class GraphSource:
    format: str
    name: str
    op_counts: Counter[str]  # as the file holds them, before any folding
    symbols: tuple[str, ...]
    build: Callable[[Dims], Graph]

    def bind(self, dims: Dims | None = None) -> Graph:
        dims = dims or {}
        for symbol, size in dims.items():
            if type(size) is not int or size < 0:
                raise InputError(f"dimension {show(symbol)} must be a whole number, not {show(size)}")
        if unbound := [symbol for symbol in self.symbols if symbol not in dims]:
            raise GraphError(
                f"symbolic dimensions {show(unbound)} have no size; give each one with --dim NAME=SIZE or `dims`"
            )
        return self.build(dims)
