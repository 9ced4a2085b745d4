"""What the search asks of whatever tells it costs: a model, a service, or something that measures."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple, Protocol, TypeVar

from fusecost.graph.dataflow import Group
from fusecost.graph.types import Graph
from fusecost.model.calibration import GainCurve
from fusecost.model.targets.target import Target
from fusecost.support.diagnostics import Diagnostic
from fusecost.support.errors import InputError

Basis = Literal["measured", "learned", "analytical", "mixed"]
BACKED: tuple[Basis, ...] = ("measured", "learned")  # timings stand behind these

_EXACT = GainCurve(slope=1e9)


class Estimate(NamedTuple):
    time_us: float
    low_us: float
    high_us: float
    basis: Basis
    untimed_ops: tuple[str, ...] = ()  # ops in it that the model has no timings of
    unfamiliar: tuple[str, ...] = ()  # features in which it is far beyond anything timed
    note: Diagnostic | None = None  # why no timings back it

    @property
    def is_backed(self) -> bool:
        """Whether timings stand behind it."""
        return self.basis in BACKED


@dataclass(frozen=True, slots=True)
class ModelInfo:
    name: str
    digest: str
    rules: str  # the rule set that goes with it
    target: Target | None = field(default=None, compare=False, repr=False)  # whose own fusion `amend` starts from
    gain_curve: GainCurve = field(default=_EXACT, compare=False, repr=False)  # how far to trust a difference of times
    has_odds: bool = field(default=False, compare=False, repr=False)  # of changes of marks, beyond that curve
    device_warning: str | None = field(default=None, compare=False, repr=False)  # if it is far from any timed

    @property
    def device(self) -> dict[str, Any] | None:
        """The one that it predicts for, as an answer states it."""
        return self.target.device.to_json() if self.target else None


class Scorer(Protocol):
    @property
    def info(self) -> ModelInfo: ...

    def estimate(self, graph: Graph, groups: Sequence[Group]) -> list[Estimate]:
        """One estimate per group. It must depend only on the group's structure, not on its names or its batch."""
        ...


AnyScorer = TypeVar("AnyScorer", bound=Scorer)


def learned_p_gains(scorer: Scorer, graph: Graph, changes: Iterable[tuple[Group, Group]]) -> list[float]:
    """Empty unless the scorer knows more of a change than its two times, and has a method `p_gains` for that."""
    if scorer.info.has_odds and hasattr(scorer, "p_gains") and (asked := list(changes)):
        return list(scorer.p_gains(graph, asked))
    return []


def on_device(scorer: AnyScorer, device: Mapping[str, Any] | None) -> AnyScorer:
    """A scorer that can predict for other devices has a method `on`."""
    if device is None:
        return scorer
    if not hasattr(scorer, "on"):
        raise InputError(f"{scorer.info.name} cannot predict for another device")
    moved: AnyScorer = scorer.on(device)
    return moved
