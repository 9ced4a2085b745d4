"""Asks a service for a backend's plans."""

from concurrent.futures import Future
from threading import Thread
from time import monotonic
from typing import NamedTuple

import fusecost
from fusecost.graph.types import Graph, Mark
from fusecost.search.options import Options
from fusecost.search.plan import Plan
from fusecost.support.warning import warn_once

RETRY_AFTER_SECONDS = 60  # so that a model of many graphs waits for a dead service only once

_failed_at: dict[str, float] = {}  # by URL


class Service(NamedTuple):
    url: str
    model: str
    timeout: float
    token: str | None

    def plan(self, graph: Graph, options: Options) -> Plan | None:
        """None, after a warning, if it is down or slow."""
        if self.url in _failed_at and monotonic() - _failed_at[self.url] < RETRY_AFTER_SECONDS:
            return None
        client = fusecost.Client(self.url, model=self.model, timeout=self.timeout, token=self.token)
        answer: Future[Plan] = Future()

        def ask() -> None:
            try:
                with client:
                    answer.set_result(client.plan(graph, options))
            except Exception as error:
                answer.set_exception(error)

        Thread(target=ask, daemon=True).start()  # a socket's timeout is per read, and ours is for the whole answer
        try:
            return answer.result(self.timeout)
        except (TimeoutError, fusecost.ServiceUnavailableError):
            _failed_at[self.url] = monotonic()
            warn_once(f"the fusecost service at {self.url} is down or slow, so the compiler's own fusion stands")
            return None


def marks_of(plan: Plan) -> dict[str, Mark]:
    return {tensor: mark for group in plan.groups for tensor, mark in group.marks.items()}
