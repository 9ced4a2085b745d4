"""Names a kernel by what it computes."""

import hashlib
from collections.abc import Iterable

from fusecost.graph.dataflow import Group, dataflow_of
from fusecost.graph.types import Graph


def signature(graph: Graph, group: Group) -> str:
    """The same for the same ops on the same tensors, in any file: `Mul-3fa9c2d1`."""
    nodes = [dataflow_of(graph).nodes[number] for number in group.nodes]
    described = [(node.op, _plain(graph, node.inputs), _plain(graph, node.outputs)) for node in nodes]
    return f"{nodes[0].op}-{hashlib.sha256(repr(described).encode()).hexdigest()[:8]}"


def _plain(graph: Graph, names: Iterable[str]) -> list[object]:
    return [(tensor.shape, tensor.dtype, tensor.format) for name in names if (tensor := graph.tensors.get(name))]
