"""Merges in one step what would take many pairwise merges: runs of cheap elementwise ops, and wide splits."""

from math import fsum

from fusecost.graph.dataflow import Group, Nodes
from fusecost.graph.ops.kinds import Category, Form
from fusecost.search.task import Task

MIN_NODES = 500  # in the graph


def with_splits_merged(task: Task, start: list[Nodes]) -> list[Nodes]:
    """A wide node takes the readers that the rules want first. They read no other node, so no loop can close."""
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
    """Only a run's last node is read outside it, so it takes that node's place in the order and closes no loop."""
    flow, tensors = task.flow, task.graph.tensors
    if len(flow.nodes) < MIN_NODES:
        return start
    taken = {number for nodes in start if len(nodes) > 1 for number in nodes}
    shapes = {
        number: (result.shape, result.strides)
        for number, (node, op) in enumerate(zip(flow.nodes, flow.ops))
        if op.form is Form.POINTWISE and op.category is Category.SIMPLE and number not in taken
        if len(node.outputs) == 1 and (result := tensors.get(node.outputs[0]))
    }
    runs = {number: [number] for number in shapes}
    for number, shape in shapes.items():
        reader, *others = flow.consumers[number] or [-1]
        if not others and shapes.get(reader) == shape and flow.nodes[number].outputs[0] in flow.nodes[reader].inputs:
            runs[reader] += runs.pop(number)
    groups = [group for run in runs.values() if len(run) > 2 and task.allows(group := Group(tuple(sorted(run))))]
    merged = {
        group.nodes[-1]: group.nodes
        for group, cost in zip(groups, task.costs_in_budget(groups))
        if cost < fsum([task.costs_alone[number] for number in group.nodes])
    }
    absorbed = {number for nodes in merged.values() for number in nodes[:-1]}
    return [merged.get(nodes[0], nodes) for nodes in start if nodes[0] not in absorbed]
