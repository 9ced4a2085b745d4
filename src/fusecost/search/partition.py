"""An acyclic partition whose groups can be exchanged for others, a few at a time."""

from collections.abc import Collection, Container, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, starmap

from fusecost.graph.dataflow import Dataflow, Group, Nodes
from fusecost.graph.order import producers_first

Priced = tuple[Nodes, float]


@dataclass(slots=True, eq=False)
class Part:
    nodes: Nodes
    cost: float
    start: int = 0  # how many nodes run before it
    readers: list[int] | None = None  # once its partition has been asked for them


def differences(ours: Sequence[Group], theirs: Sequence[Group]) -> Iterator[tuple[list[int], list[int]]]:
    """The smallest sets of nodes that two plans both cover exactly but in different ways, as places in each plan."""
    sides = (ours, theirs)
    holders: dict[int, list[tuple[int, int]]] = {}  # by node: the side and the place
    for side, groups in enumerate(sides):
        for place, group in enumerate(groups):
            for number in group.nodes:
                holders.setdefault(number, []).append((side, place))
    while holders:
        region = holders.popitem()[1]
        seen = set(region)
        for side, place in region:  # grows as it goes
            for number in sides[side][place].nodes:
                fresh = [held for held in holders.pop(number, ()) if held not in seen]
                seen.update(fresh)
                region += fresh
        our_places, their_places = (sorted(place for side, place in region if side == its) for its in (0, 1))
        if {ours[place].nodes for place in our_places} != {theirs[place].nodes for place in their_places}:
            yield our_places, their_places


def with_only_marks(groups: Iterable[Group], tensors: Container[str] = ()) -> list[Group]:
    """A compiler's groups also mark what it stores by itself. A plan is priced by only what it states."""
    if not tensors:
        return [Group(nodes, writes) for nodes, writes, _ in groups]
    return [group._replace(marks=frozenset(pair for pair in group.marks if pair[0] in tensors)) for group in groups]


class Partition:
    """The invariant: every edge between parts climbs in `start`."""

    def __init__(self, flow: Dataflow, groups: Iterable[Priced]) -> None:
        """The groups come in an order in which they can run."""
        self._flow = flow
        parts = list(starmap(Part, groups))
        self._running: list[Part] = []  # by the place of each node in the order
        self._lay_out(parts, 0)
        self.part_of = dict(zip(chain.from_iterable([part.nodes for part in parts]), self._running))

    def parts(self, start: int = 0, stop: int | None = None) -> list[Part]:
        """In order, those that hold the nodes from one place in the order to another."""
        return list(dict.fromkeys(self._running[max(start, 0) : stop]))

    def readers(self, part: Part) -> list[int]:
        """The nodes outside it that read its results."""
        if part.readers is None:
            readers = {reader for number in part.nodes for reader in self._flow.consumers[number]}
            part.readers = list(readers.difference(part.nodes))
        return part.readers

    def holds(self, part: Part) -> bool:
        return self.part_of[part.nodes[0]] is part

    def replace(self, old: Collection[Part], groups: Sequence[Priced]) -> list[Part]:
        """Only the stretch of the order that the old parts span is sorted again."""
        start, stop = min(part.start for part in old), max(part.start for part in old) + 1
        others = [part for part in self.parts(start, stop) if part not in old]
        new = [self._new_part(*group) for group in groups]
        stretch = others + new
        index_of = {part: index for index, part in enumerate(stretch)}
        sources: list[list[int]] = [[] for _ in stretch]
        for index, part in enumerate(stretch):
            for reader in map(self.part_of.__getitem__, self.readers(part)):
                if reader in index_of:
                    sources[index_of[reader]].append(index)
        self._lay_out([stretch[index] for index in producers_first(sources, range(len(stretch)))], start)
        return new

    def _new_part(self, nodes: Nodes, cost: float) -> Part:
        part = Part(nodes, cost)
        self.part_of.update(dict.fromkeys(nodes, part))
        return part

    def _lay_out(self, parts: list[Part], start: int) -> None:
        running: list[Part] = []
        for part in parts:
            part.start = start + len(running)
            running += [part] * len(part.nodes)
        self._running[start : start + len(running)] = running
