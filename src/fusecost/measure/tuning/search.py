"""One measured search of a graph, from its compiler's own plan."""

from collections.abc import Callable, Sequence
from contextlib import ExitStack
from functools import cache
from typing import Any, NamedTuple

from fusecost.measure.recording import Recording
from fusecost.measure.runner import AnyRunner
from fusecost.measure.tuning import store
from fusecost.measure.tuning.confirmed import Confirmed
from fusecost.measure.tuning.measured import Effort
from fusecost.measure.tuning.progress import showing_progress
from fusecost.measure.tuning.prospects import Prospects
from fusecost.measure.tuning.results import graph_digest
from fusecost.measure.tuning.sharing import Sharing
from fusecost.measure.tuning.timers import timing_process
from fusecost.measure.tuning.trials import Trials
from fusecost.model.cost_model import CostModel
from fusecost.search.climbing.amend import starting_plan
from fusecost.search.climbing.climber import FAILED, Climber
from fusecost.search.climbing.steps import Step, Values
from fusecost.support.json_text import json_digest
from fusecost.support.user_cache import cache_folder
from fusecost.training.dataset import TimedPair

# Each second one is for a compile with no options.
LEAST_SHARE, BRIEF_LEAST_SHARE = 0.005, 0.015  # of a graph's time, that a trial must promise
BYTES_FACTOR, BRIEF_BYTES_FACTOR = 32, 4  # times the most that `profile` times


class Searched(NamedTuple):
    measured: list[Step]
    untimed: list[Step]  # the model's surest changes that could not be timed, and fit with the others
    is_finished: bool
    is_unclear: bool  # the machine was too busy for most trials to tell
    trials: int  # that were timed or recalled
    built: int


class Search(NamedTuple):
    model: CostModel
    threads: int
    verdicts: store.Verdicts
    values: Values
    is_asked_for: bool  # then it shows its progress, and its timings go to this machine's data set
    sharing: Sharing | None = None

    def brief(self, prospects: Prospects) -> Searched:
        needs = self.model.target.compiler.timer_needs
        seconds, most_bytes = prospects.worth * needs.confirming_seconds, BRIEF_BYTES_FACTOR * needs.max_bytes
        effort = Effort(seconds, BRIEF_LEAST_SHARE, most_bytes, needs.batch_seconds, needs.node_seconds)
        return self._run(prospects, effort)

    def thorough(self, prospects: Prospects, seconds: float) -> Searched:
        needs = self.model.target.compiler.timer_needs
        effort = Effort(seconds, LEAST_SHARE, BYTES_FACTOR * needs.max_bytes, needs.batch_seconds, needs.node_seconds)
        return self._run(prospects, effort)

    def _run(self, prospects: Prospects, effort: Effort) -> Searched:
        graph, plan = prospects.task.graph, starting_plan(prospects.task)
        surest = plan.changes(plan.edits_to(prospects.surest))
        with ExitStack() as stack:
            runner = stack.enter_context(timing_process(self.model.target.compiler, self.threads))
            pairs: list[TimedPair] = []
            keep = _keeping(runner, pairs, self.is_asked_for) if self.is_asked_for or self.sharing else None
            trials = Trials(graph, runner, f"tuned_{graph_digest(graph)[:8]}", keep, self.verdicts)
            shown = [stack.enter_context(showing_progress(graph.name, effort.seconds))] if self.is_asked_for else []
            cost = Confirmed(plan, self.model, trials, effort, *shown)
            list(map(cost.recall, surest))  # which finds their sides, while the plan still has their kernels
            made = Climber(plan, cost, hints=[prospects.surest, prospects.boldest]).run()
            if self.sharing and pairs:  # only now, so that sending disturbs no timing
                target = runner.describe().target
                self.sharing.send_pairs(dataset_name(target), target, pairs)
        measured = [self.values.step(plan, each, cost.timed_of(each) or (), is_measured=True) for each in made]
        has_failed = {change for change in surest if cost.recall(change) is FAILED}
        untimed = [each for each in surest if each in has_failed or not (cost.is_finished or cost.timed_of(each))]
        steps = [self.values.predicted_step(plan, each, cost.estimates) for each in filter(plan.holds, untimed)]
        return Searched(
            measured, steps, cost.is_finished, trials.unclear > len(cost.timed), len(cost.timed), trials.built
        )


def dataset_name(target: dict[str, Any]) -> str:
    """Each compiler, device and count of threads has a data set of its own."""
    machine = json_digest([target.get(key) for key in ("compiler", "device", "threads")])[:8]
    return f"{target['codegen']}-{machine}"


def cached_dataset(target: dict[str, Any]) -> Recording:
    return Recording(cache_folder() / "timings" / dataset_name(target), target)


def _keeping(runner: AnyRunner, kept: list[TimedPair], is_cached: bool) -> Callable[[Sequence[TimedPair]], None]:
    dataset = cache(lambda: cached_dataset(runner.describe().target))

    def keep(pairs: Sequence[TimedPair]) -> None:
        kept.extend(pairs)
        if is_cached:
            with store.if_possible():
                dataset().add_pairs(pairs)

    return keep
