"""Reads the model that ONNX Runtime saved after optimising as groups of the original's nodes, with no profile."""

import logging
from collections.abc import Iterable

import onnx

from fusecost.graph.dataflow import Group, dataflow_of
from fusecost.graph.types import Graph
from fusecost.readers.onnx.runtime.holding import MISFIT, UNSURE, Holdings, Seen
from fusecost.readers.onnx.runtime.sessions import Recorded
from fusecost.readers.source import GraphSource
from fusecost.support.errors import InputError
from fusecost.support.prose import quoted

_OWN_DOMAIN = "com.microsoft.nchwc"  # each model that the runtime saves imports it
_OF_ANOTHER = "ONNX Runtime did not optimise it from this model"


def is_saved_by_runtime(model: onnx.ModelProto) -> bool:
    return any(opset.domain == _OWN_DOMAIN for opset in model.opset_import)


def runtimes_partition(source: GraphSource, original: Graph) -> list[list[str]]:
    """A kernel that holds no node, such as a reorder, gives no group."""
    optimised = source.bind(original.dims)
    if set(optimised.outputs) != set(original.outputs):
        raise InputError(f"{_OF_ANOTHER}: its outputs are {quoted(optimised.outputs)}")
    holdings, held = Holdings(optimised, original), dict[str, Group | str]()
    for node in dataflow_of(optimised).nodes:
        seen = Seen(_recorded(optimised, node.inputs), _recorded(optimised, node.outputs))
        held[node.name] = holdings.group_of(seen, node.outputs)
    groups = dict.fromkeys(group.nodes for group in held.values() if isinstance(group, Group))
    doubtful = [name for name, group in held.items() if group in (UNSURE, MISFIT)]
    if len(doubtful) > len(groups):
        raise InputError(f"{_OF_ANOTHER}: most of its kernels fit none of the nodes, such as {quoted(doubtful[:3])}")
    if doubtful:
        message = "the nodes in ONNX Runtime's %s cannot be told for sure, so they are taken to run alone"
        logging.getLogger("fusecost").warning(message, quoted(doubtful))
    return list(map(dataflow_of(original).names, groups))


def _recorded(graph: Graph, names: Iterable[str]) -> tuple[Recorded, ...]:
    """As a profile would have them."""
    tensors = (graph.tensors[name] for name in names if name)
    return tuple(Recorded("float" if each.dtype == "float32" else each.dtype, each.shape) for each in tensors)
