"""Replays the one search against changes that were timed, to tell how much of the measured gain a model finds.

A search may make only the changes that were recorded. It decides by a model, or by each change's first timing, and is
then paid by the later ones, if there are any, so that luck in a timing is no gain.
"""

from collections.abc import Sequence
from math import exp, fsum, log
from statistics import fmean, median
from typing import Any, NamedTuple

from fusecost.graph.changes.kinds import Edit
from fusecost.graph.changes.plan import Change, OwnPlan
from fusecost.graph.types import Marks
from fusecost.model.scorer import Scorer
from fusecost.search.cache import weight_of
from fusecost.search.climbing.amend import amended_plan, starting_plan
from fusecost.search.climbing.climber import FAILED, Climber, Verdict
from fusecost.search.climbing.timed import Timed
from fusecost.search.options import Options
from fusecost.search.task import Task
from fusecost.training.recorded import Recorded

CLEAR_LOSS = 0.9


class Outcome(NamedTuple):
    """Of one search of one program."""

    made: list[Timed]
    unrecorded: int = 0  # changes that it would have made, but may not

    def log_speedup(self, own_us: float) -> float:
        """Changes were timed at different moments, so their savings may add up to more than is possible."""
        saved_us = fsum(each.before_us - each.after_us for each in self.made)
        at_most = fsum(log(max(each.speedup, 1)) for each in self.made)
        return min(-log(max(1 - saved_us / own_us, 1e-9)), at_most)


class Replay:
    def __init__(self, programs: Sequence[Recorded], scorer: Scorer) -> None:
        """`scorer` says what a search starts from, and what the kernels take that no change was timed on."""
        tasks = [Task(each.graph, scorer, Options()) for each in programs]
        self.programs, self.own_us = programs, list(map(_own_us, programs, tasks))
        self.by_timings = [_by_timings(each, starting_plan(task), []) for each, task in zip(programs, tasks)]
        hinted = [_by_timings(each, starting_plan(task), _bundles(each)) for each, task in zip(programs, tasks)]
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
            "changes": len(made),
            "changes_losing": fmean(each.speedup < CLEAR_LOSS for each in made) if made else None,
            "unrecorded": sum(outcome.unrecorded for outcome in outcomes),
        }

    def noise(self) -> float | None:
        """The median distance between a change's first speedup and a later one, as a share of it."""
        repeats = [
            (each.first[key], again) for each in self.programs for key in each.later for again in each.later[key]
        ]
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
        timed = self._recorded.as_first_timed(self._plan, change)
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
        if timed := self._recorded.as_timed_again(self._plan, change):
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


def _own_us(recorded: Recorded, task: Task) -> float:
    """Each of the compiler's own kernels as predicted, and then corrected by the timings that it was part of."""
    own, estimates, errors = list(starting_plan(task).at.values()), task.caches[-1], dict[int, list[float]]()
    timed = [pair.before for pair in recorded.pairs if not pair.before.group.marks]
    for timing, predicted_us in zip(timed, estimates.times([timing.group for timing in timed]).tolist()):
        error = timing.time_us * weight_of(task.flow.runs_of(timing.group.nodes)) / predicted_us
        for node in timing.group.nodes:
            errors.setdefault(node, []).append(error)
    return fsum(
        time_us * median(errors.get(kernel.nodes[-1], [1])) for kernel, time_us in zip(own, estimates.times(own))
    )
