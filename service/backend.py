"""What one worker holds, and the work behind its routes."""

from functools import partial
from time import monotonic
from typing import TypeVar

from fusecost.model.scorer import BACKED, ModelInfo
from fusecost.search.candidates import check_candidates
from fusecost.search.options import Options
from fusecost.search.scoring import CandidateScorer
from fusecost.search.warnings import model_mismatch
from fusecost.service import messages
from fusecost.service.access import Access
from fusecost.service.catalog import Catalog
from fusecost.service.gate import SHORT_BODY_BYTES, Gate, check_values
from fusecost.service.graph_store import MAX_SCORERS, Bound, GraphStore
from fusecost.service.metrics import Metrics
from fusecost.service.planners import Job, Planned, serve_plans
from fusecost.service.problems import out_of_time
from fusecost.service.processes import Processes
from fusecost.service.settings import Settings
from fusecost.service.team import open_team
from fusecost.support.errors import InputError
from fusecost.support.json_text import json_bytes, parse_json
from fusecost.support.worker_pool import ask

Message = TypeVar("Message", bound=messages.PlanRequest)

_SHORT_WORK = 2**21  # nodes of the graph times candidates: a check for cycles may visit every node
_PARTITION_WORK = 256  # candidates' worth
_LEAST_NODE_BYTES = 40  # of a graph's text


class Backend:
    def __init__(self, settings: Settings, access: Access) -> None:
        self.settings, self.gate, self.metrics = settings, Gate(settings, access), Metrics()
        self.team = open_team(settings)
        self.catalog, self.graphs = Catalog(settings, self.team and self.team.promoted), GraphStore(settings)
        self.planners = Processes(partial(serve_plans, settings), settings.planners, settings.max_seconds)

    async def upload(self, body: bytes) -> str:
        def add() -> str:
            if not body.startswith(b"\x08"):  # an ONNX model's weights may hold any bytes
                check_values(body, self.settings)
            return self.graphs.add_file(body)[0]

        return await self.gate.in_thread(add, size=len(body))

    async def plan(self, message: type[messages.PlanRequest], body: bytes) -> bytes:
        return (await self.planned(message, body)).answer

    async def planned(self, message: type[messages.PlanRequest], body: bytes) -> Planned:
        job, model = await self.gate.in_thread(self._job, message, body, size=len(body))
        with self.gate.admitted("plan", len(job.content)):
            planned: Planned = await self.planners.run(ask, job)
        if self.team and planned.backed_share is not None:
            self.team.drift.count(model, 1, 1 - planned.backed_share)
        return planned

    async def score(self, body: bytes) -> bytes:
        """Short work on a graph that is ready is done at once; the rest goes to a thread."""
        deadline = monotonic() + self.settings.max_seconds
        request = self._parse(messages.ScoreRequest, body) if len(body) <= SHORT_BODY_BYTES else None
        bound = self.graphs.ready(request.graph_id, request.dims) if request and request.graph_id else None
        if (
            request
            and bound
            and _is_short(request, len(bound.graph.nodes))
            and not self.catalog.must_be_read(request.model)
        ):
            return self._scores(request, bound, None)
        is_stored = request and request.graph_id and self.graphs.find(request.graph_id)
        is_short = request and not is_stored and _is_short(request, len(body) // _LEAST_NODE_BYTES)

        def score() -> bytes:
            parsed = request or self._parse(messages.ScoreRequest, body)
            graph_id, stored = self.graphs.of_request(parsed.graph, parsed.graph_id)
            return self._scores(parsed, self.graphs.bind(graph_id, stored.source, parsed.dims), deadline)

        return await self.gate.in_thread(score, size=len(body), is_long=not is_short)

    def _parse(self, message: type[Message], body: bytes) -> Message:
        check_values(body, self.settings)
        request = message.model_validate(parse_json(body))
        if (count := len(getattr(request, "candidates", ()))) > (limit := self.settings.max_candidates):
            raise InputError(f"candidates: there are {count:,}, and the service's limit is {limit:,}")
        return request

    def _options(self, request: messages.PlanRequest) -> Options:
        return self.catalog.with_rules(request.options.for_search() if request.options else Options())

    def _job(self, message: type[messages.PlanRequest], body: bytes) -> tuple[Job, ModelInfo]:
        request = self._parse(message, body)
        graph_id, stored = self.graphs.of_request(request.graph, request.graph_id)
        model, file = self.catalog.find(request.model, stored.source.compiled_for)
        question, is_store_up = request.model_copy(update={"graph": None}), bool(self.team and self.team.promoted.is_up)
        job = Job(question, graph_id, stored.content, file, model.info.name, self._options(request), is_store_up)
        return job, model.info

    def _scores(self, request: messages.ScoreRequest, bound: Bound, deadline: float | None) -> bytes:
        model = self.catalog.find(request.model, bound.graph.compiled_for).model
        key = model.info, request.options and repr(request.options.model_dump(exclude_none=True))
        if (scorer := bound.scorers.get(key)) is None:
            if len(bound.scorers) >= MAX_SCORERS:
                bound.scorers.clear()
            scorer = bound.scorers[key] = CandidateScorer(bound.graph, model, self._options(request))
        check_candidates(request.candidates)
        scores = scorer.documents(request.candidates, partial(self._check_time, deadline))
        self.metrics.candidates.inc(len(scores))
        if self.team:
            bases = [basis for score in scores if (basis := score["basis"])]
            self.team.drift.count(model.info, len(bases), len(bases) - sum(map(bases.count, BACKED)))
        notes = sorted({score["note"] for score in scores} - {None})
        name = {"name": model.info.name, "digest": model.info.digest}
        of_model = filter(None, [model_mismatch(bound.graph, model.info), scorer.model.device_warning])
        warnings = [*of_model, *bound.warnings, *notes]
        answer = {"model": name, "device": scorer.model.device, "scores": scores, "warnings": warnings}
        return json_bytes(answer | {"notes": [scorer.notes[text].to_json() for text in notes]})

    def _check_time(self, deadline: float | None) -> None:
        if deadline is not None and monotonic() > deadline:
            raise out_of_time(self.settings.max_seconds)


def _is_short(request: messages.ScoreRequest, nodes: int) -> bool:
    partitions = sum([type(candidate) is dict and "groups" in candidate for candidate in request.candidates])
    work = len(request.candidates) + _PARTITION_WORK * partitions
    return work * nodes <= _SHORT_WORK and not (request.options and request.options.has_patterns)
