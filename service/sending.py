"""Turns a data set's folder into the rows that a service takes."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import Any, NamedTuple

from fusecost.graph.dataflow import dataflow_of
from fusecost.graph.types import Graph
from fusecost.support.errors import InputError
from fusecost.support.json_text import json_digest
from fusecost.support.prose import counted
from fusecost.training.dataset import Dataset, Timing

MOST_ROWS = 5000  # in one request


class Parcel(NamedTuple):
    graph: Graph
    timings: list[dict[str, Any]]
    pairs: list[dict[str, Any]]


class _Ids:
    """Names a row by what was measured, so that sending a data set again adds only the rows that are new."""

    def __init__(self) -> None:
        self._seen = Counter[tuple[Graph, str]]()

    def of(self, graph: Graph, row: dict[str, Any]) -> dict[str, Any]:
        digest = json_digest(row, sort_keys=True)[:32]
        self._seen[graph, digest] += 1
        return row | {"id": f"{digest}.{self._seen[graph, digest]}"}


def parcels(dataset: Dataset) -> list[Parcel]:
    """Each is of one graph. Its pairs are of one batch, as a store takes those of one request to be."""
    timings, pairs, ids = defaultdict[Graph, list[Any]](list), defaultdict[Any, list[Any]](list), _Ids()
    for timing, slowdown in dataset.table_rows:  # a slowdown changes as the data set grows, so no id rests on it
        timings[timing.graph].append(ids.of(timing.graph, _row(timing)) | {"time_us": timing.time_us / slowdown})
    apart: dict[Timing, None] = {}
    for pair in dataset.pairs():
        if pair.is_in_program:
            pairs[pair.program, pair.before.batch].append(ids.of(pair.program, pair.in_its_program()))
        else:
            apart |= dict.fromkeys((pair.before, pair.after))
    for side in apart:
        timings[side.graph].append(ids.of(side.graph, _row(side._replace(batch=""))))
    for graph, group, why in dataset.refusals():
        timings[graph].append(ids.of(graph, {"nodes": dataflow_of(graph).names(group.nodes), "refused": why}))
    if not (timings or pairs):
        raise InputError(f"{dataset.folder} has no rows that can be used")
    of_timings = [Parcel(graph, part, []) for graph, rows in timings.items() for part in _parts(rows)]
    return of_timings + [Parcel(graph, [], part) for (graph, _), rows in pairs.items() for part in _parts(rows)]


def losses(dataset: Dataset) -> Iterator[str]:
    """What a store cannot hold."""
    if apart := sum(not pair.is_in_program for pair in dataset.pairs()):
        yield f"of {counted(apart, 'pair')} whose sides are graphs of their own, only the sides' timings are sent"
    if regions := len(dataset.regions()):
        yield f"a store holds no regions, so it leaves out {counted(regions, 'region')}"


def _row(timing: Timing) -> dict[str, Any]:
    row = {"nodes": dataflow_of(timing.graph).names(timing.group.nodes), "time_us": timing.time_us}
    return row | {"batch": timing.batch} if timing.batch else row


def _parts(rows: list[Any]) -> Iterator[list[Any]]:
    return (rows[start : start + MOST_ROWS] for start in range(0, len(rows), MOST_ROWS))
