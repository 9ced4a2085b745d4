"""Times changes to a program for a model to learn from, whether or not they promise a gain."""

import random
from collections.abc import Iterator, Mapping, Sequence
from math import ceil, log

from fusecost.graph.changes.kinds import Edit
from fusecost.graph.changes.plan import Change, OwnPlan
from fusecost.measure.choosing.chooser import weighted_shuffle
from fusecost.measure.tuning.measured import Effort, Measured, Proposal
from fusecost.measure.tuning.trials import Trials
from fusecost.model.cost_model import CostModel
from fusecost.search.climbing.amend import EVEN_ODDS, amend, starting_plan
from fusecost.search.climbing.climber import FAILED, Climber, Verdict
from fusecost.search.climbing.timed import Structures, Timed, timed_either_way
from fusecost.search.task import Task

LEAST_SHARE = 0.03  # of the program's time, for a kernel to be looked into
LEAST_US, MOST_US = 8, 12_000  # as predicted, of either side
THOROUGH = 16  # from so many changes a round, each two near misses are tried together, and the winners again
USUAL_NODES = 40  # a survey that is not thorough takes fewer changes to larger kernels, which build slowly
RANDOM_SHARE = 0.35  # of a round; the rest is where a gain is likely, or the model's sides differ most
REPEATED_SHARE = 0.05
PATIENCE, LEAST_PATIENCE_SECONDS = 3, 4.0  # times what a batch should take. A few programs build for minutes
_SEARCH_SECONDS = 300


def survey(task: Task, model: CostModel, trials: Trials, most: int, known: Mapping[Structures, Timed]) -> int:
    """Returns how many changes it has timed. Where some are `known`, it adds only those that the model would make."""
    needs, plan = model.target.compiler.timer_needs, starting_plan(task)
    effort = Effort(_SEARCH_SECONDS, LEAST_SHARE, needs.max_bytes, needs.batch_seconds, needs.node_seconds)
    is_thorough, largest = most >= THOROUGH, max([len(kernel.nodes) for kernel in plan.at.values()], default=1)
    most = most if is_thorough else ceil(most * min(USUAL_NODES / largest, 1) ** 0.5)
    cost = Surveyed(plan, model, trials, effort, 0 if known else most)
    cost.timed.update(known)
    for confidence in (task.options.confidence, EVEN_ODDS):
        cost.wanted += _made_by(task, Measured(starting_plan(task), model, trials, effort), confidence)
    cost.wanted += [] if known else cost.proposals(list(_random_bundles(plan, cost, most)))
    made = Climber(plan, cost).run(tries_pairs=is_thorough)
    if is_thorough:
        cost.repeat(made)
    return len(cost.timed) - len(known)


def _made_by(task: Task, cost: Measured, confidence: float) -> list[Proposal]:
    """The changes that the model's own search makes, each to the plan as it then is."""
    made: list[Proposal] = []

    def note(change: Change) -> bool:
        made.extend(cost.proposals([change]))
        return True

    cost.plan.may_make = note
    amend(task, cost.plan, confidence)
    return made


def _random_bundles(plan: OwnPlan, cost: "Surveyed", most: int) -> Iterator[Change]:
    """Several edits to one kernel. A loop may stay slow until the last of its obstacles is gone."""
    places = list(cost.places())[:2]
    for place in cost.random.choices(places, k=max(most // 8, 1)) if places else ():
        share, by_node = cost.random.choice([0.15, 0.3, 0.6]), dict[int, Edit]()
        for edit in filter(cost.looks_at, plan.edits_in(place)):
            if cost.random.random() < share and edit.kind.might_matter(plan, edit):
                by_node.setdefault(edit.node, edit)
        if len(by_node) > 1 and (change := plan.change(list(by_node.values()))):
            yield change


class Surveyed(Measured):
    """Each round times its choice at once, and half as many as the round before."""

    def __init__(self, plan: OwnPlan, model: CostModel, trials: Trials, effort: Effort, most: int) -> None:
        super().__init__(plan, model, trials, effort)
        self.wanted: list[Proposal] = []  # for the next round, beside its own choice
        self.random, self._quota = random.Random(plan.graph.name), most
        self._chosen: dict[Structures, Proposal] = {}

    def judge(self, changes: Sequence[Change]) -> list[Verdict | None]:
        open_ones = self.proposals([change for change in changes if self.recall(change) is None])
        wanted = [each for each in self.wanted if not timed_either_way(self.timed, each.structures)]
        chosen = [*filter(self._is_affordable, wanted), *self.ranked(list(filter(self._is_affordable, open_ones)))]
        batch, self.wanted = {each.structures: each for each in chosen}, []
        if batch:
            self._time_all(list(batch.values()))
            self._chosen |= batch
            self._quota //= 2
        return [self.recall(change) or FAILED for change in changes]

    def ranked(self, proposals: list[Proposal]) -> list[Proposal]:
        shuffled = self.random.sample(proposals, len(proposals))
        blind, others = shuffled[: (count := round(RANDOM_SHARE * self._quota))], shuffled[count:]
        return blind + weighted_shuffle(others, list(map(self._interest, others)), self.random)[: self._quota - count]

    def repeat(self, made: Sequence[Change]) -> None:
        """A winner was chosen for its luck too, so only a second timing tells what it gains."""
        won = [self._chosen.get(each.structures) for each in self.proposals(made)]
        others = [each for each in self._chosen.values() if self.random.random() < REPEATED_SHARE]
        if again := list(dict.fromkeys(filter(None, won + others))):
            self._time_all(again)

    def _time_all(self, batch: list[Proposal]) -> None:
        if self.is_finished:  # or else an earlier batch ran out of time
            takes_turns = self._model.target.compiler.timer_needs.gpus  # with other workers, which may take any time
            least = _SEARCH_SECONDS if takes_turns else LEAST_PATIENCE_SECONDS
            self.time(batch, least + PATIENCE * self.seconds_of(batch))

    def _interest(self, proposal: Proposal) -> float:
        gain = log(self.once_us(proposal.before) / self.once_us(proposal.after))
        return (0.03 + (min(gain, 1) if gain > 0 else min(-gain, 0.3) / 6)) ** 2

    def _is_affordable(self, proposal: Proposal) -> bool:
        times = list(map(self.once_us, (proposal.before, proposal.after)))
        return self.fits(proposal) and LEAST_US <= max(times) <= MOST_US
