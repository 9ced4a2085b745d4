"""The compiler's own fusion, amended, within all that the caller asks.

Marks can only part what the compiler would fuse. Where they cannot meet a demand, the search's groups stand in.
"""

from collections.abc import Callable
from typing import NamedTuple

from fusecost.graph.dataflow import Group
from fusecost.graph.types import Mark
from fusecost.search.climbing.amend import amended_plan
from fusecost.search.constraining.limits import CallerLimits
from fusecost.search.constraining.marking import MAX_ROUNDS, Amended, Amender
from fusecost.search.memory import cap as memory_cap
from fusecost.search.memory.liveness import live_bytes
from fusecost.search.merging.forcing import starting_groups
from fusecost.search.partition import differences
from fusecost.search.refining.own_fusion import all_exchanged, with_exchanges
from fusecost.search.task import Task
from fusecost.support.prose import counted


class Constrained(NamedTuple):
    groups: list[Group]  # they may still be over the cap on memory
    marks: dict[str, Mark]
    warnings: tuple[str, ...] = ()


def constrained_amendment(task: Task, search: Callable[[Task], list[Group]]) -> Constrained:
    plan = amended_plan(task, task.options.confidence)
    amended = Amended(plan.groups(), plan.marks)
    limits = CallerLimits(task)
    if not limits.are_set:
        return Constrained(*amended)
    starting_groups(task)  # finds all that a forced group takes in, or why there can be none
    amender = Amender(task, limits, plan)
    wanted = {name: mark for name, mark in amended.marks.items() if amender.may_keep(name, mark)}
    amended = _under_cap(task, amender, wanted)
    if limits.are_met_by(amended.groups) and not memory_cap.excess(task, amended.groups):
        return Constrained(*amended)
    searched = search(task)
    groups = _fitted(task, _mixed(task, limits, amended.groups, searched))
    return _with_marks(task, amender, amended, searched if memory_cap.excess(task, groups) else groups)


def _under_cap(task: Task, amender: Amender, wanted: dict[str, Mark]) -> Amended:
    """Gives up the wanted marks whose values are live while the plan is over the cap."""
    for _ in range(MAX_ROUNDS):
        groups, marks = amender.within_limits(wanted)
        groups = _fitted(task, groups)
        costly = _live_over_cap(task, groups).intersection(wanted)
        if not costly or task.budget.is_late():
            break
        wanted = {name: mark for name, mark in wanted.items() if name not in costly}
    return Amended(groups, marks)


def _fitted(task: Task, groups: list[Group]) -> list[Group]:
    return memory_cap.reordered(task, groups) if memory_cap.excess(task, groups) else groups


def _live_over_cap(task: Task, groups: list[Group]) -> set[str]:
    if (cap := task.options.max_memory) is None:
        return set()
    written_at: dict[str, int] = {}
    found, last_over = set[str](), -1
    for step, (group, live) in enumerate(zip(groups, live_bytes(task.graph, groups))):
        last_over = step if live > cap else last_over
        written_at.update(dict.fromkeys(task.flow.stores(group), step))
        found.update(name for name in task.flow.loads(group) if written_at.get(name, step + 1) <= last_over)
    return found


def _mixed(task: Task, limits: CallerLimits, amended: list[Group], searched: list[Group]) -> list[Group]:
    """The compiler's groups wherever those meet the limits and close no cycle, and the search's elsewhere."""
    exchanges = []
    for searched_places, amended_places in differences(searched, amended):
        if limits.are_met_by(new := [amended[at] for at in amended_places]):
            exchanges.append(({searched[at] for at in searched_places}, new))
    same = {group.nodes: group for group in amended if limits.allow(group)}
    groups = all_exchanged(task, searched, exchanges) or with_exchanges(task, searched, exchanges)
    return [_like(task, group, same.get(group.nodes, group)) for group in groups]


def _like(task: Task, ours: Group, theirs: Group) -> Group:
    """Of two groups of the same nodes, the compiler's has its marks."""
    return theirs if task.flow.stores(ours) == task.flow.stores(theirs) else ours


def _with_marks(task: Task, amender: Amender, amended: Amended, groups: list[Group]) -> Constrained:
    """The results of the search's groups are cut, which is as near to them as marks can lead the compiler."""
    flow, own = task.flow, set(amended.groups)
    marks = {name: mark for group in own.intersection(groups) for name, mark in group.marks if name in amended.marks}
    marked = []
    for group in groups:
        stores = () if group in own else flow.stores(group)
        leaving = [name for name in stores if set(flow.readers.get(name, ())).isdisjoint(group.nodes)]
        cuts: dict[str, Mark] = {name: "cut" for name in leaving if amender.markable_result(flow.writer[name])}
        marked.append(group._replace(marks=group.marks.union(cuts.items())))
        marks |= cuts
    own_nodes = {group.nodes for group in own}
    count = sum(group.nodes not in own_nodes for group in groups)
    warning = (
        "marks alone cannot hold the compiler to the demands and limits; "
        f"it would not make {counted(count, 'group')} of this plan by itself"
    )
    return Constrained(marked, marks, (warning,) if count else ())
