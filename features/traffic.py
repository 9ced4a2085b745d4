"""Counts the bytes that kernels move, through their views."""

from collections.abc import Iterable
from functools import lru_cache
from math import log2

from fusecost.features.access import INDIRECT, Access, distinct
from fusecost.features.loop_costs import Loop, Row
from fusecost.features.scheduling import Reduction
from fusecost.features.schema import CACHE_TIERS
from fusecost.features.steps import Value
from fusecost.features.walk import address

LINE_BYTES = 64  # the least that a read fetches

Touched = dict[Value, float]  # bytes


def count_kernel_traffic(row: Row, loops: list[Loop], reduction: Reduction | None) -> Touched:
    """Returns how much of each value the kernel touches. Only its first read of a value has to go to memory."""
    read: Touched = {}
    fetched: Touched = {}
    total_read = 0.0
    for loop in loops:
        for value, (useful, lines) in _touched(loop.body.loads).items():
            total_read += useful
            read[value] = max(read.get(value, 0), useful)
            fetched[value] = max(fetched.get(value, 0), lines)
    written = _touched([store for loop in loops for store in loop.stores])
    first_read = sum([useful for value, useful in read.items() if value not in written])
    row["bytes.read"] += first_read
    row["bytes.reread"] += total_read - first_read
    row["bytes.written"] += sum([useful for useful, _ in written.values()])
    row["bytes.overfetched"] += sum(fetched.values()) - sum(read.values())
    row["bytes.overfetched"] += sum([lines - useful for useful, lines in written.values()])
    if reduction and not reduction.is_inner:
        row["bytes.outer"] += first_read
    return fetched | {value: lines for value, (_, lines) in written.items()}


def count_cache_misses(row: Row, footprint: float) -> None:
    """Timings repeat a group with warm caches, so what decides its bandwidth is all the memory that it touches."""
    moved = row["bytes.read"] + row["bytes.written"] + row["bytes.overfetched"]
    row["footprint"] = footprint
    for tier, capacity in CACHE_TIERS.items():
        if footprint > capacity:
            row[f"bytes.beyond_{tier}"] = moved * min(2 * log2(footprint / capacity), 1)
    row["bytes.narrow_beyond_32M"] = row["bytes.beyond_32M"] * min(row["iterations"] * 4 / (moved or 1), 2)


def _touched(moves: Iterable[tuple[Value, Access]]) -> dict[Value, tuple[float, float]]:
    """Per value: the bytes used, and the bytes of the whole cache lines that hold them."""
    result: dict[Value, tuple[float, float]] = {}
    for value, access in moves:
        useful, lines = result.get(value, (0, 0))
        if value.layout == value.own == access:
            result[value] = (value.size * value.item_bytes,) * 2
            continue
        at, line = address(value, access), int(LINE_BYTES / value.item_bytes)
        result[value] = (
            min(useful + distinct(at) * value.item_bytes, min(distinct(value.layout), value.size) * value.item_bytes),
            min(lines + _with_lines(at, line) * value.item_bytes, _with_lines(value.layout, line) * value.item_bytes),
        )
    return {value: (useful, max(useful, lines)) for value, (useful, lines) in result.items()}


@lru_cache(maxsize=1 << 14)
def _with_lines(at: Access, line: int) -> int:
    """The elements in the cache lines that an access touches."""
    run, gap = 1, line
    for stride, size in sorted((stride, size) for size, stride in at.axes if stride not in (0, INDIRECT)):
        if stride > run:
            gap = min(stride, line)
            break
        run = stride * size
    return max(distinct(at) * gap // run, distinct(at)) if distinct(at) > run else distinct(at)
