"""Divides the kernels in which two plans differ into places, each of which can be read and priced by itself.

ours:    [c]  [a]  [b]        Both plans compute `a` and `b` once, so those say which kernels stand for each other.
theirs:  [c a]  [c b]         `c` is recomputed, and would join all its readers. It goes to one of their places.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from itertools import chain, pairwise
from math import isclose

from fusecost.graph.dataflow import Dataflow, Group, Nodes
from fusecost.graph.order import components
from fusecost.graph.types import Mark

Places = tuple[list[int], list[int]]  # of the groups that differ, in our plan and in theirs
MarkPairs = set[tuple[str, Mark]]


def marks_of(groups: Sequence[Group]) -> MarkPairs:
    return {pair for group in groups for pair in group.marks}


def differing_places(
    flow: Dataflow, ours: Sequence[Group], theirs: Sequence[Group], times: Sequence[float]
) -> Iterator[Places]:
    """`times` are of our groups and then theirs, which is how both are numbered here. A side may be empty."""
    groups, border, changed = [*ours, *theirs], len(ours), marks_of(ours) ^ marks_of(theirs)
    left = _not_in_both(groups, border, times, changed)
    holders = defaultdict[int, list[int]](list), defaultdict[int, list[int]](list)  # of those left, by side and node
    for at in left:
        for number in groups[at].nodes:
            holders[at >= border][number].append(at)
    copies = [Counter(number for group in side for number in group.nodes) for side in (ours, theirs)]
    marked = {flow.writer[tensor] for tensor, _ in changed}  # a mark is one change, however many kernels it reaches
    joining = [number for number in copies[0] if copies[0][number] == copies[1][number] == 1 or number in marked]
    links = [pair for number in joining for pair in pairwise(holders[0][number] + holders[1][number])]
    place_of = {at: place for place in components(left, links) for at in place}
    for at in left:
        is_theirs = at >= border
        others = {number: holders[not is_theirs][number] for number in groups[at].nodes}
        # What its own plan computes only here must be on the other side too, or the work would seem to vanish.
        once = [its for number, its in others.items() if copies[is_theirs][number] == 1]
        if missing := [its for its in once if all(place_of[each] is not place_of[at] for each in its)]:
            links += [(at, other) for other in _few_that_cover(missing)]
        elif len(place_of[at]) == 1:
            links += [(at, other) for other in _few_that_cover(list(filter(None, others.values())))[:1]]
    for place in components(left, links):
        yield sorted(at for at in place if at < border), sorted(at - border for at in place if at >= border)


def _few_that_cover(choices: list[list[int]]) -> list[int]:
    """One of each list. The one that is in the most comes first."""
    chosen = []
    while choices:
        [(best, _)] = Counter(chain.from_iterable(choices)).most_common(1)
        chosen.append(best)
        choices = [its for its in choices if best not in its]
    return chosen


def _not_in_both(groups: list[Group], border: int, times: Sequence[float], changed: MarkPairs) -> list[int]:
    """Kernels of the same nodes still differ in a mark, or if they store other values and so take another time."""
    unmatched = defaultdict[Nodes, list[int]](list)
    for at in range(border, len(groups)):
        if changed.isdisjoint(groups[at].marks):
            unmatched[groups[at].nodes].append(at)
    shared = set[int]()
    for at, group in enumerate(groups[:border]):
        twins = [other for other in unmatched[group.nodes] if isclose(times[at], times[other])]
        if twins and changed.isdisjoint(group.marks):
            unmatched[group.nodes].remove(twins[0])
            shared.update((at, twins[0]))
    return [at for at in range(len(groups)) if at not in shared]
