"""What every profiler's file is read into, and the record of what could not be used."""

import re
from dataclasses import dataclass, field
from itertools import groupby
from pathlib import Path
from typing import Any, NamedTuple

COMMUNICATION = "communication, whose time includes waiting for other devices"
_COLLECTIVE = re.compile(r"hcom_|hccl|(void )?nccl", re.IGNORECASE)
_SHOWN_RANGES = 12


class Cells(NamedTuple):
    """A kernel's type and tensors, as an Ascend table writes them."""

    type: str
    input_shapes: str
    input_data_types: str
    input_formats: str
    output_shapes: str
    output_data_types: str
    output_formats: str


Place = tuple[Path, int]  # a file and a line, or the number of a trace's event


class Launch(NamedTuple):
    place: Place
    name: str
    time_us: float
    cells: Cells | None = None
    engine: str = ""
    model_id: str = ""
    iteration: tuple[str, str] | None = None  # with its device


@dataclass
class Profile:
    """One run."""

    path: Path
    device: str = ""  # these two where the file tells
    compiler: str = ""
    launches: list[Launch] = field(default_factory=list)
    dropped: dict[tuple[Path, str], list[int]] = field(default_factory=dict)  # lines, by file and reason
    misfits: list[str] = field(default_factory=list)  # kernels whose shapes are not those of the nodes that they name

    def add(self, launch: Launch) -> None:
        if launch.engine in ("HCCL", "COMMUNICATION") or _COLLECTIVE.match(launch.name):
            self.drop(launch.place, COMMUNICATION)
        else:
            self.launches.append(launch)

    def drop(self, place: Place, reason: str) -> None:
        self.dropped.setdefault((place[0], reason), []).append(place[1])

    def extend(self, later_slice: "Profile") -> None:
        self.launches += later_slice.launches
        self.dropped |= later_slice.dropped

    def report(self) -> list[dict[str, Any]]:
        return [
            {"file": str(path), "reason": reason, "count": len(lines), "lines": sorted(lines)}
            for (path, reason), lines in self.dropped.items()
        ]


def describe_dropped(entry: dict[str, Any]) -> str:
    runs = [[line for _, line in run] for _, run in groupby(enumerate(entry["lines"]), lambda at: at[1] - at[0])]
    shown = [f"{run[0]}-{run[-1]}" if len(run) > 1 else str(run[0]) for run in runs[:_SHOWN_RANGES]]
    more = ", ...; --report lists all" if len(runs) > _SHOWN_RANGES else ""
    rows = f"{entry['count']} row{'s' * (entry['count'] > 1)}"
    return f"{entry['file']}: dropped {rows}: {entry['reason']} (at {', '.join(shown)}{more})"
