"""Adds profiles to a data set, so that training again needs none of their files.

Each row names its profile, so the table alone says what has been added, and one rename adds all of a call or nothing.
"""

import gzip
import hashlib
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from filelock import FileLock

from fusecost.graph.dataflow import Group, dataflow_of
from fusecost.graph.types import Graph
from fusecost.readers.graph_json import graph_to_json
from fusecost.readers.timings.tables import read_table
from fusecost.support.errors import InputError, show
from fusecost.support.files import write_whole
from fusecost.support.json_text import json_digest
from fusecost.support.prose import quoted
from fusecost.training.dataset import (
    COLLECTED,
    GRAPHS,
    TARGET,
    TIMING_COLUMNS,
    TIMINGS,
    VERSION,
    read_lines,
    read_target,
    timed_group,
)
from fusecost.training.frames.writing import csv_lines, json_lines
from fusecost.training.node_tables import nodes_cell
from fusecost.training.profiles import Profiled

_COLUMNS = (*TIMING_COLUMNS, "profile")
_HEADER = csv_lines([_COLUMNS])
_DIGEST_LENGTH = 16
# Names that tools give to the files of every network, and to the folders around those.
_TOOLS_NAMES = re.compile(
    r"model|graph|onnx|trace|profile|kernels|kernel_details|(op_summary|onnxruntime_profile|ge_proto|PROF)(_.*)?"
    r"|ASCEND_PROFILER_OUTPUT|mindstudio_profiler_output|summary|device_\d+"
)


class Added(NamedTuple):
    families: list[str]  # of each new row
    known: int  # rows that were there already
    unstorable: int  # groups that a list of nodes cannot describe


def collect(profiled: Profiled, folder: Path) -> Added:
    if len(devices := sorted({run.device for run in profiled.runs} - {""})) > 1:
        raise InputError(f"the profiles are of different devices, {quoted(devices)}; collect each into its own folder")
    _description(profiled, folder)  # so that a refusal leaves not even a lock
    folder.mkdir(parents=True, exist_ok=True)
    with FileLock(folder / ".lock"):
        description, addition = _description(profiled, folder), _Addition(folder)
        rows = list(addition.rows(profiled))
        if rows:
            # In this order, so that the table never names a graph that is not there.
            write_whole(folder / TARGET, json_lines([description], "the target"))
            if addition.graphs:
                graphs = gzip.compress(json_lines(addition.graphs, "the graphs"), mtime=0)
                write_whole(folder / GRAPHS, _content(folder / GRAPHS) + graphs)
            write_whole(folder / TIMINGS, addition.table + csv_lines(rows))
    return Added([row[0].partition(".")[0] for row in rows], addition.known, addition.unstorable)


def _description(profiled: Profiled, folder: Path) -> dict[str, Any]:
    """The data set's target, once it has these profiles."""
    theirs = {key: value for key, value in profiled.target.description.items() if key != "split"}
    if not folder.exists() or (folder.is_dir() and all(path.name.startswith(".") for path in folder.iterdir())):
        return theirs | {"name": folder.resolve().name, "version": VERSION, COLLECTED: True}
    ours = read_target(folder, folder.name, None)[0].description
    if not ours.get(COLLECTED):
        raise InputError(f"{folder} was not written by `collect`; give a new or an empty folder")
    compared = {"codegen": not profiled.is_compiler_open, "compiler": True, "device": "device" in ours.keys() & theirs}
    for key in (key for key, counts in compared.items() if counts and ours.get(key) != theirs.get(key)):
        before, now = (show(each[key]) if key in each else "not stated" for each in (ours, theirs))
        raise InputError(f"the {key} of {folder} is {before}, and that of these profiles {now}; use another folder")
    return theirs | ours


class _Addition:
    """Finds the rows and the graphs that a data set lacks."""

    def __init__(self, folder: Path) -> None:
        self.table = (_content(folder / TIMINGS) or _HEADER).rstrip(b"\r\n") + b"\n"
        if self.table.splitlines()[0] != _HEADER.strip():
            raise InputError(f"{folder / TIMINGS} no longer has the columns that `collect` writes")
        self.graphs: list[dict[str, Any]] = []
        self.known = self.unstorable = 0
        self._stored: set[tuple[str, ...]] = set()
        if self.table != _HEADER:
            columns = read_table(folder / TIMINGS, _COLUMNS).columns
            self._stored = set(zip(columns["graph"], columns["nodes"], columns["profile"]))
        self._by_digest = {name.rpartition(".")[2]: name for name in read_lines(folder, "graphs", _name_of)}
        self._names: dict[Graph, str] = {}

    def rows(self, profiled: Profiled) -> Iterator[tuple[str, str, float, str]]:
        for run in profiled.runs:
            digest = _file_digest(run.path)
            for graph_file, graph, group, time_us in run.joined:
                if (nodes := _cell_of(graph, group)) is None:
                    self.unstorable += 1
                elif (key := (self._name(graph, graph_file or run.path), nodes, digest)) in self._stored:
                    self.known += 1
                else:
                    self._stored.add(key)
                    yield key[0], nodes, time_us, digest

    def _name(self, graph: Graph, file: Path) -> str:
        """Its network, and a digest by which it is found again, whatever its file is called then."""
        if graph not in self._names:
            document = graph_to_json(graph)
            digest = json_digest(document | {"name": ""}, sort_keys=True)[:_DIGEST_LENGTH]
            if digest not in self._by_digest:
                self._by_digest[digest] = f"{_network_of(file)}.{digest}"
                self.graphs.append(document | {"name": self._by_digest[digest]})
            self._names[graph] = self._by_digest[digest]
        return self._names[graph]


def _network_of(file: Path) -> str:
    """Files of one network differ after the first dot. One between digits, as in `llama-3.1`, is part of the name."""
    names = (re.split(r"(?<!\d)\.|\.(?!\d)", part)[0] for part in reversed(file.resolve().parts[1:]))
    name = next((name for name in names if name and not _TOOLS_NAMES.fullmatch(name)), "network")
    return re.sub(r"[^\w-]", "_", name)


def _cell_of(graph: Graph, group: Group) -> str | None:
    """None for a group that would be read back as another, such as one that computes a node again."""
    flow = dataflow_of(graph)
    names = list(flow.names(group.nodes))
    try:
        read_back = timed_group(graph, names)
    except InputError:
        return None
    if (flow.stores(read_back), read_back.marks) != (flow.stores(group), group.marks):
        return None
    return nodes_cell(names)


def _name_of(_: object, document: Any) -> str:
    if not isinstance(document, Mapping):
        raise InputError("it is not a graph")
    return str(document.get("name"))


def _content(path: Path) -> bytes:
    return path.read_bytes() if path.exists() else b""


def _file_digest(path: Path) -> str:
    """The same for a trace and its gzipped copy."""
    with path.open("rb") as file:
        content = gzip.GzipFile(fileobj=file) if file.peek().startswith(b"\x1f\x8b") else file
        return hashlib.file_digest(content, "sha256").hexdigest()[:_DIGEST_LENGTH]
