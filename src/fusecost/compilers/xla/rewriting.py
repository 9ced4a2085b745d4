"""Splits loop fusions of a module, so that some of the values inside them are stored by kernels of their own.

XLA has already inserted the copies and the control edges that make its updates in place safe, and will not look again.
docs/jax.md says why a split keeps them safe. This file is where that is enforced, whatever plan it is given.
"""

from collections.abc import Iterator, Mapping
from itertools import count

from fusecost.compilers.xla.protos import LOCAL_BITS, Computation, Instruction, Message, set_computations
from fusecost.compilers.xla.writing import split_config
from fusecost.readers.hlo.nodes import Scope

_UPDATE = "dynamic-update-slice"
_RELABELLING = ("bitcast", "reshape", "transpose", "copy")  # which XLA may look through, to find an update in place


class UnsafePlanError(Exception):
    pass


def split_fusions(module: Message, scopes: Mapping[str, Scope], parts: Mapping[str, int]) -> None:
    """`parts` has the tensors to store, each with the number of parts that its kernel is shared out in."""
    fused = {computation.id: computation for computation in module.computations}
    ids, ordered, replaced = count(max(fused) + 1), list[Message](), set[int]()
    for computation in module.computations:
        splitter = _Splitter(computation, ids, parts)
        for instruction in computation.instructions:
            if not parts.keys().isdisjoint(scopes.get(instruction.name, {}).values()):
                [called] = instruction.called_computation_ids
                splitter.split(instruction, fused[called], scopes[instruction.name])
                replaced.add(called)
            splitter.instructions.append(instruction)
        ordered += splitter.finish()
    replaced -= {called for each in ordered for step in each.instructions for called in step.called_computation_ids}
    set_computations(module, [each for each in ordered if each.id not in replaced])


def share_out(kernel: Message, parts: int) -> None:
    layout = kernel.shape.layout
    sizes = [kernel.shape.dimensions[axis] for axis in reversed(layout.minor_to_major)]
    is_packed = layout.element_size_in_bits  # elements that share a byte must not go to two threads
    kernel.backend_config = split_config(1 if is_packed else parts, sizes).encode()


class _Splitter:
    """For one computation that runs kernels."""

    def __init__(self, computation: Message, ids: Iterator[int], parts: Mapping[str, int]) -> None:
        self._computation, self._computation_ids, self._parts = computation, ids, parts
        self.instructions: list[Message] = []  # with each new kernel just before the first that reads it
        self._bodies: list[Message] = []
        self._stored: dict[str, int] = {}  # by tensor, the id of the new kernel that stores it
        self._ids = count(max(instruction.id for instruction in computation.instructions) + 1)

    def split(self, fusion: Message, fused: Message, scope: Scope) -> None:
        """The fusion keeps its name, its shape, its control edges and how it is shared out."""
        if fusion.fusion_kind != "kLoop":
            raise UnsafePlanError(f"the plan splits {fusion.name}, which a library runs")
        inside = {instruction.id: instruction for instruction in fused.instructions}
        outer_ids = {
            each.id: fusion.operand_ids[each.parameter_number] for each in inside.values() if each.opcode == "parameter"
        }
        in_place = _taking_part_in_updates(inside)
        for instruction in fused.instructions:
            tensor = scope.get(instruction.name)
            if not isinstance(tensor, str) or tensor not in self._parts or instruction.id in outer_ids:
                continue
            if instruction.id in in_place:
                raise UnsafePlanError(f"the plan stores {tensor}, which XLA would then overwrite or update in place")
            if tensor not in self._stored:
                kernel = self._new_kernel(instruction, self._parts[tensor])
                self._fill(kernel, fused, instruction.id, outer_ids)
                self.instructions.append(kernel)
                self._stored[tensor] = kernel.id
            outer_ids[instruction.id] = self._stored[tensor]
        self._fill(fusion, fused, fused.root_id, outer_ids)

    def finish(self) -> list[Message]:
        """The new fused computations, and then this one, which calls them."""
        if not self._bodies:
            return [self._computation]
        rewritten = Computation()
        rewritten.CopyFrom(self._computation)
        del rewritten.instructions[:]
        rewritten.instructions.extend(self.instructions)
        return [*self._bodies, rewritten]

    def _new_kernel(self, value: Message, parts: int) -> Message:
        kernel = Instruction(name=f"{value.name}_stored", opcode="fusion", fusion_kind="kLoop", id=next(self._ids))
        kernel.shape.CopyFrom(value.shape)
        kernel.metadata = value.metadata
        share_out(kernel, parts)
        return kernel

    def _fill(self, kernel: Message, fused: Message, root: int, outer_ids: Mapping[int, int]) -> None:
        """Has the kernel compute `root` from the instructions in `outer_ids`, which it takes as operands."""
        needed = {root}
        for instruction in reversed(fused.instructions):
            if instruction.id in needed and instruction.id not in outer_ids:
                needed.update(instruction.operand_ids)
        body = Computation()
        body.CopyFrom(fused)
        del body.instructions[:]
        body.ClearField("program_shape")
        body.id = next(self._computation_ids)
        body.name = f"split_computation.{body.id}"
        new_ids: dict[int, int] = {}
        parameters: dict[int, int] = {}  # by operand, the id of its parameter
        for old in (instruction for instruction in fused.instructions if instruction.id in needed):
            operand = outer_ids.get(old.id)
            if operand in parameters:
                new_ids[old.id] = parameters[operand]
                continue
            new_ids[old.id] = (body.id << LOCAL_BITS) + len(body.instructions)
            new = body.instructions.add()
            if operand is None:
                new.CopyFrom(old)
                new.operand_ids[:] = map(new_ids.__getitem__, old.operand_ids)
            else:
                new.opcode, new.parameter_number = "parameter", len(parameters)
                new.shape.CopyFrom(old.shape)
                parameters[operand] = new_ids[old.id]
            new.id, new.name = new_ids[old.id], f"{old.name}_{body.id}"
        body.root_id = new_ids[root]
        kernel.operand_ids[:], kernel.called_computation_ids[:] = parameters, [body.id]
        self._bodies.append(body)


def _taking_part_in_updates(inside: Mapping[int, Message]) -> set[int]:
    """Each update, what only relabels one, and what each update goes into.

    A fusion that gives an update of its operand overwrites that operand. Storing one of these could make such a fusion.
    """
    updates, bases = set[int](), set[int]()
    for instruction in inside.values():
        if instruction.opcode == _UPDATE:
            updates.add(instruction.id)
            bases.add(instruction.operand_ids[0])
        elif instruction.opcode in _RELABELLING and instruction.operand_ids[0] in updates:
            updates.add(instruction.id)
    for instruction in reversed(list(inside.values())):
        if instruction.id in bases and instruction.opcode in _RELABELLING:
            bases.add(instruction.operand_ids[0])
    return updates | bases
