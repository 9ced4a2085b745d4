"""A value inside a loop fusion gets a kernel of its own."""

from collections.abc import Mapping, Sequence
from typing import Any

from fusecost.compilers.xla import lowering
from fusecost.compilers.xla.library_fusions import is_run_by_library, is_whole
from fusecost.graph.changes.kernels import Kernels
from fusecost.graph.changes.kinds import Edit
from fusecost.graph.changes.splitting import Split, kernel_of
from fusecost.graph.dataflow import Group, dataflow_of
from fusecost.graph.types import Graph, Marks


class SplitFusion(Split):
    def offers(self, plan: Kernels, node: int, tensor: str) -> bool:
        is_in_library = any([is_run_by_library(plan, plan.at[place]) for place in plan.holders[node]])
        return not is_in_library and super().offers(plan, node, tensor)

    def applied(self, plan: Kernels, kernels: list[Group], edits: Sequence[Edit]) -> list[Group] | None:
        """A library fusion can be split only in a change that makes it a loop."""
        after = super().applied(plan, kernels, edits) or []
        return None if any([is_run_by_library(plan, each) and not is_whole(plan, each) for each in after]) else after

    def enforce(self, module: Any, graph: Graph, scopes: Mapping[str, Any], marks: Marks) -> None:
        """On a module's proto, which the graph was read from."""
        from fusecost.compilers.xla.rewriting import split_fusions  # it imports protobuf

        flow, tensors = dataflow_of(graph), {tensor for tensor, mark in marks.items() if mark == self.name}
        if not tensors.isdisjoint(flow.results):
            raise ValueError("the plan stores a tensor that is stored already")
        boundary = {flow.writer[tensor] for tensor in tensors | flow.results}
        kernels = {tensor: kernel_of(flow, flow.writer[tensor], boundary) for tensor in tensors}
        split_fusions(module, scopes, {name: lowering.parts(graph, kernel)[name] for name, kernel in kernels.items()})
