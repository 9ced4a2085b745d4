"""The routes; see docs/http.md."""

import json
import secrets
from collections.abc import Sequence
from importlib.metadata import version
from typing import Annotated, Any

from fastapi import APIRouter, Depends, FastAPI, HTTPException, Request, Response
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from pydantic import BaseModel

from fusecost.graph.json_text import parse_json
from fusecost.graph.types import Graph
from fusecost.model.cost_model import CostModel
from fusecost.search import planning, scoring
from fusecost.search.options import Options
from fusecost.search.warnings import graph_warnings
from fusecost.service import messages
from fusecost.service.catalog import Catalog
from fusecost.service.graph_store import GraphStore
from fusecost.service.metrics import Metrics, MetricsMiddleware
from fusecost.service.problems import MEDIA_TYPE, answer_errors_with_problems

MAX_BODY_BYTES = 2**27


async def _read_body(request: Request) -> bytes:
    """Bodies are parsed by our own readers, whatever their Content-Type, so that errors name the culprit."""
    too_large = HTTPException(413, f"the body is over {MAX_BODY_BYTES >> 20} MiB")
    if int(request.headers.get("content-length", 0)) > MAX_BODY_BYTES:
        raise too_large
    body = bytearray()
    async for chunk in request.stream():
        body += chunk
        if len(body) > MAX_BODY_BYTES:
            raise too_large
    return bytes(body)


Body = Annotated[bytes, Depends(_read_body)]


def _documented_body(message: type[BaseModel] | None, example: dict[str, Any]) -> dict[str, Any]:
    schema: dict[str, Any] = message.model_json_schema() if message else {"type": "object"}
    if schema.pop("$defs", None):  # the only nested message goes in place
        schema["properties"]["options"] = messages.RequestOptions.model_json_schema()
    return {"requestBody": {"required": True, "content": {"application/json": {"schema": schema, "example": example}}}}


def _json(document: dict[str, Any]) -> Response:
    return Response(json.dumps(document, allow_nan=False), media_type="application/json")


def create_app(models: Sequence[str] = (), token: str | None = None, rules: Sequence[str] = ()) -> FastAPI:
    catalog, store, metrics = Catalog(models, rules), GraphStore(), Metrics()

    async def check_token(request: Request) -> None:
        given = request.headers.get("authorization", "").encode()
        if token and not secrets.compare_digest(given, f"Bearer {token}".encode()):
            raise HTTPException(401, "send the service's token as a bearer token", {"WWW-Authenticate": "Bearer"})

    def resolve(request: messages.PlanRequest) -> tuple[Graph, CostModel, Options]:
        options, graph_id = request.options or messages.RequestOptions.model_validate({}), request.graph_id
        if isinstance(request.graph, str):
            graph_id = store.add_file(request.graph.encode(errors="replace"))
        graph = store.graph(store.add_document(request.graph) if graph_id is None else graph_id, options.dims or {})
        return graph, catalog.find(request.model, graph), catalog.with_rules(options.for_search())

    problems = {"description": "A problem", "content": {MEDIA_TYPE: {"schema": messages.Problem.model_json_schema()}}}
    v1 = APIRouter(prefix="/v1", dependencies=[Depends(check_token)], responses={"4XX": problems})
    example = {"graph": messages.EXAMPLE_GRAPH}

    @v1.post(
        "/score",
        response_model=messages.Scores,
        openapi_extra=_documented_body(messages.ScoreRequest, example | {"candidates": messages.EXAMPLE_CANDIDATES}),
    )
    def score(body: Body) -> Response:
        """Scores candidates, in the order asked. An illegal candidate is an answer, not an error."""
        request = messages.ScoreRequest.model_validate(parse_json(body))
        graph, model, options = resolve(request)
        scores = [score.to_json() for score in scoring.score(graph, request.candidates, model, options)]
        metrics.candidates.inc(len(scores))
        notes = sorted({score["note"] for score in scores if score["note"]})
        name = {"name": model.info.name, "digest": model.info.digest}
        return _json({"model": name, "scores": scores, "warnings": graph_warnings(graph) + notes})

    @v1.post("/plan", response_model=messages.PlanAnswer, openapi_extra=_documented_body(messages.PlanRequest, example))
    def plan(body: Body) -> Response:
        """Searches for the groups that the graph should run as."""
        return _json(planning.plan(*resolve(messages.PlanRequest.model_validate(parse_json(body)))).to_json())

    @v1.post("/graphs", openapi_extra=_documented_body(None, messages.EXAMPLE_GRAPH))
    def upload(body: Body) -> messages.GraphId:
        """Keeps a graph, as any JSON that we read, GE text or ONNX, so that later requests can give its id instead."""
        return messages.GraphId(id=store.add_file(body))

    @v1.get("/models")
    async def list_models() -> messages.Models:
        return messages.Models(
            models=[
                messages.ServedModel(
                    name=model.info.name,
                    digest=model.info.digest,
                    default=model is catalog.default,
                    rules=model.info.rules,
                    target=model.target.description,
                    scores=model.scores,
                )
                for model in catalog.models.values()
            ]
        )

    app = FastAPI(title="fusecost", version=version("fusecost"), summary="What an operator fusion will cost.")
    app.include_router(v1)
    app.add_middleware(MetricsMiddleware, metrics=metrics)
    answer_errors_with_problems(app)

    @app.get("/healthz")
    @app.get("/readyz")
    async def health() -> dict[str, str]:
        """Models load before the port opens, so a service that answers is ready."""
        return {"status": "ok"}

    @app.get("/metrics", response_class=Response)
    async def prometheus() -> Response:
        return Response(generate_latest(metrics.registry), media_type=CONTENT_TYPE_LATEST)

    return app
