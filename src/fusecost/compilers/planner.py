"""Gets a compiler's backend its marks, in process or from a service. A failure to plan never fails a compile."""

import hashlib
import logging
import os
import sys
from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import replace
from functools import cache
from itertools import count
from pathlib import Path
from threading import Thread
from time import monotonic
from typing import TYPE_CHECKING, NamedTuple

import fusecost
from fusecost.graph.types import Graph, Mark, Marks
from fusecost.model.local import Local, for_this_cpu
from fusecost.model.storage import load_model
from fusecost.report.account import account
from fusecost.report.pages import page
from fusecost.report.plan_view import Subject, plan_view
from fusecost.search import planning
from fusecost.search.options import Options
from fusecost.search.plan import Plan
from fusecost.support.errors import InputError, show
from fusecost.support.files import write_whole
from fusecost.support.native.build import sources_digest
from fusecost.support.warning import warn_once

if TYPE_CHECKING:
    from fusecost.measure.tuning.records import Tuned
    from fusecost.measure.tuning.tuner import Tuner

OPTIONS = ("model", "confidence", "url", "timeout", "token", "html", "report")
RETRY_AFTER_SECONDS = 60  # so that a model of many graphs waits for a dead service only once

_log = logging.getLogger("fusecost")
_page_numbers = count(1)
_failed_at: dict[str, float] = {}  # by URL


class Cpu(NamedTuple):
    """How a compiler uses this machine's. None is all that it has."""

    threads: int | None = None
    vector_bytes: int | None = None


class Planner:
    def __init__(
        self,
        model: str | os.PathLike[str],
        confidence: float = Options.confidence,
        url: str | None = None,
        timeout: float = 2.0,
        token: str | None = None,
        html: str | os.PathLike[str] | None = None,
        report: bool = False,
        cpu: Cpu | None = None,
    ) -> None:
        """Without a `cpu`, it plans for the model's own device."""
        for name, value in (("html", html), ("report", report)):
            if value and url:
                raise InputError(f"the option {name!r} needs the model in this process, so it cannot go with 'url'")
        if not isinstance(report, bool):
            raise InputError(f"the option 'report' must be True or False, not {show(report)}")
        self.reports, self.shows_graphs = report, bool(html or report)
        self._pages = Path(html) if html else None
        self._options = Options(strategy="amend", confidence=confidence)
        loaded = load_model(model) if url is None else None
        local = for_this_cpu(loaded, *cpu) if cpu else Local(loaded, None, "")
        self._name, self._url, self._timeout, self._token = os.fspath(model), url, timeout, token
        # Whether a service will answer is not known when the compiler asks for the key, so its plans are not cached.
        self.cache_key = None
        if local.model is None:
            self._options = replace(self._options, device=local.device)
        else:
            self._model = local.model
            key = f"{code_digest()} {self._model.info.digest} {confidence} {local.cache_key}"
            # Nor are those that need a page or a report, since on a hit the compiler would not show us the graph.
            self.cache_key = None if self.shows_graphs else key

    @property
    def compiler_name(self) -> str | None:
        """Of the model, if that is in this process."""
        return None if self._url else self._model.target.compiler.name

    def tuner(self, seconds: float, threads: int) -> "Tuner":
        from fusecost.measure.tuning.tuner import Tuner  # it imports the profiler

        if self._url:
            raise InputError("tuning needs the model in this process, so it cannot go with 'url'")
        return Tuner(self._model, self._options, seconds, threads)

    def tell(self, graph: Graph | None, marks: Marks, tuned: "Tuned | None" = None, note: str = "") -> None:
        """Prints what these marks change, if a report was asked for. A `note` tells of other changes."""
        if not self.reports:
            return
        try:
            lines = account(graph, marks, self._model, tuned.timed if tuned else {}) if graph else []
        except Exception as error:
            warn_once("fusecost could not report on a graph", repr(error))
            return
        if note:
            lines = [note, *(lines if marks else ())]
        if tuned and tuned.comparison:
            verdict = "kept" if tuned.marks else "dropped"
            lines.append(f"  the tuned plan was {verdict}; as a whole, {tuned.comparison}")
        print("\n".join(lines), file=sys.stderr)

    def marks(self, read: Callable[[], Graph]) -> dict[str, Mark]:
        read = cache(read)
        plan = self.plan(read)
        if plan:
            self.tell(read(), marks_of(plan))
        return marks_of(plan)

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
                write_whole(self._pages / f"{name}.html", page("plan", plan_view(outcome, self._model, Subject(name))))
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


@cache
def code_digest() -> str:
    """Of all the package's code, so that no file is missed wherever it is moved."""
    digest = hashlib.sha256(sources_digest().encode())
    walk = os.walk(Path(fusecost.__file__).parent, followlinks=True)  # in a checkout, some parts are links
    for path in sorted(Path(folder, name) for folder, _, names in walk for name in names if name.endswith(".py")):
        digest.update(path.read_bytes())
    return digest.hexdigest()
