"""Timings, as the cost of a climb. Every change is timed beside the kernels that it would replace, a batch a round."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from math import fsum
from time import monotonic

from fusecost.features.program import program_of
from fusecost.graph.changes.kinds import Edit, MarkKind
from fusecost.graph.changes.plan import Change, OwnPlan
from fusecost.graph.dataflow import Group
from fusecost.measure.tuning.trials import Trial, Trials
from fusecost.model.cost_model import CostModel
from fusecost.search.cache import EstimateCache
from fusecost.search.climbing.climber import FAILED, MAX_KERNEL_WORK, Verdict
from fusecost.search.climbing.timed import Structures, Timed, timed_either_way

LEAST_SPEEDUP = 1.04  # of a change's own kernels, for it to be made; two timings of one can differ by nearly this
LEAST_SHARE = 0.005  # of the graph's time; no smaller kernel is looked into, and no smaller gain is sought
MAX_NODES = 600  # of a change's kernels
MAX_WORK = 400_000  # nodes, over all changes, which are found for the slowest kernels first
BATCHES = 5  # at least, in a budget, so that later ones can learn from the earlier
MAX_BATCH = 8  # changes
# What building a change costs beyond its nodes, counted in nodes; and a first guess of the time that a node takes.
FIXED_NODES, NODE_SECONDS = 20, 0.01
LEAST_PATIENCE_SECONDS, PATIENCE_SHARE = 10.0, 0.4  # of the budget, that one batch may take


@dataclass(eq=False)
class Proposal:
    """One change, at all the places where the graph repeats it."""

    structures: Structures
    before: Group
    after: Group
    edits: tuple[Edit, ...]
    runs: float = 0  # over all the places
    places: set[int] = field(default_factory=set)

    @property
    def effort(self) -> int:
        return len(self.before.nodes) + FIXED_NODES


class Measured:
    def __init__(
        self,
        plan: OwnPlan,
        model: CostModel,
        trials: Trials,
        seconds: float,
        on_progress: Callable[[float, int], object] = lambda seconds, changes: None,
    ) -> None:
        """The model only says which kernels are too fast to matter. `on_progress` hears what has been spent."""
        self.plan, self.estimates = plan, EstimateCache(plan.graph, model)
        self._trials, self._seconds, self._on_progress = trials, seconds, on_progress
        self.timed: dict[Structures, Timed] = {}
        self.is_finished = True  # no change that was worth trying has gone untimed for lack of time
        self._failed: set[Structures] = set()
        self._sides: dict[Change, tuple[Structures, Group, Group]] = {}
        self._node_seconds = NODE_SECONDS
        self._start: float | None = None

    def places(self) -> Iterator[int]:
        kernels, alike, work = self.plan.at, dict[int, list[int]](), 0
        times = dict(zip(kernels, self.estimates.times(list(kernels.values())).tolist()))
        for place, structure in zip(kernels, program_of(self.plan.graph).structures(list(kernels.values()))):
            alike.setdefault(structure, []).append(place)
        totals = [(fsum(times[place] for place in places), places) for places in alike.values()]
        for total_us, places in sorted(totals, reverse=True):
            if total_us >= self.least_gain_us and work <= MAX_WORK and len(kernels[places[0]].nodes) <= MAX_NODES:
                work += len(places) * min(len(kernels[places[0]].nodes) ** 2, MAX_KERNEL_WORK)
                yield from places

    @cached_property
    def least_gain_us(self) -> float:
        return LEAST_SHARE * fsum(self.estimates.times(list(self.plan.at.values())))

    def looks_at(self, edit: Edit) -> bool:
        """A timer builds a change's kernels as one graph, so only marks can tell its two sides apart."""
        return isinstance(edit.kind, MarkKind)

    def is_spent(self) -> bool:
        return False  # what is known already can still be used, and what is left shows that the search is unfinished

    def recall(self, change: Change) -> Verdict | None:
        structures, before, _ = self._sides_of(change)
        if timed := timed_either_way(self.timed, structures):
            gain_us = (timed.before_us - timed.after_us) * self.plan.flow.runs_of(before.nodes)
            return Verdict(gain_us, wins=timed.speedup >= LEAST_SPEEDUP)
        return FAILED if structures in self._failed or len(before.nodes) > MAX_NODES or not before.writes else None

    def judge(self, changes: Sequence[Change]) -> list[Verdict | None]:
        if any(known := list(map(self.recall, changes))) or not (ranked := self.ranked(self.proposals(changes))):
            return known
        if self._start is None:
            self._trials.start()
            self._start = monotonic()
        if (left := self._seconds - (monotonic() - self._start)) <= 0:
            self.is_finished = False
            return known
        patience = max(LEAST_PATIENCE_SECONDS, PATIENCE_SHARE * self._seconds)
        self._time(self._batch(ranked, min(left, self._seconds / BATCHES)), min(left, patience))
        self._on_progress(monotonic() - self._start, len(self.timed))
        return list(map(self.recall, changes))

    def proposals(self, changes: Sequence[Change]) -> list[Proposal]:
        found: dict[Structures, Proposal] = {}
        for change in changes:
            sides = self._sides_of(change)
            proposal = found.setdefault(sides[0], Proposal(*sides, change.edits))
            if proposal.places.isdisjoint(change.places):
                proposal.places |= change.places
                proposal.runs += self.plan.flow.runs_of(sides[1].nodes)
        return list(found.values())

    def ranked(self, proposals: list[Proposal]) -> list[Proposal]:
        """Those that are worth trying, the best first."""
        return proposals

    def learn(self, proposal: Proposal, timed: Timed) -> None:
        self.timed[proposal.structures] = timed

    def trial(self, proposal: Proposal) -> Trial:
        edits = [(edit.name, edit.kind.tensor_of(self.plan, edit.node) or "") for edit in proposal.edits]
        return Trial(proposal.before, proposal.after, edits, proposal.runs)

    def _sides_of(self, change: Change) -> tuple[Structures, Group, Group]:
        if change not in self._sides:
            sides = self.plan.sides(change)
            before, after = program_of(self.plan.graph).structures(sides)
            self._sides[change] = (before, after), *sides
        return self._sides[change]

    def _batch(self, ranked: list[Proposal], seconds: float) -> list[Proposal]:
        batch = ranked[:1]
        for proposal in ranked[1:MAX_BATCH]:
            if _effort([*batch, proposal]) * self._node_seconds <= seconds:
                batch.append(proposal)
        return batch

    def _time(self, batch: list[Proposal], seconds: float) -> None:
        start = monotonic()
        for proposal, timed in zip(batch, self._trials.time(list(map(self.trial, batch)), seconds)):
            if timed is None:
                self._failed.add(proposal.structures)
            else:
                self.learn(proposal, timed)
        took = monotonic() - start
        self.is_finished &= took < seconds
        self._node_seconds = took / _effort(batch)


def _effort(batch: Sequence[Proposal]) -> int:
    """The kernels that several would replace are built once."""
    return sum({structure: each.effort for each in batch for structure in each.structures}.values())
