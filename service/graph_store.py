"""The graphs that a process has been sent, in a bounded cache."""

import hashlib
from collections.abc import Hashable
from dataclasses import dataclass, field, replace
from functools import cached_property
from threading import Lock
from typing import Any, NamedTuple

from cachetools import LRUCache

from fusecost.features.program import program_of
from fusecost.graph.types import Graph
from fusecost.readers.loading import is_document, read_content, read_document
from fusecost.readers.source import DimsOrRanges, GraphSource
from fusecost.search.scoring import CandidateScorer
from fusecost.search.warnings import graph_warnings
from fusecost.service.problems import ProblemError
from fusecost.service.settings import Settings
from fusecost.support.errors import GraphError, show
from fusecost.support.json_text import json_text, parse_json

NODE_BYTES = 3000  # about what a node takes once its graph is ready to score
_TEXT_GROWTH = 8  # objects take more room than text
MAX_SCORERS = 4  # of one graph


class StoredGraph(NamedTuple):
    source: GraphSource
    content: bytes  # for a planner to read again
    size: int


@dataclass
class Bound:
    graph: Graph
    scorers: dict[Hashable, CandidateScorer] = field(default_factory=dict)  # by model and options

    @cached_property
    def warnings(self) -> list[str]:
        return graph_warnings(self.graph)


class GraphStore:
    def __init__(self, settings: Settings) -> None:
        self._settings, self._lock, room = settings, Lock(), max(settings.cache_bytes // 2, 1)
        # An entry that is larger than the cache has it to itself.
        self._sources: LRUCache[str, StoredGraph] = LRUCache(room, lambda stored: min(stored.size, room))
        self._bound: LRUCache[Hashable, Bound] = LRUCache(room, lambda bound: min(_size(bound.graph), room))

    def of_request(self, graph: dict[str, Any] | str | None, graph_id: str | None) -> tuple[str, StoredGraph]:
        if isinstance(graph, str):
            return self.add_file(graph.encode(errors="replace"))
        return self.add_document(graph) if graph_id is None else (graph_id, self.get(graph_id))

    def add_file(self, content: bytes) -> tuple[str, StoredGraph]:
        if is_document(content):
            return self.add_document(parse_json(content))
        graph_id = hashlib.sha256(content).hexdigest()
        return graph_id, self.find(graph_id) or self._add(graph_id, read_content(content), content, 2 * len(content))

    def add_document(self, document: Any) -> tuple[str, StoredGraph]:
        if isinstance(document, dict) and isinstance(nodes := document.get("nodes"), list):
            self._check_nodes(len(nodes))
        text = json_text(document, sort_keys=True).encode()
        graph_id = hashlib.sha256(text).hexdigest()
        return graph_id, self.find(graph_id) or self._add(
            graph_id, read_document(document), text, _TEXT_GROWTH * len(text)
        )

    def find(self, graph_id: str) -> StoredGraph | None:
        with self._lock:
            return self._sources.get(graph_id)

    def get(self, graph_id: str) -> StoredGraph:
        if (stored := self.find(graph_id)) is None:
            raise ProblemError(404, "unknown-graph", f"unknown graph_id {show(graph_id)}; send the graph again")
        return stored

    def ready(self, graph_id: str, dims: DimsOrRanges) -> Bound | None:
        with self._lock:
            return self._bound.get(_key(graph_id, dims)) if self._sources.get(graph_id) else None

    def bind(self, graph_id: str, source: GraphSource, dims: DimsOrRanges) -> Bound:
        with self._lock:
            bound = self._bound.get(key := _key(graph_id, dims))
        if bound is None:
            graph, most = source.bind(dims), self._settings.max_rank
            if unused := source.unused_dims(dims, graph):
                graph = replace(graph, diagnostics=(*graph.diagnostics, *unused))
            bound = Bound(graph)
            for name, tensor in graph.tensors.items():
                if len(tensor.shape) > most:
                    raise GraphError(f"tensor {show(name)} is over the service's limit of rank {most}")
            program_of(graph)
            with self._lock:
                self._bound[key] = bound
        return bound

    def _add(self, graph_id: str, source: GraphSource, content: bytes, size: int) -> StoredGraph:
        self._check_nodes(source.op_counts.total())
        if source.is_sized:
            self.bind(graph_id, source, {})  # so that a bad graph is refused now
        with self._lock:
            stored = self._sources[graph_id] = StoredGraph(source, content, size + 4096)
        return stored

    def _check_nodes(self, count: int) -> None:
        if count > (limit := self._settings.max_graph_nodes):
            raise GraphError(f"the graph has {count:,} nodes, and the service's limit is {limit:,}")


def _key(graph_id: str, dims: DimsOrRanges) -> Hashable:
    return (graph_id, json_text(dims, sort_keys=True)) if dims else graph_id


def _size(graph: Graph) -> int:
    return NODE_BYTES * (len(graph.nodes) + len(graph.tensors) // 4 + 100) * (len(graph.smaller) + 1)
