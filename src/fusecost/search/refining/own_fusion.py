"""Takes over the compiler's own groups, amended, wherever those are faster than the search's.

The compiler splits and recomputes in one step. The search does one after the other, and may not get past the first.
"""

from collections.abc import Callable
from functools import partial
from math import fsum

from fusecost.graph.changes.kinds import MarkKind
from fusecost.graph.dataflow import Group
from fusecost.graph.running_order import in_running_order
from fusecost.search.climbing.amend import amend
from fusecost.search.legality.checks import Legality
from fusecost.search.own_plan import own_plan, predicted_groups, stated_groups
from fusecost.search.partition import differences, with_only_marks
from fusecost.search.refining.refinement import MIN_GAIN
from fusecost.search.task import Task
from fusecost.support.errors import InputError

MAX_NODES = 2000  # of a graph; amending takes about as long as the rest of the search

Exchange = tuple[set[Group], list[Group]]  # some of a plan's groups, and others of the same nodes


def with_own_fusion(task: Task, groups: list[Group]) -> list[Group]:
    """Both the given groups and the result are in an order in which they can run."""
    stated = stated_groups(task.graph)
    if task.options.cautious and stated is None:
        raise InputError("a cautious plan keeps the compiler's own kernels, and the graph has none under 'fused'")
    if task.forced:
        return groups
    if stated is not None:
        # They may be far larger than the search would make them, but they are known to compile.
        groups = _with_amended(task, groups, partial(_are_legal, task, _legality_of_own(task)))
        return _no_slower_than(task, stated, groups)
    if task.budget.is_set:  # predicting the compiler's groups is work that no budget bounds
        return groups
    if len(task.flow.nodes) <= MAX_NODES and not task.flow.controlled:
        groups = _with_amended(task, groups, partial(_are_allowed, task))
    return _no_slower_than(task, predicted_groups(task.graph, task.model.target), groups)


def _with_amended(task: Task, groups: list[Group], are_allowed: Callable[[list[Group]], bool]) -> list[Group]:
    if (plan := own_plan(task.graph, task.model.target)) is None:
        return groups
    plan.kinds = [kind for kind in plan.kinds if isinstance(kind, MarkKind)]  # refining has made any other change
    amend(task, plan, task.options.confidence)
    theirs = with_only_marks(plan.groups())  # only the `amend` strategy gives marks
    groups = with_exchanges(task, groups, _better_parts(task, groups, theirs, are_allowed))
    if are_allowed(theirs) and _is_faster(task, theirs, groups):
        return theirs  # an exchange would have closed a cycle with our other groups
    return groups


def _no_slower_than(task: Task, own: list[Group] | None, groups: list[Group]) -> list[Group]:
    """Doing nothing is always an option. So only what the caller states can rule the compiler's own groups out."""
    if own is None or not _is_faster(task, own, groups):
        return groups
    legality = task.legality_without_rules() if task.options.rules is None else task.legality
    are_allowed = partial(_are_legal, task, legality)
    groups = all_exchanged(task, groups, _better_parts(task, groups, own, are_allowed)) or groups
    return (in_running_order(task.flow, own) or own) if are_allowed(own) and _is_faster(task, own, groups) else groups


def _better_parts(
    task: Task, ours: list[Group], theirs: list[Group], are_allowed: Callable[[list[Group]], bool]
) -> list[Exchange]:
    exchanges = []
    for our_places, their_places in differences(ours, theirs):
        old, new = [ours[at] for at in our_places], [theirs[at] for at in their_places]
        if are_allowed(new) and _prefers_own(task, fsum(task.costs(new)), fsum(task.costs(old))):
            exchanges.append((set(old), new))
    return exchanges


def _is_faster(task: Task, these: list[Group], those: list[Group]) -> bool:
    return fsum(task.costs(these)) < fsum(task.costs(those)) * (1 - MIN_GAIN)


def _legality_of_own(task: Task) -> Legality:
    """A model's rules only guess at what compiles, so they cost a cautious plan none of the compiler's kernels."""
    if task.options.cautious and task.options.rules is None:
        return task.legality_without_rules()
    return task.legality


def with_exchanges(task: Task, groups: list[Group], exchanges: list[Exchange]) -> list[Group]:
    """Those that close no cycle. Once time is up, the rest are tried only all together."""
    for done, (old, new) in enumerate(exchanges):
        if task.budget.is_late():
            return all_exchanged(task, groups, exchanges[done:]) or groups
        groups = all_exchanged(task, groups, [(old, new)]) or groups
    return groups


def all_exchanged(task: Task, groups: list[Group], exchanges: list[Exchange]) -> list[Group] | None:
    """None if that closes a cycle."""
    gone = {group for old, _ in exchanges for group in old}
    added = [group for _, new in exchanges for group in new]
    return in_running_order(task.flow, [group for group in groups if group not in gone] + added)


def _prefers_own(task: Task, own_us: float, searched_us: float) -> bool:
    if task.options.cautious and min(own_us, searched_us) > 0:
        return task.model.gain_curve.p_gain(own_us, searched_us) < task.options.confidence
    return own_us < searched_us * (1 - MIN_GAIN)


def _are_allowed(task: Task, groups: list[Group]) -> bool:
    return _are_legal(task, task.legality, groups) and all(map(task.allows, groups))


def _are_legal(task: Task, legality: Legality, groups: list[Group]) -> bool:
    numbers = [number for group in groups for number in group.nodes]
    if len(set(numbers)) < len(numbers) and not task.options.recompute:
        return False
    return not any(map(legality.refusal, groups)) and not legality.partition_refusal(group.nodes for group in groups)
