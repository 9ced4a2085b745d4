"""The changes that tuning could try next, with what the model predicts of each."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import chain
from math import fsum

from fusecost.features.program import program_of
from fusecost.graph.dataflow import dataflow_of
from fusecost.graph.types import Graph
from fusecost.measure.tuning.belief import Guess
from fusecost.model.cost_model import CostModel
from fusecost.search.cache import EstimateCache
from fusecost.search.changes import Change, MarkedGraph, Structures, structures_of

LEAST_SHARE = 0.005  # of the graph's time; no smaller kernel is looked into, and no smaller gain is sought
MAX_NODES = 600  # of a change's kernels
MAX_PRICED_NODES = 400_000  # over all proposals, which are made for the slowest kernels first


@dataclass
class Proposal:
    """One change, at all the places where the graph repeats it."""

    structures: Structures
    guess: Guess
    before_us: float  # as predicted, for one run at one place
    changes: list[Change] = field(default_factory=list)
    runs: float = 0  # over all the places


class Proposer:
    def __init__(self, graph: Graph, model: CostModel) -> None:
        self._graph, self._flow = graph, dataflow_of(graph)
        self._estimates = EstimateCache(graph, model)

    def kernel_times(self, marked: MarkedGraph) -> list[float]:
        return [estimate.time_us for estimate in self._estimates.estimate(marked.kernels)]

    def proposals(self, marked: MarkedGraph, wanted: Iterable[Change] = ()) -> list[Proposal]:
        """The `wanted` changes, and each that marks a single value otherwise."""
        proposals: dict[Structures, Proposal] = {}
        priced = 0
        for change in chain(wanted, self._single_changes(marked)):
            if len(change.before.nodes) > MAX_NODES or not change.before.writes:
                continue
            structures = structures_of(self._graph, change)
            if structures not in proposals:
                proposals[structures] = self._priced(change, structures)
            proposal = proposals[structures]
            if all(change.kernels.isdisjoint(other.kernels) for other in proposal.changes):
                proposal.changes.append(change)
                proposal.runs += self._flow.runs_of(change.before.nodes)
            if (priced := priced + len(change.before.nodes)) > MAX_PRICED_NODES:
                break
        return list(proposals.values())

    def _single_changes(self, marked: MarkedGraph) -> Iterator[Change]:
        times, program = self.kernel_times(marked), program_of(self._graph)
        alike: dict[int, list[int]] = {}
        for place, structure in enumerate(program.structures(marked.kernels)):
            alike.setdefault(structure, []).append(place)
        totals = [(fsum(times[place] for place in places), places) for places in alike.values()]
        least_us = LEAST_SHARE * fsum(times)
        for total_us, places in sorted(totals, reverse=True):
            if total_us >= least_us:
                yield from (marked.change({tensor: mark}) for tensor, mark in marked.single_marks(places))

    def _priced(self, change: Change, structures: Structures) -> Proposal:
        before, after = self._estimates.estimate([change.before, change.after])
        kind = frozenset(
            (self._flow.ops[self._flow.writer[tensor]].name, mark) for tensor, mark in change.marks.items()
        )
        guess = Guess(before.time_us / after.time_us, kind, structures[0], frozenset(change.marks.items()))
        return Proposal(structures, guess, before.time_us / (self._flow.runs_of(change.before.nodes) or 1))
