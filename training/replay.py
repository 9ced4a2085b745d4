"""Replays the one search against changes that were timed, to tell how much of the measured gain a model finds.

A search may make only the changes that were recorded. It decides by a model, or by each change's first timing, and is
then paid by the later ones, if there are any, so that luck in a timing is no gain.
"""

from collections.abc import Iterable, Sequence
from math import exp, fsum, log
from statistics import fmean, median
from typing import Any, NamedTuple

from fusecost.features.program import program_of
from fusecost.graph.changes.kinds import Edit
from fusecost.graph.changes.plan import Change, OwnPlan
from fusecost.graph.dataflow import Group
from fusecost.graph.types import Graph, Marks
from fusecost.model.scorer import Scorer
from fusecost.search.cache import weight_of
from fusecost.search.climbing.amend import amended_plan, starting_plan
from fusecost.search.climbing.climber import FAILED, Climber, Verdict
from fusecost.search.climbing.timed import Structures, Timed, timed_either_way
from fusecost.search.options import Options
from fusecost.search.task import Task
from fusecost.training.dataset import TimedPair

CLEAR_LOSS = 0.9


class Recorded(NamedTuple):
    """A program, with the timings of changes to it."""

    graph: Graph
    first: dict[Structures, Timed]
    later: dict[Structures, list[Timed]]
    pairs: list[TimedPair]

    @classmethod
    def of(cls, graph: Graph, pairs: list[TimedPair]) -> "Recorded":
        recorded = cls(graph, {}, {}, pairs)
        for pair in pairs:
            key = recorded.structures(pair.before.group, pair.after.group)
            timed = Timed(pair.before.time_us, pair.after.time_us, pair.noise)
            if recorded.first.setdefault(key, timed) is not timed:
                recorded.later.setdefault(key, []).append(timed)
        return recorded

    def structures(self, *sides: Group) -> Structures:
        before, after = program_of(self.graph).structures(sides)
        return (before,), (after,)

    def decided(self, plan: OwnPlan, change: Change) -> Timed | None:
        """Over one run of the program."""
        return self._timed(plan, change, self.first)

    def paid(self, plan: OwnPlan, change: Change) -> Timed | None:
        means = {key: Timed(*map(fmean, zip(*timings))) for key, timings in self.later.items()}
        return self._timed(plan, change, means) or self.decided(plan, change)

    def _timed(self, plan: OwnPlan, change: Change, timings: dict[Structures, Timed]) -> Timed | None:
        sides = plan.sides(change)
        if not (sides[0].writes and (timed := timed_either_way(timings, self.structures(*sides)))):
            return None
        runs = weight_of(plan.flow.runs_of(sides[0].nodes))
        return Timed(timed.before_us * runs, timed.after_us * runs, timed.noise)


class Outcome(NamedTuple):
    """Of one search of one program."""

    made: list[Timed]
    unrecorded: int = 0  # changes that it would have made, but may not

    def log_speedup(self, own_us: float) -> float:
        """Changes were timed at different moments, so their savings may add up to more than is possible."""
        saved_us = fsum(each.before_us - each.after_us for each in self.made)
        at_most = fsum(log(max(each.speedup, 1)) for each in self.made)
        return min(-log(max(1 - saved_us / own_us, 1e-9)), at_most)


def recorded_programs(pairs: Iterable[TimedPair]) -> list[Recorded]:
    """Only a pair whose sides are kernels of its program can be found again in a search."""
    found: dict[Graph, list[TimedPair]] = {}
    for pair in pairs:
        if pair.before.graph is pair.after.graph is pair.program:
            found.setdefault(pair.program, []).append(pair)
    return [Recorded.of(program, its) for program, its in found.items()]


class Replay:
    """What does not depend on a model is worked out once. `scorer` only says whose own plan a search starts from."""

    def __init__(self, programs: Sequence[Recorded], scorer: Scorer) -> None:
        tasks = [Task(each.graph, scorer, Options()) for each in programs]
        timed = [(each, task, us) for each, task in zip(programs, tasks) if (us := _own_us(each, starting_plan(task)))]
        self.programs, self.own_us = [each for each, _, _ in timed], [us for *_, us in timed]
        self.by_timings = [_by_timings(each, starting_plan(task), []) for each, task, _ in timed]
        hinted = [_by_timings(each, starting_plan(task), _bundles(each)) for each, task, _ in timed]
        self.best = list(map(max, self.log_speedups(self.by_timings), self.log_speedups(hinted)))

    def outcomes(self, scorer: Scorer, confidence: float = Options.confidence) -> list[Outcome]:
        return [_by_model(each, Task(each.graph, scorer, Options()), confidence) for each in self.programs]

    def log_speedups(self, outcomes: Sequence[Outcome]) -> list[float]:
        return [outcome.log_speedup(own_us) for outcome, own_us in zip(outcomes, self.own_us)]

    def scores(self, outcomes: Sequence[Outcome]) -> dict[str, Any]:
        gains, made = self.log_speedups(outcomes), [each for outcome in outcomes for each in outcome.made]
        return {
            "captured": fsum(gains) / fsum(self.best) if fsum(self.best) > 0 else None,
            "speedup": exp(fmean(gains)),
            "worst": exp(min(gains)),
            "programs_losing": fmean(exp(gain) < CLEAR_LOSS for gain in gains),
            "changes": len(made),
            "changes_losing": fmean(each.speedup < CLEAR_LOSS for each in made) if made else None,
            "unrecorded": sum(outcome.unrecorded for outcome in outcomes),
        }

    def noise(self) -> float | None:
        """The median distance between a change's first speedup and a later one, as a share of it."""
        repeats = [(each.first[key], again) for each in self.programs for key in each.later for again in each.later[key]]
        return median(exp(abs(log(one.speedup / other.speedup))) - 1 for one, other in repeats) if repeats else None


class _TrueCost:
    def __init__(self, recorded: Recorded, plan: OwnPlan) -> None:
        self._recorded, self._plan = recorded, plan

    def places(self) -> list[int]:
        return list(self._plan.at)

    def looks_at(self, edit: Edit) -> bool:
        return True

    def is_spent(self) -> bool:
        return False

    def recall(self, change: Change) -> Verdict:
        timed = self._recorded.decided(self._plan, change)
        return Verdict(timed.before_us - timed.after_us, timed.wins) if timed else FAILED

    def judge(self, changes: Sequence[Change]) -> list[Verdict | None]:
        return list(map(self.recall, changes))


class _Ledger:
    """Holds a plan to the recorded changes, and notes what each that it makes has gained."""

    def __init__(self, recorded: Recorded, plan: OwnPlan) -> None:
        self._recorded, self._plan = recorded, plan
        self.made: list[Timed] = []
        self.refused: set[frozenset[int]] = set()  # by their kernels, of which a search tries one change after another
        plan.may_make = self._may_make

    def _may_make(self, change: Change) -> bool:
        if timed := self._recorded.paid(self._plan, change):
            self.made.append(timed)
        else:
            self.refused.add(change.places)
        return timed is not None


def _by_timings(recorded: Recorded, plan: OwnPlan, hints: Sequence[Marks]) -> Outcome:
    ledger = _Ledger(recorded, plan)
    Climber(plan, _TrueCost(recorded, plan), hints).run()
    return Outcome(ledger.made)


def _by_model(recorded: Recorded, task: Task, confidence: float) -> Outcome:
    ledger = _Ledger(recorded, start := starting_plan(task))
    return Outcome(ledger.made if amended_plan(task, confidence, start) is start else [], len(ledger.refused))


def _bundles(recorded: Recorded) -> list[Marks]:
    """The marks after each winning change of several edits, which no search may come upon by itself."""
    winners = [pair for pair in recorded.pairs if len(pair.edits) > 1 and pair.after.time_us < pair.before.time_us]
    return [dict(pair.after.group.marks) for pair in winners]


def _own_us(recorded: Recorded, plan: OwnPlan) -> float:
    """Of those of the compiler's own kernels that any change was timed on, each counted once."""
    found: dict[frozenset[int], list[float]] = {}
    for edit in dict.fromkeys(edit for place in plan.at for edit in plan.edits_in(place)):
        if (change := plan.change([edit])) and (timed := recorded.decided(plan, change)):
            places = change.places | edit.kind.context(plan, change.places)
            found.setdefault(places, []).append(timed.before_us)
    counted, total_us = set[int](), 0.0
    for places, time_us in sorted(((each, median(times)) for each, times in found.items()), key=lambda pair: -pair[1]):
        total_us += time_us * len(places - counted) / len(places)
        counted |= places
    return total_us
