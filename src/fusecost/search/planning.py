"""The one entry to the search."""

from dataclasses import replace
from math import inf
from typing import NamedTuple

from fusecost.graph.dataflow import Group, plain_groups
from fusecost.graph.trans_ops import cancel_trans_ops
from fusecost.graph.types import Graph
from fusecost.model.scorer import Scorer, on_device
from fusecost.search.constraining.amendment import constrained_amendment
from fusecost.search.memory import cap as memory_cap
from fusecost.search.merging import greedy
from fusecost.search.merging.forcing import starting_groups
from fusecost.search.merging.head_start import with_runs_merged, with_splits_merged
from fusecost.search.options import Options
from fusecost.search.origin import with_origin
from fusecost.search.partition import Partition, with_only_marks
from fusecost.search.plan import Plan
from fusecost.search.refining.beam import search_with_beam
from fusecost.search.refining.exhaustive import solve_regions
from fusecost.search.refining.neighbourhoods import MAX_REGION_NODES
from fusecost.search.refining.own_fusion import with_own_fusion
from fusecost.search.refining.recomputation import recompute
from fusecost.search.refining.refinement import refine
from fusecost.search.reporting import report
from fusecost.search.task import Task
from fusecost.support.errors import InputError

# With no budget and no beam, refining may bring the whole search's effort up to the first. It always gets the second.
DEFAULT_EFFORT, LEAST_EFFORT = 8000, 1500
RECOMPUTING_SHARE = 0.25


class Outcome(NamedTuple):
    """A plan with what led to it."""

    task: Task
    groups: list[Group]  # in the plan's order
    plan: Plan


def plan(graph: Graph, scorer: Scorer, options: Options) -> Plan:
    return search(graph, scorer, options).plan


def search(graph: Graph, scorer: Scorer, options: Options) -> Outcome:
    found = bare_search(graph, scorer, options)  # which may go on with another graph or other options
    return found._replace(plan=with_origin(found.plan, graph, options))


def bare_search(graph: Graph, scorer: Scorer, options: Options) -> Outcome:
    """For a plan that nobody keeps, which need not say what it was made from."""
    if options.device is not None:
        return search(graph, on_device(scorer, options.device_fields), replace(options, device=None))
    if options.cancel_trans_ops:
        graph, removed = cancel_trans_ops(graph, options.allow_lossy)
        found = search(graph, scorer, replace(options, cancel_trans_ops=False, allow_lossy=False))
        return found._replace(plan=replace(found.plan, removed=tuple(removed)))
    if options.strategy == "amend":
        _check_can_amend(graph, options)
    task = Task(graph, scorer, options)
    memory_cap.check_cap_is_possible(task)
    if options.strategy == "amend":
        groups, marks, warnings = constrained_amendment(task, _searched_groups)
        groups = with_only_marks(groups, marks)
    else:
        groups, warnings = _searched_groups(task), ()
    if not memory_cap.excess(task, groups):
        return Outcome(task, groups, report(task, groups, warnings))
    if task.budget.is_spent and options.budget_steps is not None and _is_small(task):  # so the work is small too
        return search(graph, scorer, replace(options, budget_steps=None))
    raise memory_cap.cap_error(task, groups)


def _is_small(task: Task) -> bool:
    return len(task.flow.nodes) <= MAX_REGION_NODES


def _searched_groups(task: Task) -> list[Group]:
    """They may still be over the cap on memory."""
    options = task.options
    start = with_runs_merged(task, with_splits_merged(task, starting_groups(task)))
    partition = Partition(task.flow, greedy.merge(task, start))
    effort = inf if _is_small(task) else max(DEFAULT_EFFORT - task.caches[-1].work, LEAST_EFFORT)
    if not (options.max_memory and task.budget.is_set):
        is_thorough = task.budget.is_set or options.beam > 1 or options.strategy == "exact"
        return _improved(task, partition, inf if is_thorough else effort)
    # Refining could use up the whole budget, so the cap is met first, and speed gets what is left.
    refine(task, partition, effort)
    first = _finish(task, partition, effort)
    return first if task.budget.is_over() else _best(task, [_improved(task, partition, inf), first])


def _improved(task: Task, partition: Partition, effort: float) -> list[Group]:
    if task.options.strategy == "exact":
        solve_regions(task, partition)
    else:
        refine(task, partition, effort)
        if task.options.beam > 1:
            search_with_beam(task, partition)
            refine(task, partition, effort)
    return _finish(task, partition, effort)


def _finish(task: Task, partition: Partition, effort: float) -> list[Group]:
    groups = _recomputed_under_cap(task, partition, effort)
    improved = with_own_fusion(task, groups)
    return groups if memory_cap.excess(task, improved) else improved


def _with_lifting(task: Task, partition: Partition) -> list[Group]:
    """A lifted group is no kernel: each of its nodes runs as the library's op."""
    if not task.legality.may_lift:
        return plain_groups([part.nodes for part in partition.parts()])
    groups: list[Group] = []
    for nodes in (part.nodes for part in partition.parts()):
        is_undone = task.legality.is_lifted(nodes) and task.forced.keys().isdisjoint(nodes)
        groups += [Group((number,)) for number in nodes] if is_undone else [Group(nodes)]
    return groups


def _recomputed_under_cap(task: Task, partition: Partition, effort: float) -> list[Group]:
    """Recomputes where that pays, and comes as near to the cap on memory as it can."""

    def recomputed(order: list[Group]) -> list[Group]:
        return recompute(task, order, effort * RECOMPUTING_SHARE) if task.options.recompute else order

    groups, cap = _with_lifting(task, partition), task.options.max_memory
    if cap is None or not memory_cap.excess(task, groups):
        return recomputed(groups)
    return _best(task, [recomputed(memory_cap.lower_peak(task, groups, cap)), recomputed(groups)])


def _best(task: Task, plans: list[list[Group]]) -> list[Group]:
    return min(plans, key=lambda order: (memory_cap.excess(task, order), sum(task.costs(order))))


def _check_can_amend(graph: Graph, options: Options) -> None:
    given = {"a beam": options.beam > 1, "cautious": options.cautious, "a range of sizes": bool(graph.smaller)}
    if others := [name for name, is_given in given.items() if is_given]:
        raise InputError(f"the amend strategy starts from the compiler's own fusion, so it cannot take {others[0]}")
