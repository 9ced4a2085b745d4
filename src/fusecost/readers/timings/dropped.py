"""Rows that give no timing. Each is left out and reported, and the rest are used."""

from dataclasses import dataclass, field
from itertools import groupby
from pathlib import Path
from typing import Any

from fusecost.support.prose import counted

Place = tuple[Path, int]  # a file and a line, or the number of a row or an event

LEAST_US, MOST_US = 1e-3, 3.6e9
IMPOSSIBLE_TIME = "its time is under a nanosecond or over an hour, which no kernel takes"
NO_TIME = "its time is not a positive number"
COMMUNICATION = "communication, whose time includes waiting for other devices"
VIEWS_ALONE = "it holds only views, which run no kernel"
UNPRICED = "it was timed under a mark that the features do not show"
_SHOWN_RANGES = 12


def is_possible(time_us: float) -> bool:
    return LEAST_US <= time_us <= MOST_US


@dataclass
class Dropped:
    lines: dict[tuple[Path, str], set[int]] = field(default_factory=dict)  # by file and reason

    def add(self, place: Place, reason: str) -> None:
        self.lines.setdefault((place[0], reason), set()).add(place[1])

    def report(self) -> list[dict[str, Any]]:
        return [
            {"file": str(path), "reason": reason, "count": len(lines), "lines": sorted(lines)}
            for (path, reason), lines in self.lines.items()
        ]


def describe_dropped(entry: dict[str, Any], most_ranges: int | None = _SHOWN_RANGES) -> str:
    runs = [[line for _, line in run] for _, run in groupby(enumerate(entry["lines"]), lambda at: at[1] - at[0])]
    shown = [f"{run[0]}-{run[-1]}" if len(run) > 1 else str(run[0]) for run in runs[:most_ranges]]
    more = ", ...; --report lists all" if len(runs) > len(shown) else ""
    return f"{entry['file']}: dropped {counted(entry['count'], 'row')}: {entry['reason']} (at {', '.join(shown)}{more})"
