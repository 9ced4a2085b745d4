"""What a backend is to do with one graph, and on whose word."""

from collections.abc import Sequence
from math import inf
from typing import NamedTuple

from fusecost.graph.types import Graph, Marks
from fusecost.measure.tuning.racing import Comparison
from fusecost.measure.tuning.results import Result
from fusecost.search.climbing.steps import Step, Values, saved_us


class Decision(NamedTuple):
    marks: Marks
    gain_us: float = inf  # infinite for changes that are to be made whatever else they cost
    result: Result | None = None  # None if the model alone has decided
    is_recalled: bool = False
    finalists: Sequence[tuple[Step, ...]] = ()  # that are yet to race as a whole
    needs_race: bool = False
    why: str = ""  # it has no marks

    @classmethod
    def of(
        cls,
        graph: Graph,
        result: Result,
        is_recalled: bool,
        finalists: Sequence[tuple[Step, ...]] = (),
        needs_race: bool = False,
    ) -> "Decision":
        gain_us = inf if result.comparison else saved_us(result.steps)
        marks = Values(graph).marks(result.steps) if result.steps else {}
        return cls(marks, gain_us, result, is_recalled, finalists, needs_race, result.note)

    @property
    def comparison(self) -> Comparison | None:
        return self.result.comparison if self.result else None

    @property
    def is_provisional(self) -> bool:
        """Another run may decide otherwise, so no cache of compiled code should keep it."""
        return self.result is not None and self.result.is_provisional

    def overruled(self, why: str) -> "Decision":
        return self._replace(marks={}, why=why)
