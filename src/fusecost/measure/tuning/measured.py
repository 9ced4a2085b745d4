"""Timings, as the cost of a climb. Every change is timed beside the kernels that it would replace, a batch a round."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from math import fsum, inf
from typing import NamedTuple

from fusecost.features.program import program_of
from fusecost.graph.changes.kinds import Edit
from fusecost.graph.changes.plan import Change, OwnPlan
from fusecost.graph.dataflow import Group
from fusecost.graph.dtypes import ITEM_BYTES
from fusecost.measure.tuning.trials import Trial, Trials
from fusecost.model.cost_model import CostModel
from fusecost.search.cache import EstimateCache, weight_of
from fusecost.search.climbing.climber import FAILED, MAX_KERNEL_WORK, Verdict
from fusecost.search.climbing.timed import Structures, Timed, timed_either_way

WIDE_SPEEDUP, SURE = 2.5, 0.9
MAX_NODES = 600  # of a change's kernels
WORK_PER_SECOND, MAX_WORK = 15_000, 400_000  # nodes, over all changes, which are found for the slowest kernels first
BATCHES = 5  # in a long budget, so that later ones can learn from the earlier
MAX_BATCH = 12  # changes
FIXED_NODES = 20  # what building a graph costs beyond its nodes
CALLS = 10  # that timing a slow kernel makes of it
LEAST_PATIENCE_SECONDS, PATIENCE_SHARE = 10.0, 0.4  # of the budget, that one batch may take


class Effort(NamedTuple):
    """What a search may spend, and first guesses at what its batches take."""

    seconds: float
    least_share: float = 0.005  # of the graph's time; no smaller kernel is looked into, and no smaller gain is sought
    most_bytes: float = inf  # that a change's kernels read and write
    batch_seconds: float = 0.0  # whatever is in it
    node_seconds: float = 0.01
    first_batch: int = MAX_BATCH  # changes. It is small where those guesses may be far off


@dataclass(eq=False)
class Proposal:
    """One change, at all the places where the graph repeats it."""

    structures: Structures
    before: tuple[Group, ...]
    after: tuple[Group, ...]
    edits: tuple[Edit, ...]
    runs: float = 0  # over all the places
    places: set[int] = field(default_factory=set)

    @cached_property
    def builds(self) -> dict[int, int]:
        """By structure, the work of building each of its graphs, counted in nodes."""
        structures = self.structures[0] + self.structures[1]
        return {key: len(group.nodes) + FIXED_NODES for key, group in zip(structures, self.before + self.after)}


class Measured:
    def __init__(
        self,
        plan: OwnPlan,
        model: CostModel,
        trials: Trials,
        effort: Effort,
        on_progress: Callable[[float, int], object] = lambda seconds, changes: None,
    ) -> None:
        """The model says which kernels are too fast to matter. `on_progress` hears what has been spent."""
        self.plan, self.estimates = plan, EstimateCache(plan.graph, model)
        self._model, self._trials, self._effort, self._on_progress = model, trials, effort, on_progress
        self.timed: dict[Structures, Timed] = {}
        self.is_finished = True  # no change that was worth trying has gone untimed for lack of time
        self._failed: set[Structures] = set()
        self._sides: dict[Change, tuple[Structures, tuple[Group, ...], tuple[Group, ...]] | None] = {}
        self._node_seconds = effort.node_seconds
        self._start, self._batches, self._most = trials.clock(), 0, min(effort.first_batch, MAX_BATCH)

    def places(self) -> Iterator[int]:
        kernels, alike, work = self.plan.at, dict[int, list[int]](), 0
        times = dict(zip(kernels, self.estimates.times(list(kernels.values())).tolist()))
        for place, structure in zip(kernels, program_of(self.plan.graph).structures(list(kernels.values()))):
            alike.setdefault(structure, []).append(place)
        totals = [(fsum(times[place] for place in places), places) for places in alike.values()]
        most_work = min(WORK_PER_SECOND * self._effort.seconds, MAX_WORK)
        for total_us, places in sorted(totals, reverse=True):
            if total_us >= self.least_gain_us and work <= most_work and len(kernels[places[0]].nodes) <= MAX_NODES:
                work += len(places) * min(len(kernels[places[0]].nodes) ** 2, MAX_KERNEL_WORK)
                yield from places

    @cached_property
    def least_gain_us(self) -> float:
        return self._effort.least_share * fsum(self.estimates.times(list(self.plan.at.values())))

    def looks_at(self, edit: Edit) -> bool:
        return self._trials.can_tell(edit)

    def is_spent(self) -> bool:
        return False  # what is known already can still be used, and what is left shows that the search is unfinished

    def timed_of(self, change: Change) -> Timed | None:
        """Over one run of the graph."""
        if (sides := self._sides_of(change)) and (timed := timed_either_way(self.timed, sides[0])):
            runs = weight_of(self.plan.flow.runs_of(sides[1][0].nodes))
            return Timed(timed.before_us * runs, timed.after_us * runs, timed.noise)
        return None

    def recall(self, change: Change) -> Verdict | None:
        if timed := self.timed_of(change):
            wins = timed.wins and self._is_credible(change, timed)
            return Verdict(timed.before_us - timed.after_us, wins)
        sides = self._sides_of(change)
        return FAILED if sides is None or sides[0] in self._failed else None

    def judge(self, changes: Sequence[Change]) -> list[Verdict | None]:
        if any(known := list(map(self.recall, changes))) or not (ranked := self.ranked(self.proposals(changes))):
            return known
        seconds, left = self._effort.seconds, self._effort.seconds - self._spent()
        least = 3 * self._effort.batch_seconds  # or most of a batch would be overhead
        room = max(seconds / BATCHES, least)
        if not (batch := self._batch(ranked, min(left, room) if self._batches else min(seconds, room), left)):
            self.is_finished = False
            return known
        self.time(batch, min(max(left, 0) + 2 * room, max(LEAST_PATIENCE_SECONDS, PATIENCE_SHARE * seconds)))
        self._on_progress(self._spent(), len(self.timed))
        return list(map(self.recall, changes))

    def proposals(self, changes: Sequence[Change]) -> list[Proposal]:
        found: dict[Structures, Proposal] = {}
        for change in changes:
            if sides := self._sides_of(change):
                proposal = found.setdefault(sides[0], Proposal(*sides, change.edits))
                if proposal.places.isdisjoint(change.places):
                    proposal.places |= change.places
                    proposal.runs += self.plan.flow.runs_of(sides[1][0].nodes)
        return list(found.values())

    def ranked(self, proposals: list[Proposal]) -> list[Proposal]:
        """Those that are worth trying, the best first."""
        return proposals

    def learn(self, proposal: Proposal, timed: Timed) -> None:
        self.timed[proposal.structures] = timed

    def trial(self, proposal: Proposal) -> Trial:
        edits = [(edit.name, edit.kind.tensor_of(self.plan, edit.node) or "") for edit in proposal.edits]
        return Trial(proposal.before, proposal.after, edits, proposal.runs)

    def once_us(self, side: Sequence[Group]) -> float:
        """As predicted, for one run of it."""
        return fsum(self.estimates.times(side)) / weight_of(self.plan.flow.runs_of(side[0].nodes))

    def _is_credible(self, change: Change, timed: Timed) -> bool:
        """Where the program's kernels are built another way than a trial's, a win must be wide, or the model sure."""
        nodes = [self.plan.flow.nodes[number] for kernel in change.before for number in kernel.nodes]
        if timed.speedup >= WIDE_SPEEDUP or self._model.target.compiler.is_timed_as_run(nodes):
            return True
        before_us, after_us = (fsum(self.estimates.times(side)) for side in (change.before, change.after))
        return self._model.calibration.p_gain(before_us, after_us) >= SURE

    def _spent(self) -> float:
        return self._trials.clock() - self._start

    def _sides_of(self, change: Change) -> tuple[Structures, tuple[Group, ...], tuple[Group, ...]] | None:
        """None for a change that cannot be timed."""
        if change not in self._sides:
            self._sides[change] = None
            if (sides := self._trials.sides(self.plan, change)) and _nodes(sides[0]) <= MAX_NODES:
                before, after = (tuple(program_of(self.plan.graph).structures(side)) for side in sides)
                self._sides[change] = (before, after), *sides
        return self._sides[change]

    def _batch(self, ranked: list[Proposal], seconds: float, left: float) -> list[Proposal]:
        """Its first may take more than the seconds, but not more than is `left`. A search always has one batch."""
        batch: list[Proposal] = []
        for proposal in ranked[: 2 * MAX_BATCH]:
            room = seconds if batch else left if self._batches else max(2 * self._effort.seconds, 1)
            if len(batch) < self._most and self.seconds_of([*batch, proposal]) <= room and self.fits(proposal):
                batch.append(proposal)
        return batch

    def fits(self, proposal: Proposal) -> bool:
        flow, tensors = self.plan.flow, self.plan.graph.tensors
        used = [tensors[name] for group in proposal.after for name in (*flow.loads(group), *flow.stores(group))]
        return fsum(each.numel * ITEM_BYTES[each.dtype] for each in used) <= self._effort.most_bytes

    def seconds_of(self, batch: Sequence[Proposal]) -> float:
        running = CALLS * fsum(self.once_us(each.before) for each in batch) / 1e6
        return self._effort.batch_seconds + _work(batch) * self._node_seconds + running

    def time(self, batch: list[Proposal], seconds: float) -> None:
        start = self._trials.clock()
        found = self._trials.time(list(map(self.trial, batch)), seconds)
        took = self._trials.clock() - start
        is_late = took >= seconds
        for proposal, timed in zip(batch, found):
            if timed is not None:
                self.learn(proposal, timed)
            elif not is_late or proposal is batch[-1]:  # the others may fit into a smaller batch
                self._failed.add(proposal.structures)
        self.is_finished &= not is_late
        self._most = 1 if is_late else min(3 * self._most, MAX_BATCH)
        self._node_seconds = max(took - self._effort.batch_seconds, took / 4) / _work(batch)
        self._batches += 1


def _nodes(side: Sequence[Group]) -> int:
    return sum([len(group.nodes) for group in side])


def _work(batch: Sequence[Proposal]) -> int:
    """The kernels that several would replace are built once."""
    return sum({structure: work for each in batch for structure, work in each.builds.items()}.values())
