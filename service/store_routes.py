"""The routes that need a store; see docs/store.md."""

from contextlib import suppress
from typing import Any

from fastapi import APIRouter, Request, Response

from fusecost.measure.tuning.results import Machine, parse_results, results_bytes
from fusecost.service import messages, store_messages
from fusecost.service.backend import Backend
from fusecost.service.gate import check_values
from fusecost.service.intake import Intake
from fusecost.service.messages import documented_body
from fusecost.service.team import Team
from fusecost.store.errors import StoreUnavailableError
from fusecost.store.history import history
from fusecost.store.tuned import find_tuned, keep_tuned
from fusecost.support.json_text import json_bytes, parse_json
from fusecost.support.worker_pool import WorkerPool

_EXAMPLE_TIMINGS = {
    "dataset": "example",
    "graph": messages.EXAMPLE_GRAPH,
    "timings": [{"nodes": ["add", "relu"], "time_us": 410.5}, {"nodes": ["sin", "add"], "refused": "two shapes"}],
}


def store_routes(backend: Backend, team: Team) -> tuple[APIRouter, WorkerPool]:
    """With the processes that they use."""
    database, intake = team.database, Intake(backend.settings, backend.graphs, backend.catalog)
    router, gate = APIRouter(prefix="/v1", tags=["With a store"]), backend.gate

    async def written(request: Request) -> bytes:
        gate.access.check_writer(request)
        return await gate.body(request)

    @router.post(
        "/timings",
        response_model=store_messages.Receipt,
        openapi_extra=documented_body(store_messages.TimingsRequest, _EXAMPLE_TIMINGS),
    )
    async def add_timings(request: Request) -> Response:
        """Adds timings, refusals and pairs to a data set. A bad row is reported, and the others are stored."""
        body = await written(request)
        with gate.admitted("write", len(body)):
            return await gate.answer(request, await intake.take(body))

    @router.post(
        "/plans",
        response_model=store_messages.Stored,
        openapi_extra=documented_body(messages.KeepRequest, {"graph": messages.EXAMPLE_GRAPH, "plan": {}}),
    )
    async def keep_plan(request: Request) -> Response:
        """Keeps a tuned plan, which `/v1/plan` then gives for this graph and this model's name."""
        return await gate.answer(request, await backend.plan(messages.KeepRequest, await written(request)))

    @router.post("/tuned", openapi_extra=documented_body(None, parse_json(results_bytes([]))))
    async def add_tuned(request: Request) -> store_messages.Stored:
        """Keeps a backend's tuned results. For each graph and machine, the one that had most time stays."""

        def keep(body: bytes) -> int:
            check_values(body, backend.settings)
            results = [each for each in parse_results(body) if each.is_worth_sharing]
            documents = [parse_json(results_bytes([each])) for each in results]
            return sum(
                [
                    keep_tuned(database, _subject(each.graph, each.machine), document, each.seconds)
                    for each, document in zip(results, documents)
                ]
            )

        body = await written(request)
        return store_messages.Stored(stored=await gate.in_thread(keep, body, size=len(body), is_long=True))

    @router.get("/tuned")
    async def tuned(request: Request, graph: str, compiler: str, device: str, threads: int) -> Response:
        """The tuned result for a graph's digest on a like machine, as a file of results. That may be empty."""
        gate.access.check_asker(request)
        subject = _subject(graph, Machine(compiler, device, threads))
        found = None
        if team.promoted.is_up:  # an error would tell a backend that it can get no plans either
            with suppress(StoreUnavailableError):
                found = await gate.in_thread(find_tuned, database, subject, size=0, is_long=True)
        return await gate.answer(request, json_bytes(found) if found else results_bytes([]))

    @router.get("/history")
    async def models_history(request: Request) -> Response:
        """The promoted names with their promotions and rollbacks, the data sets, and each model's drift by the hour."""
        gate.access.check_asker(request)
        return await gate.answer(request, json_bytes(await gate.in_thread(history, database, size=0, is_long=True)))

    return router, intake.processes.pool


def _subject(graph: str, machine: Machine) -> Any:
    return ["result", graph, machine.compiler, machine.device, machine.threads]
