"""Counts a loop's loads and stores, by pattern, width and mask."""

from collections import defaultdict
from collections.abc import Iterator
from functools import lru_cache

from fusecost.features.access import INDIRECT, Access, Axes
from fusecost.features.codegen import Codegen
from fusecost.features.steps import LINE_BYTES
from fusecost.features.vectorization import SCATTERED, Row, Typed, accesses_of
from fusecost.features.walk import Pattern, Walk
from fusecost.graph.dtypes import ITEM_BYTES

_VECTOR_BYTES = 32
_ALIASING_BYTES = 2048  # lines this far apart compete for a few sets of the cache
_MANY_LOADS = 12  # beyond this, registers run out


@lru_cache(maxsize=1 << 12)
def move_counts(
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
    path, lanes, _, load_count, *_ = accesses_of(loads, stores, dividers, size, codegen)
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
    step, stretch = path.jumps[at.axes]
    if step * item_bytes > 2 * LINE_BYTES:
        count = size / (lanes if stretch == 1 else stretch)
        yield "aliased" if step * item_bytes % _ALIASING_BYTES == 0 else "far", count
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
        kinds += ["strided_half"] if is_load and half and pattern in SCATTERED else []
    if is_load:
        kinds += [("masked_scalar" if scalar else f"masked{half}")] * masked + ["irregular"] * irregular
    return [f"{move}.{kind}" for kind in kinds]
