"""Holds a core/greedy.hpp, which proposes pairs of groups, and merges those that are said to gain."""

from collections.abc import Collection, Mapping, Sequence
from itertools import compress
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from fusecost.features.packed import PLAIN_NUMBERS, PackedGroups
from fusecost.graph.dataflow import Nodes
from fusecost.model.analytical import Vector
from fusecost.search.partition import Priced
from fusecost.support.native.arrays import Integers, flattened
from fusecost.support.native.core import CORE, Handle

_ANY_NUMBER = -1


class Pairs(NamedTuple):
    """Pairs of groups that can merge without closing a cycle."""

    unions: PackedGroups
    is_left: NDArray[np.uint8]  # for each of the unions' numbers
    costs: Vector  # a row for each pair, with those of its two sides

    def sides(self, index: int) -> tuple[Nodes, Nodes]:
        nodes, first = self.unions[index].nodes, self.unions.starts[index] + 1
        is_left = self.is_left[first : first + len(nodes)].tolist()
        return tuple(compress(nodes, is_left)), tuple([node for node, left in zip(nodes, is_left) if not left])


class Merger:
    def __init__(
        self,
        producers: Sequence[Sequence[int]],
        start: Sequence[Nodes],
        costs: Vector,
        *,
        max_nodes: int,
        siblings: Sequence[Sequence[int]],
        loners: Collection[int],
        tries: Mapping[int, int],
    ) -> None:
        """`siblings` are lists of nodes that read one tensor. `tries` limits how many pairs some nodes are in."""
        self._node_count, self._group_count = len(producers), len(start)
        tries_by_node = np.full(len(producers), _ANY_NUMBER, np.int64)
        tries_by_node[list(tries)] = list(tries.values())
        lists = *flattened(producers), *flattened(start), *flattened(siblings)
        limits = tries_by_node, np.fromiter(loners, np.int64), min(max_nodes, len(producers))
        self._handle = Handle(CORE.new_merging, *lists, costs, *limits)

    def advance(self, may_propose: bool) -> Pairs | None:
        """Merges until it has new pairs to ask about. None once it has finished."""
        room = np.empty(2, np.int64)
        CORE.advance_merging(self._handle, may_propose, room)
        count, length = room.tolist()
        if not count:
            return None
        unions = PackedGroups(np.empty(length, np.int64), np.empty(count + 1, np.int64))
        pairs = Pairs(unions, np.zeros(length, np.uint8), np.empty((count, 2)))
        CORE.proposed_pairs(self._handle, unions.numbers, unions.starts, pairs.is_left, pairs.costs)
        return pairs

    def enqueue(self, indices: Integers, costs: Vector, priorities: Integers) -> None:
        """Some of the last pairs, with the costs of their unions."""
        CORE.enqueue_pairs(self._handle, indices, costs, priorities)

    def groups(self) -> list[Priced]:
        """In an order in which they can run."""
        most = self._group_count
        numbers, starts = np.empty(self._node_count + most * PLAIN_NUMBERS, np.int64), np.empty(most + 1, np.int64)
        costs, count = np.empty(most), np.empty(1, np.int64)
        CORE.merged_groups(self._handle, numbers, starts, costs, count)
        groups = PackedGroups(numbers[: starts[count[0]]], starts[: count[0] + 1])
        return list(zip(groups.members(), costs.tolist()))
