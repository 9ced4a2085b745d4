"""Turns the groups that a search chose into a Plan."""

from collections.abc import Container, Sequence
from math import fsum

from fusecost.graph.dataflow import Group
from fusecost.graph.types import Source
from fusecost.search.legality.demands import unmatched
from fusecost.search.memory.liveness import peak_bytes
from fusecost.search.plan import Plan, PlannedGroup, PlannedSize
from fusecost.search.splitting import own_groups
from fusecost.search.task import Task
from fusecost.search.warnings import plan_warnings
from fusecost.targets.recognition import stored_guess


def report(task: Task, groups: Sequence[Group], marked: Container[str] = (), warnings: Sequence[str] = ()) -> Plan:
    """A node belongs to the first group that computes it. Of the groups' marks, those on `marked` tensors are shown."""
    names, alone = [node.name for node in task.flow.nodes], task.times_alone[-1]
    estimates = [cache.estimate(groups) for cache in task.caches]
    planned, placed = list[PlannedGroup](), set[int]()
    for group, estimate in zip(groups, estimates[-1]):
        own = [number for number in group.nodes if number not in placed]
        planned.append(
            PlannedGroup(
                nodes=tuple([names[number] for number in own]),
                time_us=estimate.time_us,
                baseline_us=fsum([alone[number] for number in own]),
                low_us=estimate.low_us,
                high_us=estimate.high_us,
                basis=estimate.basis,
                recomputed=tuple([names[number] for number in group.nodes if number in placed]),
                marks={tensor: mark for tensor, mark in sorted(group.marks) if tensor in marked},
                unfamiliar=estimate.unfamiliar,
                lifted=task.legality.is_lifted(group.nodes),
                kernel=f"kernel_{len(planned) + 1}",
                note=estimate.note,
                block=task.flow.block.get(group.nodes[-1], ""),
                runs=task.flow.runs_of(group.nodes),
                sources=_places(task, group),
                inputs=_inputs(task, group),
                outputs=tuple(task.flow.stores(group)),
            )
        )
        placed.update(own)
    baselines = _baselines(task)
    sizes = [
        PlannedSize(
            dict(graph.dims),
            time_us=fsum(estimate.time_us for estimate in fused),
            baseline_us=fsum(apart),
            peak_bytes=peak_bytes(graph, groups),
        )
        for graph, fused, apart in zip(task.sizes, estimates, baselines)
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
        compiler_us=sizes[-1].baseline_us if task.graph.fused else None,
        device=task.model.device,
    )


def _baselines(task: Task) -> list[list[float]]:
    """At each size."""
    if not task.graph.fused:
        return task.times_alone
    groups = own_groups(task)
    return [cache.times(groups).tolist() for cache in task.caches]


def _inputs(task: Task, group: Group) -> tuple[str, ...]:
    """The constants that the reader made attributes of come last."""
    loads = task.flow.loads(group)
    if not (parameters := task.graph.parameters):
        return tuple(loads)
    constants = [name for number in group.nodes for name in parameters.get(task.flow.nodes[number].name, ())]
    return tuple(dict.fromkeys(loads + constants))


def _places(task: Task, group: Group) -> tuple[str, ...]:
    if not (sources := task.graph.sources):
        return ()
    found = {sources.get(task.flow.nodes[number].name, Source()) for number in group.nodes}
    return tuple(dict.fromkeys(source.place for source in sorted(found) if source.file))


def _of_the_whole(task: Task) -> list[str]:
    """Warnings that affect all of a plan's time."""
    warnings = [task.model.device_warning] if task.model.device_warning else []
    if task.model.target and (guess := stored_guess(task.model.target)):
        warnings.append(guess)
    warnings += unmatched(task.flow, (*task.options.force_ops, *task.options.forbid_ops))
    if task.budget.is_spent:
        warnings.append("the search stopped early, at its budget; the plan is valid, but there may be a faster one")
    return warnings
