"""Turns the groups that a search chose into a Plan."""

from collections.abc import Sequence
from itertools import chain, filterfalse, repeat
from math import fsum
from operator import attrgetter
from typing import TypeVar

from fusecost.features.boundaries import Boundaries, boundaries_of
from fusecost.features.program import program_of
from fusecost.graph.dataflow import Group, Nodes
from fusecost.graph.types import Source
from fusecost.model.scorer import Estimate
from fusecost.model.targets.migration import miscount_warning
from fusecost.search.legality.demands import unmatched
from fusecost.search.memory.liveness import peak_bytes
from fusecost.search.own_plan import stated_groups
from fusecost.search.plan import Plan, PlannedGroup, PlannedSize
from fusecost.search.task import Task
from fusecost.search.warnings import model_mismatch, plan_warnings, unplanned_nodes
from fusecost.support.records import from_columns, split_up

Item = TypeVar("Item")

_OF_ESTIMATE = ("time_us", "low_us", "high_us", "basis", "unfamiliar")  # a planned group's fields


def report(task: Task, groups: Sequence[Group], warnings: Sequence[str] = ()) -> Plan:
    """A node belongs to the first group that computes it."""
    packed = program_of(task.graph).packed(groups)
    by_size = [groups] * len(task.graph.smaller) + [packed]
    estimates = [cache.estimate(its) for cache, its in zip(task.caches, by_size)]
    planned = _planned_groups(task, groups, boundaries_of(task.graph, packed), estimates[-1])
    stated = stated_groups(task.graph)
    baselines = task.times_alone if stated is None else [cache.times(stated).tolist() for cache in task.caches]
    sizes = [
        PlannedSize(
            dict(graph.dims),
            time_us=fsum([estimate.time_us for estimate in fused]),
            baseline_us=fsum(apart),
            peak_bytes=peak_bytes(graph, its),
        )
        for graph, its, fused, apart in zip(task.sizes, by_size, estimates, baselines)
    ]
    return Plan(
        task.model.name,
        task.model.digest,
        tuple(planned),
        (*warnings, *_of_the_whole(task), *plan_warnings(task.graph, groups, estimates[-1])),
        peak_bytes=max(size.peak_bytes for size in sizes),
        stopped_early=task.budget.is_spent,
        sizes=tuple(sizes) if len(sizes) > 1 else (),
        folded=task.graph.folded,
        compiler_us=None if stated is None else sizes[-1].baseline_us,
        device=task.model.device,
    )


def _planned_groups(
    task: Task, groups: Sequence[Group], boundaries: Boundaries, estimates: list[Estimate]
) -> list[PlannedGroup]:
    flow, graph, members = task.flow, task.graph, [group.nodes for group in groups]
    own, recomputed = _own_and_recomputed(members, len(flow.nodes))
    names, loads = [node.name for node in flow.nodes], boundaries.loads.names(graph)
    unplanned = unplanned_nodes(flow)
    return from_columns(
        PlannedGroup,
        len(groups),
        **{field: map(attrgetter(field), estimates) for field in _OF_ESTIMATE},
        note=[estimate.note and estimate.note.text for estimate in estimates],
        nodes=_by_group(names, own),
        baseline_us=map(fsum, _by_group(task.times_alone[-1], own)),
        recomputed=_by_group(names, recomputed) if any(recomputed) else recomputed,
        marks=[dict(sorted(group.marks)) if group.marks else {} for group in groups],
        lifted=map(task.legality.is_lifted, members) if task.legality.may_lift else repeat(False),
        kernel=[f"kernel_{number}" for number in range(1, len(groups) + 1)],
        block=[flow.block.get(nodes[-1], "") for nodes in members] if flow.block else repeat(""),
        runs=map(flow.runs_of, members) if flow.runs else repeat(1),
        sources=[_places(task, nodes) for nodes in members] if graph.sources else repeat(()),
        inputs=[_with_constants(task, *pair) for pair in zip(members, loads)] if graph.parameters else loads,
        outputs=boundaries.stores.names(graph),
        unplanned=[not unplanned.isdisjoint(nodes) for nodes in members] if unplanned else repeat(False),
    )


def _own_and_recomputed(members: list[Nodes], count: int) -> tuple[list[Nodes], list[Nodes]]:
    if sum(map(len, members)) == count:
        return members, [()] * len(members)
    own, recomputed, placed = list[Nodes](), list[Nodes](), set[int]()
    for nodes in members:
        own.append(tuple(filterfalse(placed.__contains__, nodes)))
        recomputed.append(tuple(filter(placed.__contains__, nodes)))
        placed.update(nodes)
    return own, recomputed


def _by_group(by_node: list[Item], members: list[Nodes]) -> list[tuple[Item, ...]]:
    return split_up(tuple(map(by_node.__getitem__, chain.from_iterable(members))), map(len, members))


def _with_constants(task: Task, nodes: Nodes, loads: tuple[str, ...]) -> tuple[str, ...]:
    """Those that the reader made attributes of."""
    constants = [name for number in nodes for name in task.graph.parameters.get(task.flow.nodes[number].name, ())]
    return tuple(dict.fromkeys([*loads, *constants]))


def _places(task: Task, nodes: Nodes) -> tuple[str, ...]:
    found = {task.graph.sources.get(task.flow.nodes[number].name, Source()) for number in nodes}
    return tuple(dict.fromkeys(source.place for source in sorted(found) if source.file))


def _of_the_whole(task: Task) -> list[str]:
    """Warnings that affect all of a plan's time."""
    warnings = list(filter(None, [model_mismatch(task.graph, task.model), task.model.device_warning]))
    if task.model.target and (miscount := miscount_warning(task.model.target)):
        warnings.append(miscount)
    warnings += unmatched(task.flow, (*task.options.force_ops, *task.options.forbid_ops))
    if task.budget.is_spent:
        warnings.append("the search stopped early, at its budget; the plan is valid, but there may be a faster one")
    return warnings
