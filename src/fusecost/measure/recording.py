"""A data set that grows batch by batch, and is whole on disk whenever it is interrupted."""

import gzip
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from threading import Lock
from typing import Any

from filelock import FileLock, Timeout

from fusecost.graph.types import Graph
from fusecost.measure.choosing.candidates import Standalone, content_key
from fusecost.measure.protocol import Answer
from fusecost.model.targets.target import MACHINE_KEYS
from fusecost.readers.graph_json import graph_to_json
from fusecost.readers.timings.tables import read_table
from fusecost.support.errors import InputError, show
from fusecost.support.files import write_whole
from fusecost.support.json_text import json_text
from fusecost.training.dataset import (
    GRAPHS,
    MERGE_COLUMNS,
    MERGES,
    PAIRS,
    REFUSALS,
    TARGET,
    TIMING_COLUMNS,
    TIMINGS,
    VERSION,
    Refused,
    TimedPair,
    Timing,
    read_dataset,
    read_lines,
    read_target,
)
from fusecost.training.references import REFERENCE_COLUMNS, REFERENCES

_COLUMNS = {TIMINGS: (*TIMING_COLUMNS, "batch"), MERGES: MERGE_COLUMNS, REFERENCES: REFERENCE_COLUMNS}
_HEADERS = {name: f"{','.join(columns)}\n".encode() for name, columns in _COLUMNS.items()}


@contextmanager
def sole_writer(folder: Path) -> Iterator[None]:
    folder.mkdir(parents=True, exist_ok=True)
    try:
        with FileLock(folder / ".lock", timeout=0):
            yield
    except Timeout:
        raise InputError(f"another `profile` is writing to {folder}") from None


class Recording:
    def __init__(self, folder: Path, target: Mapping[str, Any] | None = None) -> None:
        """With no target, it takes nothing until `describe` has given it one."""
        self._folder = folder
        self.done: set[str] = set()  # content keys of the candidates that have timings
        self.stored: set[str] = set()  # names of graphs
        self._pair_count, self._lock = 0, Lock()
        self._earlier_target: Mapping[str, Any] = {}
        if (folder / TARGET).exists():
            self._resume()
        else:
            for path in (folder / name for name in (*_HEADERS, GRAPHS, "graphs.jsonl")):
                if path.exists() and path.read_bytes() != _HEADERS.get(path.name, b""):
                    raise InputError(f"{folder} holds {path.name} but no target.json; profile into another folder")
        if target is not None:
            self.describe(target)

    def describe(self, target: Mapping[str, Any]) -> None:
        """A data set that was there must be of this target."""
        self.check(target, MACHINE_KEYS)
        if not self._earlier_target:
            for name in (TIMINGS, MERGES, GRAPHS):
                write_whole(self._folder / name, _HEADERS.get(name, b""))
            description = {"name": self._folder.resolve().name, **target, "version": VERSION, "profiled": True}
            write_whole(self._folder / TARGET, json_text(description).encode())

    def check(self, target: Mapping[str, Any], keys: Sequence[str]) -> None:
        for key in keys:
            if self._earlier_target and (before := self._earlier_target.get(key)) != target.get(key):
                raise InputError(f"{self._folder} was measured with {key} {show(before)}, not {show(target.get(key))}")

    def earlier(self) -> tuple[list[Timing], list[Refused]]:
        """What the folder holds."""
        if not self.stored:
            return [], []
        dataset = read_dataset(self._folder)
        return dataset.timings() if self.done else [], dataset.refusals()

    def add(self, results: Sequence[tuple[Standalone, Sequence[Answer]]], is_one_batch: bool) -> None:
        """What has neither a time nor a refusal is left out: the cause may pass, so a later run tries again."""
        batch = str(len(self.done) + 1) if is_one_batch else ""
        lines: dict[str, list[str]] = {name: [] for name in (REFERENCES, TIMINGS, MERGES, REFUSALS)}
        for (graph, groups), answers in results:
            for nodes, answer in zip(groups, answers):
                if answer.time_us:
                    lines[TIMINGS].append(f"{graph.name},{' '.join(nodes)},{answer.time_us:.3f},{batch}")
                    self.done.add(content_key(graph.name))
                elif answer.refused is not None:
                    lines[REFUSALS].append(json_text({"graph": graph.name, "nodes": nodes, "why": answer.refused}))
            if len(times := [f"{answer.time_us:.3f}" for answer in answers if answer.time_us]) == 3:
                lines[MERGES].append(",".join([graph.name, *map(" ".join, groups[:2]), *times]))
            if is_one_batch and (references := [answer.reference_us for answer in answers if answer.reference_us]):
                lines[REFERENCES].append(f"{graph.name},{batch},{references[0]:.3f}")
        self._append([stored.graph for stored, answers in results if any(each.is_label for each in answers)], lines)

    def add_pairs(self, pairs: Sequence[TimedPair]) -> None:
        """They are one batch. Several threads may call it."""
        with self._lock:
            graphs = [graph for pair in pairs for graph in (pair.program, pair.before.graph, pair.after.graph)]
            batch = f"pairs {self._pair_count + 1}"
            name = PAIRS if (self._folder / PAIRS).exists() else f"{PAIRS}.gz"
            self._append(graphs, {name: [json_text(pair.to_json() | {"batch": batch}) for pair in pairs]})
            self._pair_count += len(pairs)

    def _append(self, graphs: Iterable[Graph], lines: Mapping[str, Sequence[str]]) -> None:
        """Graphs go first, so that no table ever names a graph that is not there."""
        new = {graph.name: graph for graph in graphs if graph.name not in self.stored}
        for name, its_lines in {GRAPHS: [json_text(graph_to_json(graph)) for graph in new.values()], **lines}.items():
            if addition := "".join(f"{line}\n" for line in its_lines).encode():
                path = self._folder / name
                content = path.read_bytes() if path.exists() else _HEADERS.get(name, b"")
                is_packed = name.endswith(".gz")
                if not is_packed and content and not content.endswith(b"\n"):  # as an editor may leave it
                    content += b"\n"
                write_whole(path, content + (gzip.compress(addition) if is_packed else addition))
            self.stored.update(new)

    def _resume(self) -> None:
        for name, header in _HEADERS.items():
            path = self._folder / name
            content = path.read_bytes() if path.exists() else header
            if not (content.startswith(header) and content.endswith(b"\n")):
                raise InputError(f"{path} is not as `profile` writes it; profile into another folder")
        self._earlier_target = read_target(self._folder, self._folder.name, None)[0].description
        if not self._earlier_target.get("profiled") or not (self._folder / GRAPHS).exists():
            raise InputError(f"{self._folder} was not written by `profile`; profile into another folder")
        # Only their names: tuning opens its data set in every search, and that holds whole programs.
        self.stored = set(read_lines(self._folder, "graphs", _name_of))
        self._pair_count = len(read_lines(self._folder, "pairs", lambda place, _: place))
        self.done = set(map(content_key, read_table(self._folder / TIMINGS, ["graph"]).columns["graph"]))


def _name_of(_: object, graph: Any) -> str:
    if not isinstance(graph, dict) or "name" not in graph:
        raise InputError("it is not a graph with a name")
    return str(graph["name"])
