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


class Launch(NamedTuple):
    line: int  # or the number of a trace's event
    name: str
    time_us: float
    cells: Cells | None = None
    engine: str = ""
    model_id: str = ""
    iteration: tuple[str, str] | None = None  # with its device


@dataclass
class Profile:
    path: Path
    device: str = ""  # where the file tells
    launches: list[Launch] = field(default_factory=list)
    dropped: dict[str, list[int]] = field(default_factory=dict)  # lines, by reason

    @property
    def is_ascend(self) -> bool:
        return self.device.startswith("Ascend")

    def add(self, launch: Launch) -> None:
        if launch.engine in ("HCCL", "COMMUNICATION") or _COLLECTIVE.match(launch.name):
            self.drop(launch.line, COMMUNICATION)
        else:
            self.launches.append(launch)

    def drop(self, line: int, reason: str) -> None:
        self.dropped.setdefault(reason, []).append(line)

    def report(self) -> list[dict[str, Any]]:
        return [
            {"file": str(self.path), "reason": reason, "count": len(lines), "lines": sorted(lines)}
            for reason, lines in self.dropped.items()
        ]


def describe_dropped(entry: dict[str, Any]) -> str:
    runs = [[line for _, line in run] for _, run in groupby(enumerate(entry["lines"]), lambda at: at[1] - at[0])]
    shown = [f"{run[0]}-{run[-1]}" if len(run) > 1 else str(run[0]) for run in runs[:_SHOWN_RANGES]]
    more = ", ...; --report lists all" if len(runs) > _SHOWN_RANGES else ""
    rows = f"{entry['count']} row{'s' * (entry['count'] > 1)}"
    return f"{entry['file']}: dropped {rows}: {entry['reason']} (at {', '.join(shown)}{more})"
