"""A Dataflow as the core holds it, for scheduling partitions."""

from collections.abc import Sequence
from itertools import chain, count
from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from fusecost.graph.dataflow import Dataflow
from fusecost.support.native.arrays import flattened
from fusecost.support.native.core import CORE, Handle


class Wiring(NamedTuple):
    handle: Handle
    tensors: Sequence[str]  # those that nodes write, by the numbers that the core knows them by


_WIRINGS: WeakKeyDictionary[Dataflow, Wiring] = WeakKeyDictionary()


def wiring_of(flow: Dataflow) -> Wiring:
    if (wiring := _WIRINGS.get(flow)) is None:
        outputs = [[*filter(None, node.outputs)] for node in flow.nodes]
        number = dict(zip(chain.from_iterable(outputs), count()))
        reads = [[number[tensor] for tensor in tensors if tensor in number] for tensors in flow.reads]
        output_counts = np.fromiter(map(len, outputs), np.int64, len(outputs))
        is_result = np.fromiter(map(flow.results.__contains__, number), np.uint8, len(number))
        handle = Handle(CORE.new_wiring, *flattened(flow.producers), *flattened(reads), output_counts, is_result)
        wiring = _WIRINGS[flow] = Wiring(handle, list(number))
    return wiring
