"""Trials on a user's own runner, which is given each kernel of each side as a candidate of its own."""

from collections.abc import Sequence
from dataclasses import replace
from math import inf
from operator import attrgetter
from statistics import fmean
from time import monotonic
from typing import Any

from fusecost.features.program import program_of
from fusecost.graph.changes.kinds import Edit
from fusecost.graph.changes.plan import Change, OwnPlan
from fusecost.graph.dataflow import Group
from fusecost.graph.subgraph import extract_group
from fusecost.measure.choosing.candidates import Candidate
from fusecost.measure.recording import Recording
from fusecost.measure.runner import AnyRunner
from fusecost.measure.tuning.trials import Answers, Trial, Trials
from fusecost.readers.graph_json import graph_to_json
from fusecost.readers.originals import as_written
from fusecost.search.climbing.timed import LEAST_SPEEDUP, Timed
from fusecost.search.task import Task

CLEAR_SPEEDUP, REPEATS = 2.0, 3


class KernelTrials(Trials):
    def __init__(self, task: Task, runner: AnyRunner, recording: Recording, family: str) -> None:
        super().__init__(task.graph, runner)
        self._task, self._recording, self._family_graph = task, recording, replace(task.graph, name=family)
        # A model's rules only guess at what compiles, and the runner knows.
        self._legality = task.legality if task.options.rules else task.legality_without_rules()
        self._is_described = self._has_started = False
        self.times: dict[int, list[float]] = {}  # by structure
        self.refusals: set[int] = set()

    def can_tell(self, edit: Edit) -> bool:
        return True

    def sides(self, plan: OwnPlan, change: Change) -> tuple[tuple[Group, ...], tuple[Group, ...]] | None:
        """A kernel that both sides have is in neither."""
        before, after = map(self._stated, (change.before, change.after))
        old, new = (
            tuple(each for each in its if each not in other) for its, other in ((before, after), (after, before))
        )
        numbers = [number for group in after for number in group.nodes]
        if len(set(numbers)) < len(numbers) and not self._task.options.recompute:
            return None
        return (old, new) if old and new and all(map(self._is_allowed, new)) else None

    def time(self, trials: Sequence[Trial], seconds: float) -> list[Timed | None]:
        """The first is not counted, since the runner starts then. A narrow win may be luck, and must come again."""
        start, is_first = monotonic(), not self._has_started
        found = super().time(trials, inf if is_first else seconds)
        narrow = [at for at, timed in enumerate(found) if timed and LEAST_SPEEDUP <= timed.speedup < CLEAR_SPEEDUP]
        repeats = [Trials.time(self, [trials[at] for at in narrow], seconds) for _ in range(REPEATS)]
        for at, again in zip(narrow, zip(*repeats)):
            found[at] = _pooled(list(filter(None, again)))
        self._has_started = True
        self.uncounted_seconds += (monotonic() - start) * is_first
        return found

    def document(self, group: Group) -> dict[str, Any]:
        return as_written(graph_to_json(extract_group(self.graph, group)), self.graph.original)

    def record(self, timed: Sequence[tuple[Trial, Timed]], answers: Sequence[Answers]) -> None:
        for together in answers:
            for structure, answer in zip(program_of(self.graph).structures(list(together)), together.values()):
                if answer.time_us:
                    self.times.setdefault(structure, []).append(answer.time_us)
                elif answer.refused is not None:
                    self.refusals.add(structure)
        labelled = [(group, answer) for together in answers for group, answer in together.items() if answer.is_label]
        if labelled and not self._is_described:  # a runner says what it is only with its first answer
            self._recording.describe(self.runner.describe().target)
            self._is_described = True
        stored = [(Candidate(self._family_graph, group.nodes, group).standalone, [each]) for group, each in labelled]
        if stored:
            self._recording.add(stored, is_one_batch=self.runner.describe().takes_batches)

    def _stated(self, side: list[Group]) -> list[Group]:
        """In one form, whichever kind of change has made it."""
        groups = [Group(group.nodes, frozenset(self._task.flow.stores(group))) for group in side]
        return sorted(groups, key=attrgetter("nodes"))

    def _is_allowed(self, group: Group) -> bool:
        if not group.writes or program_of(self.graph).structures([group])[0] in self.refusals:
            return False
        return len(group.nodes) == 1 or not (
            self._task.unknown_op_refusal(group.nodes) or self._legality.refusal(group)
        )


def _pooled(repeats: list[Timed]) -> Timed | None:
    """Without the first timing, which was chosen for its luck."""
    if len(repeats) < REPEATS:
        return None
    speedups = [each.speedup for each in repeats]
    before_us, after_us, noise = map(fmean, zip(*repeats))
    return Timed(before_us, after_us, max(noise, max(speedups) - min(speedups)))
