"""Predicts which values a compiler stores as buffers, and what it inlines into each.

    x [4096, 1] -> sin -> add -> y [4096, 512]     One buffer, y. Its body holds sin under a broadcast,
                    b ----/                        so sin is evaluated 512 times per element of x.

Every decision looks at all of a value's readers at once, so the order of the steps does not matter.
"""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

from fusecost.features.access import Access, compose, distinct
from fusecost.features.codegen import Codegen
from fusecost.features.steps import Evaluation, Move, Read, Step, Value
from fusecost.graph.dataflow import Mark
from fusecost.graph.ops import Form, Work

_HEAVY = (Work.EXP, Work.LOG, Work.TANH)  # C++ stores these rather than repeat them
MAX_REUSED_READS = 4
MAX_BODY_OPS = 100
MAX_INLINED_PIECES = 8


@dataclass(slots=True)
class Body:
    """All that one iteration evaluates and loads. Being sets, they share common subexpressions."""

    ops: set[Evaluation]
    loads: set[Move]


@dataclass(slots=True, eq=False)
class Buffer:
    step: Step
    size: int  # iterations
    body: Body
    values: Sequence[Value]
    place: Access  # from iterations to the elements of `values`
    space: Access | None = None  # for a reduction or scan: from iterations to rows
    stands_alone: bool = False  # nothing that reads it can share its kernel


def lower(
    steps: Sequence[Step], written: Collection[Value], marks: Mapping[Value, Mark], codegen: Codegen
) -> list[Buffer]:
    uses: dict[Value, list[tuple[Step, Read]]] = {}
    for step in steps:
        for read in step.reads:
            uses.setdefault(read.value, []).append((step, read))
    if marks:
        written = {*written, *marks}
    inlined: dict[Value, Body] = {}
    stored: set[Value] = set()
    buffers: list[Buffer] = []
    for step in steps:
        form = step.op.form
        if form is Form.CONCAT and not _inlines_concat(step, uses, written, inlined, stored, codegen):
            for read, place in zip(step.pieces, step.places):
                # A buffer that only this group needs is simply allocated inside the result.
                if read.value not in stored or read.value in written or read.access != read.value.own:
                    body = _body([read], inlined)
                    buffers.append(Buffer(step, distinct(place), body, step.outputs, place, stands_alone=True))
            stored.update(step.outputs)
            continue
        body = _body(step.reads, inlined)
        if form is not Form.VIEW:
            body.ops.add(step.evaluation(step.own))
        values = [value for value in step.outputs if value in uses or value in written]
        if step.to_result is not None or form is Form.LIBRARY:
            place = step.to_result if step.to_result and form is not Form.SCAN else step.own
            buffers.append(Buffer(step, step.size, body, values, place, step.to_result, _is_call(step, codegen)))
            stored.update(values)
            continue
        kept = []
        for value in values:
            is_alias = form is Form.VIEW and not body.ops and body.loads == {step.reads[0].value.move(value.own)}
            if not is_alias and (value in written or _is_worth_storing(body, uses[value], codegen)):
                kept.append(value)
            else:
                inlined[value] = body
        if kept:
            buffers.append(Buffer(step, step.size, body, kept, kept[0].own))
            stored.update(kept)
    for buffer in buffers if marks else ():
        buffer.stands_alone |= any([marks.get(value) == "cut" for value in buffer.values])
    return buffers


def _count_ops(body: Body) -> int:
    """Roughly the compiler's own count, which includes loads, their conversions, and constants."""
    loads = sum([move.copies * (2 if move.value.item_bytes == 2 else 1) for move in body.loads])
    return loads + sum([op.copies * (2 if len(op.step.reads) == 1 == op.step.cost else 1) for op in body.ops])


def _is_call(step: Step, codegen: Codegen) -> bool:
    """Whether a library runs the step, so that its inputs and outputs must be in memory."""
    return step.op.form is Form.LIBRARY or (step.op.form is Form.SCAN and not codegen.is_gpu)


def _body(reads: Sequence[Read], inlined: dict[Value, Body]) -> Body:
    ops: set[Evaluation] = set()
    loads: set[Move] = set()
    for value, access, _ in reads:
        source = inlined.get(value)
        if source is None:
            if not value.is_immediate:
                loads.add(value.move(access))
        elif access == value.own:
            ops |= source.ops
            loads |= source.loads
        else:
            ops.update([op.step.evaluation(compose(access, op.access)) for op in source.ops])
            loads.update([move.value.move(compose(access, move.access)) for move in source.loads])
    return Body(ops, loads)


def _is_worth_storing(body: Body, uses: list[tuple[Step, Read]], codegen: Codegen) -> bool:
    reads = sum([move.copies for move in body.loads])
    shared = len(uses) > 1 and len(set(uses)) > 1
    repeated = shared
    for step, read in uses:
        form = step.op.form
        if _is_call(step, codegen) or (reads > 1 and (form is Form.WINDOW or form is Form.SPREAD)):
            return True
        repeated |= read.repeated
    if reads > codegen.max_inlined_reads or (shared and reads > MAX_REUSED_READS):
        return True
    if repeated and not codegen.is_gpu and any([op.step.work in _HEAVY for op in body.ops]):
        return True
    ops = _count_ops(body)
    return ops > (codegen.max_inlined_ops if repeated or reads > 1 else MAX_BODY_OPS)


def _inlines_concat(
    step: Step,
    uses: dict[Value, list[tuple[Step, Read]]],
    written: Collection[Value],
    inlined: dict[Value, Body],
    stored: set[Value],
    codegen: Codegen,
) -> bool:
    """Triton may compute every piece under a mask in one loop. Otherwise each piece gets a loop of its own."""
    if len(step.pieces) <= 1:
        return True
    if not codegen.is_gpu or len(step.pieces) > MAX_INLINED_PIECES:
        return False
    result, pieces = step.outputs[0], [read.value for read in step.pieces]
    if result not in written and all(user.op.form in (Form.POINTWISE, Form.CONCAT) for user, _ in uses.get(result, ())):
        return not stored.issuperset(pieces)
    behind = {move.value for value in pieces if value in inlined for move in inlined[value].loads}
    return stored.isdisjoint(pieces) and stored.isdisjoint(behind)
