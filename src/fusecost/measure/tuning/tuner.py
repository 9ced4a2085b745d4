"""Tuning as a backend uses it: recall a graph's result, or else search; and race the finalists on the whole graph."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, NamedTuple

from fusecost.graph.types import Graph
from fusecost.measure.tuning import store
from fusecost.measure.tuning.prospects import Prospects
from fusecost.measure.tuning.racing import Comparison
from fusecost.measure.tuning.results import NOTHING_WON, Machine, Result, graph_digest
from fusecost.measure.tuning.sharing import Sharing
from fusecost.model.cost_model import CostModel
from fusecost.search.climbing.amend import is_worth_the_risk
from fusecost.search.climbing.steps import Marked, Step, Values, saved_us
from fusecost.search.options import Options
from fusecost.search.planning import plan
from fusecost.support.warning import warn_once

if TYPE_CHECKING:
    from fusecost.measure.tuning.search import Searched

NOT_WORTH = "nothing was worth a trial"
TOO_SMALL = "what won is too little to risk on a graph that cannot be raced"
BUSY, TAKEN = "the machine was too busy to tell", "another process was measuring"
NOT_TIMED = "its kernels could not be timed"


class Offer(NamedTuple):
    """What a backend has tuning search: its graph, with whatever more it can enforce on it."""

    graph: Graph
    is_raced: Callable[[float], bool] = lambda predicted_us: False  # whether the whole graph will be
    given: tuple[Step, ...] = ()  # they have made the graph what it is, and only a race can confirm them
    can_time: bool = True  # whether a timer can build its kernels


Offers = Callable[[bool], Offer]  # is told whether tuning was asked for
Steps = tuple[Step, ...]


class Tuned(NamedTuple):
    result: Result
    is_recalled: bool
    finalists: Sequence[Steps] = ()  # the likeliest first. The result is not kept until they have raced
    needs_race: bool = False  # or else its steps could stand without one


class Finalist(NamedTuple):
    steps: Steps
    race: Callable[[], Comparison]  # of the whole program, against the compiler's own plan


class _Found(NamedTuple):
    result: Result
    is_raced: bool = False
    needs_race: bool = False
    built: int = 0


class Tuner:
    def __init__(
        self,
        model: CostModel,
        options: Options,
        seconds: float,
        machine: Machine,
        setup: object,
        is_far: bool = False,
        sharing: Sharing | None = None,
    ) -> None:
        """With no `seconds` it only confirms. `setup` is all else that timings depend on.

        On a machine that `is_far` from any that the model knows, nothing stands on the model's word.
        """
        self._model, self._options, self.seconds, self._machine, self._is_far = model, options, seconds, machine, is_far
        self._setup, self._sharing = setup, sharing
        self._results = store.Results(machine, [setup, model.info.digest, options.confidence])

    def tune(self, graph: Graph, offers: Offers | None = None) -> Tuned:
        blank = Result(graph.name, graph_digest(graph), self._machine, seconds=self.seconds)
        if known := self.recall(blank.graph) or self._shared(blank):
            return Tuned(known, is_recalled=True)
        offers = offers or (lambda _: Offer(graph))
        offer = offers(False)
        prospects = Prospects(offer.graph, self._model, self._options)
        if not (offer.can_time and (self.seconds or prospects.worth or offer.given)):
            steps = () if offer.can_time or self._is_far else _surest(prospects, Values(graph))
            note = "" if steps else NOT_WORTH if offer.can_time or not prospects.surest else NOT_TIMED
            self.keep(result := replace(blank, steps=steps, note=note))
            return Tuned(result, is_recalled=False)
        with store.measuring_alone(is_patient=bool(self.seconds)) as is_our_turn:
            if known := self.recall(blank.graph):  # another process was first
                return Tuned(known, is_recalled=True)
            values = Values(graph)
            found = [self._search(blank, values, offer, prospects, 0, is_our_turn)]
            if self.seconds:  # the first is what it would get with no options, so that tuning never does worse
                offer = offers(True)
                prospects = Prospects(offer.graph, self._model, self._options)
                found.insert(0, self._search(blank, values, offer, prospects, self.seconds, is_our_turn))
            # A kernel's trial may mislead, so with `tune` the model's own plan has a race too.
            return self._chosen(found, _surest(prospects, values) if self.seconds and not offer.given else ())

    def recall(self, graph: str) -> Result | None:
        return self._if_enough(self._results.load(graph))

    def _shared(self, blank: Result) -> Result | None:
        """What a like machine has measured, which is then kept here too."""
        if theirs := self._if_enough(self._sharing.result(blank.graph) if self._sharing else None):
            self._results.save(theirs := replace(theirs, function=blank.function))
        return theirs

    def _if_enough(self, result: Result | None) -> Result | None:
        """One that had less time than is asked for now does not count, unless more would have found nothing."""
        if result is None or result.is_provisional:
            return None
        return result if result.seconds >= self.seconds or (result.seconds and result.is_finished) else None

    @property
    def revision(self) -> str:
        return self._results.revision()

    def keep(self, result: Result) -> None:
        self._results.save(result)
        if self._sharing and result.is_worth_sharing:
            self._sharing.send_result(result)

    def predicted_us(self, graph: Graph) -> float:
        """Under the model's own plan."""
        return plan(graph, self._model, self._options).time_us

    def race(self, result: Result, finalists: Sequence[Finalist], needs_race: bool) -> Result:
        """The result, with the steps of the fastest finalist that stands. One that fails to run ends the list."""
        raced: list[tuple[Steps, Comparison]] = []
        unraced = replace(result, steps=()) if needs_race else result
        with store.measuring_alone(is_patient=bool(self.seconds)) as is_our_turn:
            if not is_our_turn:
                return replace(unraced, note=TAKEN, is_provisional=True)
            if (theirs := self.recall(result.graph)) and theirs.comparison:  # another process was first
                return theirs
            try:
                for steps, race in finalists:
                    raced.append((steps, race()))
            except Exception as error:
                warn_once("fusecost could not race a plan", repr(error))
            result = _with_winner(result, raced) if raced else replace(unraced, note="its plan could not be raced")
            self.keep(result)
            return result

    def _search(
        self, blank: Result, values: Values, offer: Offer, prospects: Prospects, seconds: float, is_our_turn: bool
    ) -> _Found:
        from fusecost.measure.tuning.search import Search  # it imports the profiler

        is_raced, searched, note = offer.is_raced(prospects.own_us), None, TAKEN
        if not (seconds or prospects.worth):
            result = replace(blank, steps=offer.given, note="" if offer.given else NOT_WORTH)
            return _Found(result, is_raced, needs_race=True)
        verdicts = store.Verdicts(self._machine, self._setup)
        search = Search(self._model, self._machine.threads, verdicts, values, bool(self.seconds), self._sharing)
        try:
            if is_our_turn:
                searched = search.thorough(prospects, seconds) if seconds else search.brief(prospects)
        except Exception as error:  # nothing of ours may fail a compile
            warn_once("fusecost cannot time kernels, so only the model's surest changes stand", repr(error))
            note = NOT_TIMED
        if searched is None:
            steps = () if self._is_far or offer.given else _surest(prospects, values)
            return _Found(replace(blank, steps=steps, note=note, is_provisional=True))
        return self._found(blank, searched, prospects, offer.given, is_raced)

    def _found(self, blank: Result, searched: "Searched", prospects: Prospects, given: Steps, is_raced: bool) -> _Found:
        steps = (*given, *searched.measured, *(() if self._is_far else searched.untimed))
        note = "" if steps else _why_none(searched)
        needs_race = bool(given) or not is_worth_the_risk(prospects.task, prospects.own_kernels, saved_us(steps))
        if steps and needs_race and not is_raced:
            steps, note = (), TOO_SMALL
        note = BUSY if searched.is_unclear else note
        result = replace(blank, steps=steps, note=note, is_finished=searched.is_finished)
        return _Found(replace(result, is_provisional=searched.is_unclear), is_raced, needs_race, searched.built)

    def _chosen(self, found: list[_Found], predicted: Steps) -> Tuned:
        best = max(found, key=lambda each: saved_us(each.result.steps))
        result = replace(found[0].result, steps=best.result.steps, note=best.result.note)
        plans = [result.steps, *(each.result.steps for each in found), predicted]
        if not (finalists := _distinct(plans) if found[0].is_raced else []):
            self.keep(result)
        is_recalled = not any(each.built for each in found) and any(step.is_measured for step in result.steps)
        return Tuned(result, is_recalled, finalists, best.needs_race)


def _distinct(plans: list[Steps]) -> list[Steps]:
    """Of those with the same marks, the first."""
    by_marks: dict[frozenset[Marked], Steps] = {}
    for steps in filter(None, plans):
        by_marks.setdefault(frozenset(each for step in steps for each in step.marks), steps)
    return list(by_marks.values())


def _why_none(searched: "Searched") -> str:
    if searched.untimed or not (searched.trials or searched.is_finished):
        return NOT_TIMED
    return NOTHING_WON if searched.trials else NOT_WORTH


def _with_winner(result: Result, raced: list[tuple[Steps, Comparison]]) -> Result:
    steps, comparison = max(raced, key=lambda each: (_stands(*each), each[1].speedup))
    if not _stands(steps, comparison):
        note = "its plan lost as a whole" if comparison.same_results else "its results differed"
        return replace(result, steps=(), comparison=comparison, note=note)
    if len(steps) == 1 and not steps[0].before_us:  # only the race has timed it
        steps = (Step(steps[0].marks, comparison.stock_us, comparison.fusecost_us, is_measured=True),)
    return replace(result, steps=steps, comparison=comparison, note="")


def _stands(steps: Steps, comparison: Comparison) -> bool:
    """A gain that its kernels have shown may be too small for a race to show. Then the race must only show no loss."""
    is_backed = all([step.is_measured for step in steps])
    return comparison.wins or (is_backed and comparison.same_results and comparison.speedup >= 1)


def _surest(prospects: Prospects, values: Values) -> Steps:
    return values.predicted_steps(prospects.task, prospects.surest)
