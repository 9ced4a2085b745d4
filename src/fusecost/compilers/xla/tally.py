"""Counts roughly what one run of a computation's kernels does, in the kinds of work of `schema.LOOP_WORK`."""

from collections import Counter
from collections.abc import Mapping, Sequence
from math import prod

from fusecost.compilers.xla.protos import CONTROL, NO_WORK, Message
from fusecost.compilers.xla.scratch import bytes_of
from fusecost.graph.ops.dialect import find_op
from fusecost.readers.hlo.dialect import PREFIX

# XLA runs a computation's kernels in plain order, unless they are more than this and some buffer is larger than this.
MOST_IN_ORDER, MOST_BYTES_IN_ORDER = 8, 512
LEAST_VECTOR_ELEMENTS, LEAST_ROW = 16, 8
MOST_SIMPLE_COST = 8  # in additions; a dearer op is a function

_NO_KERNELS = frozenset({"parameter", "constant", "tuple", "get-tuple-element", "bitcast", *CONTROL})
_NO_WORK = NO_WORK | _NO_KERNELS
# A kernel's work is of the first kind here whose ops it has.
_KINDS = {
    "folded": {"reduce", "reduce-window", "dot"},
    "branching": {"concatenate", "pad"},
    "indexed": {"gather", "dynamic-slice", "dynamic-update-slice"},
}


def tally_of(computation: Message, computations: Mapping[int, Message], threads: int) -> Counter[str]:
    by_id = {each.id: each for each in computation.instructions}
    kernels = [each for each in computation.instructions if each.opcode not in _NO_KERNELS]
    tally = Counter(kernels=len(kernels), operands=sum(len(kernel.operand_ids) for kernel in kernels))
    if len(kernels) > MOST_IN_ORDER and any(_bytes_touched(each, by_id) > MOST_BYTES_IN_ORDER for each in kernels):
        tally["scheduled" if threads == 1 else "concurrent"] = len(kernels)
    for kernel in kernels:
        if kernel.opcode == "copy":
            tally["copied"] += bytes_of(kernel.shape)
        elif kernel.opcode == "fusion":
            inside = computations[kernel.called_computation_ids[0]].instructions
            tally += _work_of(kernel, inside, {each.id: each for each in inside})
        else:
            tally += _work_of(kernel, [kernel], by_id)
    return tally


def contracted_length(dot: Message, by_id: Mapping[int, Message]) -> int:
    sizes = by_id[dot.operand_ids[0]].shape.dimensions
    return int(prod(sizes[axis] for axis in dot.dot_dimension_numbers.lhs_contracting_dimensions))


def _bytes_touched(kernel: Message, by_id: Mapping[int, Message]) -> int:
    return max(bytes_of(each.shape) for each in (kernel, *map(by_id.__getitem__, kernel.operand_ids)))


def _work_of(kernel: Message, inside: Sequence[Message], by_id: Mapping[int, Message]) -> Counter[str]:
    working = [each for each in inside if each.opcode not in _NO_WORK] or [kernel]
    sizes = [_evaluations(each, by_id) for each in working]
    costs = [max(find_op(PREFIX + each.opcode).cost, 1) for each in working]
    simple = sum(size * cost for size, cost in zip(sizes, costs) if cost <= MOST_SIMPLE_COST)
    functions = sum(size * cost for size, cost in zip(sizes, costs) if cost > MOST_SIMPLE_COST)
    if b'"outer_dimension_partitions":["' in kernel.backend_config:
        return Counter(forks=1, shared=simple + functions)
    if max(sizes) < LEAST_VECTOR_ELEMENTS:
        return Counter(scalar=simple + functions)
    opcodes = {each.opcode for each in working}
    plain = "plain" if _row_length(kernel.shape) >= LEAST_ROW else "short_rows"
    kind = next((kind for kind, its in _KINDS.items() if not its.isdisjoint(opcodes)), plain)
    return Counter({kind: simple, "functions": functions})


def _evaluations(op: Message, by_id: Mapping[int, Message]) -> int:
    if op.opcode in ("reduce", "reduce-window"):
        return max(_elements(op.shape), _elements(by_id[op.operand_ids[0]].shape))
    if op.opcode == "dynamic-update-slice":
        return _elements(by_id[op.operand_ids[1]].shape)
    return _elements(op.shape) * (contracted_length(op, by_id) if op.opcode == "dot" else 1)


def _elements(shape: Message) -> int:
    return sum(map(_elements, shape.tuple_shapes)) if shape.tuple_shapes else int(prod(shape.dimensions))


def _row_length(shape: Message) -> int:
    sizes = (shape.dimensions[axis] for axis in shape.layout.minor_to_major)
    return next((size for size in sizes if size > 1), 1)
