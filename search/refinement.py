"""Improves a partition window by window, the costliest parts first, until none improves or the effort is used up."""

import heapq
from collections.abc import Hashable, Iterable
from itertools import count

from fusecost.search import neighbourhoods
from fusecost.search.exact import best_partition
from fusecost.search.neighbourhoods import Neighbourhood
from fusecost.search.partition import Part, Partition
from fusecost.search.task import Task
from fusecost.search.window import Window

# With how early each is tried: a part's cost times this is its place in the queue.
NEIGHBOURHOODS: tuple[tuple[Neighbourhood, float], ...] = (
    (neighbourhoods.look_ahead, 1.0),
    (neighbourhoods.splits, 0.5),
    (neighbourhoods.regroup, 0.25),
    (neighbourhoods.moves, 0.05),
)
WINDOW_EFFORT = 0.1  # per node, against 1 for pricing it
MIN_GAIN = 1e-9  # as a share of a window's cost; less is rounding


def refine(task: Task, partition: Partition, effort: float) -> None:
    """Effort is counted in nodes: of each group that the model had not priced before, and some for each window."""
    queue: list[tuple[float, int, Part, Neighbourhood]] = []
    arrivals, fruitless = count(), set[Hashable]()

    def enqueue(parts: Iterable[Part]) -> None:
        for part in parts:
            if task.wide.keys().isdisjoint(part.nodes) and len(part.nodes) <= 2 * task.max_nodes:
                for neighbourhood, urgency in NEIGHBOURHOODS:
                    heapq.heappush(queue, (-part.cost * urgency, next(arrivals), part, neighbourhood))

    enqueue(partition.parts())
    cache = task.caches[-1]
    effort += cache.work
    while queue and cache.work < effort and not task.budget.is_spent:
        *_, seed, neighbourhood = heapq.heappop(queue)
        for parts, propose in neighbourhood(task, partition, seed) if partition.holds(seed) else ():
            window = Window(task, partition, parts)
            effort -= 1 + len(window.nodes) * WINDOW_EFFORT
            if (problem := (propose, window.likeness())) in fruitless:
                continue
            costs = window.price(propose(window))
            best = best_partition(window, costs) if len(costs) > len(parts) else None
            if best and best.cost < window.cost * (1 - MIN_GAIN):
                enqueue(partition.replace(parts, window.priced(best.groups, costs)))
                break
            fruitless.add(problem)
