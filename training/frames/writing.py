"""Writes DataFrames as a data set's folder."""

import csv
import gzip
import io
import logging
import os
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from fusecost.graph.types import Graph
from fusecost.model.targets.target import Target, assumed_compiler_warning
from fusecost.readers.graph_json import graph_to_json
from fusecost.support.errors import InputError, show
from fusecost.support.files import whole_folder
from fusecost.support.json_text import json_text
from fusecost.training.dataset import (
    GRAPHS,
    MERGE_COLUMNS,
    MERGES,
    PAIR_VERSION,
    PAIRS,
    REFUSALS,
    TARGET,
    TIMING_COLUMNS,
    TIMINGS,
    family,
)
from fusecost.training.frames.cells import Record, graph_in, group_in, is_missing, read_records, text_in, time_in
from fusecost.training.frames.datasets import PAIR_COLUMNS, REGION_COLUMNS, Dataset, node_names


def write_dataset(dataset: Dataset, folder: str | os.PathLike[str]) -> None:
    """As a folder that `train` takes. It appears whole or not at all, and never in the place of other files."""
    if (path := Path(folder)).exists() and (not path.is_dir() or any(path.iterdir())):
        raise InputError(f"{folder} is in the way; write the data set to a new or an empty folder")
    files = _files(dataset)
    with whole_folder(path) as draft:
        for name, content in files.items():
            (draft / name).write_bytes(content)


def _files(dataset: Dataset) -> dict[str, bytes]:
    target = Target(dataset.target)
    if "codegen" not in dataset.target:
        logging.getLogger("fusecost").warning(assumed_compiler_warning(target))
    rows = _Rows()
    timings = read_records(dataset.timings, "timings", TIMING_COLUMNS, rows.timing)
    pairs = read_records(dataset.pairs, "pairs", PAIR_COLUMNS, rows.pair)
    if not timings and not pairs:
        raise InputError("a data set needs timings, and these have no rows")
    # The sides of a pair count as timings when it is read, so the table must not repeat them.
    sides = {
        (pair[side if isinstance(pair[side], str) else "program"], pair[f"{side}_us"], pair["batch"])
        for pair in pairs
        for side in ("before", "after")
    }
    timings = [row for row in timings if (row[0], *row[2:]) not in sides]
    files = {
        TARGET: json_lines([target.description], "the target"),
        TIMINGS: csv_lines([(*TIMING_COLUMNS, "batch"), *timings]),
    }
    if merges := read_records(dataset.merges, "merges", MERGE_COLUMNS, rows.merge):
        files[MERGES] = csv_lines([MERGE_COLUMNS, *merges])
    if pairs:
        files[PAIRS] = json_lines(pairs, "pairs")
    if regions := read_records(dataset.regions, "regions", REGION_COLUMNS, rows.region):
        files["regions.jsonl.gz"] = gzip.compress(json_lines(regions, "regions"), mtime=0)
    if refusals := read_records(dataset.refusals, "refusals", ("graph",), rows.refusal):
        files[REFUSALS] = json_lines(refusals, "refusals")
    graphs = map(graph_to_json, rows.graphs.values())
    files[GRAPHS] = gzip.compress(json_lines(graphs, "the graphs"), mtime=0)
    return files


class _Rows:
    """Turns the frames' rows into those of the files, and gathers the graphs that they name."""

    def __init__(self) -> None:
        self.graphs: dict[str, Graph] = {}
        self._checked: set[Graph] = set()

    def timing(self, record: Record) -> list[Any]:
        name = self._graph_name(record)
        stated, own = text_in(record, "family"), family(graph_in(record))
        if stated and stated != own:
            raise InputError(f"a family is its graph's name up to the first dot, so {show(own)}, not {show(stated)}")
        return [name, _spaced(record, "nodes"), time_in(record, "time_us"), text_in(record, "batch")]

    def merge(self, record: Record) -> list[Any]:
        times = [time_in(record, column) for column in ("left_us", "right_us", "fused_us")]
        return [self._graph_name(record), _spaced(record, "left"), _spaced(record, "right"), *times]

    def pair(self, record: Record) -> dict[str, Any]:
        names = {
            column: record[column] if isinstance(record[column], dict) else self._graph_name(record, column)
            for column in ("program", "before", "after")
        }
        times = {column: time_in(record, column) for column in ("before_us", "after_us")}
        change = {"edits": record["edits"], "runs": record["runs"], "noise": record.get("noise", 0)}
        return {"version": PAIR_VERSION, **names, **change, **times, "batch": text_in(record, "batch")}

    def region(self, record: Record) -> dict[str, Any]:
        name, groups = self._graph_name(record), record["groups"]
        if not isinstance(groups, list | tuple) or not all(isinstance(group, Mapping) for group in groups):
            raise InputError(f"'groups' must be a list of dicts with 'nodes' and 'time_us', not {show(groups)}")
        timed = [
            {"nodes": _names({**group, "graph": record["graph"]}, "nodes"), "time_us": time_in(group, "time_us")}
            for group in groups
        ]
        return {"graph": name, "nodes": _names(record, "nodes"), "groups": timed}

    def refusal(self, record: Record) -> dict[str, Any]:
        fields = {column: cell for column, cell in record.items() if not is_missing(cell)}
        return fields | {"graph": self._graph_name(record)}

    def _graph_name(self, record: Record, column: str = "graph") -> str:
        graph = graph_in(record, column)
        if graph in self._checked:
            return graph.name
        if graph.name != graph.name.strip() or not graph.name.isprintable():
            raise InputError(f"a table cannot hold the graph's name {show(graph.name)}")
        first = self.graphs.setdefault(graph.name, graph)
        if first is not graph and graph_to_json(first) != graph_to_json(graph):
            raise InputError(f"two different graphs are named {show(graph.name)}")
        self._checked.add(graph)
        return graph.name


def _names(record: Record, column: str) -> tuple[str, ...]:
    return node_names(graph_in(record), group_in(record, column))


def _spaced(record: Record, column: str) -> str:
    names = _names(record, column)
    for name in names:
        if " " in name or not name.isprintable():
            raise InputError(f"a table separates nodes by spaces, so it cannot hold the name {show(name)}")
    return " ".join(names)


def csv_lines(rows: Iterable[Sequence[Any]]) -> bytes:
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(rows)
    return text.getvalue().encode(errors="backslashreplace")


def json_lines(documents: Iterable[Any], title: str) -> bytes:
    try:
        return "".join(json_text(document) + "\n" for document in documents).encode()
    except TypeError as error:
        raise InputError(f"{title} cannot be written as JSON: {error}") from None
