"""Takes timings in a process of its own, which checks, scores and stores them, so that no score waits for that.

A request takes two exchanges. The process reads the body and says what it is of; then it is sent any graph or model
that it lacks, and answers.
"""

import gc
from collections.abc import Container, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

from cachetools import LRUCache

from fusecost.graph.types import Graph
from fusecost.model.cost_model import CostModel
from fusecost.model.scorer import Estimate
from fusecost.model.storage import ModelFile
from fusecost.model.targets.target import Target
from fusecost.readers.graph_json import graph_to_json
from fusecost.search.legality.checks import check_rules
from fusecost.search.scoring import check_one_size
from fusecost.service.catalog import Catalog
from fusecost.service.gate import check_values
from fusecost.service.graph_store import GraphStore
from fusecost.service.processes import Processes, answer_in_time
from fusecost.service.served import Served
from fusecost.service.settings import Settings
from fusecost.service.store_messages import TimingsRequest
from fusecost.store.batches import Batch, PackedGraph, add_batch
from fusecost.store.database import Database, checked_name
from fusecost.store.drift import Sums, Version
from fusecost.support.errors import InputError, show
from fusecost.support.json_text import json_bytes, parse_json
from fusecost.support.worker_pool import ask
from fusecost.support.workers import Supervisor, Worker, lower_priority

MAX_TARGET_BYTES = 2**16
_MOST_MODELS = 8
_OF_A_FOLDER = ("name", "version", "profiled", "collected", "split")  # in a target.json, and nothing of the machine


class _Subject(NamedTuple):
    dataset: str
    model: str | None
    compiled_for: str
    missing_graph: str | None  # its id
    held_models: list[Version]


class _Supplies(NamedTuple):
    graph: bytes | None = None
    model: Version | None = None
    model_file: ModelFile | None = None


class Intake:
    def __init__(self, settings: Settings, graphs: GraphStore, catalog: Catalog) -> None:
        self._graphs, self._catalog = graphs, catalog
        self.processes = Processes(partial(_serve, settings), 1, settings.max_seconds)

    async def take(self, body: bytes) -> bytes:
        return await self.processes.run(self._exchange, body)

    def _exchange(self, worker: Worker, body: bytes) -> bytes:
        subject: _Subject = ask(worker, body)
        stored = self._graphs.get(subject.missing_graph) if subject.missing_graph else None
        supplies = _Supplies(stored.content if stored else None)
        compiled_for = stored.source.compiled_for if stored else subject.compiled_for
        if live := self._catalog.live_for(subject.model, subject.dataset, compiled_for):
            version = live.model.info.name, live.model.info.digest
            supplies = supplies._replace(
                model=version, model_file=None if version in subject.held_models else live.file
            )
        return bytes(ask(worker, supplies))


def _serve(settings: Settings, supervisor: Supervisor) -> None:
    lower_priority()
    taker = _Taker(settings)
    gc.set_threshold(100_000)
    for message in supervisor.requests():
        answer_in_time(
            supervisor, settings.max_seconds, taker.read if isinstance(message, bytes) else taker.store, message
        )


class _Taker:
    def __init__(self, settings: Settings) -> None:
        from fusecost.service.sent_rows import SentRows  # it loads what reads data sets, which no other process needs

        self._settings, self._graphs, self._checked = settings, GraphStore(settings), SentRows
        self._database: Database | None = None
        self._models: LRUCache[Version, CostModel] = LRUCache(_MOST_MODELS)
        self._packed: WeakKeyDictionary[Graph, tuple[str, PackedGraph]] = WeakKeyDictionary()

    def read(self, body: bytes) -> _Subject:
        check_values(body, self._settings)
        self._request = request = TimingsRequest.model_validate(parse_json(body))
        checked_name(request.dataset, "a data set")
        if (count := len(request.timings) + len(request.pairs)) > (limit := self._settings.max_candidates):
            raise InputError(f"timings: there are {count:,}, and the service's limit is {limit:,}")
        if len(json_bytes(request.target)) > MAX_TARGET_BYTES:
            raise InputError(f"target: it is over the limit of {MAX_TARGET_BYTES:,} bytes")
        self._graph_id = request.graph_id or self._graphs.of_request(request.graph, None)[0]
        stored = self._graphs.find(self._graph_id)
        compiled_for, missing = (stored.source.compiled_for, None) if stored else ("", self._graph_id)
        return _Subject(request.dataset, request.model, compiled_for, missing, list(self._models))

    def store(self, supplies: _Supplies) -> bytes:
        request, graphs = self._request, self._graphs
        stored = graphs.add_file(supplies.graph)[1] if supplies.graph else graphs.get(self._graph_id)
        check_one_size(graph := graphs.bind(self._graph_id, stored.source, request.dims or {}).graph)
        stated = {key: value for key, value in (request.target or {}).items() if key not in _OF_A_FOLDER}
        target = Target(stated)
        check_rules(target)
        rows = self._checked(graph, target, request.timings, request.pairs)
        estimates, warnings = self._estimates(supplies, graph, target, rows.timed)
        version = supplies.model if estimates else None

        def drift(known_ids: Container[Any]) -> dict[Version, Sums]:
            new = [at for at, row_id in enumerate(rows.ids) if row_id not in known_ids] if version else []
            sums = new and Sums.of([rows.timed[at].time_us for at in new], [estimates[at] for at in new])
            return {version: sums} if version and sums else {}

        good, stored_rows = sum(map(len, rows.good.values())), 0
        if good:
            self._database = self._database or Database(str(self._settings.store), self._settings.max_store_bytes)
            batch = Batch(request.dataset, request.id, stated, self._as_stored(graph, request.family), rows.good)
            stored_rows = add_batch(self._database, batch, drift)
        model = version and {"name": version[0], "digest": version[1]}
        answer = {"stored": stored_rows, "repeated": bool(good and not stored_rows), "rejected": rows.rejected}
        return json_bytes(answer | {"model": model, "warnings": warnings})

    def _as_stored(self, graph: Graph, family: str | None) -> PackedGraph:
        name = family.replace(".", "_") if family else graph.name  # a family ends at the first dot
        if graph not in self._packed or self._packed[graph][0] != name:
            self._packed[graph] = name, PackedGraph.of(graph_to_json(replace(graph, name=name)))
        return self._packed[graph][1]

    def _estimates(
        self, supplies: _Supplies, graph: Graph, target: Target, timed: Any
    ) -> tuple[Sequence[Estimate], list[str]]:
        """With warnings. Timings are kept even if no model can score them."""
        if supplies.model is None:
            asked = self._request.model
            return [], [f"no model answers to {show(asked)}, so these were not scored"] if asked else []
        if supplies.model_file:
            self._models[supplies.model] = Served.of(supplies.model_file).model
        try:
            model = self._models[supplies.model].for_timings_of(target)
            return model.estimate(graph, [each.group for each in timed]), []
        except InputError as error:
            return [], [f"{show(supplies.model[0])} could not score these: {error}"]
