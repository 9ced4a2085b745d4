"""Takes over the compiler's own groups, amended, wherever those are faster than the search's.

The compiler splits and recomputes in one step. The search does one after the other, and may not get past the first.
"""

from math import fsum

from fusecost.graph.dataflow import Dataflow, Group
from fusecost.graph.order import LoopError, producers_first
from fusecost.search.amend import amended_groups
from fusecost.search.partition import differences
from fusecost.search.refining.refinement import MIN_GAIN
from fusecost.search.task import Task

MAX_NODES = 2000  # of a graph; amending takes about as long as the rest of the search


def with_own_fusion(task: Task, groups: list[Group]) -> list[Group]:
    """Both the given groups and the result are in an order in which they can run."""
    if len(task.flow.nodes) > MAX_NODES or task.forced or task.budget.is_set or task.flow.controlled:
        return groups
    amended = amended_groups(task)
    if amended is None:
        return groups
    theirs = [Group(group.nodes, group.writes) for group in amended.groups]  # only `amend` gives marks
    exchanges = []
    for our_places, their_places in differences(groups, theirs):
        old, new = [groups[at] for at in our_places], [theirs[at] for at in their_places]
        if _are_allowed(task, new) and fsum(task.costs(new)) < fsum(task.costs(old)) * (1 - MIN_GAIN):
            exchanges.append((set(old), new))
    for old_groups, new in exchanges:
        groups = _in_order(task.flow, [group for group in groups if group not in old_groups] + new) or groups
    if _are_allowed(task, theirs) and fsum(task.costs(theirs)) < fsum(task.costs(groups)) * (1 - MIN_GAIN):
        return theirs  # an exchange would have closed a loop with our other groups
    return groups


def _are_allowed(task: Task, groups: list[Group]) -> bool:
    numbers = [number for group in groups for number in group.nodes]
    if len(set(numbers)) < len(numbers) and not task.options.recompute:
        return False
    return all(map(task.allows, groups)) and not task.legality.partition_refusal(group.nodes for group in groups)


def _in_order(flow: Dataflow, groups: list[Group]) -> list[Group] | None:
    """None if they wait for each other."""
    home = {tensor: place for place, group in enumerate(groups) for tensor in flow.stores(group)}
    needs = [[home[tensor] for tensor in flow.loads(group) if tensor in home] for group in groups]
    try:
        return [groups[place] for place in producers_first(needs, range(len(groups)))]
    except LoopError:
        return None
