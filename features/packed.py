"""Groups as the core reads and writes them. They become Python objects only for a caller that looks at them."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import overload

import numpy as np
from numpy.typing import NDArray

from fusecost.graph.dataflow import Group, Nodes, plain_groups
from fusecost.support.records import split_up

Integers = NDArray[np.int64]

PLAIN = (False, 0, 0)  # after the nodes of a group that names no writes, and has no marks
PLAIN_NUMBERS = 1 + len(PLAIN)  # that such a group has besides its nodes


class PackedGroups(Sequence[Group]):
    """`starts` has the place of each group in `numbers`, and then their end.

    Plain groups suit any program. Those that name tensors do so by the numbers of one `program`, and come with the
    objects that they were `given` as.
    """

    def __init__(
        self, numbers: Integers, starts: Integers, program: object = None, given: Sequence[Group] = ()
    ) -> None:
        self.numbers, self.starts, self.program, self._given = numbers, starts, program, given

    @classmethod
    def of_single_nodes(cls, nodes: Integers) -> "PackedGroups":
        numbers = np.zeros((len(nodes), 1 + PLAIN_NUMBERS), np.int64)
        numbers[:, 0], numbers[:, 1] = 1, nodes
        return cls(numbers.ravel(), np.arange(len(nodes) + 1) * numbers.shape[1])

    def __len__(self) -> int:
        return len(self.starts) - 1

    def __iter__(self) -> Iterator[Group]:
        return iter(self._groups)

    @overload
    def __getitem__(self, index: int) -> Group: ...

    @overload
    def __getitem__(self, index: slice) -> "PackedGroups": ...

    def __getitem__(self, index: int | slice) -> "Group | PackedGroups":
        if not isinstance(index, slice):
            return self._groups[index]
        wanted = range(len(self))[index]
        if wanted.step != 1 or not wanted:
            return self.take(np.array(wanted, np.int64))
        if len(wanted) == len(self):
            return self
        starts = self.starts[wanted.start : wanted.stop + 1]
        return PackedGroups(self.numbers[starts[0] : starts[-1]], starts - starts[0], self.program, self._given[index])

    def take(self, indices: Integers) -> "PackedGroups":
        old_starts = self.starts[indices]
        given = [self._given[index] for index in indices.tolist()] if self._given else ()
        return PackedGroups(*self._stretches(old_starts, self.starts[indices + 1] - old_starts), self.program, given)

    def all_nodes(self) -> Integers:
        """Those of each group follow those of the one before."""
        return self._stretches(self.starts[:-1] + 1, self.node_counts())[0]

    def _stretches(self, firsts: Integers, lengths: Integers) -> tuple[Integers, Integers]:
        """Some of the numbers, and where each stretch starts among those."""
        starts = np.zeros(len(firsts) + 1, np.int64)
        lengths.cumsum(out=starts[1:])
        places = np.arange(starts[-1]) + (firsts - starts[:-1]).repeat(lengths)
        return self.numbers[places], starts

    def node_counts(self) -> Integers:
        return self.numbers[self.starts[:-1]]

    def last_nodes(self) -> Integers:
        places: Integers = self.starts[:-1] + self.node_counts()
        return self.numbers[places]

    def members(self) -> list[Nodes]:
        return split_up(tuple(self.all_nodes().tolist()), self.node_counts().tolist())

    @cached_property
    def _groups(self) -> Sequence[Group]:
        return self._given or plain_groups(self.members())
