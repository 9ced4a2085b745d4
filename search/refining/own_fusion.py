"""Takes over the compiler's own groups, amended, wherever those are faster than the search's.

The compiler splits and recomputes in one step. The search does one after the other, and may not get past the first.
"""

from math import fsum

from fusecost.graph.dataflow import Group
from fusecost.search.amend import amended_groups
from fusecost.search.legality.checks import Legality
from fusecost.search.partition import differences, in_running_order
from fusecost.search.refining.refinement import MIN_GAIN
from fusecost.search.task import Task
from fusecost.support.errors import InputError

MAX_NODES = 2000  # of a graph; amending takes about as long as the rest of the search

Exchange = tuple[set[Group], list[Group]]  # some of a plan's groups, and others of the same nodes


def with_own_fusion(task: Task, groups: list[Group]) -> list[Group]:
    """Both the given groups and the result are in an order in which they can run."""
    if task.options.cautious and not task.graph.fused:
        raise InputError("a cautious plan keeps the compiler's own kernels, and the graph has none under 'fused'")
    is_hard_to_predict = len(task.flow.nodes) > MAX_NODES or task.budget.is_set or task.flow.controlled
    if task.forced or (is_hard_to_predict and not task.graph.fused):
        return groups
    amended = amended_groups(task)
    if amended is None:
        return groups
    theirs = [Group(group.nodes, group.writes) for group in amended.groups]  # only `amend` gives marks
    legality, exchanges = _legality_of_own(task), []
    for our_places, their_places in differences(groups, theirs):
        old, new = [groups[at] for at in our_places], [theirs[at] for at in their_places]
        if _are_allowed(task, legality, new) and _prefers_own(task, fsum(task.costs(new)), fsum(task.costs(old))):
            exchanges.append((set(old), new))
    groups = with_exchanges(task, groups, exchanges)
    if _are_allowed(task, legality, theirs) and fsum(task.costs(theirs)) < fsum(task.costs(groups)) * (1 - MIN_GAIN):
        return theirs  # an exchange would have closed a loop with our other groups
    return groups


def _legality_of_own(task: Task) -> Legality:
    """A model's rules only guess at what compiles, so they cost a cautious plan none of the compiler's kernels."""
    if task.options.cautious and task.options.rules is None:
        return task.legality_without_rules()
    return task.legality


def with_exchanges(task: Task, groups: list[Group], exchanges: list[Exchange]) -> list[Group]:
    """Those that close no loop. Once time is up, the rest are tried only all together."""
    for done, (old, new) in enumerate(exchanges):
        if task.budget.is_late():
            return all_exchanged(task, groups, exchanges[done:]) or groups
        groups = all_exchanged(task, groups, [(old, new)]) or groups
    return groups


def all_exchanged(task: Task, groups: list[Group], exchanges: list[Exchange]) -> list[Group] | None:
    """None if that closes a loop."""
    gone = {group for old, _ in exchanges for group in old}
    added = [group for _, new in exchanges for group in new]
    return in_running_order(task.flow, [group for group in groups if group not in gone] + added)


def _prefers_own(task: Task, own_us: float, searched_us: float) -> bool:
    if task.options.cautious and min(own_us, searched_us) > 0:
        return task.model.gain_curve.p_gain(own_us, searched_us) < task.options.confidence
    return own_us < searched_us * (1 - MIN_GAIN)


def _are_allowed(task: Task, legality: Legality, groups: list[Group]) -> bool:
    numbers = [number for group in groups for number in group.nodes]
    if len(set(numbers)) < len(numbers) and not task.options.recompute:
        return False
    if task.graph.fused:  # it may be far larger than the search would make, but it is known to compile
        is_each_allowed = not any(len(group.nodes) > 1 and legality.refusal(group) for group in groups)
    else:
        is_each_allowed = all(map(task.allows, groups))
    return is_each_allowed and not task.legality.partition_refusal(group.nodes for group in groups)
