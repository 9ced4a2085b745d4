"""Cycle checks for groups and partitions that a caller proposes, with the path that explains a refusal."""

from collections import deque
from collections.abc import Iterable, Sequence

import numpy as np

from fusecost.graph.dataflow import Dataflow, Group, Nodes
from fusecost.graph.order import describe_path
from fusecost.graph.refusal import Refusal
from fusecost.graph.wiring import wiring_of
from fusecost.support.native.arrays import flattened
from fusecost.support.native.core import CORE

_NONE = -1


def cycle_through_outside(
    flow: Dataflow, numbers: Sequence[int], writes: Iterable[str] | None = None
) -> Refusal | None:
    """Refuses a group, given in rising order, if a path leaves it and comes back.

    With `writes`, paths leave only by those tensors: others compute the rest for themselves.
    """
    if (last := numbers[-1]) - numbers[0] < len(numbers):
        return None  # no other node lies between them
    inside = set(numbers)
    came_from: dict[int, int] = {}
    pending = deque(numbers[:-1] if writes is None else sorted({flow.writer[tensor] for tensor in writes}))
    while pending:
        number = pending.popleft()
        for consumer in flow.consumers[number]:
            if consumer > last:
                break
            if consumer in inside and number not in inside:
                path = [consumer, number]
                while path[-1] not in inside:
                    path.append(came_from[path[-1]])
                names = describe_path(flow.names(reversed(path)))
                return Refusal("cycle", f"a path leaves the group and comes back: {names}")
            if consumer not in inside and consumer not in came_from:
                came_from[consumer] = number
                pending.append(consumer)
    return None


def schedule_partition(flow: Dataflow, groups: Sequence[Nodes], as_run: bool = False) -> list[Group] | Refusal:
    """Runs each group once all that it takes from others is computed. A node that is in no group runs alone.

    A node that is in several groups is written to memory by the first of them to run. They keep their places,
    unless they are wanted `as_run`.
    """
    groups, wiring = flow.with_the_rest_alone(groups), wiring_of(flow)
    order, writers, cycle = (
        np.full(size, _NONE, np.int64) for size in (len(groups), len(wiring.tensors), 2 * len(groups))
    )
    CORE.schedule_groups(wiring.handle, *flattened(groups), order, writers, cycle)
    if ends := cycle[cycle != _NONE].tolist():
        return waiting_refusal(flow, ends)
    places = order.tolist() if as_run else range(len(groups))
    if sum(map(len, groups)) == len(flow.nodes):
        return [Group(groups[place]) for place in places]
    writes: dict[int, list[str]] = {}
    for tensor, place in zip(wiring.tensors, writers.tolist()):
        writes.setdefault(place, []).append(tensor)
    return [Group(groups[place], frozenset(writes.get(place, ()))) for place in places]


def waiting_refusal(flow: Dataflow, ends: Sequence[int]) -> Refusal:
    """From the two ends of each edge by which a group waits for the one before it."""
    names = describe_path(flow.names([*dict.fromkeys(ends), ends[0]]))
    return Refusal("cycle", f"the groups wait for each other (a step is an edge, or stays in one group): {names}")
