"""Prometheus metrics of one worker."""

from time import perf_counter

from prometheus_client import CollectorRegistry, Counter, Histogram
from starlette.types import ASGIApp, Message, Receive, Scope, Send


class Metrics:
    def __init__(self) -> None:
        self.registry = registry = CollectorRegistry()
        self.requests = Counter("fusecost_requests", "Requests answered.", ["route", "status"], registry=registry)
        self.seconds = Histogram("fusecost_request_seconds", "Time to answer.", ["route"], registry=registry)
        self.candidates = Counter("fusecost_candidates", "Candidates scored.", registry=registry)


class MetricsMiddleware:
    def __init__(self, app: ASGIApp, metrics: Metrics) -> None:
        self._app, self._metrics = app, metrics

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        start = perf_counter()

        async def counting_send(message: Message) -> None:
            if message["type"] == "http.response.start":
                route = getattr(scope.get("route"), "path", "other")  # not the URL, which callers choose
                self._metrics.requests.labels(route, message["status"]).inc()
                self._metrics.seconds.labels(route).observe(perf_counter() - start)
            await send(message)

        await self._app(scope, receive, counting_send)
