"""The one entry to the search."""

from dataclasses import replace
from math import inf
from typing import NamedTuple

from fusecost.graph.dataflow import Group
from fusecost.graph.trans_ops import cancel_trans_ops
from fusecost.graph.types import Graph
from fusecost.model.scorer import Scorer, on_device
from fusecost.search import amend
from fusecost.search.memory import cap as memory_cap
from fusecost.search.merging import greedy
from fusecost.search.merging.forcing import starting_groups
from fusecost.search.merging.head_start import with_runs_merged, with_splits_merged
from fusecost.search.options import Options
from fusecost.search.partition import Partition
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
_AMEND_OPTIONS = {"strategy", "confidence", "budget_steps", "budget_seconds"}


class Outcome(NamedTuple):
    """A plan with what led to it."""

    task: Task
    groups: list[Group]  # in the plan's order
    plan: Plan


def plan(graph: Graph, scorer: Scorer, options: Options) -> Plan:
    return search(graph, scorer, options).plan


def search(graph: Graph, scorer: Scorer, options: Options) -> Outcome:
    if options.device is not None:
        return search(graph, on_device(scorer, options.device_fields), replace(options, device=None))
    if options.cancel_trans_ops:
        graph, removed = cancel_trans_ops(graph, options.allow_lossy)
        found = search(graph, scorer, replace(options, cancel_trans_ops=False, allow_lossy=False))
        return found._replace(plan=replace(found.plan, removed=tuple(removed)))
    if options.strategy == "amend":
        return _amend(graph, scorer, options)
    task = Task(graph, scorer, options)
    memory_cap.check_cap_is_possible(task)
    start = with_runs_merged(task, with_splits_merged(task, starting_groups(task)))
    partition = Partition(task.flow, greedy.merge(task, start))
    is_small = len(task.flow.nodes) <= MAX_REGION_NODES
    is_thorough = is_small or task.budget.is_set or options.beam > 1 or options.strategy == "exact"
    effort = inf if is_thorough else max(DEFAULT_EFFORT - task.caches[-1].work, LEAST_EFFORT)
    if options.strategy == "exact":
        solve_regions(task, partition)
    else:
        refine(task, partition, effort)
        if options.beam > 1:
            search_with_beam(task, partition)
            refine(task, partition, effort)
    groups = _finish(task, _with_lifting(task, partition), effort * RECOMPUTING_SHARE)
    improved = with_own_fusion(task, groups)
    if not memory_cap.excess(task, improved):
        groups = improved
    if not memory_cap.excess(task, groups):
        return Outcome(task, groups, report(task, groups))
    if task.budget.is_spent:  # a cap outranks a budget
        return search(graph, scorer, replace(options, budget_steps=None, budget_seconds=None))
    raise memory_cap.cap_error(task, groups)


def _with_lifting(task: Task, partition: Partition) -> list[Group]:
    """A lifted group is no kernel: each of its nodes runs as the library's op."""
    groups: list[Group] = []
    for nodes in (part.nodes for part in partition.parts()):
        is_undone = task.legality.is_lifted(nodes) and task.forced.keys().isdisjoint(nodes)
        groups += [Group((number,)) for number in nodes] if is_undone else [Group(nodes)]
    return groups


def _finish(task: Task, groups: list[Group], effort: float) -> list[Group]:
    """Recomputes where that pays, and comes as near to the cap on memory as it can."""

    def recomputed(order: list[Group]) -> list[Group]:
        return recompute(task, order, effort) if task.options.recompute else order

    cap = task.options.max_memory
    if cap is None or not memory_cap.excess(task, groups):
        return recomputed(groups)
    plans = [recomputed(memory_cap.lower_peak(task, groups, cap)), recomputed(groups)]
    return min(plans, key=lambda order: (memory_cap.excess(task, order), sum(task.costs(order))))


def _amend(graph: Graph, scorer: Scorer, options: Options) -> Outcome:
    target = scorer.info.target
    names_own_rules = target is not None and options.rules == target.compiler.rules_name
    changed = (replace(options, rules=None) if names_own_rules else options).changed()
    others = [name for name in changed if name not in _AMEND_OPTIONS]
    if others or graph.smaller:
        raise InputError(
            "the amend strategy starts from the compiler's own fusion, so it takes no other rules or limits; "
            f"drop {', '.join(others) or 'the range of sizes'}"
        )
    task = Task(graph, scorer, options)
    amended = amend.amended_groups(task)
    if amended is None:
        raise InputError(
            "the amend strategy starts from the compiler's own fusion, which is not known for this graph and model"
        )
    return Outcome(task, amended.groups, report(task, amended.groups, amended.marks))
