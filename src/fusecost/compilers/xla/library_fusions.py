"""Which of XLA's library fusions a loop can stand in for. docs/jax.md says why that changes no result."""

import re
from collections.abc import Hashable, Iterable, Sequence

from fusecost.graph.changes.kernels import Kernels
from fusecost.graph.dataflow import Group
from fusecost.graph.types import BY_LIBRARY, IN_LIBRARY, Graph, Node
from fusecost.readers.hlo.dialect import PREFIX

LOOP = "loop"  # the mark
LIBRARY_CONFIG = '{"fusion_config":{"kind":"__ynn_fusion"}}'
LONGEST_PLAIN_SUM = 32  # terms that XLA itself adds in order
KEEPS_NAN_FROM = (0, 12, 2)  # before this release of JAX the library's extrema pass over a NaN, and a loop's do not

# A test runs each of these both ways, on the numbers where routines differ: NaN, infinities, zeros and extremes.
ALIKE = frozenset(
    {
        *("add", "subtract", "multiply", "divide", "power", "negate", "abs", "sign", "sqrt", "rsqrt", "copy"),
        *("exponential", "exponential-minus-one", "log", "log-plus-one", "tanh", "erf", "sine", "cosine"),
        *("floor", "round-nearest-even", "reduce.add"),
    }
)
EXTREMA = frozenset({"maximum", "minimum", "reduce.maximum", "reduce.minimum"})

_CHOOSE_ZEROS = EXTREMA | {"negate", "sign"}  # a zero from these can have another sign in the library
_FORGET_ZEROS = frozenset({"abs", "exponential", "log", "cosine", "reduce.add"})  # both zeros give the same
_POLES = {"divide": -1, "rsqrt": 0, "power": 0}  # by op, the operand whose zero gives an infinity of its sign

Step = tuple[str, Sequence[Hashable], Hashable]  # an op, its operands and its result


def may_flip_an_infinity(steps: Iterable[Step]) -> bool:
    """Whether a fusion may divide by a zero to which the library and a loop give different signs."""
    unsure = set[Hashable]()
    for opcode, operands, result in steps:
        if opcode in _POLES and operands[_POLES[opcode]] in unsure:
            return True
        if opcode in _CHOOSE_ZEROS or not (opcode in _FORGET_ZEROS or unsure.isdisjoint(operands)):
            unsure.add(result)
    return False


def fits_a_loop(graph: Graph, node: Node, release: str) -> bool:
    opcode, dtypes = node.op.removeprefix(PREFIX), {graph.tensors[name].dtype for name in node.inputs + node.outputs}
    if dtypes not in ({"float32"}, {"float64"}):
        return False
    if opcode in EXTREMA:
        return tuple(map(int, re.findall(r"\d{1,9}", release))) >= KEEPS_NAN_FROM
    return opcode in ALIKE and (dtypes == {"float32"} or not _is_long_sum(graph, node))


def is_widened(graph: Graph, node: Node) -> bool:
    """Whether, as part of a loop, it is a sum of float32 that is taken in float64."""
    return IN_LIBRARY in node.attrs and _is_long_sum(graph, node) and graph.tensors[node.outputs[0]].dtype == "float32"


def _is_long_sum(graph: Graph, node: Node) -> bool:
    if node.op != f"{PREFIX}reduce.add":
        return False
    return graph.tensors[node.inputs[0]].numel > LONGEST_PLAIN_SUM * graph.tensors[node.outputs[0]].numel


def is_run_by_library(plan: Kernels, kernel: Group) -> bool:
    root = plan.flow.nodes[kernel.nodes[-1]]
    return BY_LIBRARY in root.attrs and (root.outputs[0], LOOP) not in kernel.marks


def is_whole(plan: Kernels, kernel: Group) -> bool:
    """Whether the kernel of a library fusion's root has all of that fusion."""
    return len(kernel.nodes) == len(plan.graph.fused.get(plan.flow.nodes[kernel.nodes[-1]].name, ()))
