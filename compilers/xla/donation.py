"""For jax 0.10.2, which forgets that arguments were donated when it takes a module back from the hook."""

from fusecost.compilers.xla.protos import Instruction, Message
from fusecost.compilers.xla.scratch import bytes_of

_ONLY_READ = ("copy", "dot", "convolution", "concatenate")
_OVERWRITING = ("dynamic-update-slice", "scatter")


def give_up_donation(module: Message) -> int:
    """Has it copy each donated argument that it might overwrite or return. Returns the bytes of all of them."""
    computations = {computation.id: computation for computation in module.computations}
    entry = computations[module.entry_computation_id]
    numbers = {alias.parameter_number for alias in module.input_output_alias.entries}
    donated = [each for each in entry.instructions if each.opcode == "parameter" and each.parameter_number in numbers]
    if any(each.shape.tuple_shapes for each in donated):
        raise ValueError("a donated argument is a tuple")
    at_risk = {entry.root_id}
    for user in entry.instructions:
        inside = [each for called in user.called_computation_ids for each in computations[called].instructions]
        is_plain_fusion = user.opcode == "fusion" and not any(each.opcode in _OVERWRITING for each in inside)
        if user.output_operand_aliasing or not (is_plain_fusion or user.opcode in _ONLY_READ):
            at_risk.update(user.operand_ids)
    first_id = max(each.id for each in entry.instructions) + 1
    copy_of = {each.id: first_id + place for place, each in enumerate(donated) if each.id in at_risk}
    instructions = []
    for old in entry.instructions:
        instructions.append(Instruction.FromString(old.SerializeToString()))
        instructions[-1].operand_ids[:] = [copy_of.get(operand, operand) for operand in old.operand_ids]
        if old.id in copy_of:
            copy = Instruction(name=f"{old.name}_kept", opcode="copy", id=copy_of[old.id], operand_ids=[old.id])
            copy.shape.CopyFrom(old.shape)
            instructions.append(copy)
    size = sum(bytes_of(each.shape) for each in donated)
    entry.root_id = copy_of.get(entry.root_id, entry.root_id)
    del entry.instructions[:]
    entry.instructions.extend(instructions)
    module.ClearField("input_output_alias")
    return size
