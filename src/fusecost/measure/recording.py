"""A data set that grows batch by batch, and is whole on disk whenever it is interrupted."""

import gzip
import hashlib
import json
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from threading import Lock
from typing import Any

from filelock import FileLock, Timeout

from fusecost.graph.types import Graph
from fusecost.measure.selection import Comparison, key_of
from fusecost.readers.graph_json import graph_to_json
from fusecost.readers.timings.tables import read_table
from fusecost.support.errors import InputError, show
from fusecost.support.files import write_whole
from fusecost.training.dataset import PAIRS, REFUSALS, VERSION, Dataset, Refused, TimedPair, Timing, read_dataset
from fusecost.training.references import REFERENCE_COLUMNS, REFERENCES

_HEADERS = {"timings.csv": "graph,nodes,time_us,batch\n", "merges.csv": "graph,left,right,left_us,right_us,fused_us\n"}
_GRAPHS = "graphs.jsonl.gz"
_MACHINE = ("compiler", "device", "threads", "codegen", "runner")


@contextmanager
def sole_writer(folder: Path) -> Iterator[None]:
    folder.mkdir(parents=True, exist_ok=True)
    try:
        with FileLock(folder / ".lock", timeout=0):
            yield
    except Timeout:
        raise InputError(f"another `profile` is writing to {folder}") from None


def named_by_content(graph: Graph, family: str) -> Graph:
    digest = hashlib.sha256(json.dumps(graph_to_json(graph)).encode()).hexdigest()[:16]
    return replace(graph, name=f"{family}.{digest}")


class Recording:
    def __init__(self, folder: Path, target: dict[str, Any]) -> None:
        self._folder = folder
        self.done: set[str] = set()  # comparisons that have timings
        self.stored: set[str] = set()  # names of graphs
        self._pair_count, self._lock = 0, Lock()
        self.labels = 0  # added now
        self._resumed: Dataset | None = None
        if (folder / "target.json").exists():
            self._resume(target)
            return
        for path in (folder / name for name in (*_HEADERS, _GRAPHS, "graphs.jsonl")):
            if path.exists() and path.read_bytes() != _HEADERS.get(path.name, "").encode():
                raise InputError(f"{folder} holds {path.name} but no target.json; profile into another folder")
        self._append(dict.fromkeys((*_HEADERS, _GRAPHS), b""))
        description = {"version": VERSION, "name": folder.resolve().name, "profiled": True} | target
        write_whole(folder / "target.json", json.dumps(description).encode())

    def earlier(self) -> tuple[list[Timing], list[Refused]]:
        """What the folder held when this began."""
        if self._resumed is None:
            return [], []
        return self._resumed.timings() if self.done else [], self._resumed.refusals()

    def add(
        self,
        results: Sequence[tuple[Comparison, list[float | None]]],
        references: Sequence[float | None] = (),
        is_one_batch: bool = True,
    ) -> None:
        """`references` has the reference kernel's time beside each result, if there was one."""
        graphs, timings, merges = [], [], []
        batch = str(len(self.done) + 1) if is_one_batch else ""
        self._add_references([comparison for comparison, _ in results], references, batch)
        for (graph, groups), times in results:
            lists = [" ".join(group) for group in groups]
            if not any(times):
                continue  # the cause may pass, so a later run tries again
            graphs.append(graph)
            timings += [f"{graph.name},{nodes},{time:.3f},{batch}\n" for nodes, time in zip(lists, times) if time]
            if all(times) and len(groups) > 1:
                merges.append(",".join([graph.name, *lists[:2], *(f"{time:.3f}" for time in times)]) + "\n")
            self.done.add(key_of(graph.name))
        self.labels += len(timings)
        packed = self._packed(graphs)
        self._append(
            {_GRAPHS: packed, "timings.csv": "".join(timings).encode(), "merges.csv": "".join(merges).encode()}
        )

    def add_refusals(self, refusals: Sequence[tuple[Graph, Sequence[str], str]]) -> None:
        """Each is a graph, some of its nodes, and why they were not built as one."""
        lines = [json.dumps({"graph": graph.name, "nodes": nodes, "why": why}) + "\n" for graph, nodes, why in refusals]
        if lines:
            self._append({_GRAPHS: self._packed(graph for graph, _, _ in refusals), REFUSALS: "".join(lines).encode()})

    def _add_references(self, comparisons: list[Comparison], times: Sequence[float | None], batch: str) -> None:
        rows = [f"{graph.name},{batch},{time:.3f}\n" for (graph, _), time in zip(comparisons, times) if time]
        if rows:
            header = "" if (self._folder / REFERENCES).exists() else ",".join(REFERENCE_COLUMNS) + "\n"
            self._append({REFERENCES: "".join([header, *rows]).encode()})

    def add_pairs(self, pairs: Sequence[TimedPair]) -> None:
        """They are one batch. Several threads may call it."""
        with self._lock:
            graphs = [graph for pair in pairs for graph in (pair.program, pair.before.graph, pair.after.graph)]
            batch = f"pairs {self._pair_count + 1}"
            lines = "".join(json.dumps(pair.to_json() | {"batch": batch}) + "\n" for pair in pairs)
            self._append({_GRAPHS: self._packed(graphs), PAIRS: lines.encode()})
            self._pair_count += len(pairs)

    def _packed(self, graphs: Iterable[Graph]) -> bytes:
        """Those that are yet to be stored."""
        new = {graph.name: graph for graph in graphs if graph.name not in self.stored}
        self.stored.update(new)
        return gzip.compress("".join(json.dumps(graph_to_json(graph)) + "\n" for graph in new.values()).encode())

    def _append(self, additions: dict[str, bytes]) -> None:
        """Graphs go first, so that no table ever names a graph that is not there."""
        for name, addition in additions.items():
            path = self._folder / name
            write_whole(path, (path.read_bytes() if path.exists() else _HEADERS.get(name, "").encode()) + addition)

    def _resume(self, target: dict[str, Any]) -> None:
        for name, header in _HEADERS.items():
            path = self._folder / name
            content = path.read_bytes() if path.exists() else header.encode()
            if not (content.startswith(header.encode()) and content.endswith(b"\n")):
                raise InputError(f"{path} is not as `profile` writes it; profile into another folder")
        dataset = self._resumed = read_dataset(self._folder)
        if not dataset.target.description.get("profiled") or not (self._folder / _GRAPHS).exists():
            raise InputError(f"{self._folder} was not written by `profile`; profile into another folder")
        for key in _MACHINE:
            if (before := dataset.target.description.get(key)) != target.get(key):
                raise InputError(f"{self._folder} was measured with {key} {show(before)}, not {show(target.get(key))}")
        self.stored, self._pair_count = set(dataset.graphs), len(dataset.pairs())
        self.done = set(map(key_of, read_table(self._folder / "timings.csv", ["graph"]).columns["graph"]))
