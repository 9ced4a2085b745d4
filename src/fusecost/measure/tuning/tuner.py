"""Tuning as a backend uses it: recall a graph's result, or else search, and confirm the finalist on the whole graph."""

from collections.abc import Callable, Iterable
from contextlib import closing
from dataclasses import replace
from math import inf
from typing import NamedTuple

from tqdm import tqdm

from fusecost.graph.types import Graph, Marks
from fusecost.measure.runner import Command, Runner
from fusecost.measure.tuning import records
from fusecost.measure.tuning.confirmed import Confirmed
from fusecost.measure.tuning.racing import Comparison
from fusecost.measure.tuning.records import Tuned
from fusecost.measure.tuning.trials import Trials
from fusecost.model.cost_model import CostModel
from fusecost.search.climbing.amend import EVEN_ODDS, amended_plan
from fusecost.search.climbing.climber import Climber
from fusecost.search.options import Options
from fusecost.search.planning import plan
from fusecost.search.task import Task
from fusecost.support.errors import InputError, show
from fusecost.support.host import cpu_name
from fusecost.support.warning import warn_once


class Finalist(NamedTuple):
    marks: Marks
    race: Callable[[], Comparison]  # of the whole program, against the compiler's own plan


class Tuner:
    def __init__(self, model: CostModel, options: Options, seconds: float, threads: int) -> None:
        if isinstance(seconds, bool) or not isinstance(seconds, int | float) or not 0 < seconds < inf:
            raise InputError(f"tuning needs a number of seconds above 0, not {show(seconds)}")
        self._model, self._options, self._seconds, self._threads = model, options, seconds, threads

    def key(self, *program: object) -> str:
        """Given all that tells the program, its compiler and our own code from others."""
        return records.digest_of(program, cpu_name(), self._threads, self._model.info.digest)

    def recall(self, key: str) -> Tuned | None:
        """A search that ran out of a smaller budget does not count."""
        tuned = records.load(key)
        return tuned if tuned and (tuned.seconds is None or tuned.seconds >= self._seconds) else None

    def predicted_us(self, graph: Graph) -> float:
        """Under the model's own plan."""
        return plan(graph, self._model, self._options).time_us

    def search(self, key: str, graph: Graph, given: Marks | None = None) -> Tuned:
        """`given` are marks that have made the graph what it is. The finalist has them too."""
        with records.measuring_alone():
            if tuned := self.recall(key):  # another process was first
                return tuned
            try:
                tuned = self._climb(key, graph)
            except Exception as error:  # nothing of ours may fail a compile
                warn_once("fusecost could not tune a graph, so the compiler's own fusion stands", repr(error))
                return Tuned({}, {}, seconds=0)
            tuned = replace(tuned, finalist={**tuned.finalist, **(given or {})})
            records.save(key, tuned)
            return tuned

    def confirm(self, key: str, tuned: Tuned, race: Callable[[], Comparison]) -> Tuned:
        with records.measuring_alone():
            if (theirs := self.recall(key)) and theirs.is_settled and theirs.finalist == tuned.finalist:
                return theirs
            try:
                tuned = replace(tuned, comparison=race())
            except Exception as error:
                self.give_up(key, tuned, repr(error))
                return tuned
            records.save(key, tuned)
            return tuned

    def choose(self, key: str, tuned: Tuned, finalists: Iterable[Finalist]) -> Tuned:
        """As `confirm`, for the best of several. One that fails to compile or to run ends the list."""
        with records.measuring_alone():
            if (theirs := self.recall(key)) and theirs.comparison:
                return theirs
            records.forget(key)  # a search that found nothing would count as settled, if this were interrupted
            raced: list[tuple[Marks, Comparison]] = []
            try:
                for marks, race in finalists:
                    if marks and marks not in [its for its, _ in raced]:
                        raced.append((marks, race()))
            except Exception as error:
                warn_once("fusecost cannot use a tuned plan, so it keeps the best before it", repr(error))
                tuned = replace(tuned, seconds=self._seconds)
            marks, comparison = max(raced, key=lambda each: (each[1].wins, each[1].speedup), default=({}, None))
            tuned = replace(tuned, finalist=marks, comparison=comparison)
            if tuned.seconds != 0:  # a search that failed is made again
                records.save(key, tuned)
            return tuned

    def give_up(self, key: str, tuned: Tuned, cause: str) -> None:
        """For a finalist that cannot be used. Only a run with a larger budget tries again."""
        warn_once("fusecost cannot use a tuned plan, so the compiler's own fusion stands", cause)
        with records.measuring_alone():
            if not ((theirs := self.recall(key)) and theirs.is_settled):
                records.save(key, replace(tuned, finalist={}, seconds=self._seconds))

    def _climb(self, key: str, graph: Graph) -> Tuned:
        """From the plan that an untuned compile would get."""
        task = Task(graph, self._model, self._options)
        plan, boldest = amended_plan(task, self._options.confidence), amended_plan(task, EVEN_ODDS)
        layout = "{desc} {bar} {n:.0f} of {total:g} s{postfix}"
        with (
            closing(Runner(Command.built_in(self._model.target.compiler, self._threads))) as runner,
            tqdm(desc="fusecost is tuning", total=self._seconds, bar_format=layout, leave=False) as bar,
        ):

            def show_progress(seconds: float, changes: int) -> None:
                bar.n = min(seconds, self._seconds)
                bar.set_postfix_str(f"changes timed: {changes}")

            trials = Trials(graph, runner, family=f"tuned_{key[:8]}")
            cost = Confirmed(plan, self._model, trials, self._seconds, show_progress)
            Climber(plan, cost, hints=[{}, boldest.marks]).run()
        return Tuned(plan.marks, cost.timed, None if cost.is_finished else self._seconds)
