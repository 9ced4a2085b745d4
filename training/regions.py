"""Judges plans on small regions in which every group that a plan could choose has been timed."""

from collections.abc import Iterator
from math import inf

from fusecost.graph.dataflow import Group, dataflow_of
from fusecost.graph.running_order import in_running_order
from fusecost.graph.subgraph import extract
from fusecost.graph.types import Graph
from fusecost.model.scorer import Scorer
from fusecost.search.options import Options
from fusecost.search.planning import plan
from fusecost.support.errors import InputError, show
from fusecost.training.dataset import Region, TimedMerge, Timing


def splits(region: Region) -> Iterator[TimedMerge]:
    """Every way to split a timed group into two timed groups, with no cycle."""
    for whole, fused_us in region.times.items():
        for left, left_us in region.times.items():
            right = Group(tuple(node for node in whole.nodes if node not in left.nodes))
            is_split = left.nodes[0] == whole.nodes[0] and len(left.nodes) + len(right.nodes) == len(whole.nodes)
            if is_split and right in region.times and _can_run(region.graph, [left, right]):
                timed = ((left, left_us), (right, region.times[right]), (whole, fused_us))
                yield TimedMerge(*(Timing(region.graph, group, time_us) for group, time_us in timed))


def optimum_us(region: Region) -> float:
    """The measured time of the best partition that has no cycle."""
    best = inf

    def extend(chosen: list[Group], left: frozenset[int], time_us: float) -> None:
        nonlocal best
        if not left and _can_run(region.graph, chosen):
            best = time_us
        for group, its_time in region.times.items() if left else ():
            if group.nodes[0] == min(left) and left.issuperset(group.nodes) and time_us + its_time < best:
                extend([*chosen, group], left.difference(group.nodes), time_us + its_time)

    extend([], frozenset(region.whole.nodes), 0)
    return best


def planned_us(region: Region, scorer: Scorer) -> float:
    """The measured time of the search's plan for the region."""
    number = dataflow_of(region.graph).number
    found = plan(extract(region.graph, region.whole.nodes), scorer, Options(horizontal=False, recompute=False))
    groups = [Group(tuple(sorted(number[name] for name in group.nodes))) for group in found.groups]
    for planned, group in zip(found.groups, groups):
        if group not in region.times:
            raise InputError(f"a region of {show(region.graph.name)} lacks the time of {show(list(planned.nodes))}")
    return sum(region.times[group] for group in groups)


def _can_run(graph: Graph, groups: list[Group]) -> bool:
    return in_running_order(dataflow_of(graph), groups) is not None
