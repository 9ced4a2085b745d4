"""The graphs that a worker has been sent, in a bounded cache."""

import hashlib
import json
from threading import Lock
from typing import Any

from cachetools import LRUCache

from fusecost.features.program import program_of
from fusecost.graph.errors import show
from fusecost.graph.json_text import parse_json
from fusecost.graph.loading import is_json, read_content, read_document
from fusecost.graph.source import DimsOrRanges, GraphSource
from fusecost.graph.types import Graph
from fusecost.service.problems import NotFoundError

MAX_SOURCE_BYTES = 2**29
MAX_BOUND_NODES = 200_000


class GraphStore:
    def __init__(self) -> None:
        self._lock = Lock()
        self._sources: LRUCache[str, tuple[GraphSource, int]] = LRUCache(MAX_SOURCE_BYTES, lambda entry: entry[1])
        self._bound: LRUCache[tuple[object, ...], Graph] = LRUCache(
            MAX_BOUND_NODES, lambda graph: min((len(graph.nodes) + 20) * (len(graph.smaller) + 1), MAX_BOUND_NODES)
        )

    def add_file(self, content: bytes) -> str:
        if is_json(content):
            return self.add_document(parse_json(content))
        return self._add(hashlib.sha256(content).hexdigest(), read_content(content), len(content))

    def add_document(self, document: Any) -> str:
        text = json.dumps(document, sort_keys=True).encode()
        graph_id = hashlib.sha256(text).hexdigest()
        with self._lock:
            if self._sources.get(graph_id):
                return graph_id
        return self._add(graph_id, read_document(document), 8 * len(text))  # objects take more room than text

    def graph(self, graph_id: str, dims: DimsOrRanges) -> Graph:
        with self._lock:
            source, _ = self._sources.get(graph_id, (None, 0))
        if source is None:
            raise NotFoundError("unknown-graph", f"unknown graph_id {show(graph_id)}; send the graph again")
        return self._bind(graph_id, source, dims)

    def _add(self, graph_id: str, source: GraphSource, size: int) -> str:
        if source.assumed.keys() >= {*source.symbols}:
            self._bind(graph_id, source, {})  # so that a bad graph is refused now
        with self._lock:
            self._sources[graph_id] = source, min(size + 4096, MAX_SOURCE_BYTES // 2)
        return graph_id

    def _bind(self, graph_id: str, source: GraphSource, dims: DimsOrRanges) -> Graph:
        key = (graph_id, json.dumps(dims, sort_keys=True))
        with self._lock:
            graph = self._bound.get(key)
        if graph is None:
            graph = source.bind(dims)
            program_of(graph)
            with self._lock:
                self._bound[key] = graph
        return graph
