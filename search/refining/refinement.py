"""Improves a partition window by window, the costliest parts first, until none improves or the effort is used up."""

import heapq
from collections.abc import Hashable, Iterable
from itertools import count

from fusecost.search.partition import Part, Partition, Priced
from fusecost.search.refining import neighbourhoods
from fusecost.search.refining.exact import best_partition
from fusecost.search.refining.neighbourhoods import Neighbourhood
from fusecost.search.refining.window import NodeSet, Window
from fusecost.search.task import Task

# With how early each is tried: a part's cost times this is its place in the queue.
NEIGHBOURHOODS: tuple[tuple[Neighbourhood, float], ...] = (
    (neighbourhoods.look_ahead, 1.0),
    (neighbourhoods.splits, 0.5),
    (neighbourhoods.regroup, 0.25),
    (neighbourhoods.moves, 0.05),
)
WINDOW_EFFORT = 0.1  # of a unit of a window's work, against 1 for a node that the model prices
MIN_GAIN = 1e-9  # as a share of a window's cost; less is rounding


def refine(task: Task, partition: Partition, effort: float) -> None:
    """Effort is counted in nodes: of each group that the model had not priced before, and some for each window."""
    queue: list[tuple[float, int, Part, Neighbourhood]] = []
    arrivals, fruitless = count(), set[Hashable]()

    def enqueue(parts: Iterable[Part]) -> None:
        for part in parts:
            if neighbourhoods.can_seed(task, part):
                for neighbourhood, urgency in NEIGHBOURHOODS:
                    heapq.heappush(queue, (-part.cost * urgency, next(arrivals), part, neighbourhood))

    enqueue(partition.parts())
    cache = task.caches[-1]
    effort += cache.work
    while queue and cache.work < effort and not task.budget.is_over():
        *_, seed, neighbourhood = heapq.heappop(queue)
        if not partition.holds(seed):
            continue
        for parts, propose in neighbourhood(task, partition, seed):
            window, better = Window(task, partition, parts), None
            if (problem := (propose, window.likeness())) not in fruitless:
                better = _improve(window, propose(window))
            effort -= window.work * WINDOW_EFFORT
            if better:
                enqueue(partition.replace(parts, better))
                break
            fruitless.add(problem)


def _improve(window: Window, groups: list[NodeSet]) -> list[Priced] | None:
    costs = window.price(groups)
    best = best_partition(window, costs) if len(costs) > len(window.parts) else None
    return window.priced(best.groups, costs) if best and best.cost < window.cost * (1 - MIN_GAIN) else None
