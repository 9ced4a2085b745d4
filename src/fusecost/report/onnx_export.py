"""An ONNX model again, with a plan's groups as its functions."""

import onnx

from fusecost.graph.types import Graph
from fusecost.readers.onnx.source import OnnxSource
from fusecost.readers.onnx.writing.flattening import flatten
from fusecost.readers.onnx.writing.grouping import PlannedKernel
from fusecost.readers.onnx.writing.outlining import outline
from fusecost.readers.onnx.writing.trans_ops import without_cancelled
from fusecost.readers.source import DimsOrRanges
from fusecost.search.planning import Outcome


def as_onnx(
    source: OnnxSource, dims: DimsOrRanges, graph: Graph, outcome: Outcome
) -> tuple[onnx.ModelProto, list[str]]:
    """With any warnings. The graph is the source at these sizes."""
    # A range was planned at its greatest size.
    greatest = {symbol: size if isinstance(size, int) else size[-1] for symbol, size in dims.items()}
    flat = flatten(source, greatest)
    if removed := {removal.node for removal in outcome.plan.removed}:
        flat = without_cancelled(flat, removed, graph, outcome.task.graph)
    kernels = [
        PlannedKernel(group.kernel, (*group.nodes, *group.recomputed), group.inputs, group.outputs)
        for group in outcome.plan.groups
    ]
    return outline(source.model, flat, kernels)
