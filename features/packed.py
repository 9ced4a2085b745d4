"""Groups as the core reads and writes them. They become Python objects only for a caller that looks at them."""

from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from itertools import pairwise
from typing import Protocol, overload

import numpy as np

from fusecost.graph.dataflow import Group, Nodes, plain_groups
from fusecost.graph.types import MARKS
from fusecost.support.native.arrays import Integers
from fusecost.support.records import split_up

PLAIN = (False, 0, 0)  # after the nodes of a group that names no writes, and has no marks
PLAIN_NUMBERS = 1 + len(PLAIN)  # that such a group has besides its nodes


class NamesTensors(Protocol):
    @property
    def tensor_names(self) -> Mapping[int, str]: ...


class PackedGroups(Sequence[Group]):
    """`starts` has the place of each group in `numbers`, and then their end.

    Plain groups suit any program. Those that name tensors do so by the numbers of one `program`.
    """

    def __init__(self, numbers: Integers, starts: Integers, program: NamesTensors | None = None) -> None:
        self.numbers, self.starts, self.program = numbers, starts, program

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
        return PackedGroups(self.numbers[starts[0] : starts[-1]], starts - starts[0], self.program)

    def take(self, indices: Integers) -> "PackedGroups":
        old_starts = self.starts[indices]
        return PackedGroups(*self._stretches(old_starts, self.starts[indices + 1] - old_starts), self.program)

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
        groups = plain_groups(self.members())
        if self.program is None:
            return groups
        numbers, names = self.numbers.tolist(), self.program.tensor_names
        for index, (start, stop) in enumerate(pairwise(self.starts.tolist())):
            names_writes, count, *rest = numbers[start + 1 + numbers[start] : stop]
            if names_writes or rest[count]:
                writes = frozenset(map(names.__getitem__, rest[:count])) if names_writes else None
                marks = zip(map(names.__getitem__, rest[count + 1 :: 2]), map(MARKS.__getitem__, rest[count + 2 :: 2]))
                groups[index] = Group(groups[index].nodes, writes, frozenset(marks))
        return groups
