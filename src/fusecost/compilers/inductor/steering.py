"""Applies marks where they are safe. For half precision, that takes Inductor's own schedule to compare with."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import partial
from itertools import count
from typing import Any, TypeVar

from torch import fx

from fusecost.compilers.inductor import aliasing
from fusecost.compilers.inductor.enforcement import apply_marks
from fusecost.compilers.inductor.hazards import keeps_order
from fusecost.compilers.inductor.roundings import Roundings, computes_halves, roundings_of
from fusecost.compilers.inductor.schedules import watch
from fusecost.graph.types import Mark
from fusecost.support.warning import warn_once

Marking = Callable[[fx.Graph], Mapping[str, Mark]]
GraphPass = Callable[[fx.Graph], None]
Compiled = TypeVar("Compiled")

MOST_STARTS = 8  # one for Inductor's own schedule, one for ours, and one for each graph that then loses its marks


class _StartAgain(BaseException):
    """Ends a compile before it builds anything. Inductor would report an Exception as a failure."""


class Steering:
    """For one compile, in which the pass meets a graph and those of its branches and loops, always in one order."""

    def __init__(self, marking: Marking, is_guarded: Callable[[fx.Graph], bool]) -> None:
        """`is_guarded` tells whether each call of a graph can be checked for arguments that share memory."""
        self._marking, self._is_guarded = marking, is_guarded
        self._marks: dict[int, Mapping[str, Mark]] = {}  # by each graph's place in that order
        self._stock: dict[int, Roundings] = {}
        self._awaited: set[int] = set()
        self.refusal = ""  # why a graph has lost its marks, if one has

    def compile(self, compile_with: Callable[[GraphPass], Compiled]) -> Compiled:
        for _ in range(MOST_STARTS):
            with suppress(_StartAgain):
                return compile_with(partial(self._steer, count()))
        raise RuntimeError("no safe marks were found")

    def _steer(self, places: "count[int]", graph: fx.Graph) -> None:
        place = next(places)
        if place not in self._marks:
            self._marks[place] = self._marking(graph)
        if not self._marks[place]:
            return
        overwrites = aliasing.overwrites_an_argument(graph)
        if overwrites and not self._is_guarded(graph):
            self._refuse("it overwrites an argument that may share memory")
            return
        if computes_halves(graph) and place not in self._stock:
            self._awaited.add(place)
            watch(graph, partial(self._note_stock, place))
            return
        if overwrites:
            aliasing.require_guard()
        apply_marks(graph, self._marks[place])
        watch(graph, partial(self._check, place))

    def _note_stock(self, place: int, scheduler: Any) -> None:
        self._stock[place] = roundings_of(scheduler)
        if self._awaited <= self._stock.keys():
            raise _StartAgain

    def _check(self, place: int, scheduler: Any) -> None:
        if refusal := self._refusal(place, scheduler):
            self._refuse(refusal)
            self._marks[place] = {}
            raise _StartAgain

    def _refuse(self, why: str) -> None:
        self.refusal = why
        warn_once(f"fusecost leaves a graph to Inductor, since {why}")

    def _refusal(self, place: int, scheduler: Any) -> str | None:
        if not keeps_order(scheduler):
            return "under marks it would use a buffer on the wrong side of a write"
        if place in self._stock and not roundings_of(scheduler) <= self._stock[place]:
            return "marks could round values that Inductor does not"
        return None
