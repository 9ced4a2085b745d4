"""A value inside a loop fusion gets a kernel of its own."""

from collections.abc import Mapping, Set
from typing import Any

from fusecost.compilers.xla import lowering
from fusecost.graph.changes.splitting import Split, kernel_of
from fusecost.graph.dataflow import dataflow_of
from fusecost.graph.types import Graph


class SplitFusion(Split):
    def enforce(self, module: Any, graph: Graph, scopes: Mapping[str, Any], tensors: Set[str]) -> None:
        """On a module's proto, which the graph was read from."""
        from fusecost.compilers.xla.rewriting import split_fusions  # it imports protobuf

        flow = dataflow_of(graph)
        if not tensors.isdisjoint(flow.results):
            raise ValueError("the plan stores a tensor that is stored already")
        boundary = {flow.writer[tensor] for tensor in tensors | flow.results}
        kernels = {tensor: kernel_of(flow, flow.writer[tensor], boundary) for tensor in tensors}
        split_fusions(module, scopes, {name: lowering.parts(graph, kernel)[name] for name, kernel in kernels.items()})
