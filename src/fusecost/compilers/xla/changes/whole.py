"""A `while` loop becomes one kernel, with the loops that are nested in it, so that no kernel in it is dispatched."""

from collections.abc import Iterable, Sequence, Set

from fusecost.graph.changes.kernels import Kernels
from fusecost.graph.changes.kinds import Edit, MarkKind
from fusecost.graph.changes.splitting import Split
from fusecost.graph.dataflow import Dataflow, Group
from fusecost.graph.types import ALREADY_WHOLE, TALLY, Graph, Marks

WHOLE = "whole"  # the mark


class WholeLoop(MarkKind):
    """It applies to the graph of a module's loops, in which each node reads those that are nested in it."""

    name = WHOLE
    action = "Run {} as one kernel"
    meaning = "this while loop is one kernel, with the loops inside it, so that no kernel in it is dispatched"
    least_kernel_us = Split.least_kernel_us

    def op_name(self, flow: Dataflow, node: int) -> str:
        return "while"

    def offers(self, plan: Kernels, node: int, tensor: str) -> bool:
        return ALREADY_WHOLE not in plan.flow.nodes[node].attrs

    def edits(self, plan: Kernels, node: int) -> Iterable[Edit]:
        """A loop inside a whole one has no choice of its own."""
        if TALLY not in plan.flow.nodes[node].attrs or any(plan.at[at].marks for at in _around(plan, node)):
            return []
        return super().edits(plan, node)

    def touched(self, plan: Kernels, edit: Edit) -> Set[int]:
        return {place for node in _with_nested(plan, edit.node) for place in plan.holders[node]}

    def applied(self, plan: Kernels, kernels: list[Group], edits: Sequence[Edit]) -> list[Group] | None:
        own, nested = {edit.node for edit in edits}, []
        for edit in edits:
            inside = [node for node in _with_nested(plan, edit.node) if node not in own]
            inside = [node for node in inside if self.offers(plan, node, "") and plan.result(node) not in plan.marks]
            nested += [edit._replace(node=node) for node in inside]
        return super().applied(plan, kernels, [*edits, *nested])


def every_loop_whole(graph: Graph) -> Marks:
    return {node.name: WHOLE for node in graph.nodes if ALREADY_WHOLE not in node.attrs}


def _with_nested(plan: Kernels, node: int) -> list[int]:
    found = [node]
    for each in found:
        found += [inner for inner in plan.flow.producers[each] if inner not in found]
    return found


def _around(plan: Kernels, node: int) -> Set[int]:
    return {place for outer in plan.flow.consumers[node] for place in plan.holders[outer]}
