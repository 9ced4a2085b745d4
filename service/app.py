"""The routes; see docs/http.md."""

import asyncio
import gc
import signal
import threading
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from functools import partial
from typing import Any, cast

from fastapi import APIRouter, FastAPI, Request, Response
from fastapi.routing import APIRoute
from prometheus_client import CONTENT_TYPE_LATEST
from starlette.types import ASGIApp, Receive, Scope, Send

from fusecost.features.program import load_core
from fusecost.model.targets.migration import as_stored
from fusecost.service import messages
from fusecost.service.access import Access
from fusecost.service.api_docs import documented_app
from fusecost.service.backend import Backend
from fusecost.service.front import front_routes
from fusecost.service.gate import Gate
from fusecost.service.hosts import HostPolicy, guarded
from fusecost.service.inference_protocol import protocol_routes
from fusecost.service.logs import flush_log
from fusecost.service.messages import documented_body
from fusecost.service.metrics import Observed
from fusecost.service.problems import FORESEEN, MEDIA_TYPE, OF_THE_SERVER, ProblemError, answer_error
from fusecost.service.settings import Settings
from fusecost.service.team import Team

MODEL_POLL_SECONDS = 0.5
SAVING_SECONDS = 5

_PROBLEM = {"description": "A problem", "content": {MEDIA_TYPE: {"schema": messages.Problem.model_json_schema()}}}
_PROBLEMS: dict[int | str, dict[str, Any]] = {"4XX": _PROBLEM, 503: _PROBLEM}


def _v1_routes(backend: Backend) -> APIRouter:
    v1, gate, example = APIRouter(prefix="/v1"), backend.gate, {"graph": messages.EXAMPLE_GRAPH}

    async def searched(request: Request, message: type[messages.PlanRequest], body: bytes) -> Response:
        return await gate.answer(request, await gate.while_awaited(request, backend.plan(message, body)))

    @v1.post(
        "/score",
        response_model=messages.Scores,
        openapi_extra=documented_body(messages.ScoreRequest, example | {"candidates": messages.EXAMPLE_CANDIDATES}),
    )
    async def score(request: Request) -> Response:
        """Scores candidates, in the order asked. An illegal candidate is an answer, not an error."""
        return await gate.answer(request, await backend.score(await gate.body(request)))

    @v1.post(
        "/plan", response_model=messages.PlanAnswer, openapi_extra=documented_body(messages.SearchRequest, example)
    )
    async def plan(request: Request) -> Response:
        """Searches for the groups that the graph should run as."""
        return await searched(request, messages.SearchRequest, await gate.body(request))

    @v1.post(
        "/explain",
        response_model=messages.Explanation,
        openapi_extra=documented_body(messages.ExplainRequest, example | {"nodes": ["sin", "add"]}),
    )
    async def explain(request: Request) -> Response:
        """Says whether the plan fuses two nodes, and why."""
        return await searched(request, messages.ExplainRequest, await gate.body(request))

    @v1.post("/graphs", openapi_extra=documented_body(None, messages.EXAMPLE_GRAPH))
    async def upload(request: Request) -> messages.GraphId:
        """Keeps a graph, as any file that we read but torch.export's, so that later requests can give its id."""
        return messages.GraphId(id=await backend.upload(await gate.body(request)))

    @v1.get("/models")
    async def list_models(request: Request, digest: str = "") -> messages.Models:
        """Those that a name leads to; and the one with this `digest`, if the service keeps it."""
        gate.access.check_asker(request)
        models, default = backend.catalog.models, backend.catalog.default
        if digest and all(model.info.digest != digest for model in models):
            models = [*models, (await gate.in_thread(backend.catalog.find, digest, size=0)).model]
        return messages.Models(
            models=[
                messages.ServedModel(
                    name=model.info.name,
                    digest=model.info.digest,
                    default=default is not None and model.info == default.model.info,
                    rules=model.info.rules,
                    target=as_stored(model.target),
                    schema_version=model.target.schema_version,
                    scores=model.scores,
                    gain_curve=model.info.gain_curve._asdict(),
                    has_odds=model.info.has_odds,
                )
                for model in models
            ]
        )

    return v1


def _routes_that_lack_a_store() -> APIRouter:
    async def refuse() -> None:
        raise ProblemError(404, "no-store", "this needs a store, and the service was started without --store")

    router = APIRouter(prefix="/v1", include_in_schema=False)
    for path in ("/timings", "/plans", "/tuned", "/history"):
        router.add_api_route(path, refuse, methods=["GET", "POST"])
    return router


def _with_shortcut(app: FastAPI, route: APIRoute) -> ASGIApp:
    """Takes the POSTs of one route past FastAPI's layers, which would cost as much as scoring a candidate."""

    async def answer(scope: Scope, receive: Receive, send: Send) -> None:
        if scope.get("path") != route.path or scope.get("method") != "POST":
            return await app(scope, receive, send)
        scope["route"], request = route, Request(scope, receive)
        try:
            response = await route.endpoint(request)
        except Exception as error:
            response = await answer_error(request, error)
        await response(scope, receive, send)

    return answer


async def _watch_models(backend: Backend) -> None:
    while True:
        await asyncio.sleep(MODEL_POLL_SECONDS)
        for is_loaded in await asyncio.to_thread(backend.catalog.refresh):
            backend.metrics.model_loads.labels("loaded" if is_loaded else "failed").inc()


async def _save_drift(team: Team) -> None:
    """Apart from watching the models, since it may wait long for another writer."""
    while True:
        await asyncio.sleep(SAVING_SECONDS)
        await asyncio.to_thread(team.drift.save)


def _close_on_signals(gate: Gate) -> None:
    """The server tells an app that it stops only once all requests are over, so we listen to its signals."""
    loop = asyncio.get_running_loop()

    def stop(servers_handler: Callable[..., Any], number: int, frame: Any) -> None:
        loop.call_soon_threadsafe(gate.close, number == signal.SIGINT)
        servers_handler(number, frame)

    if threading.current_thread() is threading.main_thread():
        for number in (signal.SIGINT, signal.SIGTERM):
            if callable(handler := signal.getsignal(number)):
                signal.signal(number, partial(stop, handler))


def create_app(settings: Settings, access: Access) -> ASGIApp:
    backend = Backend(settings, access)
    pools, with_store = [backend.planners.pool], _routes_that_lack_a_store()
    if backend.team:
        from fusecost.service.store_routes import store_routes

        with_store, pool = store_routes(backend, backend.team)
        pools.append(pool)
        backend.metrics.of_store.register(backend.team.drift)

    @asynccontextmanager
    async def running(_: FastAPI) -> AsyncIterator[None]:
        load_core()
        for pool in pools:
            pool.start_one()
        may_change = settings.model or settings.model_dir or settings.store
        tasks = [asyncio.create_task(_watch_models(backend))] if may_change else []
        tasks += [asyncio.create_task(_save_drift(backend.team))] if backend.team else []
        _close_on_signals(backend.gate)
        gc.freeze()  # what is loaded by now stays, so no collection need scan it
        gc.set_threshold(20_000)  # over what a request makes, or its objects would age, and set off scans of the graphs
        yield
        for task in tasks:
            task.cancel()
        for pool in pools:
            pool.end()
        if backend.team:
            backend.team.drift.save()
        flush_log()

    app = documented_app(backend.catalog, running)
    app.include_router(v1 := _v1_routes(backend), responses=_PROBLEMS)
    app.include_router(protocol_routes(backend), responses=_PROBLEMS)
    app.include_router(with_store, responses=_PROBLEMS)
    app.include_router(front_routes(backend))
    for kind in (*FORESEEN, *OF_THE_SERVER, Exception):
        app.add_exception_handler(kind, answer_error)

    @app.get("/healthz")
    @app.get("/readyz")
    async def health() -> dict[str, str]:
        """Models load before the port opens, so a service that answers is ready."""
        return {"status": "ok"}

    @app.get("/metrics", response_class=Response)
    def prometheus() -> Response:
        return Response(backend.metrics.exposition(), media_type=CONTENT_TYPE_LATEST)

    routes = _with_shortcut(app, cast(APIRoute, v1.routes[0]))
    return Observed(guarded(routes, HostPolicy(settings, bool(access.token), access.is_on_loopback)), backend.metrics)
