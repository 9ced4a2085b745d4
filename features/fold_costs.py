"""Counts what a loop's reductions and scans cost."""

from fusecost.features.codegen import Codegen
from fusecost.features.lowering import Buffer
from fusecost.features.scheduling import Reduction
from fusecost.features.vectorization import Loop, Row
from fusecost.graph.ops import Form

_MAX_TWO_PASS_VARIANCE = 1024
_CASCADE_EXTENT = 4096  # longer sums keep partial results, for precision
_OUTER_SERIAL = 16  # folding across rows gets fewer threads than folding along them


def serial_steps(reduction: Reduction) -> int:
    return reduction.serial_extent * (1 if reduction.is_inner else _OUTER_SERIAL)


def count_folds(row: Row, loop: Loop, reduction: Reduction, size: int, scalar: bool, codegen: Codegen) -> None:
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
            row["serial.variance"] += serial_steps(reduction)


def _count_slow_folds(row: Row, buffer: Buffer, reduction: Reduction, size: int, codegen: Codegen) -> None:
    name = buffer.step.op.name
    if name in ("argmax", "extremum_with_index"):
        row["fold.positions_half" if buffer.step.reads[0].value.item_bytes == 2 else "fold.positions"] += size
    row["fold.extremum"] += size * (name == "extremum")
    row["fold.tail"] += reduction.rows * (reduction.is_inner and reduction.extent % codegen.lanes != 0)
