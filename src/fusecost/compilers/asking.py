"""A service, as a backend uses it: for plans and tuned results, and to send what it has measured."""

from collections.abc import Callable, Container, Mapping, Sequence
from concurrent.futures import Future
from contextlib import suppress
from itertools import groupby
from operator import attrgetter
from threading import Thread
from time import monotonic
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

import fusecost
from fusecost.graph.types import Graph, Mark
from fusecost.measure.tuning.results import Machine, Result
from fusecost.search.options import Options
from fusecost.search.plan import Plan
from fusecost.support.errors import InputError
from fusecost.support.warning import warn_once

if TYPE_CHECKING:
    from fusecost.training.dataset import TimedPair

Answer = TypeVar("Answer")

RETRY_AFTER_SECONDS = 60  # so that a model of many graphs waits for a dead service only once
SENDING_SECONDS = 15  # what took seconds to measure is worth waiting for the store

_failed_at: dict[str, float] = {}  # by URL


class Service(NamedTuple):
    url: str
    model: str
    timeout: float
    token: str | None
    machine: Machine
    unwanted: Container[tuple[Mark, str]]  # marks on ops that nobody may choose for this user
    without_it: str = "the compiler's own fusion stands"

    def plan(self, graph: Graph, options: Options) -> Plan | None:
        return self._answer(lambda client: client.plan(graph, options))

    def result(self, graph: str) -> Result | None:
        """What a like machine has found by tuning. A service with no store has none."""
        with suppress(InputError):
            result = self._answer(lambda client: client.tuned_result(graph, self.machine))
            marks = [(each.mark, each.op) for step in (result.steps if result else ()) for each in step.marks]
            return None if any([mark in self.unwanted for mark in marks]) else result
        return None

    def send_result(self, result: Result) -> None:
        self._send(lambda client: client.send_results([result]))

    def send_pairs(self, dataset: str, target: Mapping[str, Any], pairs: Sequence["TimedPair"]) -> None:
        def send(client: "fusecost.Client") -> None:
            for program, its in groupby(pairs, attrgetter("program")):
                client.send_timings(dataset, program, pairs=[pair.in_its_program() for pair in its], target=target)

        self._send(send)

    def _send(self, call: Callable[["fusecost.Client"], object]) -> None:
        try:
            self._replace(timeout=max(self.timeout, SENDING_SECONDS))._answer(call)
        except InputError as error:
            warn_once(f"the fusecost service at {self.url} does not take what was measured", str(error))

    def _answer(self, call: Callable[["fusecost.Client"], Answer]) -> Answer | None:
        """None, after a warning, if it is down or slow."""
        if self.url in _failed_at and monotonic() - _failed_at[self.url] < RETRY_AFTER_SECONDS:
            return None
        client = fusecost.Client(self.url, model=self.model, timeout=self.timeout, token=self.token)
        answer: Future[Answer] = Future()

        def ask() -> None:
            try:
                with client:
                    answer.set_result(call(client))
            except Exception as error:
                answer.set_exception(error)

        Thread(target=ask, daemon=True).start()  # a socket's timeout is per read, and ours is for the whole answer
        try:
            return answer.result(self.timeout)
        except (TimeoutError, fusecost.ServiceUnavailableError):
            _failed_at[self.url] = monotonic()
            warn_once(f"the fusecost service at {self.url} is down or slow, so {self.without_it}")
            return None


def marks_of(plan: Plan) -> dict[str, Mark]:
    return {tensor: mark for group in plan.groups for tensor, mark in group.marks.items()}
