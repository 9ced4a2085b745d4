"""An op stays ATen's own kernel, where Inductor would generate loops for it.

Only a tuned compile says which nodes such a kernel could replace, so no other search is offered this.
"""

from collections.abc import Sequence, Set
from typing import Any
from weakref import WeakKeyDictionary

from fusecost.compilers.inductor.library.attributes import CALL, called_op, operands_of, paths_to, writers_in
from fusecost.graph.changes.kernels import Kernels
from fusecost.graph.changes.kinds import Edit, MarkKind
from fusecost.graph.dataflow import Dataflow, Nodes, dataflow_of
from fusecost.graph.types import Graph

_REPLACED: WeakKeyDictionary[Graph, dict[int, Nodes]] = WeakKeyDictionary()


class Library(MarkKind):
    name = "library"
    action = "Call ATen for {}"
    meaning = "ATen's own kernel computes it, where Inductor would generate loops"
    is_hint = True
    is_priced = False

    def op_name(self, flow: Dataflow, node: int) -> str:
        return called_op(flow.nodes[node])

    def tensor_of(self, plan: Kernels, node: int) -> str | None:
        return plan.flow.nodes[node].outputs[0] if node in _replaced(plan.graph) else None

    def offers(self, plan: Kernels, node: int, tensor: str) -> bool:
        return not is_replaced(plan, node)

    def touched(self, plan: Kernels, edit: Edit) -> Set[int]:
        return set[int]().union(*[plan.holders[node] for node in _replaced(plan.graph)[edit.node]])

    def context(self, plan: Kernels, places: Set[int]) -> Set[int]:
        return with_whole_calls(plan, places)

    def enforce(self, nodes: Sequence[Any]) -> None:
        """On those nodes of an FX graph that have the mark."""
        from fusecost.compilers.inductor.library.finding import put_calls  # it imports PyTorch

        put_calls(nodes)


def is_replaced(plan: Kernels, node: int) -> bool:
    """Whether the plan has a call of ATen in the place of this node."""
    return any([node in nodes for nodes in _calls(plan)])


def with_whole_calls(plan: Kernels, places: Set[int]) -> set[int]:
    """The plan still has the loops that a call replaces. A timer can make the call only if it is given all of them."""
    spans = [set[int]().union(*[plan.holders[node] for node in nodes]) for nodes in _calls(plan)]
    found = set(places)
    while missing := [span for span in spans if span & found and not span <= found]:
        found.update(*missing)
    return found


def _calls(plan: Kernels) -> list[Nodes]:
    calls = _replaced(plan.graph).items()
    return [nodes for last, nodes in calls if plan.marks.get(plan.flow.nodes[last].outputs[0]) == Library.name]


def _replaced(graph: Graph) -> dict[int, Nodes]:
    """By each node that may get the mark, all those that its call would replace."""
    if graph not in _REPLACED:
        flow, writers, found = dataflow_of(graph), writers_in(graph), {}
        for number, node in enumerate(flow.nodes):
            if CALL in node.attrs and (operands := operands_of(node, writers)):
                inner = paths_to(operands, node, writers).keys() & (writers.keys() - operands)
                found[number] = flow.named([node.name, *(writers[tensor].name for tensor in inner)])
        _REPLACED[graph] = found
    return _REPLACED[graph]
