"""Turns library fusions of a module into loop fusions. Their long sums of float32 are then taken in float64."""

from collections.abc import Container, Iterator, Mapping
from itertools import count

from fusecost.compilers.xla.protos import FLOAT64, LOCAL_BITS, Computation, Instruction, Message
from fusecost.compilers.xla.rewriting import share_out
from fusecost.readers.hlo.nodes import Scope


def make_loops(module: Message, scopes: Mapping[str, Scope], parts: Mapping[str, int], wide: Container[str]) -> None:
    """`parts` has the fusions' names, each with the number of parts that its loop is shared out in.

    `wide` has the tensors whose sums are widened.
    """
    computations = {computation.id: computation for computation in module.computations}
    addition = _wide_addition(max(computations) + 1)
    needs_addition = False
    for fusion in [each for its in module.computations for each in its.instructions if each.name in parts]:
        fusion.fusion_kind = "kLoop"
        share_out(fusion, parts[fusion.name])
        sums = {name for name, tensor in scopes[fusion.name].items() if tensor in wide}
        if sums:
            _widen(computations[fusion.called_computation_ids[0]], sums, addition.id)
            needs_addition = True
    if needs_addition:
        module.computations.insert(0, addition)  # each computation comes before those that call it


def _wide_addition(number: int) -> Message:
    addition = Computation(name=f"wide_addition.{number}", id=number)
    first, second, total = ((number << LOCAL_BITS) + place for place in range(3))
    addition.instructions.add(name=f"first.{number}", opcode="parameter", id=first, parameter_number=0)
    addition.instructions.add(name=f"second.{number}", opcode="parameter", id=second, parameter_number=1)
    addition.instructions.add(name=f"total.{number}", opcode="add", id=total, operand_ids=[first, second])
    for instruction in addition.instructions:
        instruction.shape.element_type = FLOAT64
        instruction.shape.layout.SetInParent()
    addition.root_id = total
    return addition


def _widen(fused: Message, sums: Container[str], addition: int) -> None:
    """A sum's name and id go to the conversion that rounds it, so that its readers stay as they are."""
    by_id = {instruction.id: instruction for instruction in fused.instructions}
    ids, rewritten = count(max(by_id) + 1), list[Message]()
    for instruction in fused.instructions:
        if instruction.name not in sums or instruction.opcode != "reduce":
            rewritten.append(instruction)
            continue
        operands = [_widened(_conversion(by_id[operand], operand), ids) for operand in instruction.operand_ids]
        total = Instruction.FromString(instruction.SerializeToString())
        total.operand_ids[:], total.called_computation_ids[:] = [each.id for each in operands], [addition]
        rewritten += *operands, _widened(total, ids), _conversion(instruction, total.id)
    copies = [Instruction.FromString(instruction.SerializeToString()) for instruction in rewritten]
    del fused.instructions[:]
    fused.instructions.extend(copies)


def _conversion(like: Message, operand: int) -> Message:
    return Instruction(name=like.name, opcode="convert", id=like.id, shape=like.shape, operand_ids=[operand])


def _widened(instruction: Message, ids: Iterator[int]) -> Message:
    instruction.id = next(ids)
    instruction.name = f"{instruction.name}_wide{instruction.id}"
    instruction.shape.element_type = FLOAT64
    return instruction
