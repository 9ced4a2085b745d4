"""Gets a compiler's backend its marks, in process or from a service. A failure to plan never fails a compile."""

import hashlib
import logging
import os
from collections.abc import Callable
from concurrent.futures import Future
from functools import cache
from itertools import count
from pathlib import Path
from threading import Thread
from time import monotonic

import fusecost
from fusecost.graph.dataflow import Mark
from fusecost.graph.types import Graph
from fusecost.model.storage import load_model
from fusecost.native.build import sources_digest
from fusecost.report.pages import page
from fusecost.report.plan_view import plan_view
from fusecost.search import planning
from fusecost.search.options import Options
from fusecost.search.plan import Plan
from fusecost.support.errors import InputError
from fusecost.support.files import write_whole

OPTIONS = ("model", "confidence", "url", "timeout", "token", "html")
RETRY_AFTER_SECONDS = 60  # so that a model of many graphs waits for a dead service only once

_log = logging.getLogger("fusecost")
_page_numbers = count(1)
_failed_at: dict[str, float] = {}  # by URL
_warned_of: set[str] = set()


class Planner:
    def __init__(
        self,
        model: str | os.PathLike[str],
        confidence: float = Options.confidence,
        url: str | None = None,
        timeout: float = 2.0,
        token: str | None = None,
        html: str | os.PathLike[str] | None = None,
    ) -> None:
        if html and url:
            raise InputError("the option 'html' needs the model in this process, so it cannot go with 'url'")
        self._pages = Path(html) if html else None
        self._options = Options(strategy="amend", confidence=confidence)
        self._name, self._url, self._timeout, self._token = os.fspath(model), url, timeout, token
        # Whether a service will answer is not known when the compiler asks for the key, so its plans are not cached.
        self.cache_key = None
        if url is None:
            self._model = load_model(model)
            # Nor are those that need a page, since on a hit the compiler would not show us the graph.
            self.cache_key = None if html else f"{code_digest()} {self._model.info.digest} {confidence}"

    @property
    def compiler_name(self) -> str | None:
        """Of the model, if that is in this process."""
        return None if self._url else self._model.target.compiler.name

    def marks(self, read: Callable[[], Graph]) -> dict[str, Mark]:
        return marks_of(self.plan(read))

    def plan(self, read: Callable[[], Graph]) -> Plan | None:
        """None, after a warning, if there is none to be had."""
        try:
            ours = read()
            plan = self._ask(self._url, ours) if self._url else self._search(ours)
        except MemoryError:  # it may pass, so the fallback must not be cached as our answer
            raise
        except Exception as error:
            warn_once("fusecost could not plan a graph, so the compiler's own fusion stands", repr(error))
            return None
        _log.info("marks for a graph of %d nodes: %s", len(ours.nodes), marks_of(plan))
        return plan

    def _search(self, graph: Graph) -> Plan:
        outcome = planning.search(graph, self._model, self._options)
        if self._pages and outcome.groups:
            name = f"graph-{os.getpid()}-{next(_page_numbers)}"
            try:
                write_whole(
                    self._pages / f"{name}.html", page("plan", plan_view(outcome, self._model) | {"name": name})
                )
            except OSError as error:
                warn_once(f"fusecost could not write a page into {self._pages}", error.strerror)
        return outcome.plan

    def _ask(self, url: str, graph: Graph) -> Plan | None:
        if url in _failed_at and monotonic() - _failed_at[url] < RETRY_AFTER_SECONDS:
            return None
        client = fusecost.Client(url, model=self._name, timeout=self._timeout, token=self._token)
        answer: Future[Plan] = Future()

        def ask() -> None:
            try:
                with client:
                    answer.set_result(client.plan(graph, self._options))
            except Exception as error:
                answer.set_exception(error)

        Thread(target=ask, daemon=True).start()  # a socket's timeout is per read, and ours is for the whole answer
        try:
            return answer.result(self._timeout)
        except (TimeoutError, fusecost.ServiceUnavailableError):
            _failed_at[url] = monotonic()
            warn_once(f"the fusecost service at {url} is down or slow, so the compiler's own fusion stands")
            return None


def marks_of(plan: Plan | None) -> dict[str, Mark]:
    return {tensor: mark for group in plan.groups for tensor, mark in group.marks.items()} if plan else {}


def warn_once(problem: str, cause: str | None = None) -> None:
    """A model has many graphs, and each may meet a problem in its own words. The later ones are logged as INFO."""
    level = logging.INFO if problem in _warned_of else logging.WARNING
    _warned_of.add(problem)
    _log.log(level, f"{problem}: {cause}" if cause else problem)


@cache
def code_digest() -> str:
    """Of all the package's code, so that no file is missed wherever it is moved."""
    digest = hashlib.sha256(sources_digest().encode())
    walk = os.walk(Path(fusecost.__file__).parent, followlinks=True)  # in a checkout, the parts are links
    for path in sorted(Path(folder, name) for folder, _, names in walk for name in names if name.endswith(".py")):
        digest.update(path.read_bytes())
    return digest.hexdigest()
