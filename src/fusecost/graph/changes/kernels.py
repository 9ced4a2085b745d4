"""A plan's kernels, found by the nodes that they hold and the tensors that they pass on."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from itertools import count

from fusecost.graph.dataflow import Dataflow, Group, dataflow_of
from fusecost.graph.types import Graph, Mark


class Kernels:
    """Each has a place. No place is used twice, so a place stands for one kernel for good."""

    def __init__(self, graph: Graph) -> None:
        self.graph, self.flow = graph, dataflow_of(graph)
        self.marks: dict[str, Mark] = {}  # by tensor, those that the kernels are made under
        self.at: dict[int, Group] = {}
        self.holders = defaultdict[int, set[int]](set)  # places, by node
        self.loaders = defaultdict[str, set[int]](set)  # places, by tensor
        self._storers = Counter[str]()
        self._places = count()

    def is_stored(self, tensor: str) -> bool:
        return self._storers[tensor] > 0

    def result(self, number: int) -> str | None:
        """The tensor that a mark on this node goes on: its one result that is read."""
        read = [tensor for tensor in self.flow.nodes[number].outputs if tensor in self.flow.readers]
        return read[0] if len(read) == 1 else None

    def add(self, kernels: Iterable[Group]) -> list[int]:
        places = []
        for kernel, place in zip(kernels, self._places):
            self.at[place] = kernel
            for number in kernel.nodes:
                self.holders[number].add(place)
            for tensor in self.flow.loads(kernel):
                self.loaders[tensor].add(place)
            self._storers.update(self._stored_by(kernel))
            places.append(place)
        return places

    def remove(self, places: Iterable[int]) -> None:
        for place in places:
            kernel = self.at.pop(place)
            for number in kernel.nodes:
                self.holders[number].discard(place)
            for tensor in self.flow.loads(kernel):
                self.loaders[tensor].discard(place)
            self._storers.subtract(self._stored_by(kernel))

    def _stored_by(self, kernel: Group) -> list[str]:
        return [*self.flow.stores(kernel), *(tensor for tensor, _ in kernel.marks)]


def under(flow: Dataflow, group: Group, marks: Iterable[tuple[str, Mark]]) -> Group:
    """With those of the marks that are on its own results."""
    nodes = set(group.nodes) if marks else ()
    return Group(group.nodes, group.writes, frozenset([pair for pair in marks if flow.writer[pair[0]] in nodes]))
