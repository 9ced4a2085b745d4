"""What every profiler's file is read into."""

import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from fusecost.training.dropped import COMMUNICATION, IMPOSSIBLE_TIME, Dropped, Place, is_possible

_COLLECTIVE = re.compile(r"hcom_|hccl|(void )?nccl", re.IGNORECASE)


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
    dropped: Dropped = field(default_factory=Dropped)
    misfits: list[str] = field(default_factory=list)  # kernels whose shapes are not those of the nodes that they name

    def add(self, launch: Launch) -> None:
        if launch.engine in ("HCCL", "COMMUNICATION") or _COLLECTIVE.match(launch.name):
            self.drop(launch.place, COMMUNICATION)
        elif not is_possible(launch.time_us):
            self.drop(launch.place, IMPOSSIBLE_TIME)
        else:
            self.launches.append(launch)

    def drop(self, place: Place, reason: str) -> None:
        self.dropped.add(place, reason)

    def extend(self, later_slice: "Profile") -> None:
        self.launches += later_slice.launches
        self.dropped.lines |= later_slice.dropped.lines
