"""The groups that a search starts from: single nodes, but for those that are forced together."""

from collections import deque

from fusecost.graph.cycles import cycle_through_outside
from fusecost.graph.dataflow import Group, Nodes
from fusecost.graph.order import condense
from fusecost.graph.refusal import Refusal
from fusecost.search.task import NEAREST_READERS, Task
from fusecost.support.errors import InputError

MAX_ATTEMPTS = 16
MAX_SUPERSETS = 2048  # that are tried around one forced group, where no single path makes it legal


def starting_groups(task: Task) -> list[Nodes]:
    """In an order in which they can run. A forced group also takes in what lies between its nodes, or links them."""
    demands = [nodes for nodes in task.legality.forced if len(nodes) > 1]
    if not demands:
        return list(zip(range(len(task.flow.nodes))))
    demanded = {number for nodes in demands for number in nodes}
    bridges: list[Nodes] = []
    avoided: set[int] = set()  # nodes through which a bridge has led nowhere
    errors: list[InputError] = []
    while len(errors) < MAX_ATTEMPTS:
        groups = condense(task.flow.producers, demands + bridges)
        illegal = {nodes: why for nodes in groups if len(nodes) > 1 and (why := _refusal(task, nodes))}
        if not illegal:
            task.forced = {number: nodes for nodes in groups if len(nodes) > 1 for number in nodes}
            return groups
        found = {
            nodes: _bridge(task, nodes, why, avoided) or _legal_superset(task, nodes) for nodes, why in illegal.items()
        }
        if (stuck := next((nodes for nodes in found if not found[nodes]), None)) is None:
            bridges += found.values()
            continue
        errors.append(_error(task, stuck, demanded, illegal[stuck]))
        if not (tried := [n for bridge in bridges if bridge[0] in stuck for n in bridge if n not in demanded]):
            break
        avoided.add(tried[0])
        bridges = [bridge for bridge in bridges if bridge[0] not in stuck]
    raise errors[0]


def _refusal(task: Task, nodes: Nodes) -> Refusal | None:
    return task.unknown_op_refusal(nodes) or task.legality.refusal(Group(nodes))


def _bridge(task: Task, nodes: Nodes, refusal: Refusal, avoided: set[int]) -> Nodes:
    """Nodes to join, starting with one of the group's, that may make it legal."""
    if refusal.code in ("disconnected", "horizontal"):
        return _shortest_link(task, set(nodes), avoided)
    if refusal.code == "max_arguments":  # a neighbour may take several tensors out of memory
        for other in sorted({other for number in nodes for other in task.links(number)}.difference(nodes, avoided)):
            if task.legality.arguments(Group(tuple(sorted((*nodes, other))))) < task.legality.arguments(Group(nodes)):
                return nodes[0], other
    return ()


def _legal_superset(task: Task, nodes: Nodes) -> Nodes:
    """The smallest one nearby. Rules may allow a whole group though they refuse each pair that would build it up."""
    if task.legality.looks_only_inside or not task.unknown.isdisjoint(nodes):
        return ()
    supersets, seen = [nodes], {nodes}
    for group in supersets:  # grows as it goes
        for other in _neighbours(task, group):
            grown = tuple(sorted((*group, other)))
            if grown in seen:
                continue
            if not cycle_through_outside(task.flow, grown) and not _refusal(task, grown):
                return nodes[0], *grown
            if len(supersets) >= MAX_SUPERSETS:
                return ()
            seen.add(grown)
            supersets.append(grown)
    return ()


def _neighbours(task: Task, nodes: Nodes) -> list[int]:
    flow, near = task.flow, set[int]()
    for number in nodes:
        near.update(flow.producers[number], flow.consumers[number][:NEAREST_READERS])
        for tensor in flow.reads[number]:
            near.update(flow.readers[tensor][:NEAREST_READERS])
    return sorted(near.difference(nodes, task.unknown))


def _error(task: Task, nodes: Nodes, demanded: set[int], refusal: Refusal) -> InputError:
    asked, why = [number for number in nodes if number in demanded], refusal.message
    if cycle := cycle_through_outside(task.flow, asked):
        why = f"{cycle.message}, so all of it would have to join, but {why}"
    elif added := [number for number in nodes if number not in demanded]:
        why = f"they cannot be one by themselves, and with {task.flow.show(added)}, {why}"
    return InputError(f"cannot force {task.flow.show(asked)} into one group: {why}")


def _shortest_link(task: Task, inside: set[int], avoided: set[int]) -> Nodes:
    """A path from the part of the group that holds its first node to another part."""
    came_from: dict[int, int | None] = {min(inside): None}
    pending = deque(came_from)
    while pending:
        number = pending.popleft()
        for other in task.links(number):
            if other in came_from or (other in avoided and other not in inside):
                continue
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
