"""A whole graph as steps in the compiled core. It is made once, so that a candidate costs only its own size."""

from collections.abc import Iterable, Sequence
from functools import cache, cached_property
from weakref import WeakKeyDictionary

import numpy as np

from fusecost.features.encoding import Encoder, vocabulary
from fusecost.features.packed import PLAIN, PackedGroups
from fusecost.graph.dataflow import Group, dataflow_of
from fusecost.graph.types import MARKS, Graph
from fusecost.support.native.arrays import Integers, as_array
from fusecost.support.native.core import CORE, Handle


@cache
def load_core() -> None:
    """Several threads may get past the cache at once; the core lets only the first set anything."""
    CORE.set_vocabulary(np.frombuffer(vocabulary().encode(), np.uint8))


class Program:
    """It never changes, and any number of threads may use it at once."""

    def __init__(self, graph: Graph) -> None:
        load_core()
        encoder = Encoder(graph)
        self._ids, self.folds = encoder.ids, encoder.folds
        self.handle = Handle(CORE.new_program, as_array(encoder.numbers), len(dataflow_of(graph).nodes))

    @cached_property
    def tensor_names(self) -> dict[int, str]:
        """By the number that the core knows each by."""
        return {number: name for name, number in self._ids.items()}

    def tensor_numbers(self, names: Iterable[str]) -> list[int]:
        return list(map(self._ids.__getitem__, names))

    def structures(self, groups: Sequence[Group]) -> list[int]:
        """Keys that two groups of this graph share only if they are the same computation."""
        keys: list[int] = self.structure_keys(groups).tolist()
        return keys

    def structure_keys(self, groups: Sequence[Group]) -> Integers:
        keys = np.empty(len(groups), np.int64)
        CORE.structures(self.handle, self.encoded(groups), keys)
        return keys

    def encoded(self, groups: Sequence[Group]) -> Integers:
        """As core/workspace.hpp reads them."""
        return self.packed(groups).numbers

    def packed(self, groups: Sequence[Group]) -> PackedGroups:
        if isinstance(groups, PackedGroups) and groups.program in (None, self):
            return groups
        numbers: list[int] = []
        starts, are_plain = [0], True
        for nodes, writes, marks in groups:
            numbers.append(len(nodes))
            numbers += nodes
            if writes is None and not marks:
                numbers += PLAIN
            else:
                are_plain = False
                written = [self._ids[name] for name in writes or ()]
                numbers += (writes is not None, len(written), *written, len(marks))
                for name, mark in marks:
                    numbers += self._ids[name], MARKS.index(mark)
            starts.append(len(numbers))
        return PackedGroups(as_array(numbers), as_array(starts), None if are_plain else self)


_PROGRAMS: WeakKeyDictionary[Graph, Program] = WeakKeyDictionary()


def program_of(graph: Graph) -> Program:
    if (program := _PROGRAMS.get(graph)) is None:
        program = _PROGRAMS[graph] = Program(graph)
    return program
