"""Predicts how Triton kernels are launched: their grids, block sizes and stages, by Inductor's heuristics.

Where Inductor times several block sizes and keeps one, the outcome cannot be known. Such launches are counted apart.
"""

from collections import defaultdict
from enum import IntEnum
from functools import lru_cache
from typing import NamedTuple

from fusecost.features.access import Access, along, unit_span
from fusecost.features.lowering import Buffer
from fusecost.features.scheduling import Reduction
from fusecost.features.steps import Move
from fusecost.features.vectorization import Loop, Row

PROCESSORS = 132
_RESIDENT_THREADS = PROCESSORS * 2048
_MIN_TILING_SHARE = (0.025, 0.005)  # of the bytes that a second grid axis must serve, by whether 32 divides both axes
_SECTOR_BYTES = 32


class Kind(IntEnum):
    FLAT = 1
    TILED = 2  # a pointwise kernel with two grid axes, and six block shapes to choose from
    ALONG_ROWS = 3
    SHORT_ROWS = 4  # several to a program, but how many is tuned
    ACROSS_ROWS = 5
    MIXED = 6  # a reduction whose accesses disagree, so its block shape is tuned


class Launch(NamedTuple):
    """The `launch.*` columns. Launches compare by their work first."""

    work: float
    kind: Kind
    programs: float
    steps: int  # of each program's loop
    splits: int
    fill: float  # the share of a block's lanes that have an element


def count_launches(row: Row, loops: list[Loop], reduction: Reduction | None) -> list[Launch]:
    if reduction is None:
        return [_pointwise(row, loop) for loop in loops]
    folds = [buffer for loop in loops for buffer in loop.buffers if buffer.space is not None]
    full = [loop for loop in loops if loop.buffers[0].size > reduction.rows]
    if not folds or not full:
        return [_pointwise(row, loop) for loop in loops]
    kind, splits = _plan_reduction(folds[0], full, reduction)
    launches = [_reduction(row, full, kind, reduction.rows * splits, -(-reduction.extent // splits), splits)]
    row["kernels.split_missed"] += splits > 1 and not reduction.is_split
    row["kernels.unsplit"] += splits == 1 and reduction.is_split
    if splits > 1:
        _count_later_stages(row, folds, kind, reduction.rows, splits)
        for loop in (loop for loop in full if any([move.value.size > reduction.rows for move in loop.stores])):
            row["kernels.beside_split"] += 1  # the first stage has another shape, so nothing shares its loop
            row["bytes.beside_split"] += sum([m.used_bytes for m in loop.stores if m.value.size > reduction.rows])
    return launches


def _cost(loop: Loop) -> float:
    return sum([op.cost for op in loop.ops]) + 2 * sum([move.copies for move in loop.loads])


def _power_of_two(size: int) -> int:
    return 1 << (size - 1).bit_length()


def _scores(loops: list[Loop]) -> dict[int | None, float]:
    """Bytes, a store's twice, by the span of the axis that they are contiguous along."""
    scores: dict[int | None, float] = defaultdict(float)
    for loop in loops:
        for weight, moves in ((1, loop.loads), (2, loop.stores)):
            for move in moves:
                scores[_span(move.address)] += weight * move.used_bytes
    return scores


@lru_cache(maxsize=1 << 12)
def _span(address: Access) -> int | None:
    return unit_span(address.axes)


def _pointwise(row: Row, loop: Loop) -> Launch:
    size, scores, cost = loop.buffers[0].size, _scores([loop]), _cost(loop)
    spans = sorted([span for span in scores if span], key=lambda span: (-scores[span], span)) or [1]
    kind, fill = Kind.FLAT, 1.0
    if len(spans) > 1:
        inner = max(spans[:2]) // min(spans[:2])
        is_round = inner % 32 == 0 == size // inner % 32
        if scores[spans[1]] * min(inner, 8) / 8 > _MIN_TILING_SHARE[is_round] * scores[spans[0]]:
            kind, fill = Kind.TILED, inner / (-(-inner // 32) * 32)
    programs = size / max(128, min(_power_of_two(size) // 256, 512))
    row["programs.flat" if kind is Kind.FLAT else "programs.tiled"] += programs
    if kind is Kind.TILED:
        row["kernels.tiled"] += 1
        row["programs.tiled_rows"] += min(size / inner, 2**14)
    else:
        _count_uncoalesced(row, size, [*loop.loads, *loop.stores], spans[0])
    row["code.in_sequence"] += cost * size / programs / 128 if size < _RESIDENT_THREADS else 0
    return Launch(size * (cost + 2), kind, programs, 1, 1, fill)


def _count_uncoalesced(row: Row, size: int, moves: list[Move], span: int) -> None:
    """Neighbouring threads that touch different sectors each pay for a whole one."""
    for move in moves:
        if (stride := along(move.address.axes, span)[0]) > 1:
            waste = min(stride * move.value.item_bytes, _SECTOR_BYTES) - move.value.item_bytes
            row["bytes.uncoalesced"] += size * move.copies * waste
            row["load.own_line"] += size * move.copies * (stride * move.value.item_bytes >= 2 * _SECTOR_BYTES)


def _is_folded(space: Access, span: int | None) -> bool:
    return span is not None and along(space.axes, span)[0] == 0


def _plan_reduction(fold: Buffer, loops: list[Loop], reduction: Reduction) -> tuple[Kind, int]:
    """Its kind, and into how many parts each row is split."""
    rows, extent, space = reduction.rows, reduction.extent, reduction.space
    whole = [move.address for move in fold.body.loads if all([stride for _, stride in move.address.axes])]
    votes = sum([1 if _is_folded(space, _span(address)) else -1 for address in whole])
    is_hinted = rows == 1 or (bool(whole) and extent > 32 and rows < 64 * PROCESSORS)
    # With several folded axes, it is the last that counts, even if another is the contiguous one.
    is_shuffled = _is_folded(space, 1) and not any([_span(address) == 1 for address in whole])
    is_inner = (rows == 1 or votes > 0) and not (is_shuffled and fold.step.op.name == "var_mean")
    splits = _splits(rows, extent, is_inner) if is_hinted and "argmax" not in fold.step.op.name else 1
    if is_hinted and not is_inner:
        return Kind.ACROSS_ROWS, splits
    scores = _scores(loops)
    along_rows = sum([score for span, score in scores.items() if _is_folded(space, span)])
    across = sum([score for span, score in scores.items() if span]) - along_rows
    if splits == 1 and across > 3 * 4 * rows + along_rows / 8:
        return Kind.MIXED, 1
    return Kind.SHORT_ROWS if extent <= 128 else Kind.ALONG_ROWS, splits


def _splits(rows: int, extent: int, is_inner: bool) -> int:
    """Inductor also moves a split to a nearby divisor of the extent."""
    if is_inner and (rows >= 2 * PROCESSORS or extent <= 8192):
        return 1
    threads, blocks = (256, -(-4 * PROCESSORS // rows)) if is_inner else (4, -(-8 * PROCESSORS // -(-rows // 128)))
    per_thread = 32 if rows * extent <= 32 * _RESIDENT_THREADS else min(-(-extent // (threads * blocks)), 512)
    return -(-extent // (max(per_thread, 1) * threads))


def _block(kind: Kind, rows: int, extent: int) -> tuple[int, int]:
    """The rows of a block, and the elements of each. For a tuned launch, one in the middle of those tried."""
    tall, wide = _power_of_two(rows), _power_of_two(extent)
    if kind is Kind.ALONG_ROWS and wide <= 1024:
        return (1024 // wide if tall >= 1024 else 1), wide
    if kind is Kind.ALONG_ROWS:
        return (2 if wide <= 2048 else 1), 2048
    if kind is Kind.SHORT_ROWS or wide <= 64:
        return min(tall, 8 if kind is not Kind.ACROSS_ROWS else 32), wide
    if kind is Kind.ACROSS_ROWS and tall <= 1024:
        return max(tall // 128, 2), 64
    return (16, 32) if kind is Kind.MIXED or tall <= 32768 else (64, 8)


def _reduction(row: Row, loops: list[Loop], kind: Kind, rows: int, extent: int, splits: int) -> Launch:
    tall, wide = _block(kind, rows, extent)
    programs, steps = -(-rows // tall), -(-extent // wide)
    fill = extent / (steps * wide)
    cost = sum(map(_cost, loops))
    name = kind.name.lower()
    passes = len(loops) if steps > 1 else 1
    waves = -(-programs // (PROCESSORS * (4 if wide >= 2048 else 16)))
    row[f"programs.{name}"] += programs
    row[f"steps.{name}"] += steps * passes
    row["steps.in_waves"] += steps * passes * waves
    row["steps.work"] += steps * cost
    row["lanes.idle"] += rows * extent * (1 / fill - 1) * cost
    row["kernels.tuned"] += kind in (Kind.SHORT_ROWS, Kind.MIXED)
    if kind is Kind.ACROSS_ROWS and tall < 8:
        row["bytes.narrow_blocks"] += sum([move.used_bytes for loop in loops for move in loop.loads])
    if kind is Kind.MIXED:
        row["bytes.mixed"] += sum([move.used_bytes for loop in loops for move in (*loop.loads, *loop.stores)])
    return Launch(rows * extent * (cost + 2), kind, programs, steps, splits, fill)


def _count_later_stages(row: Row, folds: list[Buffer], kind: Kind, rows: int, splits: int) -> None:
    partials = sum([3 if fold.step.op.name == "var_mean" else 1 for fold in folds])
    again = _splits(rows, splits, is_inner=False) if kind is Kind.ACROSS_ROWS and partials > len(folds) else 1
    row["kernels.second_stage"] += len(folds)
    row["kernels.third_stage"] += again > 1
    row["steps.second_stage"] += len(folds) * min(splits // again, 4096) / 64
    row["bytes.partial"] += 8 * rows * splits * partials
