"""The best partition of a window, by dynamic programming over which of its nodes are in a group so far.

Given every possible group, the answer is exact. Given a few, it is the best of the merges, splits or moves that they
allow. Either way it is free of cycles.
"""

import heapq
from collections.abc import Callable, Mapping, Sequence
from itertools import islice
from typing import NamedTuple

from fusecost.graph.order import CycleError, producers_first
from fusecost.search.refining.window import NodeSet, Window, bits, union

MAX_STATES = 20_000

# A penalty that outranks time, for running a group after a set of nodes.
Toll = Callable[[NodeSet, NodeSet], int]


class Solution(NamedTuple):
    toll: int
    cost: float
    groups: tuple[NodeSet, ...]


def possible_groups(window: Window, blocks: Sequence[NodeSet], limit: int) -> list[NodeSet] | None:
    """Every linked union of blocks that no path leaves and comes back to; None if there are too many, or no time."""
    links, after = (_by_block(table, blocks) for table in (window.links, window.followers))
    detours = _by_block(window.detours, blocks, keep_own=True)
    for middle in range(len(blocks)):  # Warshall's transitive closure
        after = [later | after[middle] if later >> middle & 1 else later for later in after]
    before = [sum([(later >> block & 1) << at for at, later in enumerate(after)]) for block in range(len(blocks))]
    sizes = [block.bit_count() for block in blocks]
    found = [1 << at for at in range(len(blocks)) if not (detours[at] | after[at]) >> at & 1]
    seen = set(found)
    for group in found:  # grows as it goes
        window.work += 2
        for block in bits(union(links, group) & ~group):
            grown = group | 1 << block
            grown |= union(after, grown) & union(before, grown)
            if grown not in seen:
                seen.add(grown)
                if not union(detours, grown) & grown and sum([sizes[b] for b in bits(grown)]) <= window.task.max_nodes:
                    found.append(grown)
        if len(found) > limit or window.task.budget.is_late():
            return None
    return [union(blocks, group) for group in found]


def _by_block(table: Sequence[NodeSet], blocks: Sequence[NodeSet], keep_own: bool = False) -> list[int]:
    """A relation between nodes as one between blocks."""
    related = [union(table, block) & (-1 if keep_own else ~block) for block in blocks]
    return [sum([1 << at for at, other in enumerate(blocks) if other & members]) for members in related]


def best_partition(window: Window, costs: Mapping[NodeSet, float]) -> Solution | None:
    """Of these groups alone. None if they cannot cover the window, or in more ways than there is room or time for."""
    best = _solve(window, costs, in_order=False)  # far fewer states, and seldom a cycle
    return best if best is None or _can_run(window, best.groups) else _solve(window, costs, in_order=True)


def best_schedule(
    window: Window, costs: Mapping[NodeSet, float], toll: Toll, toll_below: int, max_states: int
) -> Solution | None:
    """The groups, in order, with the least toll and then the least cost."""
    return _solve(window, costs, True, toll, toll_below, max_states)


def _can_run(window: Window, groups: Sequence[NodeSet]) -> bool:
    try:
        producers_first([list(bits(later)) for later in _by_block(window.followers, groups)], range(len(groups)))
    except CycleError:
        return False
    return True


def _solve(
    window: Window,
    costs: Mapping[NodeSet, float],
    in_order: bool,
    toll: Toll | None = None,
    toll_below: int = 1,
    max_states: int = MAX_STATES,
) -> Solution | None:
    """In order, a group is added once all that it takes from others has been. Otherwise the lowest node left leads."""
    needs = [0] * len(window.nodes)
    for index, followers in enumerate(window.followers if in_order else ()):
        for follower in bits(followers):
            needs[follower] |= 1 << index
    starting_at: list[list[tuple[NodeSet, NodeSet, float]]] = [[] for _ in window.nodes]
    for group, cost in costs.items():
        starting_at[next(bits(group))].append((group, union(needs, group) & ~group, cost))
    best, pending = {0: Solution(0, 0.0, ())}, [0]
    while pending and len(best) <= max_states:
        done = heapq.heappop(pending)  # a set's number is above those of all its subsets
        so_far = best[done]
        if done == window.everything:
            return so_far
        if window.task.budget.is_late():
            break
        for first in islice(bits(window.everything & ~done), None if in_order else 1):
            if needs[first] & ~done & (1 << first) - 1:
                continue
            window.work += 1 + len(starting_at[first]) / 32
            for group, needed, cost in starting_at[first]:
                if group & done or needed & ~done:
                    continue
                reached = so_far.toll + (toll(done, group) if toll else 0), so_far.cost + cost
                if reached[0] >= toll_below:
                    continue
                if (known := best.get(done | group)) is None:
                    heapq.heappush(pending, done | group)
                if known is None or reached < known[:2]:
                    best[done | group] = Solution(*reached, (*so_far.groups, group))
    return None
