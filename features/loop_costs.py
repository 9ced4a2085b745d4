"""Counts what one loop asks of the processor: its work, loads and stores, by how well each vectorizes."""

from collections import defaultdict
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

from fusecost.features.access import INDIRECT, Access, Axes, along
from fusecost.features.codegen import Codegen
from fusecost.features.lowering import Buffer
from fusecost.features.scheduling import Reduction
from fusecost.features.steps import Evaluation, Move
from fusecost.features.walk import Pattern, Walk, walk
from fusecost.graph.dtypes import ITEM_BYTES
from fusecost.graph.ops import Category, Form, Work

Row = defaultdict[str, float]

# C++ gives up on vectors when this share of a loop's ops, or this many, are scattered accesses.
_SCATTERED_SHARE = 0.12
_SCATTERED_COUNT = 35
_MAX_TWO_PASS_VARIANCE = 1024
_MANY_LOADS = 12  # beyond this, registers run out
_CASCADE_EXTENT = 4096  # longer sums keep partial results, for precision
_OUTER_SERIAL = 16  # folding across rows gets fewer threads than folding along them

_WORK = {mode: {work: f"work.{work}.{mode}" for work in Work} for mode in ("vector", "scalar", "uniform")}
_SCATTERED = (Pattern.STRIDED, Pattern.GATHERED)


@dataclass(slots=True)
class Loop:
    buffers: list[Buffer]
    ops: set[Evaluation]
    loads: set[Move]  # those that come from memory
    stores: list[Move]


class Outline(NamedTuple):
    """The `main.*` columns. Loops compare by their total work first."""

    work: float
    size: int
    inner: int
    alignment: int
    rank: int
    tiled: bool
    scalar: bool
    stride: int
    cost: float
    loads: int
    stores: int
    copies: int
    item_bytes: float


class _Accesses(NamedTuple):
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


def count_loop(row: Row, loop: Loop, reduction: Reduction | None, codegen: Codegen) -> Outline:
    size = loop.buffers[0].size
    folding = reduction if reduction and size > reduction.rows else None
    masks = [op.mask for op in loop.ops if op.mask]
    dividers = frozenset([mask.axes for mask in ([*masks, folding.space] if folding else masks)])
    loads = tuple(sorted([(move.value.dtype, move.address) for move in loop.loads]))
    stores = tuple([(move.value.dtype, move.address) for move in loop.stores])
    path, lanes, widest, load_count, stride, copies, _, _ = accesses = _accesses(loads, stores, dividers, size, codegen)
    scalar = not codegen.is_gpu and _stays_scalar(loop, accesses, folding is not None)
    padded, counts = _move_counts(loads, stores, dividers, size, codegen, scalar, folding is not None)
    for column, amount in counts:
        row[column] += amount

    cost = heavy = 0.0
    columns = _WORK["scalar" if scalar else "vector"]
    for op in loop.ops:
        step = op.step
        cost += op.cost
        if step.cost > 8:
            heavy += op.cost
        if op.is_broadcast and not along(op.access.axes, path.span)[0]:
            row[_WORK["uniform"][step.work]] += op.cost * padded / lanes
        else:
            row[columns[step.work]] += op.cost * padded
    row["code.ops"] += cost - heavy
    row["code.heavy"] += heavy
    for mask in masks:
        mode = "scalar" if scalar else "vector" if along(mask.axes, path.span)[0] else "uniform"
        row[f"masks.{mode}"] += padded * mask.copies

    if folding:
        _count_folds(row, loop, folding, padded, scalar, codegen)
        row["serial.inner" if folding.is_inner else "serial.outer"] += folding.serial_extent
        row["serial.work"] += _serial_steps(folding) * cost
        row["serial.loads"] += _serial_steps(folding) * load_count
        if folding.is_split and folding.is_inner and path.span > 1 and not path.tiled:
            row["bytes.transposed_in_reduction"] += size * widest  # splitting ignores the folded axes' strides
    work = size * (cost + 2 * load_count + 2 * len(stores))
    shape = (size, path.inner, min(path.inner & -path.inner, 64), path.rank, path.tiled, scalar, stride)
    return Outline(work, *shape, cost, load_count, len(stores), copies, widest)


def count_library_call(row: Row, buffer: Buffer) -> None:
    step = buffer.step
    is_half = step.reads and step.reads[0].value.item_bytes < 4
    kind = "operations" if step.op.category is not Category.CUBE else "matrix_half" if is_half else "matrix"
    row["kernels.library"] += 1
    row[f"library.{kind}"] += step.operations


@lru_cache(maxsize=1 << 12)
def _accesses(loads: Typed, stores: Typed, dividers: frozenset[Axes], size: int, codegen: Codegen) -> _Accesses:
    path = walk(frozenset([at.axes for _, at in loads + stores]), dividers, size)
    widest, stride, copies, scattered, ops = 0.0, 0, 0, 0, 0
    for dtype, at in loads + stores:
        widest, copies = max(widest, ITEM_BYTES[dtype]), max(copies, at.copies)
        stride = max(stride, path.strides[at.axes])
        scattered += at.copies if path.patterns[at.axes] in _SCATTERED else 0
        ops += at.copies * (1 + (ITEM_BYTES[dtype] == 2) + 8 * at.masked)
    lanes = codegen.lanes * (2 if widest == 2 and path.inner >= 2 * codegen.lanes else 1)
    return _Accesses(path, lanes, widest or 4, sum([at.copies for _, at in loads]), stride, copies, scattered, ops)


def _stays_scalar(loop: Loop, accesses: _Accesses, folds: bool) -> bool:
    if not accesses.scattered and accesses.path.inner * 4 >= accesses.lanes:
        return False
    ops = accesses.ops + sum([op.copies for op in loop.ops if op.step.work is not Work.CONVERT])
    if accesses.scattered:
        return accesses.scattered >= min(_SCATTERED_COUNT, _SCATTERED_SHARE * ops)
    return ops < 10 and not folds


@lru_cache(maxsize=1 << 12)
def _move_counts(
    loads: Typed, stores: Typed, dividers: frozenset[Axes], size: int, codegen: Codegen, scalar: bool, folds: bool
) -> tuple[int, list[tuple[str, float]]]:
    """The iterations that the loop pays for, and the terms of its loads and stores."""
    path, lanes, _, load_count, *_ = _accesses(loads, stores, dividers, size, codegen)
    runs = size // path.inner
    # On a CPU the last, partial vector of each run costs as much as a whole one.
    padded = size if scalar or codegen.is_gpu else runs * lanes * -(-path.inner // lanes)
    row: Row = defaultdict(float)
    row.update({"loops": 1, "iterations": padded, "iterations.outer": runs, "code.loads": load_count})
    has_tail = path.inner % lanes and not scalar
    for is_load, moves in ((True, loads), (False, stores)):
        for dtype, at in moves:
            pattern, item_bytes = path.patterns[at.axes], ITEM_BYTES[dtype]
            for column in _move_columns(is_load, dtype, pattern, scalar, at.masked, at.irregular):
                row[column] += padded * at.copies
            if is_load and len(at.axes) > 1:
                row["load.indexed"] += padded * at.copies * (len(at.axes) - 1)
            if path.tiled and pattern is Pattern.TRANSPOSED:
                row["bytes.transposed_in_reduction" if folds else "bytes.transposed"] += size * item_bytes
            if path.inner % 16:
                row["bytes.unaligned"] += size * item_bytes
            if has_tail:
                row["iterations.tail"] += runs * at.copies
                row["iterations.tail_half"] += runs * at.copies * (item_bytes < 4)
    if path.tiled:
        row["iterations.tiled"] = padded
    if load_count > _MANY_LOADS:
        row["load.many"] = size * (load_count - _MANY_LOADS)
    if any([stride == INDIRECT for _, at in loads for _, stride in at.axes]):
        row["code.gathers"] = 1
    return padded, list(row.items())


@lru_cache(maxsize=1 << 12)
def _move_columns(
    is_load: bool, dtype: str, pattern: Pattern, scalar: bool, masked: bool, irregular: bool
) -> list[str]:
    """The terms that each iteration of a load or store adds one to."""
    move, item_bytes = "load" if is_load else "store", ITEM_BYTES[dtype]
    half = "_half" if item_bytes == 2 else ""
    if pattern is Pattern.BROADCAST:
        kinds = ["broadcast"] if is_load else []  # a reduction stores once per row, which `fold.rows` counts
    elif scalar:
        kinds = [f"scalar{half}"]
    else:
        kinds = [pattern, *(["bool" if dtype == "bool" else "wide" if item_bytes > 4 else "half"] * (item_bytes != 4))]
        kinds += ["strided_half"] if is_load and half and pattern in _SCATTERED else []
    if is_load:
        kinds += [("masked_scalar" if scalar else f"masked{half}")] * masked + ["irregular"] * irregular
    return [f"{move}.{kind}" for kind in kinds]


def _serial_steps(reduction: Reduction) -> int:
    return reduction.serial_extent * (1 if reduction.is_inner else _OUTER_SERIAL)


def _count_folds(row: Row, loop: Loop, reduction: Reduction, size: int, scalar: bool, codegen: Codegen) -> None:
    for buffer in loop.buffers:
        if buffer.space is None:
            continue
        row["code.reductions"] += 1
        if buffer.step.op.form is Form.SCAN:
            row["fold.scan"] += size
            row["serial.scan"] += reduction.extent
            continue
        row["fold.scalar" if scalar else "fold.inner" if reduction.is_inner else "fold.outer"] += size
        row["fold.rows"] += reduction.rows if reduction.is_inner else 0
        row["fold.short_rows"] += reduction.rows if reduction.extent <= 128 else 0
        if reduction.extent > _CASCADE_EXTENT and buffer.step.op.name in ("sum", "mean"):
            row["fold.cascade"] += size
        two_pass = reduction.is_persistent if codegen.is_gpu else reduction.extent <= _MAX_TWO_PASS_VARIANCE
        if buffer.step.op.name == "var_mean" and not two_pass:  # Welford's algorithm
            row["fold.variance"] += size
            row["fold.variance_rows"] += reduction.rows
            row["serial.variance"] += _serial_steps(reduction)
