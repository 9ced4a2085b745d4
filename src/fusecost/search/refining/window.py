"""A few parts of a partition as a small graph of their own. A set of its nodes is an integer, with a bit for each.

The rest of the partition stays as it is, and matters only where a path leaves the window and comes back:

    add ----------> mul     add and mul are in the window. The detour puts them in order, and in different groups.
       \\--> mm --/
"""

from collections.abc import Hashable, Iterable, Iterator, Sequence
from functools import cached_property

from fusecost.graph.dataflow import Group, Nodes
from fusecost.search.partition import Part, Partition, Priced
from fusecost.search.task import Task

NodeSet = int


def bits(members: NodeSet) -> Iterator[int]:
    while members:
        lowest = members & -members
        yield lowest.bit_length() - 1
        members ^= lowest


def union(table: Sequence[NodeSet], members: NodeSet) -> NodeSet:
    result = 0
    while members:
        lowest = members & -members
        result |= table[lowest.bit_length() - 1]
        members ^= lowest
    return result


class Window:
    def __init__(self, task: Task, partition: Partition, parts: Iterable[Part]) -> None:
        self.task, self._partition, self.parts = task, partition, sorted(parts, key=lambda part: part.nodes)
        self.nodes = tuple(sorted([number for part in self.parts for number in part.nodes]))
        self._bit = {number: 1 << index for index, number in enumerate(self.nodes)}
        self.everything = (1 << len(self.nodes)) - 1
        self.groups = [self.set_of(part.nodes) for part in self.parts]
        self.cost = sum([part.cost for part in self.parts])
        self.work: float = len(self.nodes)  # spent on it so far, in units of about 10 us
        self.detours = self._find_detours()  # per node, those that it reaches by way of other parts

    def set_of(self, numbers: Iterable[int]) -> NodeSet:
        return sum([self._bit.get(number, 0) for number in numbers])

    def nodes_in(self, members: NodeSet) -> Nodes:
        return tuple([self.nodes[index] for index in bits(members)])

    def likeness(self) -> Hashable:
        """Equal for windows that pose the same problem, as those of repeated layers do."""
        return self.task.likeness(self.nodes), *self.groups, *self.detours

    @cached_property
    def followers(self) -> list[NodeSet]:
        """Per node, those that take something from it, directly or by a detour."""
        return [
            detours | self.set_of(self.task.flow.consumers[number]) for number, detours in zip(self.nodes, self.detours)
        ]

    @cached_property
    def links(self) -> list[NodeSet]:
        """Per node, those that it could share a group with."""
        links = [self.set_of({*self.task.links(number), *self.task.forced.get(number, ())}) for number in self.nodes]
        for index, linked in enumerate(links):
            for other in bits(linked):
                links[other] |= 1 << index
        return links

    def smallest_blocks(self) -> list[NodeSet]:
        """Single nodes, but for those that are forced together."""
        return list(dict.fromkeys(self.set_of(self.task.forced.get(number, (number,))) for number in self.nodes))

    def pieces(self, members: NodeSet) -> Iterator[NodeSet]:
        """The linked parts of a set."""
        while members:
            piece = fresh = members & -members
            while fresh:
                fresh = union(self.links, fresh) & members & ~piece
                piece |= fresh
            yield piece
            members ^= piece

    def closes_cycle(self, members: NodeSet) -> bool:
        """Whether a path leaves the set and comes back."""
        reached = fresh = union(self.followers, members) & ~members | union(self.detours, members)
        while fresh:
            fresh = union(self.followers, fresh) & ~reached
            reached |= fresh
        return bool(reached & members)

    def price(self, sets: Iterable[NodeSet]) -> dict[NodeSet, float]:
        """The costs of those that are allowed, as far as the budget goes."""
        costs = {members: part.cost for members, part in zip(self.groups, self.parts)}
        if self.task.budget.is_late():
            return costs
        groups = {members: Group(self.nodes_in(members)) for members in sets if members not in costs}
        self.work += sum([len(group.nodes) for group in groups.values()])
        allowed = {
            members: group
            for members, group in groups.items()
            if self.task.allows(group) or self.task.forced.get(group.nodes[0]) == group.nodes
        }
        return costs | dict(zip(allowed, self.task.costs_in_budget(list(allowed.values()))))

    def priced(self, groups: Iterable[NodeSet], costs: dict[NodeSet, float]) -> list[Priced]:
        return [(self.nodes_in(members), costs[members]) for members in groups]

    def _find_detours(self) -> list[NodeSet]:
        part_of, last = self._partition.part_of, max([part.start for part in self.parts])
        readers_of = self._partition.readers
        reach: dict[Part, NodeSet] = {}  # of the parts on the way, the window's nodes that each leads to
        pending = [reader for part in self.parts for reader in readers_of(part)]
        while pending:
            if (number := pending.pop()) not in self._bit and (part := part_of[number]).start < last:
                if part not in reach:
                    pending += readers_of(part)
                reach[part] = 0
        self.work += len(reach) / 2
        if not reach:
            return [0] * len(self.nodes)
        for part in sorted(reach, key=lambda part: -part.start):
            for reader in readers_of(part):
                reach[part] |= self._bit.get(reader) or reach.get(part_of[reader], 0)
        detours = [0] * len(self.nodes)
        for index, number in enumerate(self.nodes):
            for reader in self.task.flow.consumers[number]:
                detours[index] |= reach.get(part_of[reader], 0)
        return detours
