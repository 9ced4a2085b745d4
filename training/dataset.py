"""A data set: a table of timings, with its graphs; see docs/training.md."""

import gzip
import re
import zlib
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from statistics import median
from typing import Any, NamedTuple, TypeVar

from fusecost.graph.cycles import cycle_through_outside
from fusecost.graph.dataflow import Group, dataflow_of
from fusecost.graph.types import Graph
from fusecost.model.targets.migration import compiler_of_data_set
from fusecost.model.targets.registry import FOR_UNKNOWN
from fusecost.model.targets.target import Target, assumed_compiler_warning
from fusecost.readers.loading import read_document
from fusecost.readers.source import Dims
from fusecost.readers.timings.communication import has_communication
from fusecost.readers.timings.dropped import (
    COMMUNICATION,
    IMPOSSIBLE_TIME,
    UNPRICED,
    VIEWS_ALONE,
    Dropped,
    Place,
    describe_dropped,
    is_possible,
)
from fusecost.readers.timings.tables import Table, read_table
from fusecost.readers.timings.time_columns import checked_times_us
from fusecost.support.errors import InputError, show
from fusecost.support.json_text import parse_json
from fusecost.training.graph_files import GraphFiles
from fusecost.training.node_tables import node_names, read_node_table, timed_rows
from fusecost.training.references import REFERENCES, slowdowns
from fusecost.training.stored_pairs import SENT_FIELDS, StoredPair, StoredSide, kernels_in, stored_pair

VERSION = 1
TARGET = "target.json"
GRAPHS = "graphs.jsonl.gz"
TIMINGS = "timings.csv"
TIMING_COLUMNS = ("graph", "nodes", "time_us")
MERGES = "merges.csv"
MERGE_COLUMNS = ("graph", "left", "right", "left_us", "right_us", "fused_us")
REFUSALS = "refusals.jsonl"
PAIRS = "pairs.jsonl"
PAIR_VERSION = 2  # in the first, a side could only be a graph of its own
COLLECTED = "collected"  # in the target of a data set that was made from profiles
_COMPRESSIBLE = [f"{stem}.jsonl{end}" for stem in ("graphs", "pairs", "regions") for end in ("", ".gz")]
FILES = (TARGET, TIMINGS, MERGES, REFERENCES, REFUSALS, *_COMPRESSIBLE)  # all that a set is read from

Item = TypeVar("Item")


class Timing(NamedTuple):
    graph: Graph
    group: Group
    time_us: float
    batch: str = ""  # timings of one batch were taken together
    signature: str = ""  # of a kernel from a profile, which is a family by itself

    @property
    def family(self) -> str:
        return self.signature or family(self.graph)


class TimedMerge(NamedTuple):
    left: Timing
    right: Timing
    fused: Timing


class TimedPair(NamedTuple):
    """The kernels that a change to a program touches, before it and after it, timed together."""

    before: Timing
    after: Timing
    program: Graph
    edits: tuple[tuple[str, str], ...]  # each a kind of change, and the tensor in the program that it is made on
    runs: float  # of these kernels and their like, in one run of the program
    noise: float = 0  # how far a second timing might move the speedup, as a share of it

    @property
    def is_in_program(self) -> bool:
        """Whether its sides are kernels of the program, and not graphs of their own."""
        return self.before.graph is self.after.graph is self.program

    def to_json(self) -> dict[str, Any]:
        return {
            "version": PAIR_VERSION,
            "program": self.program.name,
            "edits": self.edits,
            "runs": self.runs,
            "before": self._stored(self.before),
            "after": self._stored(self.after),
            "before_us": round(self.before.time_us, 3),
            "after_us": round(self.after.time_us, 3),
            "noise": round(self.noise, 3),
        }

    def in_its_program(self) -> dict[str, Any]:
        """As a service takes it, beside the program."""
        return {key: value for key, value in self.to_json().items() if key not in ("version", "program")}

    def _stored(self, side: Timing) -> str | dict[str, Any]:
        if not self.is_in_program:
            return side.graph.name
        flow, group = dataflow_of(side.graph), side.group
        return {"nodes": flow.names(group.nodes), "writes": flow.stores(group), "marks": dict(sorted(group.marks))}


class Refused(NamedTuple):
    """A group that the compiler would not build."""

    graph: Graph
    group: Group
    why: str  # in the compiler's words


class Region(NamedTuple):
    graph: Graph
    whole: Group
    times: dict[Group, float]


def family(graph: Graph) -> str:
    return graph.name.partition(".")[0]


def family_name(graph_name: str) -> str:
    """As any table can hold it."""
    return re.sub(r"[^\w-]+", "_", graph_name.partition(".")[0]).strip("-_") or "graph"


@dataclass(frozen=True)
class Dataset:
    folder: Path
    target: Target
    graphs: dict[str, Graph]
    doubts: Sequence[str] = ()  # about its compiler, and what the readers of its graphs had to assume
    table: str = TIMINGS  # a table by another name stands alone: the folder's merges, pairs and regions are not its own
    files: GraphFiles | None = None  # where it has no graphs.jsonl
    is_compiler_open: bool = False  # it states none
    _dropped: Dropped = field(default_factory=Dropped, init=False, compare=False)

    @property
    def is_collected(self) -> bool:
        return bool(self.target.description.get(COLLECTED))

    def notes(self) -> list[str]:
        return [*map(describe_dropped, self.dropped), *(f"warning: {doubt}" for doubt in self.doubts)]

    @property
    def dropped(self) -> list[dict[str, Any]]:
        for read in (self.timings, self.merges, self.pairs, self.regions):
            with suppress(InputError):  # which is for the command that needs that file to raise
                read()
        return self._dropped.report()

    def timings(self) -> list[Timing]:
        """The table's, and then the sides of the pairs. A side that several pairs of one batch share counts once."""
        sides = dict.fromkeys(side for pair in self._pairs for side in (pair.before, pair.after))
        if not (timings := [*self._timings, *sides]):
            raise InputError(f"{self.folder / self.table} has no timings that can be used")
        return timings

    def merges(self) -> list[TimedMerge]:
        return list(self._merges)

    def pairs(self) -> list[TimedPair]:
        return list(self._pairs)

    def regions(self) -> list[Region]:
        return list(self._regions)

    def refusal_records(self) -> list[dict[str, Any]]:
        """As they are stored, with whatever fields they have, but with the Graph itself in `graph`."""

        def read(_: Place, entry: Any) -> dict[str, Any]:
            name = entry.get("graph") if isinstance(entry, dict) else None
            if not isinstance(name, str) or name not in self.graphs:
                raise InputError(f"the data set has no graph {show(name)}")
            return dict(entry, graph=self.graphs[name])

        return read_lines(self.folder, "refusals", read)

    def refusals(self) -> list[Refused]:
        return self._own_lines("refusals", self._refusal)

    @cached_property
    def table_rows(self) -> list[tuple[Timing, float]]:
        """Each as it was measured, with how much slower than usual the machine then ran."""
        if not (self.folder / self.table).exists():  # it has only pairs
            return []
        table = read_node_table(self.folder / self.table)
        if self.files:
            table = timed_rows(table, self._dropped)
        batches = table.columns.get("batch", [""] * len(table.lines))
        slowdown = slowdowns(self.folder) if self.table == TIMINGS else {}
        measured = self._timed(table, "nodes", checked_times_us(table))
        return [
            (timing._replace(batch=batch), slowdown.get((graph_name, batch), 1))
            for line, timing, graph_name, batch in zip(table.lines, measured, _graph_names(table), batches)
            if self._keeps((table.path, line), [timing])
        ]

    @cached_property
    def _timings(self) -> list[Timing]:
        timings = [timing._replace(time_us=timing.time_us / slowdown) for timing, slowdown in self.table_rows]
        return _medians(timings) if self.is_collected else timings

    @cached_property
    def _merges(self) -> list[TimedMerge]:
        path = self.folder / MERGES
        if self.table != TIMINGS or not path.exists():
            return []
        table = read_table(path, MERGE_COLUMNS)
        sides = zip(*(self._timed(table, side, table.times(f"{side}_us")) for side in ("left", "right")))
        merges = [
            TimedMerge(
                left, right, Timing(left.graph, Group(tuple(sorted({*left.group.nodes, *right.group.nodes}))), fused)
            )
            for (left, right), fused in zip(sides, table.times("fused_us"))
        ]
        return [merge for line, merge in zip(table.lines, merges) if self._keeps((path, line), merge)]

    @cached_property
    def _pairs(self) -> list[TimedPair]:
        return self._own_lines("pairs", self._pair)

    @cached_property
    def _regions(self) -> list[Region]:
        return self._own_lines("regions", self._region)

    def _own_lines(self, stem: str, read: Callable[[Place, Any], Item | None]) -> list[Item]:
        return list(filter(None, read_lines(self.folder, stem, read))) if self.table == TIMINGS else []

    def _refusal(self, _: Place, entry: Any) -> Refused:
        try:
            return Refused(*self._find(entry["graph"], entry["nodes"]), str(entry.get("why") or ""))
        except (KeyError, TypeError):
            raise InputError("a refusal needs 'graph', and a list in 'nodes'") from None

    def _pair(self, place: Place, entry: Any) -> TimedPair | None:
        if isinstance(entry, dict) and "marks" in entry and "version" not in entry:
            return None  # a benchmark once kept such notes here, on kernels whose timings are in the table
        if (version := entry.get("version") if isinstance(entry, dict) else None) not in (1, PAIR_VERSION):
            raise InputError(f"this release reads pairs whose 'version' is 1 or {PAIR_VERSION}, not {show(version)}")
        stored = stored_pair(entry)
        program, batch = self._graph(stored.program), stored.batch or f"the pair in line {place[1]}"
        before = self._side(program, stored.before, stored.before_us, batch)
        after = self._side(program, stored.after, stored.after_us, batch)
        pair = _pair_of(stored, program, before, after)
        return pair if self._keeps(place, (before, after)) else None

    def _side(self, program: Graph, stored: str | StoredSide, time_us: float, batch: str) -> Timing:
        if isinstance(stored, str):
            return whole_timing(self._graph(stored), time_us, batch)
        return Timing(program, kernels_in(program, stored), time_us, batch)

    def _region(self, place: Place, entry: Any) -> Region | None:
        try:
            graph, whole = self._find(entry["graph"], entry["nodes"])
            times = {self._find(entry["graph"], g["nodes"])[1]: float(g["time_us"]) for g in entry["groups"]}
        except InputError:
            raise
        except (KeyError, TypeError, ValueError, OverflowError):
            raise InputError("a region needs 'graph', 'nodes', and 'groups' with their times") from None
        if not all(time > 0 for time in times.values()):
            raise InputError("every time_us must be positive")
        timings = [Timing(graph, group, time_us) for group, time_us in times.items()]
        return Region(graph, whole, times) if self._keeps(place, timings) else None

    def _keeps(self, place: Place, timings: Iterable[Timing]) -> bool:
        """A row goes as a whole if any of its timings must."""
        reason = next(filter(None, [reason_to_drop(timing, self.target) for timing in timings]), None)
        if reason:
            self._dropped.add(place, reason)
        return reason is None

    def _timed(self, table: Table, nodes_column: str, times_us: list[float]) -> list[Timing]:
        timings = []
        for row, (graph_name, cell) in enumerate(zip(_graph_names(table), table.columns[nodes_column])):
            try:
                names = node_names(cell, dataflow_of(self._graph(graph_name)))
                graph, group = self._find(graph_name, names)
            except InputError as error:
                raise table.error(row, str(error)) from None
            timings.append(Timing(graph, group, times_us[row]))
        return timings

    def _graph(self, name: str) -> Graph:
        if name in self.graphs:
            return self.graphs[name]
        if self.files is None:
            raise InputError(f"the data set has no graph {show(name)}")
        return self.files.find(str(name))

    def _find(self, graph_name: str, names: list[str]) -> tuple[Graph, Group]:
        graph = self._graph(graph_name)
        return graph, timed_group(graph, names)


def pair_in_program(program: Graph, entry: Any) -> TimedPair:
    """Of what `TimedPair.in_its_program` gives."""
    if not isinstance(entry, dict) or not entry.keys() <= SENT_FIELDS:
        raise InputError(f"a pair is an object with {', '.join(sorted(SENT_FIELDS))}; got {show(entry)}")
    stored = stored_pair(entry | {"program": program.name})
    if isinstance(stored.before, str) or isinstance(stored.after, str):
        raise InputError("each side of a pair must be an object with 'nodes', 'writes' and any 'marks'")
    sides = (stored.before, stored.before_us), (stored.after, stored.after_us)
    return _pair_of(stored, program, *(Timing(program, kernels_in(program, side), time_us) for side, time_us in sides))


def _pair_of(stored: StoredPair, program: Graph, before: Timing, after: Timing) -> TimedPair:
    if before.family != after.family:
        raise InputError(f"both sides must be of one family, not {show(before.family)} and {show(after.family)}")
    for _, tensor in stored.edits:
        if tensor and tensor not in program.tensors:
            raise InputError(f"the program {show(program.name)} has no tensor {show(tensor)}")
    edits = tuple((kind, tensor) for kind, tensor in stored.edits)
    return TimedPair(before, after, program, edits, stored.runs, stored.noise)


def _medians(timings: Iterable[Timing]) -> list[Timing]:
    """A group counts once, however many profiles it ran in."""
    times = defaultdict(list)
    for timing in timings:
        times[timing._replace(time_us=0)].append(timing.time_us)
    return [timing._replace(time_us=median(its)) for timing, its in times.items()]


def timed_group(graph: Graph, names: Sequence[str]) -> Group:
    """Under the marks that its graph was timed with, and whatever a rule set would say. Views alone give no nodes."""
    flow = dataflow_of(graph)
    if (unknown := flow.first_unknown(names)) is not None:
        raise InputError(f"graph {show(graph.name)} has no node {show(unknown)}")
    if not names:
        raise InputError("it names no node")
    group = flow.marked(Group(flow.named(names)), graph.marks)
    if group.nodes and (cycle := cycle_through_outside(flow, group.nodes)):
        raise InputError(f"these nodes cannot run as one group: {cycle.message}")
    return group


def whole_timing(graph: Graph, time_us: float, batch: str = "") -> Timing:
    """Of all of a graph, as one group."""
    flow = dataflow_of(graph)
    whole = Group(tuple(range(len(flow.nodes))))
    return Timing(graph, flow.marked(whole, graph.marks), time_us, batch)


def reason_to_drop(timing: Timing, target: Target) -> str | None:
    if not timing.group.nodes:
        return VIEWS_ALONE
    if not is_possible(timing.time_us):
        return IMPOSSIBLE_TIME
    if has_communication(timing.graph, timing.group):
        return COMMUNICATION
    unpriced = {kind.name for kind in target.compiler.change_kinds if not kind.is_priced}
    if any(mark in unpriced for _, mark in timing.group.marks):
        return UNPRICED
    return None


def _graph_names(table: Table) -> list[str]:
    return table.columns.get("graph", [""] * len(table.lines))


def read_dataset(
    folder: Path, codegen: str | None = None, *, graphs: Sequence[Path] = (), dims: Dims | None = None
) -> Dataset:
    """A folder with timings.csv, or a table by itself. `codegen` takes the place of a compiler that we do not know."""
    table = folder if folder.is_file() else folder / TIMINGS
    if not table.is_file() and not (_json_files(folder, "pairs") and _json_files(folder, "graphs")):
        raise InputError(f"{folder} is not a data set (a folder with {TIMINGS} and its graphs), nor a profile")
    folder = table.parent
    name = folder.resolve().name if table.name == TIMINGS else table.stem
    target, doubts, is_open = read_target(folder, name, codegen)
    if not graphs and _json_files(folder, "graphs"):
        return Dataset(folder, target, _listed_graphs(folder, dims), doubts, table.name, is_compiler_open=is_open)
    files = GraphFiles(folder, graphs, dims or {})
    named = _named_graphs(timed_rows(read_node_table(table), Dropped()), files)
    doubts += [f"{graph.name}: {warning}" for graph in dict.fromkeys(named.values()) for warning in graph.warnings]
    return Dataset(folder, target, named, doubts, table.name, files, is_open)


def read_target(folder: Path, name: str, codegen: str | None) -> tuple[Target, list[str], bool]:
    """With any doubts about its compiler, and whether it states none."""
    path = folder / TARGET
    if not path.exists():  # a file's name is then no hint, whatever words it has
        target = Target({"name": name, "codegen": codegen or FOR_UNKNOWN})
        doubt = f"{show(name)} names no compiler, so {target.compiler.name} is assumed; --codegen chooses"
        return target, [] if codegen else [doubt], True
    try:
        description = parse_json(path.read_bytes())
        Target(description)  # which checks it
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    if (version := description.get("version", VERSION)) != VERSION:
        raise InputError(f"{folder} has data set version {show(version)}; this release reads {VERSION}")
    description = {"name": name} | description
    if "codegen" in description:
        return Target(description), [], False
    guess, unsure = compiler_of_data_set(description)
    target, is_open = Target(description | {"codegen": guess or codegen or FOR_UNKNOWN}), not guess and not unsure
    doubt = "names no compiler" if is_open else unsure or ""
    return target, [assumed_compiler_warning(target, doubt)] if doubt else [], is_open


def _listed_graphs(folder: Path, dims: Dims | None) -> dict[str, Graph]:
    graphs: dict[str, Graph] = {}

    def add(_: Place, document: Any) -> None:
        graph = read_document(document).bind(dims)
        if graphs.setdefault(graph.name, graph) is not graph:
            raise InputError(f"a second graph is named {show(graph.name)}")

    read_lines(folder, "graphs", add)
    return graphs


def _named_graphs(table: Table, files: GraphFiles) -> dict[str, Graph]:
    """By each name that the table has for one."""
    names = _graph_names(table)
    if len(files.given) == 1 and len(set(names)) <= 1:
        return dict.fromkeys(names, files.load(files.given[0]))
    if "graph" not in table.columns:
        raise InputError(f"{table.path} has no column 'graph'; add one, or give its one graph with --graph")
    graphs: dict[str, Graph] = {}
    for row, name in enumerate(names):
        try:
            graphs[name] = graphs.get(name) or files.find(name)
        except InputError as error:
            raise table.error(row, str(error)) from None
    return graphs


def _json_files(folder: Path, stem: str) -> list[Path]:
    return [path for path in (folder / f"{stem}.jsonl.gz", folder / f"{stem}.jsonl") if path.exists()]


def read_lines(folder: Path, stem: str, read: Callable[[Place, Any], Item]) -> list[Item]:
    """What `read` makes of each line of JSON in the file, if that is there. An error gains its place."""
    paths, items = _json_files(folder, stem), []
    if len(paths) > 1:
        raise InputError(f"{folder} must hold exactly one of {stem}.jsonl.gz and {stem}.jsonl")
    for path in paths:
        try:
            with (gzip.open if path.suffix == ".gz" else open)(path, "rt", encoding="utf-8-sig") as file:
                lines = [(number, line) for number, line in enumerate(file, start=1) if line.strip()]
        except (gzip.BadGzipFile, EOFError, zlib.error, UnicodeDecodeError) as error:
            raise InputError(f"{path} is damaged, or is not UTF-8: {error}") from None
        for number, line in lines:
            try:
                items.append(read((path, number), parse_json(line)))
            except InputError as error:
                raise InputError(f"{path}, line {number}: {error}") from None
    return items
