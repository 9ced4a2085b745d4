"""Predicts whether a loop runs as vectors, how wide they are, and what is left to scalar code."""

from collections import defaultdict
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

from fusecost.features.access import Access, Axes, along
from fusecost.features.codegen import Codegen
from fusecost.features.lowering import Buffer
from fusecost.features.steps import Evaluation, Move
from fusecost.features.walk import Pattern, Walk, walk
from fusecost.graph.dtypes import ITEM_BYTES
from fusecost.graph.ops import Work

Row = defaultdict[str, float]

# C++ gives up on vectors when this share of a loop's ops, or this many, are scattered accesses.
_SCATTERED_SHARE = 0.12
_SCATTERED_COUNT = 35
SCATTERED = (Pattern.STRIDED, Pattern.GATHERED)


@dataclass(slots=True)
class Loop:
    buffers: list[Buffer]
    ops: set[Evaluation]
    loads: set[Move]  # those that come from memory
    stores: list[Move]


class Accesses(NamedTuple):
    """What follows from a loop's loads and stores alone. Many loops differ only in their ops, and share this."""

    path: Walk
    lanes: int
    widest: float
    loads: int
    stride: int
    copies: int
    scattered: int
    ops: int  # as the compiler counts them: a conversion for each half-precision access, and several for each mask


Typed = tuple[tuple[str, Access], ...]  # the dtype and address of each move


@lru_cache(maxsize=1 << 12)
def accesses_of(loads: Typed, stores: Typed, dividers: frozenset[Axes], size: int, codegen: Codegen) -> Accesses:
    path = walk(frozenset([at.axes for _, at in loads + stores]), dividers, size, codegen.version)
    widest, stride, copies, scattered, ops = 0.0, 0, 0, 0, 0
    for dtype, at in loads + stores:
        widest, copies = max(widest, ITEM_BYTES[dtype]), max(copies, at.copies)
        stride = max(stride, path.strides[at.axes])
        # The compiler takes a looked-up index for one that stays put.
        is_lookup = path.patterns[at.axes] is Pattern.GATHERED and not at.masked and codegen.version > 1
        scattered += at.copies if path.patterns[at.axes] in SCATTERED and not is_lookup else 0
        ops += at.copies * (1 + (ITEM_BYTES[dtype] == 2) + 8 * at.masked)
    lanes = codegen.lanes * (2 if widest == 2 and path.inner >= 2 * codegen.lanes else 1)
    return Accesses(path, lanes, widest or 4, sum([at.copies for _, at in loads]), stride, copies, scattered, ops)


def steering_stores(loop: Loop) -> list[Move]:
    """A mean is divided, and only then stored where it belongs, by a loop of its own."""
    means = [value for buffer in loop.buffers if buffer.step.op.name == "mean" for value in buffer.values]
    return [move for move in loop.stores if move.value not in means]


def stays_scalar(loop: Loop, accesses: Accesses, folds: bool, codegen: Codegen) -> bool:
    lanes = accesses.lanes if codegen.version == 1 else codegen.lanes * (2 if accesses.widest == 2 else 1)
    is_short = accesses.path.inner * 4 < lanes
    if accesses.path.tiled and codegen.version > 1:
        return is_short
    if codegen.version > 1 and (computed := _computed_lookups(loop, accesses)):
        ops = accesses.ops + sum([op.copies for op in loop.ops if op.step.work not in (Work.CONVERT, Work.INDEX)])
        return accesses.scattered + computed >= min(_SCATTERED_COUNT, _SCATTERED_SHARE * ops)
    if not accesses.scattered and not is_short:
        return False
    ops = _count_ops(loop, accesses)
    if accesses.scattered:
        return accesses.scattered >= min(_SCATTERED_COUNT, _SCATTERED_SHARE * ops)
    return ops < 10 and not folds


def _computed_lookups(loop: Loop, accesses: Accesses) -> int:
    """Lookups whose positions are integer arithmetic on the loop's own count, as in a mirrored pad or a roll.

    The compiler folds that arithmetic into the address, and then sees that the address is not contiguous.
    """
    if Pattern.GATHERED not in accesses.path.patterns.values():
        return 0
    moving = [op.step for op in loop.ops if along(op.access.axes, accesses.path.span)[0]]
    indexing = {step.op.name for step in moving if step.is_wide or step.op.name == "iota"}
    if "iota" not in indexing or "cast" in indexing or indexing.isdisjoint(("abs", "mod", "maximum", "minimum")):
        return 0
    patterns = accesses.path.patterns
    return sum([move.copies for move in loop.loads if patterns[move.address.axes] is Pattern.GATHERED])


def _count_ops(loop: Loop, accesses: Accesses) -> int:
    return accesses.ops + sum([op.copies for op in loop.ops if op.step.work is not Work.CONVERT])


def scalar_tail(loop: Loop, accesses: Accesses) -> int:
    """How many elements at the end of each run are done one by one, as a short tail with much masking is."""
    tail = accesses.path.inner % accesses.lanes
    if not 0 < 2 * tail <= accesses.lanes:
        return 0
    masking = accesses.scattered + sum([op.copies for op in loop.ops if op.mask or op.step.work is Work.SELECT])
    return tail if masking > _SCATTERED_SHARE * _count_ops(loop, accesses) else 0
