"""Checks a pair as JSON has it; see docs/formats.md."""

from typing import Annotated, Any

from pydantic import BaseModel, Field, NonNegativeFloat, PositiveFloat, ValidationError

from fusecost.graph.dataflow import Group, dataflow_of
from fusecost.graph.types import MARKS, Graph
from fusecost.support.errors import InputError, show


class StoredSide(BaseModel, strict=True):
    nodes: list[str]
    writes: Annotated[list[str], Field(min_length=1)]
    marks: dict[str, str] = {}


class StoredPair(BaseModel, strict=True, allow_inf_nan=False):
    program: str
    edits: list[Annotated[list[str], Field(min_length=2, max_length=2)]]
    runs: NonNegativeFloat = 1
    before: str | StoredSide
    after: str | StoredSide
    before_us: PositiveFloat
    after_us: PositiveFloat
    noise: NonNegativeFloat = 0
    batch: str = ""


SENT_FIELDS = StoredPair.model_fields.keys() - {"program", "batch"}


def stored_pair(entry: Any) -> StoredPair:
    try:
        return StoredPair.model_validate(entry)
    except ValidationError as error:
        problem = max(error.errors(), key=lambda each: len(each["loc"]))  # of a side's two forms, the nearer
        fields = [each for each in problem["loc"] if isinstance(each, str) and each.islower() and each != "str"]
        raise InputError(f"the pair's {show('.'.join(fields))} is wrong: {problem['msg'].lower()}") from None


def kernels_in(program: Graph, side: StoredSide) -> Group:
    """Other kernels may run between them, so they are not checked for a cycle."""
    flow = dataflow_of(program)
    if (unknown := flow.first_unknown(side.nodes)) is not None:
        raise InputError(f"graph {show(program.name)} has no node {show(unknown)}")
    inside = set(nodes := flow.named(side.nodes))
    if strangers := [tensor for tensor in (*side.writes, *side.marks) if flow.writer.get(tensor) not in inside]:
        raise InputError(f"none of the side's nodes gives the tensor {show(strangers[0])}")
    if unknown_marks := sorted(set(side.marks.values()).difference(MARKS)):
        raise InputError(f"there is no mark {show(unknown_marks[0])}; the marks are {', '.join(MARKS)}")
    return Group(nodes, frozenset(side.writes), frozenset(side.marks.items()))
