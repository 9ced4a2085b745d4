"""Numbers the nodes that candidates name, a batch at a time."""

from collections.abc import Sequence
from weakref import WeakKeyDictionary

import numpy as np
from numpy.typing import NDArray

from fusecost.graph.dataflow import Dataflow
from fusecost.support.native.arrays import Integers, as_array, concatenated
from fusecost.support.native.core import CORE, Handle

UNKNOWN, VIEW = -1, -2  # in the place of a node's number. A function's call is unknown, since it is several nodes
_END = "\0"


class NameTable:
    def __init__(self, flow: Dataflow) -> None:
        views = dict.fromkeys(flow.views.difference(flow.inlined), VIEW)
        self._number = views | flow.number if views else flow.number
        held = {name: number for name, number in self._number.items() if _END not in name}
        self._handle = Handle(CORE.new_name_table, _text([*held]), as_array([*held.values()]))

    def numbered(self, lists: Sequence[Sequence[str]]) -> tuple[Integers, Integers]:
        """Their sizes, and the numbers of all their names."""
        names = concatenated(lists)
        text, numbers = _text(names), np.full(len(names), UNKNOWN, np.int64)
        if len(text) - np.count_nonzero(text) == len(names):  # or else a name holds a zero itself
            CORE.look_up_names(self._handle, text, numbers)
        for at in (numbers == UNKNOWN).nonzero()[0].tolist():
            numbers[at] = self._number.get(names[at], UNKNOWN)
        return as_array([*map(len, lists)]), numbers


def _text(names: list[str]) -> NDArray[np.uint8]:
    return np.frombuffer(bytearray(_END.join(names) + _END if names else "", "utf-8", "surrogatepass"), np.uint8)


_TABLES: WeakKeyDictionary[Dataflow, NameTable] = WeakKeyDictionary()


def name_table_of(flow: Dataflow) -> NameTable:
    if (table := _TABLES.get(flow)) is None:
        table = _TABLES[flow] = NameTable(flow)
    return table
