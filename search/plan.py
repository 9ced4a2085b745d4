"""A plan: the groups that a graph should run as."""

from dataclasses import dataclass
from math import fsum
from typing import Any

from fusecost.model.scorer import Basis

VERSION = 1


@dataclass(frozen=True, slots=True)
class PlannedGroup:
    nodes: tuple[str, ...]
    time_us: float
    baseline_us: float  # each node alone
    low_us: float
    high_us: float
    basis: Basis
    recomputed: tuple[str, ...] = ()


@dataclass(frozen=True, slots=True)
class Plan:
    model_name: str
    model_digest: str
    groups: tuple[PlannedGroup, ...]  # in an order in which they can run
    warnings: tuple[str, ...]

    @property
    def time_us(self) -> float:
        return fsum(group.time_us for group in self.groups)

    @property
    def baseline_us(self) -> float:
        return fsum(group.baseline_us for group in self.groups)

    def to_json(self) -> dict[str, Any]:
        groups = [
            {name: getattr(group, name) for name in group.__slots__}
            | {"nodes": list(group.nodes), "recomputed": list(group.recomputed)}
            for group in self.groups
        ]
        return {
            "version": VERSION,
            "model": {"name": self.model_name, "digest": self.model_digest},
            "groups": groups,
            "time_us": self.time_us,
            "baseline_us": self.baseline_us,
            "warnings": list(self.warnings),
        }

    @classmethod
    def from_json(cls, document: dict[str, Any]) -> "Plan":
        groups = tuple(
            PlannedGroup(
                **{name: group[name] for name in PlannedGroup.__slots__}
                | {"nodes": tuple(group["nodes"]), "recomputed": tuple(group["recomputed"])}
            )
            for group in document["groups"]
        )
        return cls(document["model"]["name"], document["model"]["digest"], groups, tuple(document["warnings"]))
