"""The groups that a search starts from: single nodes, but for those that are forced together."""

from collections import deque

from fusecost.graph.dataflow import Group, Nodes
from fusecost.graph.errors import InputError, show
from fusecost.graph.order import condense
from fusecost.search.loops import loop_through_outside
from fusecost.search.task import Task


def starting_groups(task: Task) -> list[Nodes]:
    """In an order in which they can run. A forced group also takes in what lies between its nodes, or links them."""
    demands = [nodes for nodes in task.legality.forced if len(nodes) > 1]
    if not demands:
        return [(number,) for number in range(len(task.flow.nodes))]
    joined = list(demands)
    while True:
        groups = condense(task.flow.producers, joined)
        fused = [nodes for nodes in groups if len(nodes) > 1]
        bridges = [_bridge(task, nodes, demands) for nodes in fused]
        if not any(bridges):
            task.forced = {number: nodes for nodes in fused for number in nodes}
            return groups
        joined += filter(None, bridges)


def _bridge(task: Task, nodes: Nodes, demands: list[Nodes]) -> Nodes:
    """What the group still needs in order to be legal. Raises InputError if nothing would help."""
    refusal = task.legality.refusal(Group(nodes))
    why = refusal and refusal.message
    for number in sorted(task.unknown.intersection(nodes))[:1]:
        why = f"{show(task.flow.nodes[number].name)} has the unknown op {show(task.flow.nodes[number].op)}"
    if not why:
        return ()
    if refusal and refusal.code in ("disconnected", "horizontal") and (path := _shortest_link(task, set(nodes))):
        return path
    asked = sorted({number for demand in demands if demand[0] in nodes for number in demand})
    if loop := loop_through_outside(task.flow, asked):
        why = f"{loop.message}, so all of it would have to join, but {why}"
    elif added := sorted(set(nodes).difference(asked)):
        why = f"{task.flow.show(added)} would have to join, but then {why}"
    raise InputError(f"cannot force {task.flow.show(asked)} into one group: {why}")


def _shortest_link(task: Task, inside: set[int]) -> Nodes:
    """A path from the part of the group that holds its first node to another part."""
    came_from: dict[int, int | None] = {min(inside): None}
    pending = deque(came_from)
    while pending:
        number = pending.popleft()
        for other in (other for other in task.links(number) if other not in came_from):
            came_from[other] = number
            if other not in inside:
                pending.append(other)
            elif number in inside:
                pending.appendleft(other)
            else:
                path = [other]
                while (previous := came_from[path[-1]]) is not None:
                    path.append(previous)
                return tuple(path)
    return ()
