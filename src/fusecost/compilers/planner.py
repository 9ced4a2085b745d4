"""Decides a backend's marks: by the model, by timings, or by stored results. A failure never fails a compile."""

import hashlib
import os
from collections.abc import Mapping
from dataclasses import replace
from functools import cache
from math import inf
from pathlib import Path
from typing import Any, NamedTuple

import fusecost
from fusecost.compilers.asking import Service, marks_of
from fusecost.compilers.decision import Decision
from fusecost.compilers.summary import OVERRIDES
from fusecost.compilers.telling import Teller
from fusecost.graph.types import Graph, Mark
from fusecost.measure.tuning.frozen import Frozen
from fusecost.measure.tuning.results import Machine, graph_digest
from fusecost.measure.tuning.tuner import Offers, Tuner
from fusecost.model.local import Local, for_this_cpu, is_far
from fusecost.model.storage import load_model
from fusecost.search import planning
from fusecost.search.options import Options
from fusecost.support.errors import InputError, show
from fusecost.support.native.build import sources_digest
from fusecost.support.warning import warn_once

OPTIONS = ("model", "confidence", "tune", "frozen", "url", "share", "timeout", "token", "html", "report")

_Path = str | os.PathLike[str]


class Host(NamedTuple):
    """What a backend knows of where its code will run."""

    machine: Machine
    is_probed: bool = True  # whether the model is to predict for this CPU, and not for its own device
    vector_bytes: int | None = None  # None is the widest
    settings: str = ""  # whatever else its compiler's code depends on
    only_if_asked: frozenset[tuple[Mark, str]] = frozenset()  # marks on ops that are for users who pass `tune`


class Planner:
    def __init__(
        self,
        model: _Path,
        host: Host,
        confidence: float = Options.confidence,
        tune: float | None = None,
        frozen: bool | _Path = False,
        url: str | None = None,
        share: str | None = None,
        timeout: float = 2.0,
        token: str | None = None,
        html: _Path | None = None,
        report: bool = False,
    ) -> None:
        _check_options(tune, frozen, url, html, report)
        _check_share(share, tune, frozen, url)
        self._options = Options(strategy="amend", confidence=confidence)
        unwanted = frozenset() if tune else host.only_if_asked
        self._service = Service(url, os.fspath(model), timeout, token, host.machine, unwanted) if url else None
        self._takes_timings = bool(tune or (tune is None and confidence < 1))  # this machine's, or a like one's
        self._frozen = Frozen(frozen, host.machine) if frozen else None
        self.tuner: Tuner | None = None
        self._key: str | None = None
        loaded = None if url or (frozen and not html) else load_model(model)
        local = Local(loaded, None, "")
        if host.is_probed and not frozen:
            local = for_this_cpu(loaded, host.machine.threads, host.vector_bytes)
        self._model = local.model
        self.teller = Teller(
            self._model, report, Path(html) if html else None, is_asked_for=bool(tune or frozen), is_frozen=bool(frozen)
        )
        if self._frozen:
            self._key = self._frozen.digest
        elif self._model is None:  # whether it will answer is not known when the compiler asks for a key
            self._options = replace(self._options, device=local.device)
        else:
            self._key = f"{self._model.info.digest} {confidence} {tune} {local.cache_key}"
            if self._takes_timings:
                far = not host.is_probed or is_far(self._model, host.machine.threads)
                setup = [code_digest(), host.settings]
                asking = self._model.info.name, timeout, token, host.machine, unwanted, "nothing is shared"
                sharing = Service(share, *asking) if share else None
                self.tuner = Tuner(self._model, self._options, tune or 0, host.machine, setup, far, sharing)
                self._key += f" {host.machine} {self.tuner.revision}"

    @property
    def cache_key(self) -> str | None:
        """Covers all that decides the marks apart from the graph. None turns a compiler's cache of graphs off."""
        return None if self.teller.sees_every_graph or self._key is None else f"{code_digest()} {self._key}"

    @property
    def compiler_name(self) -> str | None:
        """Of the model, if that is in this process."""
        return self._model.target.compiler.name if self._model else None

    def decide(self, graph: Graph, offers: Offers | None = None) -> Decision:
        """The graph has the name of the user's function."""
        try:
            if self._frozen:
                result = self._frozen.result(graph_digest(graph), graph.name)
                return Decision.of(graph, result, is_recalled=not result.is_provisional)
            if self.tuner:
                return Decision.of(graph, *self.tuner.tune(graph, offers))
            if self._takes_timings and self._service and (shared := self._service.result(graph_digest(graph))):
                return Decision.of(graph, replace(shared, function=graph.name), is_recalled=True)
            return self._predicted(graph)
        except MemoryError:  # it may pass, so the fallback must not be cached as our answer
            raise
        except Exception as error:
            warn_once("fusecost could not plan a graph, so the compiler's own fusion stands", repr(error))
            return Decision({}, why="planning it failed")

    def _predicted(self, graph: Graph) -> Decision:
        plan = planning.bare_search(graph, self._model, self._options).plan if self._model else None
        if self._service:
            plan = self._service.plan(graph, self._options)
        if plan is None:
            return Decision({}, why="the service is down or slow")
        return Decision(marks_of(plan), plan.baseline_us - plan.time_us)


def with_overrides(options: Mapping[str, Any]) -> dict[str, Any]:
    """A flag of `fusecost run` takes the place of whatever else would decide the marks."""
    replaced: dict[str, Any] = {"tune": None, "frozen": False} if OVERRIDES else {}
    if any(OVERRIDES.values()):
        replaced["url"] = None
    if OVERRIDES.get("frozen") or OVERRIDES.get("tune") == 0:
        replaced["share"] = None
    return {**options, **replaced, **OVERRIDES}


def _check_options(tune: object, frozen: object, url: object, html: object, report: object) -> None:
    if tune is not None and (isinstance(tune, bool) or not isinstance(tune, int | float) or not 0 <= tune < inf):
        raise InputError(f"tuning needs a number of seconds from 0 up, not {show(tune)}")
    if not isinstance(report, bool):
        raise InputError(f"the option 'report' must be True or False, not {show(report)}")
    if tune and frozen:
        raise InputError("the option 'frozen' measures nothing, so it cannot go with tuning")
    for name, value in (("html", html), ("report", report), ("tune", tune), ("frozen", frozen)):
        if value and url:
            raise InputError(f"the option {name!r} works in this process, so it cannot go with 'url'")


def _check_share(share: object, tune: object, frozen: object, url: object) -> None:
    if share is not None and not (isinstance(share, str) and share.startswith(("http://", "https://"))):
        raise InputError(f"the option 'share' must be a service's URL, not {show(share)}")
    if share and (tune == 0 or frozen or url):
        raise InputError("the option 'share' sends what is measured, and with tune=0, 'frozen' or 'url' nothing is")


@cache
def code_digest() -> str:
    """Of all the package's code, so that no file is missed wherever it is moved."""
    digest = hashlib.sha256(sources_digest().encode())
    walk = os.walk(Path(fusecost.__file__).parent, followlinks=True)  # in a checkout, some parts are links
    for path in sorted(Path(folder, name) for folder, _, names in walk for name in names if name.endswith(".py")):
        digest.update(path.read_bytes())
    return digest.hexdigest()
