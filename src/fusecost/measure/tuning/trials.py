"""Times changes to one program, each beside the kernels that it would replace."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property, partial
from math import fsum, hypot
from time import monotonic
from typing import Any, NamedTuple

from fusecost.graph.changes.kinds import Edit, MarkKind
from fusecost.graph.changes.plan import Change, OwnPlan
from fusecost.graph.dataflow import Group
from fusecost.graph.subgraph import anonymous, extract_group
from fusecost.graph.types import Graph
from fusecost.measure.protocol import Answer
from fusecost.measure.runner import AnyRunner
from fusecost.measure.tuning.results import graph_digest
from fusecost.measure.tuning.store import Recalled, Verdicts
from fusecost.readers.graph_json import graph_to_json
from fusecost.search.climbing.timed import Timed
from fusecost.support.json_text import json_digest
from fusecost.training.dataset import TimedPair, Timing

Answers = Mapping[Group, Answer]


class Trial(NamedTuple):
    """The kernels that a change touches. Each group of a side is built as a graph of its own."""

    before: tuple[Group, ...]
    after: tuple[Group, ...]
    edits: Sequence[tuple[str, str]]  # each a kind of change, and the tensor in the program that it is made on
    runs: float  # of these kernels and their like, in one run of the program


class Trials:
    """For a compiler that fuses by itself under marks, so that each side of a change is one graph."""

    def __init__(
        self,
        graph: Graph,
        runner: AnyRunner,
        family: str = "",
        keep: Callable[[Sequence[TimedPair]], None] | None = None,
        verdicts: Verdicts | None = None,
    ) -> None:
        """`keep` gets the pairs that are timed. What the `verdicts` know is not timed again."""
        self.graph, self.runner, self._family, self._keep, self._verdicts = graph, runner, family, keep, verdicts
        self._parts: dict[Group, Graph] = {}
        self.built = 0  # graphs that were timed
        self.unclear = 0  # trials that the machine's noise has spoilt
        self.failures = Counter[str]()  # by their causes
        self.uncounted_seconds = 0.0

    @cached_property
    def program(self) -> Graph:
        """As the data set has it."""
        return named(self.graph, self._family)

    def clock(self) -> float:
        """It stands while the runner starts. A recalled trial counts as it once did, so a search repeats itself."""
        return monotonic() - self.uncounted_seconds

    def can_tell(self, edit: Edit) -> bool:
        """Only marks can tell the two sides apart."""
        return isinstance(edit.kind, MarkKind)

    def sides(self, plan: OwnPlan, change: Change) -> tuple[tuple[Group, ...], tuple[Group, ...]] | None:
        """None if the change is not to be tried."""
        before, after = plan.sides(change)
        return ((before,), (after,)) if before.writes else None

    def time(self, trials: Sequence[Trial], seconds: float) -> list[Timed | None]:
        """None for one that cannot be built, or not within the seconds, or whose times tell nothing."""
        known = self._verdicts.known if self._verdicts else {}
        keys = list(map(self._key, trials)) if self._verdicts else list(map(str, range(len(trials))))
        found = {key: known[key] for key in keys if key in known}
        self.uncounted_seconds -= fsum(each.seconds for each in found.values())
        if new := {key: trial for key, trial in zip(keys, trials) if key not in found}:
            found |= (measured := self._measure(new, seconds))
            if self._verdicts:
                self._verdicts.add(measured)
        return [found[key].timed if key in found else None for key in keys]

    def document(self, group: Group) -> dict[str, Any]:
        """As the runner gets it."""
        return graph_to_json(self._part(group))

    def record(self, timed: Sequence[tuple[Trial, Timed]], answers: Sequence[Answers]) -> None:
        """Of one batch. `answers` has those of each set that was timed together."""
        pairs = []
        for trial, times in timed if self._keep else ():
            before, after = map(partial(Timing, self.program), trial.before + trial.after, times)
            pairs.append(TimedPair(before, after, self.program, tuple(trial.edits), trial.runs, times.noise))
        if pairs and self._keep:
            self._keep(pairs)

    def _measure(self, trials: Mapping[str, Trial], seconds: float) -> dict[str, Recalled]:
        start = monotonic()
        self.runner.describe()
        self.uncounted_seconds += monotonic() - start
        start, answers = monotonic(), self._answers(list(trials.values()), seconds)
        each_seconds, measured = (monotonic() - start) / len(trials), {}
        for key, trial in trials.items():
            if (timed := _timed(trial, answers[trial.before])) and timed.is_telling:
                measured[key] = Recalled(timed, each_seconds)
            elif timed:
                self.unclear += 1
        self.record([(trials[key], each.timed) for key, each in measured.items()], list(answers.values()))
        return measured

    def _answers(self, trials: Sequence[Trial], seconds: float) -> dict[tuple[Group, ...], Answers]:
        """By each `before`. The changes to the same kernels share it, and are timed together."""
        rivals: dict[tuple[Group, ...], dict[Group, None]] = {}
        for trial in trials:
            rivals.setdefault(trial.before, {}).update(dict.fromkeys(trial.before + trial.after))
        batch = [{(before, group): self.document(group) for group in groups} for before, groups in rivals.items()]
        answers = self.runner.time(batch, seconds)
        self.built += sum(bool(answer.time_us) for answer in answers.values())
        self.failures.update(answer.failed for answer in answers.values() if answer.failed)
        return {
            before: {group: answers.get((before, group), Answer()) for group in groups}
            for before, groups in rivals.items()
        }

    def _key(self, trial: Trial) -> str:
        parts = map(self._part, trial.before + trial.after)
        return json_digest([(graph_digest(part), sorted(part.marks.items())) for part in parts])[:32]

    def _part(self, group: Group) -> Graph:
        if group not in self._parts:
            self._parts[group] = named(anonymous(extract_group(self.graph, group)), self._family)
        return self._parts[group]


def named(graph: Graph, family: str) -> Graph:
    """As a data set names it: its family, and then a hash of its content."""
    return replace(graph, name=f"{family}.{json_digest(graph_to_json(graph))[:16]}")


def _timed(trial: Trial, answers: Answers) -> Timed | None:
    totals, noises = [], []
    for side in ([answers[group] for group in groups] for groups in (trial.before, trial.after)):
        if not all(answer.time_us for answer in side):
            return None
        totals.append(fsum(answer.time_us or 0 for answer in side))
        noises.append(hypot(*(answer.noise * (answer.time_us or 0) for answer in side)) / totals[-1])
    return Timed(totals[0], totals[1], hypot(*noises))
