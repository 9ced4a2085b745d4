"""Times changes beside the kernels that they would replace, in the profiler's process."""

import hashlib
import json
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from fusecost.graph.dataflow import Group
from fusecost.graph.subgraph import anonymous, extract_group
from fusecost.graph.types import Graph
from fusecost.measure.bench import Jobs
from fusecost.measure.campaign import AnyBench
from fusecost.measure.tuning.proposals import Proposal
from fusecost.readers.graph_json import graph_to_json
from fusecost.search.changes import Timed


class Trials:
    def __init__(self, graph: Graph, bench: AnyBench, family: str) -> None:
        self._graph, self._bench, self._family = graph, bench, family
        self.target: dict[str, Any] = {}  # of the timings, once the process has started
        self.batches: list[list[tuple[Graph, float]]] = []  # all that was timed

    def start(self) -> None:
        self.target = self._bench.target()

    def time(self, proposals: Sequence[Proposal], seconds: float) -> list[Timed | None]:
        """None for one that cannot be built, or not within the seconds."""
        parts: dict[int, Graph] = {}  # by structure
        rivals: dict[int, list[int]] = {}  # by the structure that they would replace, which comes first
        for proposal in proposals:
            (before, after), change = proposal.structures, proposal.changes[0]
            parts |= {before: self.part(change.before), after: self.part(change.after)}
            rivals.setdefault(before, [before]).append(after)
        pairs = [(before, structure) for before, structures in rivals.items() for structure in structures]
        job_of = {pair: job for job, pair in enumerate(pairs)}
        jobs: Jobs = [
            [(job_of[before, structure], graph_to_json(parts[structure])) for structure in structures]
            for before, structures in rivals.items()
        ]
        times = self._bench.time(jobs, seconds).times
        self.batches.append([(parts[pairs[job][1]], times[job]) for job in job_of.values() if job in times])
        sides = [(job_of[before, before], job_of[before, after]) for before, after in (p.structures for p in proposals)]
        return [Timed(times[old], times[new]) if old in times and new in times else None for old, new in sides]

    def part(self, group: Group) -> Graph:
        """As a data set names it: its family, and then a hash of its content."""
        part = anonymous(extract_group(self._graph, group))
        digest = hashlib.sha256(json.dumps(graph_to_json(part)).encode()).hexdigest()[:16]
        return replace(part, name=f"{self._family}.{digest}")
