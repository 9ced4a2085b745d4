"""Finds the column of a table that has times, and reads it in microseconds."""

from fusecost.readers.timings.tables import Table
from fusecost.support.errors import InputError

COUNTS = ("instances", "count", "calls")  # headers of what a total time is divided by

_MICROSECONDS = {
    **dict.fromkeys(("ns", "nsec", "nanoseconds"), 1e-3),
    **dict.fromkeys(("us", "usec", "microseconds"), 1.0),
    **dict.fromkeys(("ms", "msec", "milliseconds"), 1e3),
    **dict.fromkeys(("s", "sec", "seconds"), 1e6),
}
# Headers of the time of one launch, less their units; the best first. A total needs a count.
_TIMES = (
    *("task_duration", "duration", "med", "median", "median_time", "time", "kernel_time", "kernel_duration", "dur"),
    *("latency", "elapsed", "elapsed_time", "avg", "average", "mean", "avg_time", "mean_time", "total_time"),
)
_WITH_UNITS = [f"{time}{gap}{unit}" for time in _TIMES for gap in ("_", "_in_") for unit in _MICROSECONDS]


def time_header(header: list[str]) -> str | None:
    return next((name for name in (*_WITH_UNITS, *_TIMES) if name in header), None)


def times_us(table: Table) -> list[float | None]:
    """Of the column `time`. None or 0 where a cell is no positive number."""
    scale = _scale(table)
    counts = table.numbers("count") if _is_total(table) else [1.0] * len(table.lines)
    return [time and count and round(time * scale / count, 9) for time, count in zip(table.numbers("time"), counts)]


def checked_times_us(table: Table) -> list[float]:
    """The same, where such a cell is an error."""
    scale = _scale(table)
    counts = table.times("count") if _is_total(table) else [1.0] * len(table.lines)
    return [time * scale / count for time, count in zip(table.times("time"), counts)]


def _scale(table: Table) -> float:
    header = table.headers["time"]
    if (scale := _MICROSECONDS.get(header.rpartition("_")[2])) is None:
        raise InputError(f"{table.path}: the column {header!r} names no unit; call it, for example, '{header} (us)'")
    return scale


def _is_total(table: Table) -> bool:
    is_total = table.headers["time"].startswith("total")
    if is_total and "count" not in table.columns:
        raise InputError(f"{table.path} has only total times, and no column of counts to divide them by")
    return is_total
