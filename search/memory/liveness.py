"""How much memory is live while each group of a plan runs.

The graph's inputs are live throughout, its results from when they are written, and any other tensor that a group
writes until its last reader ends. What a compiler stores within a group is not counted.
"""

import heapq
from collections import Counter
from collections.abc import Sequence
from itertools import accumulate
from math import ceil, prod

from fusecost.graph.dataflow import Group, dataflow_of
from fusecost.graph.dtypes import ITEM_BYTES
from fusecost.graph.types import Graph


def bytes_of(graph: Graph, name: str) -> int:
    tensor = graph.tensors[name]
    elements = tensor.extent if tensor.strides and tensor.numel else prod(tensor.shape)
    return ceil(elements * ITEM_BYTES[tensor.dtype])


def input_bytes(graph: Graph) -> int:
    flow = dataflow_of(graph)
    return sum([bytes_of(graph, name) for name in (flow.readers.keys() | flow.results) - flow.writer.keys()])


def live_bytes(graph: Graph, groups: Sequence[Group]) -> list[int]:
    flow = dataflow_of(graph)
    last_read = {name: step for step, group in enumerate(groups) for name in flow.loads(group)}
    changes = [input_bytes(graph)] + [0] * len(groups)
    for step, group in enumerate(groups):
        for name in flow.stores(group):
            size = bytes_of(graph, name)
            changes[step] += size
            changes[-1 if name in flow.results else last_read.get(name, step) + 1] -= size
    return list(accumulate(changes[:-1]))


def bytes_over(live: Sequence[int], cap: int | None) -> int:
    return sum([total - cap for total in live if total > cap]) if cap else 0


def peak_bytes(graph: Graph, groups: Sequence[Group]) -> int:
    return max(live_bytes(graph, groups) or [input_bytes(graph)])


def frugal_orders(graph: Graph, groups: Sequence[Group]) -> list[list[Group]]:
    """Orders to choose from: the given one, and two that run at once whatever frees more than it takes."""
    return [list(groups), *(_list_schedule(graph, groups, keep_order) for keep_order in (True, False))]


def _list_schedule(graph: Graph, groups: Sequence[Group], keep_order: bool) -> list[Group]:
    flow = dataflow_of(graph)
    loads = [[name for name in flow.loads(group) if name in flow.writer] for group in groups]
    stores = list(map(flow.stores, groups))
    readers: dict[str, dict[int, None]] = {}  # that have yet to run
    for index, names in enumerate(loads):
        for name in names:
            readers.setdefault(name, {})[index] = None
    missing = Counter({index: len(names) for index, names in enumerate(loads)})
    home = {number: index for index, group in enumerate(groups) for number in flow.controlled.intersection(group.nodes)}
    waiters: dict[int, list[int]] = {}  # by control edges
    for number, index in home.items():
        for earlier in {home[flow.number[name]] for name in flow.nodes[number].after} - {index}:
            waiters.setdefault(earlier, []).append(index)
            missing[index] += 1

    def entry(index: int) -> tuple[int, int]:
        freed = [name for name in loads[index] if len(readers[name]) == 1 and name not in flow.results]
        growth = sum([bytes_of(graph, name) for name in stores[index]]) - sum([bytes_of(graph, n) for n in freed])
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
