"""Counts what one loop asks of the processor: its work, its loads and stores, and its folds."""

from typing import NamedTuple

from fusecost.features.access import along
from fusecost.features.codegen import Codegen
from fusecost.features.fold_costs import count_folds, serial_steps
from fusecost.features.move_costs import move_counts
from fusecost.features.scheduling import Reduction
from fusecost.features.vectorization import Loop, Row, accesses_of, scalar_tail, stays_scalar, steering_stores
from fusecost.graph.ops import Work

_ROLLED_WINDOW = 25  # the largest that counts as unrolled, though the compiler keeps a loop over it
_WORK = {mode: {work: f"work.{work}.{mode}" for work in Work} for mode in ("vector", "scalar", "uniform")}
_BRANCHING = {"maximum", "minimum", "relu", "where", "extremum", "max_pool", "argmax"}  # random data defeats prediction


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
    folding = reduction if reduction and size > reduction.rows else None
    masks = [op.mask for op in loop.ops if op.mask]
    dividers = frozenset([mask.axes for mask in ([*masks, folding.space] if folding else masks)])
    loads = tuple(sorted([(move.value.dtype, move.address) for move in loop.loads]))
    is_revised = codegen.version > 1
    steering = steering_stores(loop) if folding and is_revised else loop.stores
    stores = tuple([(move.value.dtype, move.address) for move in steering])
    path, lanes, widest, load_count, stride, copies, _, _ = accesses = accesses_of(
        loads, stores, dividers, size, codegen
    )
    scalar = not codegen.is_gpu and stays_scalar(loop, accesses, folding is not None, codegen)
    tail = scalar_tail(loop, accesses) if is_revised and not scalar and not codegen.is_gpu else 0
    in_tails = size // path.inner * tail
    padded, counts = move_counts(loads, stores, dividers, size, codegen, scalar, folding is not None, tail)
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
        count_folds(row, loop, folding, padded, scalar, codegen)
        row["serial.inner" if folding.is_inner else "serial.outer"] += folding.serial_extent
        row["serial.work"] += serial_steps(folding) * cost
        row["serial.loads"] += serial_steps(folding) * load_count
        if folding.is_split and folding.is_inner and path.span > 1 and not path.tiled:
            row["bytes.transposed_in_reduction"] += size * widest  # splitting ignores the folded axes' strides
    work = size * (cost + 2 * load_count + 2 * len(stores))
    shape = (size, path.inner, min(path.inner & -path.inner, 64), path.rank, path.tiled, scalar, stride)
    return Outline(work, *shape, cost, load_count, len(stores), copies, widest)
