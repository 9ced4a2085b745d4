"""What a rule set is, and those that need no settings. A rule set never looks at profit, or for cycles."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

from fusecost.graph.dataflow import Dataflow, Group, Nodes, dataflow_of, linked_pieces
from fusecost.graph.ops.table import UNKNOWN
from fusecost.graph.refusal import Refusal
from fusecost.graph.types import Graph, Node
from fusecost.support.errors import show

# Says why these nodes, which are two or more with producers first, may not be one group; None if they may.
RuleSet = Callable[[Graph, Sequence[Node]], Refusal | None]


class Rules:
    """A rule set as the search asks it: by the nodes' numbers, and about more than refusals. This one allows all."""

    looks_only_inside = True  # at the group's structure: not at names, nor at what is around it

    def __call__(self, graph: Graph, nodes: Sequence[Node]) -> Refusal | None:
        number = dataflow_of(graph).number
        numbers = tuple([number[node.name] for node in nodes])
        return self.refusal(graph, numbers) or self.size_refusal(graph, Group(numbers))

    def refusal(self, graph: Graph, numbers: Nodes) -> Refusal | None:
        return None

    def size_refusal(self, graph: Graph, group: Group) -> Refusal | None:
        """One that another merge may undo, as it can lower the count of results."""
        return None

    def loners(self, flow: Dataflow, among: Iterable[int]) -> frozenset[int]:
        """For rules that look only inside: the nodes that must run alone, where any other neighbours may merge."""
        return frozenset()

    def merge_priority(self, graph: Graph, left: Nodes, right: Nodes) -> int:
        """Higher ones are merged first, whatever they gain."""
        return 0

    def is_lifted(self, graph: Graph, numbers: Nodes) -> bool:
        """Whether the compiler would hand the group back to its library's ops."""
        return False


@dataclass(frozen=True)
class LinkedLoops(Rules):
    """Any linked nodes may be one group, but for those that a library runs."""

    generated: frozenset[str] = frozenset()  # library ops of the op table for which this compiler makes loops

    def refusal(self, graph: Graph, numbers: Nodes) -> Refusal | None:
        flow = dataflow_of(graph)
        for number in sorted(flow.library_calls.intersection(numbers)):
            node, op = flow.nodes[number], flow.ops[number]
            if op is UNKNOWN:
                return unknown_op_refusal(node)
            if op.name not in self.generated:
                return Refusal("opaque", f"{show(node.name)} ({node.op}) is in the class {op.name!r}, which runs alone")
        return unlinked_refusal(flow, numbers)

    def loners(self, flow: Dataflow, among: Iterable[int]) -> frozenset[int]:
        called = flow.library_calls.intersection(among)
        return frozenset([number for number in called if flow.ops[number].name not in self.generated])


@dataclass(frozen=True)
class _Function(Rules):
    function: RuleSet
    looks_only_inside = False

    def refusal(self, graph: Graph, numbers: Nodes) -> Refusal | None:
        nodes = dataflow_of(graph).nodes
        return self.function(graph, [nodes[number] for number in numbers])


def as_rules(rule_set: RuleSet) -> Rules:
    return rule_set if isinstance(rule_set, Rules) else _Function(rule_set)


def unknown_op_refusal(node: Node) -> Refusal:
    return Refusal("unknown_op", f"{show(node.name)} has the unknown op {show(node.op)}, so it runs alone")


def unlinked_refusal(flow: Dataflow, numbers: Sequence[int]) -> Refusal | None:
    pair = unlinked_pair(flow, numbers, by_shared_inputs=True)
    return Refusal("disconnected", f"no edges or shared inputs in the group link {pair}") if pair else None


def unlinked_pair(flow: Dataflow, numbers: Sequence[int], by_shared_inputs: bool) -> str | None:
    """Two nodes of the group that nothing within it links, as they go into a message."""
    pieces = linked_pieces(flow, numbers, by_shared_inputs)
    if len(pieces) < 2:
        return None
    return " and ".join(show(flow.nodes[number].name) for number in sorted(map(max, pieces))[:2])
