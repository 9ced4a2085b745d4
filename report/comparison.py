"""Where another partition differs from a plan, and what each difference costs."""

from collections.abc import Iterator, Sequence
from math import fsum, isclose
from typing import Any

from fusecost.graph.dataflow import Group
from fusecost.search.legality.loops import schedule_partition
from fusecost.search.partition import differences
from fusecost.search.planning import Outcome
from fusecost.support.errors import InputError, show
from fusecost.targets.rules import Refusal

Places = tuple[list[int], list[int]]  # of the groups that differ, in our plan and in theirs


def groups_named_in(document: Any) -> list[list[str]]:
    """Those of a plan, or of a partition as `score` takes it."""
    entries: Any = document.get("groups") if isinstance(document, dict) else None
    try:
        groups = [each if isinstance(each, list) else each["nodes"] + each.get("recomputed", []) for each in entries]
    except (TypeError, KeyError):
        groups = [[None]]
    if not all(isinstance(name, str) for names in groups for name in names):
        raise InputError("a plan or a partition needs 'groups' of node names")
    return groups


def compare(outcome: Outcome, named: Sequence[Sequence[str]], label: str) -> dict[str, Any]:
    """Only other nodes make a difference, since a partition by names says nothing of what a group stores."""
    theirs = _scheduled(outcome, named, label)
    return _priced(outcome, theirs, list(differences(outcome.groups, theirs)), label)


def compare_with_groups(outcome: Outcome, theirs: list[Group], label: str) -> dict[str, Any]:
    found = list(differences(outcome.groups, theirs))
    return _priced(outcome, theirs, [*found, *_marked_otherwise(outcome, theirs, found)], label)


def _marked_otherwise(outcome: Outcome, theirs: list[Group], found: list[Places]) -> Iterator[Places]:
    """Groups that both plans have, but which store other values, and so take another time."""
    covered = {place for our_places, _ in found for place in our_places}
    their_place = {group.nodes: place for place, group in enumerate(theirs)}
    estimates = outcome.task.caches[-1].estimate(theirs)
    for place, (group, planned) in enumerate(zip(outcome.groups, outcome.plan.groups)):
        if place not in covered and not isclose(planned.time_us, estimates[their_place[group.nodes]].time_us):
            yield [place], [their_place[group.nodes]]


def _priced(outcome: Outcome, theirs: list[Group], differing: list[Places], label: str) -> dict[str, Any]:
    flow, cache = outcome.task.flow, outcome.task.caches[-1]
    sides = {"ours": outcome.groups, "theirs": theirs}
    times = {side: [estimate.time_us for estimate in cache.estimate(groups)] for side, groups in sides.items()}
    found: list[dict[str, Any]] = []
    for our_places, their_places in differing:
        difference: dict[str, Any] = {"places": our_places}
        for side, places in (("ours", our_places), ("theirs", their_places)):
            difference[side] = [[flow.nodes[number].name for number in sides[side][at].nodes] for at in places]
            difference[f"{side}_us"] = fsum(times[side][at] for at in places)
        refusals = filter(None, (outcome.task.legality.refusal(theirs[at]) for at in their_places))
        found.append(difference | {"refusal": next((each.message for each in refusals), None)})
    found.sort(key=lambda each: (-abs(each["theirs_us"] - each["ours_us"]), each["places"]))
    return {"other": label, "time_us": fsum(times["theirs"]), "differences": found}


def _scheduled(outcome: Outcome, named: Sequence[Sequence[str]], label: str) -> list[Group]:
    flow = outcome.task.flow
    removed = {removal.node for removal in outcome.plan.removed}
    if (unknown := flow.first_unknown(name for names in named for name in names if name not in removed)) is not None:
        raise InputError(f"{label}: the graph has no node {show(unknown)}")
    parts = list(filter(None, map(flow.named, named)))
    listed = {number for part in parts for number in part}
    groups = schedule_partition(flow, parts + [(number,) for number in range(len(flow.nodes)) if number not in listed])
    if isinstance(groups, Refusal):
        raise InputError(f"{label} cannot run: {groups.message}")
    return groups
