"""What the search asks of whatever tells it costs."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple, Protocol

from fusecost.graph.dataflow import Group
from fusecost.graph.types import Graph

Basis = Literal["learned", "analytical", "mixed"]


class Estimate(NamedTuple):
    time_us: float
    low_us: float
    high_us: float
    basis: Basis
    untimed_ops: tuple[str, ...] = ()  # ops in it that the model has no timings of
    unfamiliar: tuple[str, ...] = ()  # features in which it is far beyond anything timed
    note: str | None = None  # why no measurement backs it, where its ops have been timed


@dataclass(frozen=True, slots=True)
class ModelInfo:
    name: str
    digest: str
    rules: str  # the rule set that goes with it


class Scorer(Protocol):
    @property
    def info(self) -> ModelInfo: ...

    def estimate(self, graph: Graph, groups: Sequence[Group]) -> list[Estimate]:
        """One estimate per group. It must depend only on the group's structure, not on its names or its batch."""
        ...
