"""Cycle checks for groups and partitions that a caller proposes, with the path that explains a refusal."""

from collections import deque
from collections.abc import Iterable, Sequence

from fusecost.graph.dataflow import Dataflow, Group, Nodes
from fusecost.graph.order import describe_path
from fusecost.graph.refusal import Refusal


def cycle_through_outside(
    flow: Dataflow, numbers: Sequence[int], writes: Iterable[str] | None = None
) -> Refusal | None:
    """Refuses a group, given in rising order, if a path leaves it and comes back.

    With `writes`, paths leave only by those tensors: others compute the rest for themselves.
    """
    if (last := numbers[-1]) - numbers[0] < len(numbers):
        return None  # no other node lies between them
    inside = set(numbers)
    came_from: dict[int, int] = {}
    pending = deque(numbers[:-1] if writes is None else sorted({flow.writer[tensor] for tensor in writes}))
    while pending:
        number = pending.popleft()
        for consumer in flow.consumers[number]:
            if consumer > last:
                break
            if consumer in inside and number not in inside:
                path = [consumer, number]
                while path[-1] not in inside:
                    path.append(came_from[path[-1]])
                names = describe_path(flow.names(reversed(path)))
                return Refusal("cycle", f"a path leaves the group and comes back: {names}")
            if consumer not in inside and consumer not in came_from:
                came_from[consumer] = number
                pending.append(consumer)
    return None


def schedule_partition(flow: Dataflow, groups: Sequence[Nodes], as_run: bool = False) -> list[Group] | Refusal:
    """Runs each group once all that it takes from others is computed. A node that is in no group runs alone.

    A node that is in several groups is written to memory by the first of them to run. They keep their places,
    unless they are wanted `as_run`.
    """
    groups = flow.with_the_rest_alone(groups)
    needs = [_needed_by(flow, nodes) for nodes in groups]
    waiting: dict[int, list[int]] = {}
    for index, needed in enumerate(needs):
        for producer in needed:
            waiting.setdefault(producer, []).append(index)
    missing = [len(needed) for needed in needs]
    order = [index for index, count in enumerate(missing) if not count]
    home: dict[int, int] = {}
    for index in order:  # grows as groups become ready
        for number in groups[index]:
            if home.setdefault(number, index) == index:
                for waiter in waiting.get(number, ()):
                    missing[waiter] -= 1
                    if not missing[waiter]:
                        order.append(waiter)
    if len(order) < len(groups):
        return _describe_cycle(flow, groups, needs, home)
    wanted = [(index, groups[index]) for index in order] if as_run else enumerate(groups)
    if len(home) == sum(map(len, groups)):
        return [Group(nodes) for _, nodes in wanted]
    in_memory = flow.results | {
        tensor
        for nodes, needed in zip(groups, needs)
        for number in nodes
        for tensor in flow.reads[number]
        if flow.writer.get(tensor) in needed
    }
    return [
        Group(nodes, frozenset(t for n in nodes if home[n] == index for t in flow.nodes[n].outputs if t in in_memory))
        for index, nodes in wanted
    ]


def _needed_by(flow: Dataflow, nodes: Sequence[int]) -> dict[int, int]:
    """The producers outside a group, each with a node that waits for it."""
    inside = set(nodes)
    return {producer: number for number in nodes for producer in flow.producers[number] if producer not in inside}


def _describe_cycle(
    flow: Dataflow, groups: Sequence[tuple[int, ...]], needs: list[dict[int, int]], computed: dict[int, int]
) -> Refusal:
    """Every group that never ran waits for another such group, so following them back must come round."""
    group_of = {number: index for index, nodes in enumerate(groups) for number in nodes if number not in computed}
    trail: dict[int, tuple[int, int]] = {}
    index = next(iter(group_of.values()))
    while index not in trail:
        trail[index] = next(edge for edge in needs[index].items() if edge[0] not in computed)
        index = group_of[trail[index][0]]
    edges = list(trail.values())[list(trail).index(index) :]
    path = list(dict.fromkeys(number for edge in reversed(edges) for number in edge))
    names = describe_path(flow.names([*path, path[0]]))
    return Refusal("cycle", f"the groups wait for each other (a step is an edge, or stays in one group): {names}")
