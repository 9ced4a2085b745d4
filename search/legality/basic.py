"""What a rule set is, and the two that need no settings."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from fusecost.graph.dataflow import Dataflow, dataflow_of
from fusecost.graph.ops.table import UNKNOWN
from fusecost.graph.types import Graph, Node
from fusecost.support.errors import show


@dataclass(frozen=True, slots=True)
class Refusal:
    code: str
    message: str


# Says why these nodes, which are two or more with producers first, may not be one group; None if they may.
RuleSet = Callable[[Graph, Sequence[Node]], Refusal | None]


def anything(graph: Graph, nodes: Sequence[Node]) -> None:
    return None


def inductor(graph: Graph, nodes: Sequence[Node]) -> Refusal | None:
    flow = dataflow_of(graph)
    return inductor_refusal(flow, [flow.number[node.name] for node in nodes])


def inductor_refusal(flow: Dataflow, numbers: Sequence[int]) -> Refusal | None:
    if not flow.library_calls.isdisjoint(numbers):
        number = next(number for number in numbers if number in flow.library_calls)
        node, op = flow.nodes[number], flow.ops[number]
        if op is UNKNOWN:
            return Refusal("unknown_op", f"{show(node.name)} has the unknown op {show(node.op)}, so it runs alone")
        return Refusal("opaque", f"{show(node.name)} ({node.op}) is in the class {op.name!r}, which runs alone")
    if pair := unlinked_pair(flow, numbers, by_shared_inputs=True):
        return Refusal("disconnected", f"no edges or shared inputs in the group link {pair}")
    return None


def unlinked_pair(flow: Dataflow, numbers: Sequence[int], by_shared_inputs: bool) -> str | None:
    """Two nodes of the group that nothing within it links, as they go into a message."""
    inside = set(numbers)
    if flow.controlled.isdisjoint(inside) and not any(
        map(inside.isdisjoint, map(flow.consumers.__getitem__, numbers[:-1]))
    ):
        return None  # all lead to one node, as most groups do
    parent = dict(zip(numbers, numbers))

    def root(number: int) -> int:
        while parent[number] != number:
            parent[number] = number = parent[parent[number]]
        return number

    first_reader: dict[str, int] = {}
    for number in numbers:  # producers come first, so each node is still its own root here
        for tensor in flow.reads[number]:
            other = flow.writer.get(tensor)
            if other not in parent:
                other = first_reader.setdefault(tensor, number) if by_shared_inputs else number
            parent[root(other)] = number
    roots = [number for number in numbers if parent[number] == number]
    return " and ".join(show(flow.nodes[number].name) for number in roots[:2]) if len(roots) > 1 else None
