"""A plan's kernels, found by the nodes that they hold and the tensors that they pass on."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from itertools import count

from fusecost.graph.dataflow import Group, Nodes, dataflow_of
from fusecost.graph.types import Graph, Mark

MAX_PLAIN_NODES = 2000


class Kernels:
    """Each has a place. No place is used twice, so a place stands for one kernel for good."""

    def __init__(self, graph: Graph) -> None:
        self.graph, self.flow = graph, dataflow_of(graph)
        self.marks: dict[str, Mark] = {}  # by tensor, those that the kernels are made under
        self.at: dict[int, Group] = {}
        self.holders = defaultdict[int, set[int]](set)  # places, by node
        self.loaders = defaultdict[str, set[int]](set)  # places, by tensor
        self._storers = Counter[str]()
        self._is_plain: dict[int, bool] = {}
        self._places = count()

    def result(self, number: int) -> str | None:
        """The tensor that a mark on this node goes on."""
        return self.flow.sole_results[number]

    def is_stored(self, tensor: str) -> bool:
        return self._storers[tensor] > 0

    def is_plain(self, place: int) -> bool:
        """Whether the kernel stores the one result of its last node, and inlines just what that needs."""
        if place not in self._is_plain:
            self._is_plain[place] = self._has_one_root(self.at[place].nodes)
        return self._is_plain[place]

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

    def _has_one_root(self, nodes: Nodes) -> bool:
        flow = self.flow
        if len(nodes) > MAX_PLAIN_NODES or not flow.library_calls.isdisjoint(nodes):
            return False
        if not flow.unrepeatable.isdisjoint(nodes[:-1]):  # both parts of a split might compute it
            return False
        *inlined, root = results = [flow.nodes[number].outputs for number in nodes]
        if any([len(its) != 1 for its in results]) or any([self.is_stored(tensor) for [tensor] in inlined]):
            return False
        read = {tensor for number in nodes for tensor in flow.reads[number]}
        return self.is_stored(root[0]) and all([tensor in read for [tensor] in inlined])

    def _stored_by(self, kernel: Group) -> list[str]:
        return [*self.flow.stores(kernel), *(tensor for tensor, _ in kernel.marks)]
