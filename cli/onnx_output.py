"""`plan --onnx`: writes the model again, with the plan's groups as functions."""

from argparse import Namespace
from collections.abc import Callable

from fusecost.cli.output import note, warn
from fusecost.graph.types import Graph
from fusecost.readers.onnx.source import OnnxSource
from fusecost.readers.onnx.writing.flattening import flatten
from fusecost.readers.onnx.writing.grouping import Kernel
from fusecost.readers.onnx.writing.outlining import outline
from fusecost.readers.onnx.writing.saving import Destination
from fusecost.readers.onnx.writing.trans_ops import without_cancelled
from fusecost.readers.source import GraphSource
from fusecost.search.planning import Outcome
from fusecost.support.errors import InputError


def onnx_writer(source: GraphSource, args: Namespace) -> Callable[[Graph, Outcome], None]:
    """Refuses now, before the search, what could not be written after it."""
    if not isinstance(source, OnnxSource):
        raise InputError(f"--onnx rewrites an ONNX model, and {args.graph} is not one; --json gives the groups")
    destination = Destination(source.model, args.graph, args.onnx)

    def write(graph: Graph, outcome: Outcome) -> None:
        # A range was planned at its greatest size.
        dims = {symbol: size if isinstance(size, int) else size[-1] for symbol, size in args.dim}
        flat = flatten(source, dims)
        if removed := {removal.node for removal in outcome.plan.removed}:
            flat = without_cancelled(flat, removed, graph, outcome.task.graph)
        kernels = [
            Kernel(group.kernel, (*group.nodes, *group.recomputed), group.inputs, group.outputs)
            for group in outcome.plan.groups
        ]
        model, warnings = outline(source.model, flat, kernels)
        if weights := destination.save(model):
            note(f"the weights of {args.onnx} are in {weights}")
        warn(f"{args.onnx}: {warning}" for warning in warnings)

    return write
