"""Asks a scorer once per structure, so that repeated layers are free."""

from collections.abc import Sequence

from fusecost.features.program import program_of
from fusecost.graph.dataflow import Group
from fusecost.graph.types import Graph
from fusecost.model.scorer import Estimate, Scorer

MAX_ENTRIES = 50_000
BATCH = 2048


class EstimateCache:
    def __init__(self, graph: Graph, scorer: Scorer) -> None:
        self._graph, self._scorer, self._program = graph, scorer, program_of(graph)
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
        return estimates
