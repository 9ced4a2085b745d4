"""Times changes to one program, each beside the kernels that it would replace, and stores them as pairs."""

from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

from fusecost.graph.dataflow import Group
from fusecost.graph.subgraph import anonymous, extract_group
from fusecost.graph.types import Graph
from fusecost.measure.bench import Jobs
from fusecost.measure.campaign import AnyBench
from fusecost.measure.recording import Recording, named_by_content
from fusecost.measure.tuning import records
from fusecost.readers.graph_json import graph_to_json
from fusecost.search.climbing.timed import Timed
from fusecost.training.dataset import Edit, TimedPair, whole_timing


class Trial(NamedTuple):
    """The kernels that a change touches, each side as one group of the program with its marks."""

    before: Group
    after: Group
    edits: Sequence[Edit]
    runs: float  # of these kernels and their like, in one run of the program


class Trials:
    def __init__(self, graph: Graph, runner: AnyBench, family: str, recording: Recording | None = None) -> None:
        """With no `recording`, the pairs go to this machine's data set in the cache, if that can be written."""
        self._graph, self._runner, self._family, self._recording = graph, runner, family, recording
        self.built = 0  # graphs that were timed

    @cached_property
    def program(self) -> Graph:
        """As the data set has it."""
        return named_by_content(self._graph, self._family)

    def start(self) -> None:
        """So that the runner's start does not count against the first trials."""
        self._runner.target()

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
        keys = [(before, name) for before, graphs in rivals.items() for name in graphs]
        jobs: Jobs = [
            [(keys.index((before, name)), graph_to_json(graph)) for name, graph in graphs.items()]
            for before, graphs in rivals.items()
        ]
        times = self._runner.time(jobs, seconds).times
        self.built += len(times)
        return {keys[job]: time_us for job, time_us in times.items()}

    def _part(self, group: Group) -> Graph:
        return named_by_content(anonymous(extract_group(self._graph, group)), self._family)

    def _store(self, pairs: Sequence[TimedPair]) -> None:
        if self._recording:
            self._recording.add_pairs(pairs)
        else:
            with records.if_possible():
                self._cached.add_pairs(pairs)

    @cached_property
    def _cached(self) -> Recording:
        return records.cached_recording(self._runner.target())
