"""Counts what one loop asks of the processor: its work, loads and stores, by how well each vectorizes."""

from collections import defaultdict
from typing import NamedTuple

from fusecost.features.access import Access, along, compose
from fusecost.features.codegen import Codegen
from fusecost.features.lowering import Body, Buffer
from fusecost.features.scheduling import Reduction
from fusecost.features.steps import Value
from fusecost.features.walk import Pattern, Walk, address, walk
from fusecost.graph.ops import Category, Form, Work

Row = defaultdict[str, float]

# C++ gives up on vectors when this share of a loop's ops, or this many, are scattered accesses.
_SCATTERED_SHARE = 0.12
_SCATTERED_COUNT = 35
_MAX_TWO_PASS_VARIANCE = 1024
_MANY_LOADS = 12  # beyond this, registers run out
_CASCADE_EXTENT = 4096  # longer sums keep partial results, for precision

_WORK = {mode: {work: f"work.{work}.{mode}" for work in Work} for mode in ("vector", "scalar", "uniform")}
_MOVE = {move: {pattern: f"{move}.{pattern}" for pattern in Pattern} for move in ("load", "store")}
_SCATTERED = (Pattern.STRIDED, Pattern.GATHERED)


class Loop(NamedTuple):
    buffers: list[Buffer]
    body: Body  # its loads are those that come from memory
    stores: list[tuple[Value, Access]]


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


def count_loop(row: Row, loop: Loop, reduction: Reduction | None, codegen: Codegen) -> Outline:
    size = loop.buffers[0].size
    loads = [(value, address(value, access)) for value, access in loop.body.loads]
    stores = [(value, address(value, access)) for value, access in loop.stores]
    moves = loads + stores
    in_rows = reduction is not None and size > reduction.rows
    masks = [compose(access, step.guard) for step, access in loop.body.ops if step.guard]
    dividers = [mask.axes for mask in masks] + ([reduction.space.axes] if reduction and in_rows else [])
    path = walk(frozenset([at.axes for _, at in moves]), frozenset(dividers), size)
    widest = max([value.item_bytes for value, _ in moves], default=4)
    lanes = codegen.lanes * (2 if widest == 2 and path.inner >= 2 * codegen.lanes else 1)
    scalar = not codegen.is_gpu and _stays_scalar(loop, moves, path, in_rows, lanes)
    runs = size // path.inner
    # On a CPU the last, partial vector of each run costs as much as a whole one.
    padded = size if scalar or codegen.is_gpu else runs * lanes * -(-path.inner // lanes)

    cost = heavy = 0.0
    modes = _WORK["scalar" if scalar else "vector"]
    for step, access in loop.body.ops:
        amount = step.cost * access.copies
        cost += amount
        heavy += amount if step.cost > 8 else 0
        if access.axes and not along(access.axes, path.span)[0] and step.to_result is None:
            row[_WORK["uniform"][step.work]] += amount * padded / lanes
        else:
            row[modes[step.work]] += amount * padded
    load_count = _count_moves(row, "load", loads, path, padded, scalar)
    _count_moves(row, "store", stores, path, padded, scalar)

    for mask in masks:
        mode = "scalar" if scalar else "vector" if along(mask.axes, path.span)[0] else "uniform"
        row[f"masks.{mode}"] += padded * mask.copies
    if path.tiled:
        row["iterations.tiled"] += padded
        transposed = [size * value.item_bytes for value, at in moves if path.patterns[at.axes] is Pattern.TRANSPOSED]
        row["bytes.transposed_in_reduction" if in_rows else "bytes.transposed"] += sum(transposed)
    elif reduction and in_rows and reduction.is_split and reduction.is_inner and path.span > 1:
        # Splitting fixes the order of the folded axes, whatever their strides.
        row["bytes.transposed_in_reduction"] += size * widest
    if load_count > _MANY_LOADS:
        row["load.many"] += size * (load_count - _MANY_LOADS)
    if path.inner % 16:
        row["bytes.unaligned"] += size * sum([value.item_bytes for value, _ in moves])
    row["loops"] += 1
    row["iterations"] += padded
    row["iterations.outer"] += runs
    if path.inner % lanes and not scalar:
        row["iterations.tail"] += runs * (load_count + len(stores))
        row["iterations.tail_half"] += runs * sum([at.copies for value, at in moves if value.item_bytes < 4])
    row["code.ops"] += cost - heavy
    row["code.heavy"] += heavy
    row["code.loads"] += load_count
    if reduction and in_rows:
        _count_folds(row, loop, reduction, padded, scalar, codegen)
        row["serial.inner" if reduction.is_inner else "serial.outer"] += reduction.serial_extent
        weight = reduction.serial_extent * (1 if reduction.is_inner else 16)
        row["serial.work"] += weight * cost
        row["serial.loads"] += weight * load_count
    return Outline(
        work=size * (cost + 2 * load_count + 2 * len(stores)),
        size=size,
        inner=path.inner,
        alignment=min(path.inner & -path.inner, 64),
        rank=path.rank,
        tiled=path.tiled,
        scalar=scalar,
        stride=max([along(at.axes, path.span)[0] for _, at in moves], default=0),
        cost=cost,
        loads=load_count,
        stores=len(stores),
        copies=max([at.copies for _, at in moves], default=0),
        item_bytes=widest,
    )


def count_library_call(row: Row, buffer: Buffer) -> None:
    step = buffer.step
    row["kernels.library"] += 1
    if step.op.category is not Category.CUBE:
        row["library.operations"] += step.operations
    else:
        row["library.matrix_half" if step.reads and step.reads[0].value.item_bytes < 4 else "library.matrix"] += (
            step.operations
        )


def _stays_scalar(loop: Loop, moves: list[tuple[Value, Access]], path: Walk, in_rows: bool, lanes: int) -> bool:
    scattered = sum([at.copies for _, at in moves if path.patterns[at.axes] in _SCATTERED])
    if not scattered and path.inner * 4 >= lanes:
        return False
    # Counted as the compiler does: a conversion for each half-precision access, and several ops for each mask.
    ops = sum([at.copies * (1 + (value.item_bytes == 2) + 8 * at.masked) for value, at in moves])
    ops += sum([access.copies for step, access in loop.body.ops if step.work is not Work.CONVERT])
    if scattered:
        return scattered >= min(_SCATTERED_COUNT, _SCATTERED_SHARE * ops)
    return ops < 10 and not in_rows


def _count_moves(row: Row, move: str, moves: list[tuple[Value, Access]], path: Walk, size: int, scalar: bool) -> int:
    count = 0
    for value, at in moves:
        pattern, amount, is_half = path.patterns[at.axes], size * at.copies, value.item_bytes == 2
        count += at.copies
        if move == "store" and pattern is Pattern.BROADCAST:  # a reduction's result, written once per row
            row["store.broadcast"] += value.size
            continue
        if scalar and pattern is not Pattern.BROADCAST:
            row[f"{move}.scalar_half" if is_half else f"{move}.scalar"] += amount
        else:
            row[_MOVE[move][pattern]] += amount
        if value.item_bytes != 4 and pattern is not Pattern.BROADCAST and not scalar:
            kind = "bool" if value.dtype == "bool" else "wide" if value.item_bytes > 4 else "half"
            row[f"{move}.{kind}"] += amount
        if move == "store":
            continue
        if at.masked:
            row["load.masked_scalar" if scalar else "load.masked_half" if is_half else "load.masked"] += amount
        if at.irregular:
            row["load.irregular"] += amount
        if len(at.axes) > 1:
            row["load.indexed"] += amount * (len(at.axes) - 1)
        if pattern in _SCATTERED and is_half and not scalar:
            row["load.strided_half"] += amount
    return count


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
            row["serial.variance"] += reduction.serial_extent * (1 if reduction.is_inner else 16)
