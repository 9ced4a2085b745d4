"""Which of XLA's library fusions a loop can stand in for. docs/jax.md says why that is as accurate."""

from collections.abc import Mapping

from fusecost.graph.changes.kernels import Kernels
from fusecost.graph.dataflow import Group
from fusecost.graph.types import BY_LIBRARY, Graph, Node, Tensor

LOOP = "loop"  # the mark
LIBRARY_CONFIG = '{"fusion_config":{"kind":"__ynn_fusion"}}'
SUMS_WIDE = "sums_wide"  # an attribute of our own: as part of a loop, this sum of float32 is taken in float64
LONGEST_PLAIN_SUM = 32  # terms that XLA itself adds in order

_DTYPES = frozenset({"bool", "int8", "uint8", "int16", "uint16", "int32", "uint32", "int64", "float32", "float64"})
_IN_ANY_ORDER = ("hlo.reduce.maximum", "hlo.reduce.minimum", "hlo.reduce.and", "hlo.reduce.or")
_SUM = "hlo.reduce.add"


def needs_widening(tensors: Mapping[str, Tensor], node: Node) -> bool:
    return _is_long_sum(tensors, node) and tensors[node.outputs[0]].dtype == "float32"


def _is_long_sum(tensors: Mapping[str, Tensor], node: Node) -> bool:
    if node.op != _SUM:
        return False
    operand, result = tensors[node.inputs[0]], tensors[node.outputs[0]]
    return "float" in result.dtype and operand.numel > LONGEST_PLAIN_SUM * result.numel


def fits_a_loop(graph: Graph, node: Node) -> bool:
    if not all([graph.tensors[name].dtype in _DTYPES for name in (*node.inputs, *node.outputs)]):
        return False
    if not node.op.startswith("hlo.reduce"):
        return not node.op.startswith("hlo.dynamic-update-slice")  # a loop would make that in place
    if node.op == _SUM:
        return not _is_long_sum(graph.tensors, node) or SUMS_WIDE in node.attrs
    return node.op in _IN_ANY_ORDER


def is_run_by_library(plan: Kernels, kernel: Group) -> bool:
    root = plan.flow.nodes[kernel.nodes[-1]]
    return BY_LIBRARY in root.attrs and (root.outputs[0], LOOP) not in kernel.marks


def is_whole(plan: Kernels, kernel: Group) -> bool:
    """Whether the kernel of a library fusion's root has all of that fusion."""
    return len(kernel.nodes) == len(plan.graph.fused.get(plan.flow.nodes[kernel.nodes[-1]].name, ()))
