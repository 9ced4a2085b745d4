"""Which of XLA's library fusions a loop can stand in for. docs/jax.md says why that is as accurate."""

from fusecost.graph.changes.kernels import Kernels
from fusecost.graph.dataflow import Group
from fusecost.graph.types import BY_LIBRARY, IN_LIBRARY, Graph, Node

LOOP = "loop"  # the mark
LIBRARY_CONFIG = '{"fusion_config":{"kind":"__ynn_fusion"}}'
LONGEST_PLAIN_SUM = 32  # terms that XLA itself adds in order

_DTYPES = frozenset({"bool", "int8", "uint8", "int16", "uint16", "int32", "uint32", "int64", "float32", "float64"})
_IN_ANY_ORDER = ("hlo.reduce.maximum", "hlo.reduce.minimum", "hlo.reduce.and", "hlo.reduce.or")
_SUM = "hlo.reduce.add"


def is_reduction(node: Node) -> bool:
    return node.op.startswith("hlo.reduce") and node.op != "hlo.reduce-precision"


def is_widened(graph: Graph, node: Node) -> bool:
    """Whether, as part of a loop, it is a sum of float32 that is taken in float64."""
    return IN_LIBRARY in node.attrs and _is_long_sum(graph, node) and graph.tensors[node.outputs[0]].dtype == "float32"


def _is_long_sum(graph: Graph, node: Node) -> bool:
    operand, result = graph.tensors[node.inputs[0]], graph.tensors[node.outputs[0]]
    return node.op == _SUM and "float" in result.dtype and operand.numel > LONGEST_PLAIN_SUM * result.numel


def fits_a_loop(graph: Graph, node: Node) -> bool:
    if not all([graph.tensors[name].dtype in _DTYPES for name in (*node.inputs, *node.outputs)]):
        return False
    if not is_reduction(node):
        return not node.op.startswith("hlo.dynamic-update-slice")  # a loop would make that in place
    if node.op == _SUM:
        return not _is_long_sum(graph, node) or is_widened(graph, node)
    return node.op in _IN_ANY_ORDER


def is_run_by_library(plan: Kernels, kernel: Group) -> bool:
    root = plan.flow.nodes[kernel.nodes[-1]]
    return BY_LIBRARY in root.attrs and (root.outputs[0], LOOP) not in kernel.marks


def is_whole(plan: Kernels, kernel: Group) -> bool:
    """Whether the kernel of a library fusion's root has all of that fusion."""
    return len(kernel.nodes) == len(plan.graph.fused.get(plan.flow.nodes[kernel.nodes[-1]].name, ()))
