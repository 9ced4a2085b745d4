"""Counts, times and logs each request, under an id."""

import logging
import os
import re
from functools import cache
from time import perf_counter
from typing import Any

from prometheus_client import CollectorRegistry, Counter, Histogram, generate_latest, multiprocess
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from fusecost.service.logs import log

FOLDER_VARIABLE = "PROMETHEUS_MULTIPROC_DIR"  # where several workers keep their counts
_REQUEST_ID = re.compile(rb"[!-~]{1,128}")
_BUCKETS = (0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.075, 0.1, 0.25, 0.5, 0.75, 1, 2.5, 5, 7.5, 10, 30, 120)


class Metrics:
    def __init__(self) -> None:
        self._registry = registry = CollectorRegistry()
        self._requests = Counter("fusecost_requests", "Requests answered.", ["route", "status"], registry=registry)
        self._seconds = Histogram(
            "fusecost_request_seconds", "Time to answer.", ["route"], buckets=_BUCKETS, registry=registry
        )
        self.candidates = Counter("fusecost_candidates", "Candidates scored.", registry=registry)
        self.rows = Counter("fusecost_rows", "Feature rows scored.", registry=registry)
        self.model_loads = Counter("fusecost_model_loads", "Model files read again.", ["outcome"], registry=registry)
        self.of_store = CollectorRegistry()  # what is the same in every worker
        self.of_route = cache(self._of_route)

    def _of_route(self, route: str, status: int) -> tuple[Counter, Histogram]:
        return self._requests.labels(route, status), self._seconds.labels(route)

    def exposition(self) -> bytes:
        """Of all the workers."""
        registry = self._registry
        if FOLDER_VARIABLE in os.environ:
            multiprocess.MultiProcessCollector(registry := CollectorRegistry())
        return generate_latest(registry) + generate_latest(self.of_store)


class Observed:
    """Wraps the whole app, so that it also sees the answer to an unforeseen error."""

    def __init__(self, app: ASGIApp, metrics: Metrics) -> None:
        self._app, self._metrics = app, metrics

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        start, status = perf_counter(), 0
        scope["fields"] = headers = dict(scope["headers"])
        given = headers.get(b"x-request-id", b"")
        request_id = given if _REQUEST_ID.fullmatch(given) else os.urandom(8).hex().encode()
        scope["id"] = request_id.decode()

        async def marking_send(message: Message) -> None:
            nonlocal status
            if message["type"] == "http.response.start":
                status = message["status"]
                message["headers"] = [*message["headers"], (b"x-request-id", request_id)]
            await send(message)

        try:
            await self._app(scope, receive, marking_send)
        finally:
            self._record(scope, status or 500, perf_counter() - start)

    def _record(self, scope: Scope, status: int, seconds: float) -> None:
        route = getattr(scope.get("route"), "path", "other")  # not the URL, which callers choose
        count, times = self._metrics.of_route(route, status)
        count.inc()
        times.observe(seconds)
        fields: dict[str, Any] = {"detail": scope["problem"]} if "problem" in scope else {}
        level = logging.WARNING if status >= 500 else logging.INFO
        fields.update(method=scope["method"], route=route, status=status, ms=round(seconds * 1000, 3))
        log(level, "request", request_id=scope["id"], **fields)
