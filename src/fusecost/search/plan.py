"""A plan: the groups that a graph should run as."""

from dataclasses import asdict, dataclass, field
from math import fsum
from operator import attrgetter
from typing import Any, Literal

from fusecost.graph.trans_ops import Removal
from fusecost.graph.types import Mark
from fusecost.model.scorer import BACKED, Basis

VERSION = 1

Sizes = dict[str, int | tuple[int, int]]  # by symbol, a size or the two ends of a range


@dataclass(frozen=True, slots=True)
class PlannedGroup:
    nodes: tuple[str, ...]
    time_us: float
    baseline_us: float  # each node alone
    low_us: float
    high_us: float
    basis: Basis
    recomputed: tuple[str, ...] = ()  # nodes of other groups that it computes again
    marks: dict[str, Mark] = field(default_factory=dict)  # by tensor
    unfamiliar: tuple[str, ...] = ()  # features in which it is far beyond anything timed
    lifted: bool = False  # the rules hand it back to the library's op
    kernel: str = ""  # a name for its kernel, by which a profile is joined to it
    note: str | None = None  # why no timings back its time
    block: str = ""  # the body of a loop, or the branch, that it is in
    runs: float = 1  # its times are those of all these runs
    sources: tuple[str, ...] = ()  # the lines that its nodes come from, as FILE:LINE
    inputs: tuple[str, ...] = ()  # the tensors that it takes from outside, constants too; for a view, the one behind it
    outputs: tuple[str, ...] = ()  # those that it leaves for later groups, or as the graph's results
    unplanned: bool = False  # it runs a body in which nothing is planned, such as that of an ONNX If

    def to_json(self) -> dict[str, Any]:
        return {
            "nodes": [*self.nodes],
            "time_us": self.time_us,
            "baseline_us": self.baseline_us,
            "low_us": self.low_us,
            "high_us": self.high_us,
            "basis": self.basis,
            "recomputed": [*self.recomputed],
            "marks": self.marks,
            "unfamiliar": [*self.unfamiliar],
            "lifted": self.lifted,
            "kernel": self.kernel,
            "note": self.note,
            "block": self.block,
            "runs": self.runs,
            "sources": [*self.sources],
            "inputs": [*self.inputs],
            "outputs": [*self.outputs],
            "unplanned": self.unplanned,
        }

    @classmethod
    def from_json(cls, document: dict[str, Any]) -> "PlannedGroup":
        fields: dict[str, Any] = {name: document[name] for name in cls.__slots__ if name in document}
        fields.update(
            (name, tuple(value)) for name, value in document.items() if name in fields and type(value) is list
        )
        return cls(**fields)


@dataclass(frozen=True, slots=True)
class PlannedSize:
    """What the plan comes to at one of a range of sizes."""

    dims: dict[str, int]
    time_us: float
    baseline_us: float
    peak_bytes: int


@dataclass(frozen=True, slots=True)
class Plan:
    """The `groups` that a graph should run as, in running order, with their predicted times."""

    model_name: str
    model_digest: str
    groups: tuple[PlannedGroup, ...]  # in an order in which they can run
    warnings: tuple[str, ...]  # those that affect the most time first
    peak_bytes: int | None = None  # None in a plan stored without it
    stopped_early: bool = False  # at its budget
    sizes: tuple[PlannedSize, ...] = ()  # for a range; the groups' times are those at the last
    removed: tuple[Removal, ...] = ()  # trans ops that are in no group
    folded: tuple[str, ...] = ()  # nodes of the graph's file that never run: computed ahead of time, or not needed
    compiler_us: float | None = None  # the time of its compiler's own kernels, if the graph came with those
    device: dict[str, Any] | None = field(default=None, hash=False)  # that the times are predicted for
    # What it was made from, which does not make it another plan. One of an earlier release has no hash or release.
    graph_hash: str | None = field(default=None, compare=False)
    dims: Sizes = field(default_factory=dict, compare=False)
    options: dict[str, Any] = field(default_factory=dict, compare=False)  # those that are not at their defaults
    release: str | None = field(default=None, compare=False)

    @property
    def time_us(self) -> float:
        return fsum(map(attrgetter("time_us"), self.groups))

    @property
    def baseline(self) -> Literal["unfused", "compiler"]:
        """What `baseline_us` is the time of."""
        return "unfused" if self.compiler_us is None else "compiler"

    @property
    def baseline_us(self) -> float:
        return self.unfused_us if self.compiler_us is None else self.compiler_us

    @property
    def unfused_us(self) -> float:
        return fsum(map(attrgetter("baseline_us"), self.groups))

    @property
    def backed_share(self) -> float:
        """The share of its time, from 0 to 1, that is in groups which timings back and which are not unfamiliar."""
        total_us = self.time_us
        backed_us = fsum(group.time_us for group in self.groups if group.basis in BACKED and not group.unfamiliar)
        return backed_us / total_us if total_us else 1.0

    @property
    def unplanned_share(self) -> float:
        """The share of its time, from 0 to 1, that is in bodies in which nothing is planned."""
        unplanned_us = fsum(group.time_us for group in self.groups if group.unplanned)
        return unplanned_us / self.time_us if unplanned_us else 0.0

    def to_json(self) -> dict[str, Any]:
        return {
            "version": VERSION,
            "model": {"name": self.model_name, "digest": self.model_digest},
            "graph_hash": self.graph_hash,
            "dims": {name: size if isinstance(size, int) else list(size) for name, size in self.dims.items()},
            "options": self.options,
            "release": self.release,
            "device": self.device,
            "groups": [group.to_json() for group in self.groups],
            "time_us": self.time_us,
            "baseline": self.baseline,
            "baseline_us": self.baseline_us,
            "unfused_us": self.unfused_us,
            "backed_share": self.backed_share,
            "unplanned_share": self.unplanned_share,
            "warnings": list(self.warnings),
            "peak_bytes": self.peak_bytes,
            "stopped_early": self.stopped_early,
            "sizes": [asdict(size) for size in self.sizes],
            "removed": [asdict(removal) for removal in self.removed],
            "folded": list(self.folded),
        }

    @classmethod
    def from_json(cls, document: dict[str, Any]) -> "Plan":
        groups = tuple(PlannedGroup.from_json(group) for group in document["groups"])
        return cls(
            document["model"]["name"],
            document["model"]["digest"],
            groups,
            tuple(document["warnings"]),
            document.get("peak_bytes"),
            document.get("stopped_early", False),
            tuple(PlannedSize(**size) for size in document.get("sizes", ())),
            tuple(Removal(**removal) for removal in document.get("removed", ())),
            tuple(document.get("folded", ())),
            document["baseline_us"] if document.get("baseline") == "compiler" else None,
            document.get("device"),
            document.get("graph_hash"),
            {name: tuple(size) if type(size) is list else size for name, size in document.get("dims", {}).items()},
            document.get("options", {}),
            document.get("release"),
        )
