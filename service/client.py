"""The Python client. It is also a scorer, so the search can run here and ask a service for its costs."""

import random
import re
import time
from collections.abc import Iterable, Mapping, Sequence
from copy import copy
from dataclasses import asdict, replace
from functools import cached_property
from typing import Any, Self
from uuid import uuid4
from weakref import WeakKeyDictionary

import httpx

from fusecost.graph.dataflow import Group, dataflow_of
from fusecost.graph.types import Graph
from fusecost.measure.tuning.results import Machine, Result, parse_results, results_bytes
from fusecost.model.calibration import GainCurve
from fusecost.model.scorer import Estimate, ModelInfo
from fusecost.model.targets.migration import stored_target
from fusecost.readers.graph_json import graph_to_json
from fusecost.search import planning
from fusecost.search.candidates import Candidate
from fusecost.search.options import Options
from fusecost.search.plan import Plan
from fusecost.search.scoring import Score, check_one_size, with_id
from fusecost.support.diagnostics import diagnostics_of
from fusecost.support.errors import InputError, show
from fusecost.support.json_text import json_bytes, json_text, parse_json

FIRST_PAUSE_SECONDS, LONGEST_PAUSE_SECONDS = 0.1, 2.0  # between attempts


class ServiceUnavailableError(Exception):
    """The service is down, slow or failing. A compiler should go on with its own plan."""


class ServiceTimeoutError(ServiceUnavailableError):
    """The answer took longer than the client's timeout, or than the service's own limit."""


class ServiceBusyError(ServiceUnavailableError):
    """The service is overloaded."""


class AuthenticationError(InputError):
    """The token is missing or wrong."""


class UnknownModelError(InputError):
    """The service has no model of that name or digest."""


class _UnknownGraphError(Exception):
    pass


_ERRORS: dict[str, type[Exception]] = {
    "unknown-graph": _UnknownGraphError,
    "unknown-model": UnknownModelError,
    "read-only": AuthenticationError,
    "overloaded": ServiceBusyError,
    "out-of-time": ServiceTimeoutError,
}
_DIGEST = re.compile("[0-9a-f]{64}")
_JITTER = random.SystemRandom()  # so that callers do not come back together; it leaves the program's own seed alone


def _info_of(served: dict[str, Any]) -> ModelInfo:
    """It has no target if its compiler is not installed here."""
    info = ModelInfo(served["name"], served["digest"], served["rules"])
    try:
        target = stored_target(served["target"], served["schema_version"])
        curve = GainCurve(**served["gain_curve"])
        return replace(info, target=target, gain_curve=curve, has_odds=served.get("has_odds", False))
    except InputError:
        return info


def _without_id(candidate: Any) -> Any:
    """What is no candidate goes as it is, for the service to refuse."""
    if isinstance(candidate, Mapping):
        return {key: value for key, value in candidate.items() if key != "id"}
    return candidate


def _candidate(graph: Graph, group: Group) -> dict[str, Any]:
    names = dataflow_of(graph).names(group.nodes)
    candidate = {"nodes": names, "writes": sorted(group.writes or ()) or None, "marks": dict(group.marks)}
    is_marked_alone = len(names) == 1 and group.marks  # its marks would be dropped, unless it is a change
    return candidate | {"baseline_marks": {}} if is_marked_alone else candidate


class Client:
    """A request that the service refuses raises InputError."""

    def __init__(
        self, url: str, *, model: str | None = None, timeout: float = 30, token: str | None = None, retries: int = 2
    ) -> None:
        headers = {"Authorization": f"Bearer {token}"} if token else {}
        self._http = httpx.Client(base_url=url, timeout=timeout, headers=headers)
        self._model, self._retries = model, retries
        self._device: Mapping[str, Any] | None = None
        self._graph_ids: WeakKeyDictionary[Graph, str] = WeakKeyDictionary()
        self._run_once: WeakKeyDictionary[Graph, Graph] = WeakKeyDictionary()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._http.close()

    def plan(self, graph: Graph, options: Options | None = None) -> Plan:
        """Has the service run the search; but for a range of sizes, which it is sent one at a time."""
        if graph.smaller:
            return planning.plan(graph, self, options or Options())
        return Plan.from_json(self._ask("/v1/plan", graph, options, model=self._model))

    def score(self, graph: Graph, candidates: Sequence[Candidate], options: Options | None = None) -> list[Score]:
        check_one_size(graph)
        # Ids stay here, so each comes back as the object that it was.
        candidates = list(candidates)
        sent = list(map(_without_id, candidates))
        scores = self._ask("/v1/score", graph, options, model=self._model, candidates=sent)["scores"]
        return [Score.from_json(with_id(score, given.get("id"))) for score, given in zip(scores, candidates)]

    def explain(self, graph: Graph, first: str, second: str, options: Options | None = None) -> dict[str, Any]:
        """What `fusecost.explain` gives."""
        if graph.smaller:
            raise InputError("a service is sent one size of each dimension, so it cannot explain the plan of a range")
        return dict(self._ask("/v1/explain", graph, options, model=self._model, nodes=[first, second]))

    def preamble(self, graph: Graph, options: Options | None = None) -> dict[str, Any]:
        """The `model`, `device` and `warnings` that any scores of this graph come with."""
        return dict(self._ask("/v1/score", graph, options, model=self._model, candidates=[]))

    def send_timings(
        self,
        dataset: str,
        graph: Graph,
        timings: Iterable[Mapping[str, Any]] = (),
        *,
        pairs: Iterable[Mapping[str, Any]] = (),
        target: Mapping[str, Any] | None = None,
        family: str | None = None,
        id: str | None = None,
    ) -> dict[str, Any]:
        """Returns how many rows were `stored`, and those that were `rejected`. Trying again never stores one twice."""
        check_one_size(graph)
        rows = {"timings": list(map(dict, timings)), "pairs": list(map(dict, pairs)), "target": target and dict(target)}
        fields = {"dataset": dataset, "family": family, "id": uuid4().hex if id is None else id, "model": self._model}
        return dict(self._about("/v1/timings", graph, rows | fields))

    def keep_plan(self, graph: Graph, plan: Mapping[str, Any]) -> None:
        """The service then gives it for this graph and this model's name."""
        self._about("/v1/plans", graph, {"model": self._model, "plan": dict(plan)})

    def send_results(self, results: Sequence[Result]) -> int:
        """Those of a backend's tuning. Returns how many the service has kept."""
        return int(self._request("POST", "/v1/tuned", parse_json(results_bytes(results)))["stored"])

    def tuned_result(self, graph_digest: str, machine: Machine) -> Result | None:
        query = httpx.QueryParams({"graph": graph_digest, **asdict(machine)})
        return next(iter(parse_results(json_bytes(self._request("GET", f"/v1/tuned?{query}")))), None)

    @cached_property
    def info(self) -> ModelInfo:
        pinned = f"?digest={self._model}" if _DIGEST.fullmatch(self._model or "") else ""
        served = self._request("GET", f"/v1/models{pinned}")["models"]
        for model in served:
            if self._model in (model["name"], model["digest"]) or (self._model is None and model["default"]):
                return _info_of(model)
        raise UnknownModelError(f"unknown model {show(self._model)}; there are {', '.join(m['name'] for m in served)}")

    def on(self, device: Mapping[str, Any]) -> Self:
        """As a scorer for another device, on the same connections."""
        moved, info = copy(self), self.info
        moved._device = device
        if info.target:
            stated = info.target.device.with_stated(device, "a device")
            moved.info = replace(info, target=info.target.stating(device_spec=stated.to_json()))
        return moved

    def p_gains(self, graph: Graph, changes: Sequence[tuple[Group, Group]]) -> list[float]:
        candidates = [_candidate(graph, after) | {"baseline_marks": dict(before.marks)} for before, after in changes]
        return [score["p_gain"] for score in self._scored(graph, candidates)["scores"]]

    def _scored(self, graph: Graph, candidates: list[dict[str, Any]]) -> Any:
        if graph.blocks:  # a scorer estimates one run, where a score counts them all
            if graph not in self._run_once:
                self._run_once[graph] = replace(graph, blocks={}, sources={})
            graph = self._run_once[graph]
        # By digest, so that one search never mixes two models.
        options = Options(rules="none", device=self._device)
        return self._ask("/v1/score", graph, options, model=self.info.digest, candidates=candidates)

    def estimate(self, graph: Graph, groups: Sequence[Group]) -> list[Estimate]:
        answer = self._scored(graph, [_candidate(graph, group) for group in groups])
        notes = diagnostics_of(filter(None, [score["note"] for score in answer["scores"]]), answer.get("notes", ()))
        return [
            Estimate(
                score["time_us"],
                score["low_us"],
                score["high_us"],
                score["basis"],
                untimed_ops=tuple(score["untimed_ops"]),
                unfamiliar=tuple(score["unfamiliar"]),
                note=notes.get(score["note"]),
            )
            for score in answer["scores"]
        ]

    def _ask(self, route: str, graph: Graph, options: Options | None, **fields: Any) -> Any:
        if options and callable(options.rules):
            raise InputError("a service knows rule sets by name; to use your own, pass this client to plan() as model")
        return self._about(route, graph, fields | {"options": options and options.changed()})

    def _about(self, route: str, graph: Graph, fields: dict[str, Any]) -> Any:
        if graph not in self._graph_ids:
            self._graph_ids[graph] = self._request("POST", "/v1/graphs", graph_to_json(graph))["id"]
        try:
            return self._request("POST", route, fields | {"graph_id": self._graph_ids[graph]})
        except _UnknownGraphError:  # another worker answered, or the cache let it go
            return self._request("POST", route, fields | {"graph": graph_to_json(graph)})

    def _request(self, method: str, route: str, body: Any = None) -> Any:
        """Every request is safe to repeat. One that was too slow is not repeated, as it would be again."""
        content = body and json_text(body)
        for attempt in range(self._retries):
            try:
                return self._attempt(method, route, content)
            except ServiceTimeoutError:
                raise
            except ServiceUnavailableError as error:
                pause = (1 if isinstance(error, ServiceBusyError) else FIRST_PAUSE_SECONDS) * 2**attempt
                time.sleep(min(pause, LONGEST_PAUSE_SECONDS) * _JITTER.uniform(0.5, 1))
        return self._attempt(method, route, content)

    def _attempt(self, method: str, route: str, content: str | None) -> Any:
        try:
            response = self._http.request(method, route, content=content)
            is_problem = response.headers.get("content-type") == "application/problem+json"
            answer = parse_json(response.content, allow_repeats=True) if response.is_success or is_problem else None
        except (httpx.HTTPError, ValueError) as error:
            kind = ServiceTimeoutError if isinstance(error, httpx.TimeoutException) else ServiceUnavailableError
            raise kind(f"no answer from {self._http.base_url}: {error}") from error
        if not isinstance(answer, dict):
            raise ServiceUnavailableError(f"{self._http.base_url} answered with status {response.status_code}")
        if response.is_success:
            return answer
        by_status = AuthenticationError if response.status_code == 401 else InputError
        is_our_fault = response.is_client_error and response.status_code != 408  # that is a slow link, or a shutdown
        other = by_status if is_our_fault else ServiceUnavailableError
        raise _ERRORS.get(str(answer.get("type")).removeprefix("urn:fusecost:"), other)(answer.get("detail"))
