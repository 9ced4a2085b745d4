"""A data set: a folder of graphs and timings; see docs/training.md."""

import gzip
import zlib
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

from fusecost.graph.dataflow import Group, dataflow_of
from fusecost.graph.types import Graph
from fusecost.readers.loading import read_document
from fusecost.search.legality.loops import loop_through_outside
from fusecost.support.errors import InputError, show
from fusecost.support.json_text import parse_json
from fusecost.targets.recognition import settled
from fusecost.targets.target import Target
from fusecost.training.dropped import (
    COMMUNICATION,
    IMPOSSIBLE_TIME,
    VIEWS_ALONE,
    Dropped,
    Place,
    describe_dropped,
    is_possible,
)
from fusecost.training.profiles.ascend.communication import has_communication
from fusecost.training.references import REFERENCES, slowdowns
from fusecost.training.tables import Table, read_table

VERSION = 1
REFUSALS = "refusals.jsonl"
# All that a data set is read from.
FILES = (
    "target.json",
    "timings.csv",
    "merges.csv",
    REFERENCES,
    REFUSALS,
    "graphs.jsonl",
    "graphs.jsonl.gz",
    "regions.jsonl",
    "regions.jsonl.gz",
)


class Timing(NamedTuple):
    graph: Graph
    group: Group
    time_us: float
    batch: str = ""  # timings of one batch were taken together
    signature: str = ""  # of a kernel from a profile, which is a family by itself

    @property
    def family(self) -> str:
        return self.signature or family(self.graph)


class Merge(NamedTuple):
    left: Timing
    right: Timing
    fused: Timing


class Region(NamedTuple):
    graph: Graph
    whole: Group
    times: dict[Group, float]


def family(graph: Graph) -> str:
    return graph.name.partition(".")[0]


@dataclass(frozen=True)
class Dataset:
    folder: Path
    target: Target
    graphs: dict[str, Graph]
    doubts: Sequence[str] = ()  # about its compiler
    _dropped: Dropped = field(default_factory=Dropped, init=False, compare=False)

    def notes(self) -> list[str]:
        return [*map(describe_dropped, self.dropped), *(f"warning: {doubt}" for doubt in self.doubts)]

    @property
    def dropped(self) -> list[dict[str, Any]]:
        for read in (self.timings, self.merges, self.regions):
            with suppress(InputError):  # which is for the command that needs that file to raise
                read()
        return self._dropped.report()

    def timings(self) -> list[Timing]:
        return list(self._timings)

    def merges(self) -> list[Merge]:
        return list(self._merges)

    def regions(self) -> list[Region]:
        return list(self._regions)

    @cached_property
    def _timings(self) -> list[Timing]:
        table = read_table(self.folder / "timings.csv", ("graph", "nodes", "time_us"), ("batch",))
        batches = table.columns.get("batch", [""] * len(table.lines))
        slowdown = slowdowns(self.folder)
        timings = [
            timing._replace(batch=batch, time_us=timing.time_us / slowdown.get((timing.graph.name, batch), 1))
            for line, timing, batch in zip(table.lines, self._timed(table, "nodes", "time_us"), batches)
            if self._keeps((table.path, line), [timing])
        ]
        if not timings:
            raise InputError(f"{table.path} has no timings that can be used")
        return timings

    @cached_property
    def _merges(self) -> list[Merge]:
        path = self.folder / "merges.csv"
        if not path.exists():
            return []
        table = read_table(path, ("graph", "left", "right", "left_us", "right_us", "fused_us"))
        sides = zip(self._timed(table, "left", "left_us"), self._timed(table, "right", "right_us"))
        merges = [
            Merge(left, right, Timing(left.graph, Group(tuple(sorted({*left.group.nodes, *right.group.nodes}))), fused))
            for (left, right), fused in zip(sides, table.times("fused_us"))
        ]
        return [merge for line, merge in zip(table.lines, merges) if self._keeps((path, line), merge)]

    @cached_property
    def _regions(self) -> list[Region]:
        regions = []
        for place, entry in _json_lines(self.folder, "regions", required=False):
            try:
                graph, whole = self._find(entry["graph"], entry["nodes"])
                times = {self._find(graph.name, g["nodes"])[1]: float(g["time_us"]) for g in entry["groups"]}
                if not all(time > 0 for time in times.values()):
                    raise InputError("every time_us must be positive")
            except InputError as error:
                raise _error(place, str(error)) from None
            except (KeyError, TypeError, ValueError, OverflowError):
                raise _error(place, "a region needs 'graph', 'nodes', and 'groups' with their times") from None
            if self._keeps(place, [Timing(graph, group, time_us) for group, time_us in times.items()]):
                regions.append(Region(graph, whole, times))
        return regions

    def _keeps(self, place: Place, timings: Iterable[Timing]) -> bool:
        """A row goes as a whole if any of its timings must."""
        reason = next(filter(None, map(_reason_to_drop, timings)), None)
        if reason:
            self._dropped.add(place, reason)
        return reason is None

    def _timed(self, table: Table, nodes_column: str, time_column: str) -> list[Timing]:
        timings = []
        for row, time_us in enumerate(table.times(time_column)):
            try:
                graph, group = self._find(table.columns["graph"][row], table.columns[nodes_column][row].split())
            except InputError as error:
                raise table.error(row, str(error)) from None
            timings.append(Timing(graph, group, time_us))
        return timings

    def _find(self, graph_name: str, names: list[str]) -> tuple[Graph, Group]:
        if (graph := self.graphs.get(graph_name)) is None:
            raise InputError(f"the data set has no graph {show(graph_name)}")
        flow = dataflow_of(graph)
        if (unknown := flow.first_unknown(names)) is not None:
            raise InputError(f"graph {show(graph_name)} has no node {show(unknown)}")
        if not names:
            raise InputError("it names no node")
        nodes = flow.named(names)
        group = Group(nodes, marks=frozenset(pair for pair in graph.marks.items() if flow.writer.get(pair[0]) in nodes))
        if group.nodes and (loop := loop_through_outside(flow, group.nodes)):
            raise InputError(f"these nodes cannot have run as one group: {loop.message}")
        return graph, group


def _reason_to_drop(timing: Timing) -> str | None:
    if not timing.group.nodes:
        return VIEWS_ALONE
    if not is_possible(timing.time_us):
        return IMPOSSIBLE_TIME
    if has_communication(timing.graph, timing.group):
        return COMMUNICATION
    return None


def _error(place: Place, problem: str) -> InputError:
    return InputError(f"{place[0]}, line {place[1]}: {problem}")


def read_dataset(folder: Path, codegen: str | None = None) -> Dataset:
    """`codegen` takes the place of a compiler that we do not know."""
    if not (folder / "timings.csv").is_file():
        raise InputError(
            f"{folder} is not a data set (a folder with target.json, graphs.jsonl and timings.csv), nor a profile"
        )
    try:
        target = Target(parse_json((folder / "target.json").read_bytes()))
    except InputError as error:
        raise InputError(f"{folder / 'target.json'}: {error}") from None
    if (version := target.description.get("version", VERSION)) != VERSION:
        raise InputError(f"{folder} has data set version {show(version)}; this release reads {VERSION}")
    graphs: dict[str, Graph] = {}
    for place, document in _json_lines(folder, "graphs", required=True):
        try:
            graph = read_document(document).bind()
        except InputError as error:
            raise _error(place, str(error)) from None
        if graphs.setdefault(graph.name, graph) is not graph:
            raise _error(place, f"a second graph is named {show(graph.name)}")
    target, doubts = settled(Target({"name": folder.resolve().name} | target.description), codegen)
    return Dataset(folder, target, graphs, doubts)


def _json_lines(folder: Path, stem: str, required: bool) -> Iterator[tuple[Place, Any]]:
    paths = [path for path in (folder / f"{stem}.jsonl.gz", folder / f"{stem}.jsonl") if path.exists()]
    if len(paths) > 1 or (required and not paths):
        raise InputError(f"{folder} must hold exactly one of {stem}.jsonl.gz and {stem}.jsonl")
    for path in paths:
        try:
            with (gzip.open if path.suffix == ".gz" else open)(path, "rt", encoding="utf-8-sig") as file:
                lines = [(number, line) for number, line in enumerate(file, start=1) if line.strip()]
        except (gzip.BadGzipFile, EOFError, zlib.error, UnicodeDecodeError) as error:
            raise InputError(f"{path} is damaged, or is not UTF-8: {error}") from None
        for number, line in lines:
            try:
                yield (path, number), parse_json(line)
            except InputError as error:
                raise _error((path, number), str(error)) from None
