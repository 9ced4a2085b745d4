"""Times changes to one program, each beside the kernels that it would replace, and stores them as pairs."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

from fusecost.graph.dataflow import Group
from fusecost.graph.subgraph import anonymous, extract_group
from fusecost.graph.types import Graph
from fusecost.measure.recording import Recording
from fusecost.measure.runner import AnyRunner
from fusecost.measure.tuning import records
from fusecost.readers.graph_json import graph_to_json
from fusecost.search.climbing.timed import Timed
from fusecost.support.json_text import json_digest
from fusecost.training.dataset import TimedPair, whole_timing


class Trial(NamedTuple):
    """The kernels that a change touches, each side as one group of the program with its marks."""

    before: Group
    after: Group
    edits: Sequence[tuple[str, str]]  # each a kind of change, and the tensor in the program that it is made on
    runs: float  # of these kernels and their like, in one run of the program


class Trials:
    def __init__(self, graph: Graph, runner: AnyRunner, family: str, recording: Recording | None = None) -> None:
        """With no `recording`, the pairs go to this machine's data set in the cache, if that can be written."""
        self._graph, self._runner, self._family, self._recording = graph, runner, family, recording
        self.built = 0  # graphs that were timed

    @cached_property
    def program(self) -> Graph:
        """As the data set has it."""
        return self._named(self._graph)

    def start(self) -> None:
        """So that the runner's start does not count against the first trials."""
        self._runner.describe()

    def time(self, trials: Sequence[Trial], seconds: float) -> list[Timed | None]:
        """None for one that cannot be built, or not within the seconds."""
        sides = [(self._part(trial.before), self._part(trial.after)) for trial in trials]
        times = self._times(sides, seconds)
        pairs, results = [], list[Timed | None]()
        for trial, (before, after) in zip(trials, sides):
            before_us, after_us = (times.get((before.name, side.name)) for side in (before, after))
            if before_us and after_us:
                timings = whole_timing(before, before_us), whole_timing(after, after_us)
                pairs.append(TimedPair(*timings, self.program, tuple(trial.edits), trial.runs))
            results.append(Timed(before_us, after_us) if before_us and after_us else None)
        if pairs:
            self._store(pairs)
        return results

    def _times(self, sides: Sequence[tuple[Graph, Graph]], seconds: float) -> dict[tuple[str, str], float]:
        """By the names of a `before` and of a graph timed with it. Changes to the same kernels share their `before`."""
        rivals: dict[str, dict[str, Graph]] = {}
        for before, after in sides:
            rivals.setdefault(before.name, {before.name: before})[after.name] = after
        batch = [
            {(before, name): graph_to_json(graph) for name, graph in graphs.items()}
            for before, graphs in rivals.items()
        ]
        times = {key: answer.time_us for key, answer in self._runner.time(batch, seconds).items() if answer.time_us}
        self.built += len(times)
        return times

    def _part(self, group: Group) -> Graph:
        return self._named(anonymous(extract_group(self._graph, group)))

    def _named(self, graph: Graph) -> Graph:
        """As a data set names it: its family, and then a hash of its content."""
        return replace(graph, name=f"{self._family}.{json_digest(graph_to_json(graph))[:16]}")

    def _store(self, pairs: Sequence[TimedPair]) -> None:
        if self._recording:
            self._recording.add_pairs(pairs)
        else:
            with records.if_possible():
                self._cached.add_pairs(pairs)

    @cached_property
    def _cached(self) -> Recording:
        return records.cached_recording(self._runner.describe().target)
