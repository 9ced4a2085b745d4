"""An ONNX file that has been read, with what it holds beyond its graph."""

from collections.abc import Callable
from dataclasses import dataclass

import onnx

from fusecost.graph.types import Graph
from fusecost.readers.onnx.partition import partition_in
from fusecost.readers.onnx.runtime.optimised import is_saved_by_runtime, runtimes_partition
from fusecost.readers.onnx.walking import Visit, Walker
from fusecost.readers.source import Dims, GraphSource


@dataclass(frozen=True, eq=False, kw_only=True)
class OnnxSource(GraphSource):
    model: onnx.ModelProto
    walk: Callable[[Dims], tuple[Walker, list[Visit]]]  # as `build` does, so the names are the same

    def fused_groups(self, unfused: GraphSource, graph: Graph) -> list[list[str]]:
        if is_saved_by_runtime(self.model) and not self.model.functions:  # with those, it is a plan's rewriting of one
            return runtimes_partition(self, graph)
        return partition_in(self.model, graph)
