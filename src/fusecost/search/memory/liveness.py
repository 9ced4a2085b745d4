"""How much memory is live while each group of a plan runs.

The graph's inputs are live throughout, its results from when they are written, and any other tensor that a group
writes until its last reader ends. What a compiler stores within a group is not counted.
"""

import heapq
from collections import Counter
from collections.abc import Sequence
from itertools import filterfalse
from math import ceil, prod
from weakref import WeakKeyDictionary

import numpy as np

from fusecost.features.boundaries import boundaries_of
from fusecost.graph.dataflow import Group, dataflow_of
from fusecost.graph.dtypes import ITEM_BYTES
from fusecost.graph.running_order import control_edges
from fusecost.graph.types import Graph


def bytes_of(graph: Graph, name: str) -> int:
    tensor = graph.tensors[name]
    elements = tensor.extent if tensor.strides and tensor.numel else prod(tensor.shape)
    return ceil(elements * ITEM_BYTES[tensor.dtype])


class _Tensors:
    """A graph's, by their places in its `tensors`."""

    def __init__(self, graph: Graph) -> None:
        flow, identities = dataflow_of(graph), list(map(id, graph.tensors.values()))  # many share one description
        by_identity = {key: bytes_of(graph, name) for key, name in dict(zip(identities, graph.tensors)).items()}
        sizes = list(map(by_identity.__getitem__, identities))
        self.sizes = np.array(sizes, np.int64 if sum(sizes) < 2**63 else object)
        self.is_result = np.fromiter(map(flow.results.__contains__, graph.tensors), np.bool_, len(sizes))
        unwritten = filterfalse(flow.writer.__contains__, graph.tensors)
        self.input_bytes = sum([bytes_of(graph, n) for n in unwritten if n in flow.readers or n in flow.results])


_TENSORS: WeakKeyDictionary[Graph, _Tensors] = WeakKeyDictionary()


def _tensors_of(graph: Graph) -> _Tensors:
    if (tensors := _TENSORS.get(graph)) is None:
        tensors = _TENSORS[graph] = _Tensors(graph)
    return tensors


def input_bytes(graph: Graph) -> int:
    return _tensors_of(graph).input_bytes


def live_bytes(graph: Graph, groups: Sequence[Group]) -> list[int]:
    tensors, (loads, stores) = _tensors_of(graph), boundaries_of(graph, groups)
    last_read = np.where(tensors.is_result, len(groups) - 1, -1)
    np.maximum.at(last_read, loads.tensors, loads.groups())
    written_at, sizes = stores.groups(), tensors.sizes[stores.tensors]
    changes = np.zeros(len(groups) + 1, sizes.dtype)
    np.add.at(changes, written_at, sizes)
    np.subtract.at(changes, np.maximum(last_read[stores.tensors], written_at) + 1, sizes)
    live: list[int] = (changes[:-1].cumsum() + tensors.input_bytes).tolist()
    return live


def bytes_over(live: Sequence[int], cap: int | None) -> int:
    return sum([total - cap for total in live if total > cap]) if cap else 0


def peak_bytes(graph: Graph, groups: Sequence[Group]) -> int:
    return max(live_bytes(graph, groups) or [input_bytes(graph)])


def frugal_orders(graph: Graph, groups: Sequence[Group]) -> list[list[Group]]:
    """Orders to choose from: the given one, and two that run at once whatever frees more than it takes."""
    others = (_list_schedule(graph, groups, keep_order) for keep_order in (True, False))
    # Control edges to recomputed nodes can leave some groups waiting for each other.
    return [list(groups), *(order for order in others if len(order) == len(groups))]


def _list_schedule(graph: Graph, groups: Sequence[Group], keep_order: bool) -> list[Group]:
    flow = dataflow_of(graph)
    all_loads, stores = (side.names(graph) for side in boundaries_of(graph, groups))
    loads = [[name for name in names if name in flow.writer] for names in all_loads]
    sizes = dict(zip(graph.tensors, _tensors_of(graph).sizes.tolist()))
    readers: dict[str, dict[int, None]] = {}  # that have yet to run
    for index, names in enumerate(loads):
        for name in names:
            readers.setdefault(name, {})[index] = None
    missing = Counter({index: len(names) for index, names in enumerate(loads)})
    waiters: dict[int, list[int]] = {}
    for earlier, index in control_edges(flow, groups):
        waiters.setdefault(earlier, []).append(index)
        missing[index] += 1

    def entry(index: int) -> tuple[int, int]:
        freed = [name for name in loads[index] if len(readers[name]) == 1 and name not in flow.results]
        growth = sum([sizes[name] for name in stores[index]]) - sum([sizes[name] for name in freed])
        return min(growth, 0) if keep_order else growth, index

    ready, order = sorted(entry(index) for index in missing if not missing[index]), dict[int, None]()
    while ready:
        if (index := heapq.heappop(ready)[1]) in order:
            continue
        order[index] = None
        changed = list(waiters.get(index, ()))
        missing.subtract(changed)
        for name in loads[index]:
            del readers[name][index]
            if len(readers[name]) == 1:  # its last reader would now free it
                changed += readers[name]
        for name in stores[index]:
            missing.subtract(list(readers.get(name, ())))
            changed += readers.get(name, ())
        for other in changed:
            if not missing[other]:
                heapq.heappush(ready, entry(other))
    return [groups[index] for index in order]
