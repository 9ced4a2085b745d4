"""Asks a scorer once per structure, so that repeated layers are free."""

from collections.abc import Sequence

from fusecost.features.program import program_of
from fusecost.graph.dataflow import Group, dataflow_of
from fusecost.graph.types import Graph
from fusecost.model.scorer import Estimate, Scorer

MAX_ENTRIES = 50_000
BATCH = 2048
_LEAST_RUNS = 1e-30  # what never runs keeps a time above 0, since times are divided and their logarithms taken


def weight_of(runs: float) -> float:
    return max(runs, _LEAST_RUNS)


class EstimateCache:
    """A scorer estimates one run of a group. Here it is counted as often as its block runs."""

    def __init__(self, graph: Graph, scorer: Scorer) -> None:
        self._graph, self._scorer, self._program = graph, scorer, program_of(graph)
        self._flow = dataflow_of(graph)
        self._known: dict[int, Estimate] = {}
        self.work = 0  # nodes in the groups that the scorer has been asked about

    def estimate(self, groups: Sequence[Group]) -> list[Estimate]:
        estimates: list[Estimate] = []
        for start in range(0, len(groups), BATCH):
            if len(self._known) > MAX_ENTRIES:
                self._known = {}  # not cleared, since another thread may be using it
            batch, known = groups[start : start + BATCH], self._known
            keys = self._program.structures(batch)
            if new := {key: group for key, group in zip(keys, batch) if key not in known}:
                known.update(zip(new, self._scorer.estimate(self._graph, list(new.values())), strict=True))
                self.work += sum([len(group.nodes) for group in new.values()])
            estimates += map(known.__getitem__, keys)
        if self._flow.runs:
            return [_repeated(each, self._flow.runs_of(group.nodes)) for each, group in zip(estimates, groups)]
        return estimates


def _repeated(estimate: Estimate, runs: float) -> Estimate:
    if runs == 1:
        return estimate
    weight, (time_us, low_us, high_us, *rest) = weight_of(runs), estimate
    return Estimate._make((time_us * weight, low_us * weight, high_us * weight, *rest))
