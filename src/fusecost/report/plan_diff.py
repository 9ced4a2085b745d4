"""Where another partition differs from a plan, and what each difference costs."""

from collections.abc import Mapping, Sequence
from math import fsum
from typing import Any, NamedTuple

from fusecost.graph.cycles import schedule_partition
from fusecost.graph.dataflow import Group
from fusecost.graph.refusal import Refusal
from fusecost.graph.types import MARKS, Mark
from fusecost.report.places import differing_places, marks_of
from fusecost.search.partition import differences
from fusecost.search.planning import Outcome
from fusecost.support.errors import InputError, show


class Named(NamedTuple):
    """A partition as a file gives it."""

    groups: Sequence[Sequence[str]]
    marks: Mapping[str, Mark] | None = None  # by tensor. Only a plan states them


def named_in(document: Any) -> Named:
    """A plan, or a partition as `score` takes it."""
    entries: Any = document.get("groups") if isinstance(document, dict) else None
    try:
        groups = [each if isinstance(each, list) else each["nodes"] + each.get("recomputed", []) for each in entries]
    except (TypeError, KeyError):
        groups = [[None]]
    if not all(isinstance(name, str) for names in groups for name in names):
        raise InputError("a plan or a partition needs 'groups' of node names")
    stated = [each["marks"] for each in entries if isinstance(each, dict) and "marks" in each]
    if not all(isinstance(marks, dict) and all(mark in MARKS for mark in marks.values()) for marks in stated):
        raise InputError(f"a group's 'marks' must give one of {', '.join(MARKS)} for each tensor")
    return Named(groups, {tensor: mark for marks in stated for tensor, mark in marks.items()} if stated else None)


def diff_from_named(outcome: Outcome, named: Named, label: str) -> dict[str, Any]:
    """Names do not say which group writes a recomputed value. Where the plans agree, it is the one in ours."""
    theirs = _scheduled(outcome, named.groups, label)
    differing = {place for _, their_places in differences(outcome.groups, theirs) for place in their_places}
    ours = {group.nodes: group for group in outcome.groups}
    theirs = [group if place in differing else ours[group.nodes] for place, group in enumerate(theirs)]
    if named.marks is not None:
        theirs = [outcome.task.flow.marked(group, named.marks) for group in theirs]
    return diff_from_groups(outcome, theirs, label)


def diff_from_groups(outcome: Outcome, theirs: list[Group], label: str) -> dict[str, Any]:
    flow, ours = outcome.task.flow, outcome.groups
    our_times, their_times = (outcome.task.caches[-1].times(groups).tolist() for groups in (ours, theirs))
    changed, known = marks_of(ours) ^ marks_of(theirs), {group.nodes for group in ours}
    found: list[dict[str, Any]] = []
    for our_places, their_places in differing_places(flow, ours, theirs, our_times + their_times):
        difference: dict[str, Any] = {"places": our_places}
        sides = ("ours", ours, our_times, our_places), ("theirs", theirs, their_times, their_places)
        for side, groups, times, places in sides:
            difference[side] = [flow.names(groups[at].nodes) for at in places]
            difference[f"{side}_us"] = fsum(times[at] for at in places)
            difference[f"{side}_marks"] = dict(sorted(changed & marks_of([groups[at] for at in places])))
        only_theirs = [theirs[at] for at in their_places if theirs[at].nodes not in known]
        refusals = filter(None, map(outcome.task.legality.refusal, only_theirs))
        found.append(difference | {"refusal": next((each.message for each in refusals), None)})
    found.sort(key=lambda each: (-abs(each["theirs_us"] - each["ours_us"]), each["places"]))
    return {"other": label, "time_us": fsum(their_times), "differences": found}


def _scheduled(outcome: Outcome, named: Sequence[Sequence[str]], label: str) -> list[Group]:
    flow = outcome.task.flow
    removed = {removal.node for removal in outcome.plan.removed}
    if (unknown := flow.first_unknown(name for names in named for name in names if name not in removed)) is not None:
        raise InputError(f"{label}: the graph has no node {show(unknown)}")
    groups = schedule_partition(flow, flow.each_named(named))
    if isinstance(groups, Refusal):
        raise InputError(f"{label} cannot run: {groups.message}")
    return groups
