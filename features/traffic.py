"""Counts the bytes that kernels move, through their views."""

from collections.abc import Iterable
from math import log2

from fusecost.features.scheduling import Reduction
from fusecost.features.schema import CACHE_TIERS
from fusecost.features.steps import Move, Value
from fusecost.features.vectorization import Loop, Row

Touched = dict[Value, tuple[float, float]]  # the bytes used, and those of the whole cache lines that hold them

_TIERS = [(f"bytes.beyond_{tier}", capacity) for tier, capacity in CACHE_TIERS.items()]


def count_kernel_traffic(
    row: Row, loops: list[Loop], reduction: Reduction | None, footprint: dict[Value, float]
) -> None:
    """Only a kernel's first read of a value has to go to memory. `footprint` gains what the kernel touches."""
    read, written = _touched(loops[0].loads), _touched([store for loop in loops for store in loop.stores])
    first_read = reread = overfetched = 0.0
    for loop in loops[1:]:
        for value, amounts in _touched(loop.loads).items():
            before = read.get(value, (0, 0))
            reread += min(before[0], amounts[0])
            read[value] = max(before[0], amounts[0]), max(before[1], amounts[1])
    for value, (used, lines) in read.items():
        if value in written:
            reread += used
        else:
            first_read += used
        overfetched += lines - used
        if lines >= footprint.get(value, 0):
            footprint[value] = lines
    for value, (used, lines) in written.items():
        row["bytes.written"] += used
        overfetched += lines - used
        if lines >= footprint.get(value, 0):
            footprint[value] = lines
    row["bytes.read"] += first_read
    row["bytes.reread"] += reread
    row["bytes.overfetched"] += overfetched
    if reduction and not reduction.is_inner:
        row["bytes.outer"] += first_read


def count_cache_misses(row: Row, footprint: float) -> None:
    """Timings repeat a group with warm caches, so what decides its bandwidth is all the memory that it touches."""
    moved = row["bytes.read"] + row["bytes.written"] + row["bytes.overfetched"]
    row["footprint"] = footprint
    for column, capacity in _TIERS:
        if footprint <= capacity:
            return
        row[column] = moved if footprint > 2 * capacity else moved * min(2 * log2(footprint / capacity), 1)
        if capacity == CACHE_TIERS["32M"]:  # narrow elements keep fewer bytes in flight
            row["bytes.narrow_beyond_32M"] = row[column] * min(row["iterations"] * 4 / (moved or 1), 2)


def _touched(moves: Iterable[Move]) -> Touched:
    result: Touched = {}
    for move in moves:
        used, lines, whole = move.used_bytes, move.line_bytes, move.whole
        if move is not whole or move.value in result:
            before = result.get(move.value, (0, 0))
            used, lines = min(used + before[0], whole.used_bytes), min(lines + before[1], whole.line_bytes)
        result[move.value] = used, lines
    return result
