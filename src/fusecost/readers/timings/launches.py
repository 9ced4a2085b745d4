"""What every profiler's file is read into."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple, Protocol

from fusecost.graph.dataflow import Group
from fusecost.graph.types import Graph
from fusecost.readers.ge.dump import unsliced
from fusecost.readers.ge.profiles.cells import Cells
from fusecost.readers.source import Dims
from fusecost.readers.timings.dropped import COMMUNICATION, IMPOSSIBLE_TIME, Dropped, Place, is_possible

_COLLECTIVE = re.compile(r"hcom_|hccl|(void )?nccl", re.IGNORECASE)
ABSENT = ("", "N/A", "NA", "#N/A", "NONE")  # as a table's cell


@dataclass(frozen=True)
class Join:
    """What profiles and plain tables are read with."""

    graph: Path | Sequence[Path] | None = None
    fused: Sequence[Path] = ()  # what says which nodes each kernel holds
    dims: Dims = field(default_factory=dict)
    model_id: str | None = None
    codegen: str | None = None

    @property
    def graphs(self) -> list[Path]:
        return [self.graph] if isinstance(self.graph, Path) else list(dict.fromkeys(self.graph or ()))


@dataclass
class Joined:
    """What profiles say of groups of nodes."""

    codegen: str | None  # None if nothing tells
    compiler: str = ""  # in words, where it is none of ours
    times: dict[tuple[Graph, Group], list[float]] = field(default_factory=lambda: defaultdict(list))
    summaries: list[str] = field(default_factory=list)  # of how much of each profile was joined
    warnings: list[str] = field(default_factory=list)


class _Placed(Protocol):
    @property
    def place(self) -> Place: ...


class Launch(NamedTuple):
    place: Place
    name: str
    time_us: float
    cells: Cells | None = None
    engine: str = ""
    model_id: str = ""
    iteration: tuple[str, str] | None = None  # with its device

    @property
    def kernel(self) -> str:
        """The name that all the slices of one op share."""
        return unsliced(self.name)

    @property
    def has_type(self) -> bool:
        return self.cells is not None and self.cells.type.upper() not in ABSENT

    @property
    def why_never_fused(self) -> str | None:
        is_on_cpu = self.engine.replace("_", "") == "AICPU"
        return "it ran on the AI CPU, which takes no part in fusion" if is_on_cpu else None


@dataclass
class Profile:
    """One run."""

    path: Path
    device: str = ""  # these two where the file tells
    compiler: str = ""
    launches: list[Launch] = field(default_factory=list)
    dropped: Dropped = field(default_factory=Dropped)
    misfits: list[str] = field(default_factory=list)  # kernels whose shapes are not those of the nodes that they name
    joined: list[tuple[Path | None, Graph, Group, float]] = field(default_factory=list)  # with the network's file

    def add(self, launch: Launch) -> None:
        if launch.engine in ("HCCL", "COMMUNICATION") or _COLLECTIVE.match(launch.name):
            self.drop(launch.place, COMMUNICATION)
        elif not is_possible(launch.time_us):
            self.drop(launch.place, IMPOSSIBLE_TIME)
        else:
            self.launches.append(launch)

    def drop(self, place: Place, reason: str) -> None:
        self.dropped.add(place, reason)

    def drop_all(self, launches: Iterable[_Placed], reason: str) -> None:
        for launch in launches:
            self.drop(launch.place, reason)

    def extend(self, later_slice: "Profile") -> None:
        self.launches += later_slice.launches
        self.dropped.lines |= later_slice.dropped.lines
