"""Merges in one step what would take many pairwise merges: runs of cheap elementwise ops, and wide splits."""

from math import fsum

from fusecost.graph.dataflow import Group, Nodes, plain_groups
from fusecost.graph.ops.kinds import Category, Form
from fusecost.search.task import Task

MIN_NODES = 500  # in the graph


def with_splits_merged(task: Task, start: list[Nodes]) -> list[Nodes]:
    """A wide node takes the readers that the rules want first. They read no other node, so no cycle can close."""
    if not task.wide:
        return start
    flow, legality, merged = task.flow, task.legality, {}
    for number in sorted(task.wide.keys() - task.forced.keys()):
        readers = (n for n in flow.consumers[number] if flow.producers[n] == (number,) and n not in task.forced)
        group = Group((number, *(n for n in readers if n not in task.wide and legality.priority((number,), (n,)))))
        if len(group.nodes) > 1 and not legality.refusal(group):
            apart = fsum([task.costs_alone[n] for n in group.nodes])
            if any(cost < apart for cost in task.costs_in_budget([group])):
                merged[number] = group.nodes
    absorbed = {number for nodes in merged.values() for number in nodes[1:]}
    return [merged.get(nodes[0], nodes) for nodes in start if nodes[0] not in absorbed]


def with_runs_merged(task: Task, start: list[Nodes]) -> list[Nodes]:
    """Only a run's last node is read outside it, so it takes that node's place in the order and closes no cycle."""
    if len(task.flow.nodes) < MIN_NODES:
        return start
    runs = _runs(task, taken={number for nodes in start if len(nodes) > 1 for number in nodes})
    groups = plain_groups(filter(task.allows_linked, runs))
    merged = {
        group.nodes[-1]: group.nodes
        for group, cost in zip(groups, task.costs_in_budget(groups))
        if cost < fsum([task.costs_alone[number] for number in group.nodes])
    }
    absorbed = {number for nodes in merged.values() for number in nodes[:-1]}
    return [merged.get(nodes[0], nodes) for nodes in start if nodes[0] not in absorbed]


def _runs(task: Task, taken: set[int]) -> list[Nodes]:
    """Of three nodes or more."""
    flow, tensors = task.flow, task.graph.tensors
    cheap = {op for op in set(flow.ops) if op.form is Form.POINTWISE and op.category is Category.SIMPLE}
    results = {
        number: result
        for number, (node, op) in enumerate(zip(flow.nodes, flow.ops))
        if op in cheap and number not in taken and len(node.outputs) == 1 and (result := tensors.get(node.outputs[0]))
    }
    behind: dict[int, list[int]] = {}  # by the last node of each run, the others
    for number, result in results.items():
        readers = flow.consumers[number]
        if len(readers) != 1 or (following := results.get(readers[0])) is None:
            continue
        is_alike = following is result or (following.shape, following.strides) == (result.shape, result.strides)
        if is_alike and flow.nodes[number].outputs[0] in flow.nodes[readers[0]].inputs:
            run = behind.pop(number, [])
            run.append(number)
            if (other := behind.setdefault(readers[0], run)) is not run:
                other += run
    return [(*sorted(behind[last]), last) for last in sorted(behind) if len(behind[last]) > 1]
