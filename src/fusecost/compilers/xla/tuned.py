"""Tunes one JAX function for some arguments. With those at hand, whole programs can race."""

import re
from collections.abc import Callable
from functools import partial
from operator import attrgetter
from typing import Any

from fusecost.compilers.decision import Decision
from fusecost.compilers.planner import Planner
from fusecost.compilers.telling import warn_left
from fusecost.compilers.xla.calls import traced
from fusecost.compilers.xla.changes.whole import WHOLE, every_loop_whole
from fusecost.compilers.xla.given import Given
from fusecost.compilers.xla.hook import Chooser
from fusecost.compilers.xla.library_fusions import LOOP
from fusecost.compilers.xla.names import function_name
from fusecost.compilers.xla.pinned import Decided, Pinned
from fusecost.compilers.xla.versions import contest
from fusecost.graph.types import Graph
from fusecost.measure.tuning.tuner import Finalist, Offer, Steps, Tuner
from fusecost.search.climbing.steps import Marked, Step, Values

_CALLBACK = re.compile(r"custom_call @\w*callback")
_OWN_LOOPS = (Step((Marked(None, "reductions", LOOP),), 0, 0, is_measured=False),)


def tuned_function(tuning: Planner, usual: Planner, function: Any, given: Given) -> Any:
    """The `usual` planner is for other arguments."""
    first = Pinned(usual, function, lambda graph: tuning.decide(graph, lambda _: Offer(graph, lambda _: may_race)))
    may_race = _is_repeatable(first.function, given)
    best = first.compile(given)
    if tuning.tuner and may_race:
        best = _Races(tuning.tuner, usual, function, given).run(first)
    decided = [*best.fusions[:1], *(each for each in best.fusions[1:] if each.decision.marks), *best.whiles]
    is_told = any([tuning.teller.tell(graph, decision) for graph, decision in decided])
    name = function_name(f"jit_{best.function.__name__}")
    if best.refusal:
        tuning.teller.refuse(name, best.refusal)
    elif not is_told and not any([decision.marks for _, decision in decided]):
        warn_left(name, decided[0].decision.why if decided else "it has no kernel to look into")
    return best.function


class _Races:
    """The fusions are settled first, and then the loops. No kernel's timing tells what a whole loop gains."""

    def __init__(self, tuner: Tuner, usual: Planner, function: Any, given: Given) -> None:
        self._tuner, self._usual, self._function, self._given = tuner, usual, function, given

    def run(self, best: Pinned) -> Pinned:
        if best.fusions:
            best = self._settled(best, attrgetter("fusions"), _for_fusions(best), self._version)
        if best.whiles:
            under = partial(self._version, _always(best.fusions[0].decision if best.fusions else Decision({})))
            best = self._settled(best, attrgetter("whiles"), _for_whiles(best.whiles[0]), under)
        return best

    def _version(self, fusions: Chooser, whiles: Chooser | None = None) -> Pinned:
        return Pinned(self._usual, self._function, fusions, whiles).compile(self._given)

    def _settled(
        self,
        first: Pinned,
        decided_in: Callable[[Pinned], list[Decided]],
        finalists: list[Steps],
        compile_under: Callable[[Chooser], Pinned],
    ) -> Pinned:
        graph, decision = decided_in(first)[0]
        if (result := decision.result) is None or result.comparison or not any(finalists):
            return first
        versions = (
            {} if decision.marks else {frozenset[tuple[str, str]](): first}
        )  # page faults may have overruled marks

        def version(steps: Steps) -> Pinned:
            marks = Values(graph).marks(steps)
            if (key := frozenset(marks.items())) not in versions:
                versions[key] = compile_under(_always(Decision(marks)))
            return versions[key]

        # All are compiled before the race takes its turn, since a compile may measure, on a thread of XLA's.
        entrants = [
            Finalist(steps, partial(contest, version(()).function, version(steps).function, self._given))
            for steps in dict.fromkeys(filter(None, finalists))
        ]
        raced = self._tuner.race(result, entrants, decision.needs_race)
        winner = version(raced.steps)
        decided_in(winner)[0] = Decided(graph, Decision.of(graph, raced, is_recalled=False))
        return winner


def _for_fusions(first: Pinned) -> list[Steps]:
    decision = first.fusions[0].decision
    searched = decision.finalists or [decision.result.steps if decision.result else ()]
    return [*searched, *([_OWN_LOOPS] if first.library_use and first.library_use.may_become_loops else [])]


def _for_whiles(decided: Decided) -> list[Steps]:
    graph, decision = decided
    numbers = Values(graph).numbers
    marks = tuple(Marked(numbers[name], "while", WHOLE) for name in every_loop_whole(graph))
    predicted = decision.result.steps if decision.result else ()
    return [predicted] if len(decision.marks) == len(marks) else [predicted, (Step(marks, 0, 0, is_measured=False),)]


def _always(decision: Decision) -> Chooser:
    def choose(_: Graph) -> Decision:
        return decision

    return choose


def _is_repeatable(function: Any, given: Given) -> bool:
    trace = traced(function, given)
    return not (trace.jaxpr.effects or _CALLBACK.search(trace.lower().as_text()))
