"""Counts what one loop asks of the processor: its work, loads and stores, by how well each vectorizes."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

from fusecost.features.access import INDIRECT, Access, Axes, along
from fusecost.features.codegen import Codegen
from fusecost.features.lowering import Buffer
from fusecost.features.scheduling import Reduction
from fusecost.features.steps import LINE_BYTES, Evaluation, Move
from fusecost.features.walk import Pattern, Walk, walk
from fusecost.graph.dtypes import ITEM_BYTES
from fusecost.graph.ops import Form, Work

Row = defaultdict[str, float]

# C++ gives up on vectors when this share of a loop's ops, or this many, are scattered accesses.
_SCATTERED_SHARE = 0.12
_SCATTERED_COUNT = 35
_MAX_TWO_PASS_VARIANCE = 1024
_VECTOR_BYTES = 32
_ALIASING_BYTES = 2048  # lines this far apart compete for a few sets of the cache
_MANY_LOADS = 12  # beyond this, registers run out
_CASCADE_EXTENT = 4096  # longer sums keep partial results, for precision
_ROLLED_WINDOW = 25  # the largest that counts as unrolled, though the compiler keeps a loop over it
_OUTER_SERIAL = 16  # folding across rows gets fewer threads than folding along them

_WORK = {mode: {work: f"work.{work}.{mode}" for work in Work} for mode in ("vector", "scalar", "uniform")}
_BRANCHING = {"maximum", "minimum", "relu", "where", "extremum", "max_pool", "argmax"}  # random data defeats prediction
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
    is_revised = codegen.version > 1
    stores = tuple(
        [(m.value.dtype, m.address) for m in (_steering_stores(loop) if folding and is_revised else loop.stores)]
    )
    path, lanes, widest, load_count, stride, copies, _, _ = accesses = _accesses(loads, stores, dividers, size, codegen)
    scalar = not codegen.is_gpu and _stays_scalar(loop, accesses, folding is not None, codegen)
    tail = _scalar_tail(loop, accesses) if is_revised and not scalar and not codegen.is_gpu else 0
    in_tails = size // path.inner * tail
    padded, counts = _move_counts(loads, stores, dividers, size, codegen, scalar, folding is not None, tail)
    for column, amount in counts:
        row[column] += amount

    cost = heavy = 0.0
    columns = _WORK["scalar" if scalar else "vector"]
    for op in loop.ops:
        step = op.step
        cost += op.cost
        if step.cost > 8:
            heavy += op.cost
        if step.extent == _ROLLED_WINDOW and is_revised and step.to_result is None:
            row["fold.windows"] += size * op.copies
        if is_revised and step.is_wide and not scalar:
            row["work.wide_division.vector" if step.cost > 3 else "work.wide.vector"] += op.cost * padded
        if scalar and is_revised and step.op.name in _BRANCHING:
            row["work.branch.scalar"] += size * op.copies
        if op.is_broadcast and not along(op.access.axes, path.span)[0]:
            row[_WORK["uniform"][step.work]] += op.cost * padded / lanes
        else:
            row[columns[step.work]] += op.cost * padded
        if tail:
            row[_WORK["scalar"][step.work]] += op.cost * in_tails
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


@lru_cache(maxsize=1 << 12)
def _accesses(loads: Typed, stores: Typed, dividers: frozenset[Axes], size: int, codegen: Codegen) -> _Accesses:
    path = walk(frozenset([at.axes for _, at in loads + stores]), dividers, size, codegen.version)
    widest, stride, copies, scattered, ops = 0.0, 0, 0, 0, 0
    for dtype, at in loads + stores:
        widest, copies = max(widest, ITEM_BYTES[dtype]), max(copies, at.copies)
        stride = max(stride, path.strides[at.axes])
        # The compiler takes a looked-up index for one that stays put.
        is_lookup = path.patterns[at.axes] is Pattern.GATHERED and not at.masked and codegen.version > 1
        scattered += at.copies if path.patterns[at.axes] in _SCATTERED and not is_lookup else 0
        ops += at.copies * (1 + (ITEM_BYTES[dtype] == 2) + 8 * at.masked)
    lanes = codegen.lanes * (2 if widest == 2 and path.inner >= 2 * codegen.lanes else 1)
    return _Accesses(path, lanes, widest or 4, sum([at.copies for _, at in loads]), stride, copies, scattered, ops)


def _steering_stores(loop: Loop) -> list[Move]:
    """A mean is divided, and only then stored where it belongs, by a loop of its own."""
    means = [value for buffer in loop.buffers if buffer.step.op.name == "mean" for value in buffer.values]
    return [move for move in loop.stores if move.value not in means]


def _stays_scalar(loop: Loop, accesses: _Accesses, folds: bool, codegen: Codegen) -> bool:
    lanes = accesses.lanes if codegen.version == 1 else codegen.lanes * (2 if accesses.widest == 2 else 1)
    is_short = accesses.path.inner * 4 < lanes
    if accesses.path.tiled and codegen.version > 1:
        return is_short
    if not accesses.scattered and not is_short:
        return False
    ops = _count_ops(loop, accesses)
    if accesses.scattered:
        return accesses.scattered >= min(_SCATTERED_COUNT, _SCATTERED_SHARE * ops)
    return ops < 10 and not folds


def _count_ops(loop: Loop, accesses: _Accesses) -> int:
    return accesses.ops + sum([op.copies for op in loop.ops if op.step.work is not Work.CONVERT])


def _scalar_tail(loop: Loop, accesses: _Accesses) -> int:
    """How many elements at the end of each run are done one by one, as a short tail with much masking is."""
    tail = accesses.path.inner % accesses.lanes
    if not 0 < 2 * tail <= accesses.lanes:
        return 0
    masking = accesses.scattered + sum([op.copies for op in loop.ops if op.mask or op.step.work is Work.SELECT])
    return tail if masking > _SCATTERED_SHARE * _count_ops(loop, accesses) else 0


@lru_cache(maxsize=1 << 12)
def _move_counts(
    loads: Typed,
    stores: Typed,
    dividers: frozenset[Axes],
    size: int,
    codegen: Codegen,
    scalar: bool,
    folds: bool,
    tail: int,
) -> tuple[int, list[tuple[str, float]]]:
    """The iterations that the loop pays for, and the terms of its loads and stores."""
    path, lanes, _, load_count, *_ = _accesses(loads, stores, dividers, size, codegen)
    runs = size // path.inner
    # On a CPU the last, partial vector of each run costs as much as a whole one.
    padded = size if scalar or codegen.is_gpu else runs * lanes * -(-(path.inner - tail) // lanes)
    row: Row = defaultdict(float)
    row.update({"loops": 1, "iterations": padded, "iterations.outer": runs, "code.loads": load_count})
    has_tail = path.inner % lanes and not scalar and not tail
    for is_load, moves in ((True, loads), (False, stores)):
        for dtype, at in moves:
            pattern, item_bytes = path.patterns[at.axes], ITEM_BYTES[dtype]
            for column in _move_columns(is_load, dtype, pattern, scalar, at.masked, at.irregular):
                row[column] += padded * at.copies
            for column in _move_columns(is_load, dtype, pattern, True, at.masked, at.irregular) if tail else ():
                row[column] += runs * tail * at.copies
            if is_load and len(at.axes) > 1:
                row["load.indexed"] += padded * at.copies * (len(at.axes) - 1)
            if path.tiled and pattern is Pattern.TRANSPOSED:
                row["bytes.transposed_in_reduction" if folds else "bytes.transposed"] += size * item_bytes
            if path.inner % 16:
                row["bytes.unaligned"] += size * item_bytes
            if has_tail:
                row["iterations.tail"] += runs * at.copies
                row["iterations.tail_half"] += runs * at.copies * (item_bytes < 4)
    if codegen.version > 1 and not codegen.is_gpu:
        for move, moves in (("load", loads), ("store", stores)):
            for dtype, at in moves:
                for kind, amount in _cpu_penalties(dtype, at, path, size, 1 if scalar else lanes):
                    row[f"{move}.{kind}"] += amount * at.copies * (kind != "tail" or not tail)
    if path.tiled:
        row["iterations.tiled"] = padded
    if load_count > _MANY_LOADS:
        row["load.many"] = size * (load_count - _MANY_LOADS)
    if any([stride == INDIRECT for _, at in loads for _, stride in at.axes]):
        row["code.gathers"] = 1
    return padded, list(row.items())


def _cpu_penalties(dtype: str, at: Access, path: Walk, size: int, lanes: int) -> Iterator[tuple[str, float]]:
    """What one access pays for partial vectors, for conversions, and for jumps that the prefetcher does not follow."""
    pattern, item_bytes, runs = path.patterns[at.axes], ITEM_BYTES[dtype], size // path.inner
    if pattern is Pattern.BROADCAST:
        return
    if dtype == "bfloat16":
        yield "bfloat16_scalar" if lanes == 1 else "bfloat16_vector", size
    if path.inner % lanes:
        yield "tail", runs
    if lanes > 1 and lanes * item_bytes < _VECTOR_BYTES:
        yield "partial", size / lanes
    step, jumps = path.jumps[at.axes]
    if step * item_bytes > 2 * LINE_BYTES:
        yield (
            "aliased" if step * item_bytes % _ALIASING_BYTES == 0 else "far",
            size / jumps / (lanes if jumps == 1 else 1),
        )
    elif step:
        yield "runs", runs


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
        if codegen.version > 1:
            _count_slow_folds(row, buffer, reduction, size, codegen)
        row["fold.rows"] += reduction.rows if reduction.is_inner else 0
        row["fold.short_rows"] += reduction.rows if reduction.extent <= 128 else 0
        if reduction.extent > _CASCADE_EXTENT and buffer.step.op.name in ("sum", "mean"):
            row["fold.cascade"] += size
        two_pass = reduction.is_persistent if codegen.is_gpu else reduction.extent <= _MAX_TWO_PASS_VARIANCE
        if buffer.step.op.name == "var_mean" and not two_pass:  # Welford's algorithm
            row["fold.variance"] += size
            row["fold.variance_rows"] += reduction.rows
            row["serial.variance"] += _serial_steps(reduction)


def _count_slow_folds(row: Row, buffer: Buffer, reduction: Reduction, size: int, codegen: Codegen) -> None:
    name = buffer.step.op.name
    if name in ("argmax", "extremum_with_index"):
        row["fold.positions_half" if buffer.step.reads[0].value.item_bytes == 2 else "fold.positions"] += size
    row["fold.extremum"] += size * (name == "extremum")
    row["fold.tail"] += reduction.rows * (reduction.is_inner and reduction.extent % codegen.lanes != 0)
