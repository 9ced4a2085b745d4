"""Sends a data set's folder to a service."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any, NamedTuple

from fusecost.graph.dataflow import dataflow_of
from fusecost.graph.types import Graph
from fusecost.readers.graph_json import graph_to_json
from fusecost.support.json_text import json_digest
from fusecost.training.dataset import Dataset

MOST_ROWS = 5000  # in one request


class Parcel(NamedTuple):
    graph: Graph
    timings: list[dict[str, Any]]
    pairs: list[dict[str, Any]]

    @property
    def id(self) -> str:
        """Of its content, so that sending a data set again adds only the parcels that are new."""
        return json_digest([graph_to_json(self.graph), self.timings, self.pairs], sort_keys=True)


def parcels(dataset: Dataset) -> Iterator[Parcel]:
    """Each has what was timed of one graph in one batch. A later run of `profile` adds to none of those."""
    timings, pairs = defaultdict[Any, list[Any]](list), defaultdict[Any, list[Any]](list)
    in_programs = [pair for pair in dataset.pairs() if pair.is_in_program]
    sides = {side for pair in in_programs for side in (pair.before, pair.after)}
    for pair in in_programs:
        pairs[pair.program, pair.before.batch].append(pair.in_its_program())
    for graph, group, time_us, batch, _ in (timing for timing in dataset.timings() if timing not in sides):
        timings[graph, batch].append({"nodes": dataflow_of(graph).names(group.nodes), "time_us": time_us})
    for graph, group, why in dataset.refusals():
        timings[graph, None].append({"nodes": dataflow_of(graph).names(group.nodes), "refused": why})
    for (graph, _), rows in timings.items():
        yield from (Parcel(graph, part, []) for part in _parts(rows))
    for (graph, _), rows in pairs.items():
        yield from (Parcel(graph, [], part) for part in _parts(rows))


def _parts(rows: list[Any]) -> Iterator[list[Any]]:
    return (rows[start : start + MOST_ROWS] for start in range(0, len(rows), MOST_ROWS))
