"""What `Dataflow.loads` and `stores` give, for all the groups of a plan at once."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from fusecost.features.program import program_of
from fusecost.graph.dataflow import Group
from fusecost.graph.types import Graph
from fusecost.support.native.arrays import Integers
from fusecost.support.native.core import CORE
from fusecost.support.records import split_up


class TensorLists(NamedTuple):
    """A list for each group. A tensor goes by its place in the graph's `tensors`."""

    starts: Integers  # of each list, and then their end
    tensors: Integers

    def groups(self) -> Integers:
        """For each of the tensors, the group whose list it is in."""
        return np.arange(len(self.starts) - 1).repeat(np.diff(self.starts))

    def names(self, graph: Graph) -> list[tuple[str, ...]]:
        names = tuple(map(list(graph.tensors).__getitem__, self.tensors.tolist()))
        return split_up(names, np.diff(self.starts).tolist())


class Boundaries(NamedTuple):
    loads: TensorLists
    stores: TensorLists


def boundaries_of(graph: Graph, groups: Sequence[Group]) -> Boundaries:
    program = program_of(graph)
    numbers = program.encoded(groups)
    starts, room = np.empty((2, len(groups) + 1), np.int64), len(numbers)  # nearly always room enough
    while True:
        tensors = np.empty((2, room), np.int64)
        CORE.boundaries(program.handle, numbers, starts[0], tensors[0], starts[1], tensors[1])
        if (needed := starts[:, -1].max()) <= room:
            return Boundaries(*(TensorLists(its, listed[: its[-1]]) for its, listed in zip(starts, tensors)))
        room = needed
