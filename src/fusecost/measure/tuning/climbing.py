"""The measured search. It times the changes that promise most for their cost, and makes those that win."""

from collections.abc import Callable, Sequence
from itertools import chain
from math import fsum
from time import monotonic
from typing import NamedTuple

from fusecost.graph.types import Graph, Mark
from fusecost.measure.tuning.belief import LEAST_SPEEDUP, Belief
from fusecost.measure.tuning.proposals import LEAST_SHARE, Proposal, Proposer
from fusecost.measure.tuning.trials import Trial, Trials
from fusecost.model.cost_model import CostModel
from fusecost.search.changes import MarkedGraph, Marks, Structures, Timed, changed, structures_of

CHECK_WORTH = 0.2  # as a saving, of a change that is timed whatever the model says of it
BATCHES = 5  # at least, in a budget, so that later ones can learn from the earlier
MAX_MOVE_NODES = 64
MAX_BATCH = 8  # changes
# What building a change costs beyond its nodes, counted in nodes; and a first guess of the time that a node takes.
FIXED_NODES, NODE_SECONDS = 20, 0.01
LEAST_PATIENCE_SECONDS, PATIENCE_SHARE = 10.0, 0.4  # of the budget, that one batch may take


class Climbed(NamedTuple):
    marks: Marks
    timed: dict[Structures, Timed]
    is_finished: bool  # nothing was left that is worth trying


class Climb:
    def __init__(self, graph: Graph, model: CostModel, plans: Sequence[Marks], trials: Trials) -> None:
        """It starts from the first of the plans."""
        self._graph, self._target, self._trials = graph, model.target, trials
        self._proposer, self._belief = Proposer(graph, model), Belief()
        self._plans = plans
        self._won: set[str] = set()  # the tensors whose marks a timing has chosen
        self._timed: dict[Structures, Timed] = {}
        self._failed: set[Structures] = set()
        self._left_behind: set[int] = set()  # structures that a change has replaced, so that no climb goes in circles
        self._node_seconds = NODE_SECONDS
        self._was_cut_short = False  # a batch has run out of time
        self._move_to(plans[0])

    def run(self, seconds: float, on_progress: Callable[[float, int], object]) -> Climbed:
        """`on_progress` gets the seconds that are spent, and how many changes have been timed."""
        if self._ranked():
            self._trials.start()
        start, patience = monotonic(), max(LEAST_PATIENCE_SECONDS, PATIENCE_SHARE * seconds)
        while (ranked := self._ranked()) and (left := seconds - (monotonic() - start)) > 0:
            self._try(self._batch(ranked, min(left, seconds / BATCHES)), min(left, patience))
            while self._make_winners():
                pass
            on_progress(monotonic() - start, len(self._timed))
        return Climbed(self._marked.marks, self._timed, is_finished=not ranked and not self._was_cut_short)

    def _move_to(self, marks: Marks, runners_up: Marks | None = None) -> None:
        """`runners_up` have won too, on the same kernels as a better change. They are tried all together."""
        marked = self._marked = MarkedGraph(self._graph, marks, self._target)
        undoings = [each for each in marked.steps_to({}) if self._won.isdisjoint(each.marks)]
        planned = [each for plan in self._plans for each in marked.steps_to(plan) if self._won.isdisjoint(each.marks)]
        # The model may have put a mark in the wrong place, and moving it is two changes, each of which loses.
        moves = (
            marked.change({**undoing.marks, tensor: mark})
            for undoing in undoings
            for tensor, mark in marked.single_marks(undoing.kernels)
            if tensor not in undoing.marks and len(undoing.before.nodes) <= MAX_MOVE_NODES
        )
        checks = [*undoings, *marked.steps_to(changed(marks, runners_up or {}))]
        self._checks = {structures_of(self._graph, change) for change in checks}
        self._proposals = self._proposer.proposals(marked, chain(checks, planned, moves))
        self._least_gain_us = LEAST_SHARE * fsum(self._proposer.kernel_times(self._marked))

    def _ranked(self) -> list[Proposal]:
        """Those not yet tried that are worth it, the best first."""
        tried = self._timed.keys() | self._failed
        waiting = [each for each in self._open() if each.structures not in tried]
        savings = self._belief.expected_savings([each.guess for each in waiting])
        savings = [
            max(saving, CHECK_WORTH * (each.structures in self._checks)) for saving, each in zip(savings, waiting)
        ]
        # Where the kernels have been timed, that is the time that there is to save.
        measured = {before: timed.before_us for (before, _), timed in self._timed.items()}
        gains = [
            (saving * each.runs * measured.get(each.structures[0], each.before_us), each)
            for saving, each in zip(savings, waiting)
        ]
        gains.sort(key=lambda pair: -pair[0] / _cost(pair[1]))
        return [each for gain, each in gains if gain > self._least_gain_us]

    def _open(self) -> list[Proposal]:
        return [each for each in self._proposals if each.structures[1] not in self._left_behind]

    def _batch(self, ranked: list[Proposal], seconds: float) -> list[Proposal]:
        batch = ranked[:1]
        for proposal in ranked[1:MAX_BATCH]:
            if _batch_cost([*batch, proposal]) * self._node_seconds <= seconds:
                batch.append(proposal)
        return batch

    def _try(self, batch: list[Proposal], seconds: float) -> None:
        start = monotonic()
        for proposal, timed in zip(batch, self._trials.time(list(map(trial_of, batch)), seconds)):
            if timed is None:
                self._failed.add(proposal.structures)
            else:
                self._timed[proposal.structures] = timed
                self._belief.observe(proposal.guess, timed.speedup)
        took = monotonic() - start
        self._was_cut_short |= took >= seconds
        self._node_seconds = took / _batch_cost(batch)

    def _make_winners(self) -> bool:
        """The best first, and none on a kernel that a better one has touched. Tells whether there were any."""
        timed = [(self._timed[each.structures], each) for each in self._open() if each.structures in self._timed]
        timed.sort(key=lambda pair: (pair[0].after_us - pair[0].before_us) * pair[1].runs)
        marks, touched, runners_up = self._marked.marks, set[int](), dict[str, Mark]()
        for proposal in [each for times, each in timed if times.speedup >= LEAST_SPEEDUP]:
            for change in proposal.changes:
                if touched.isdisjoint(change.kernels):
                    marks = changed(marks, change.marks)
                    touched |= change.kernels
                    self._won.update(change.marks)
                    self._left_behind.add(proposal.structures[0])
                elif len(change.marks) == 1:
                    runners_up = {**change.marks, **runners_up}
        if touched:
            self._move_to(marks, {name: mark for name, mark in runners_up.items() if name not in self._won})
        return bool(touched)


def trial_of(proposal: Proposal) -> Trial:
    change = proposal.changes[0]
    return Trial(change.before, change.after, [(mark, name) for name, mark in change.marks.items()], proposal.runs)


def _cost(proposal: Proposal) -> int:
    return len(proposal.changes[0].before.nodes) + FIXED_NODES


def _batch_cost(batch: Sequence[Proposal]) -> int:
    """The kernels that several would replace are built once."""
    return sum({structure: _cost(each) for each in batch for structure in each.structures}.values())
