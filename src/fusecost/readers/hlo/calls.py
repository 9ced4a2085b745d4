"""Which computations an instruction runs, and what the start of an asynchronous op stands for."""

from fusecost.readers.hlo.attributes import entries, names_in, parse_attributes
from fusecost.readers.hlo.text import Instruction

# By opcode, the attributes that name them.
CALLEES = {
    "call": ("to_apply",),
    "fusion": ("calls",),
    "async": ("calls",),
    "while": ("condition", "body"),
    "conditional": ("branch_computations", "true_computation", "false_computation"),
}
_RUN_BY_ANY = {"select", "scatter", "called_computations"}.union(*CALLEES.values())
_NOT_ASYNCHRONOUS = ("send-done", "recv-done")  # these do work of their own


def callees(instruction: Instruction) -> list[str]:
    """Not those that only combine two elements."""
    if not (keys := CALLEES.get(instruction.opcode)):
        return []
    attributes = parse_attributes(instruction.attributes)
    return [name for key in keys for name in names_in(attributes.get(key, ""))]


def computations_in(instruction: Instruction) -> list[str]:
    """All that it names, also to combine two elements."""
    attributes = parse_attributes(instruction.attributes)
    return [
        name.removeprefix("%") for key in sorted(_RUN_BY_ANY & attributes.keys()) for name in names_in(attributes[key])
    ]


def stage_of(opcode: str) -> tuple[str, str]:
    """The op that is run asynchronously, and `start`, `update` or `done`. For any other opcode, itself and nothing."""
    work, _, stage = opcode.rpartition("-")
    is_staged = work and stage in ("start", "update", "done") and opcode not in _NOT_ASYNCHRONOUS
    return (work, stage) if is_staged else (opcode, "")


def result_place(work: str) -> int | None:
    """Where in what a start gives the op's result is. None if it gives just that."""
    return {"all-reduce": None, "copy": 0}.get(work, 1)


def synchronous(instruction: Instruction) -> Instruction:
    """For a start, the op that does all of its work at once. Any other instruction stays as it is."""
    work, stage = stage_of(instruction.opcode)
    if stage != "start":
        return instruction
    if (place := result_place(work)) is None:
        return instruction._replace(opcode=work)
    members = entries(instruction.shape[1:-1]) if instruction.shape.startswith("(") else []
    if len(members) < 2:
        raise instruction.error("must give a tuple that holds its operands and its result")
    return instruction._replace(opcode=work, shape=members[place].strip())
