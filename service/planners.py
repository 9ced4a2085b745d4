"""What a worker's planning processes do."""

import gc
from dataclasses import replace
from typing import NamedTuple

from fusecost.model.storage import ModelFile
from fusecost.report.explanation import explain
from fusecost.report.forms import PlannedFile
from fusecost.search import planning
from fusecost.search.options import Options
from fusecost.service.graph_store import GraphStore
from fusecost.service.messages import ExplainRequest, KeepRequest, PlanRequest, SearchRequest, ViewRequest
from fusecost.service.processes import answer_in_time
from fusecost.service.served import Served
from fusecost.service.settings import Settings
from fusecost.support.diagnostics import MAX_NAMED, Diagnostic
from fusecost.support.json_text import json_bytes
from fusecost.support.prose import listed
from fusecost.support.workers import Supervisor, lower_priority


class Job(NamedTuple):
    request: PlanRequest  # without its graph
    graph_id: str
    content: bytes
    model: ModelFile
    model_name: str
    options: Options
    is_store_up: bool


class Planned(NamedTuple):
    answer: bytes
    backed_share: float | None = None  # if the answer is a plan
    notes: tuple[str, ...] = ()  # for one who saves it as a file


def serve_plans(settings: Settings, supervisor: Supervisor) -> None:
    """Answers jobs until the worker that started it is gone."""
    planner = _Planner(settings)
    lower_priority()
    gc.disable()
    for job in supervisor.requests():
        answer_in_time(supervisor, settings.max_seconds, planner.answer, job)
        gc.collect()


class _Planner:
    def __init__(self, settings: Settings) -> None:
        self._graphs, self._kept = GraphStore(settings), None
        if settings.store:
            from fusecost.service.kept_plans import KeptPlans

            self._kept = KeptPlans(settings.store, settings.max_store_bytes)

    def answer(self, job: Job) -> Planned:
        request, source = job.request, (self._graphs.find(job.graph_id) or self._graphs.add_file(job.content)[1]).source
        graph = self._graphs.bind(job.graph_id, source, request.dims).graph
        model = Served.of(job.model, job.model_name).model
        if isinstance(request, ExplainRequest):
            first, second = request.nodes
            return Planned(json_bytes(explain(graph, first, second, model, job.options)))
        if isinstance(request, KeepRequest) and self._kept:
            self._kept.keep(graph, model, request.plan)
            return Planned(json_bytes({"stored": 1}))
        may_recall = isinstance(request, SearchRequest) and not request.fresh and job.is_store_up
        if may_recall and self._kept and (kept := self._kept.find(graph, model, job.options)):
            return Planned(json_bytes(kept), kept["backed_share"])
        if isinstance(request, ViewRequest) and request.form == "view" and graph.diagnostics:
            graph = replace(graph, diagnostics=tuple(map(_with_advice_for_the_page, graph.diagnostics)))
        outcome = planning.search(graph, model, job.options)
        if isinstance(request, ViewRequest):
            planned = PlannedFile(request.file, source, request.dims, graph, model, outcome)
            content, notes = planned.saved_as(request.form)
            return Planned(content, notes=notes)
        document = outcome.plan.to_json()
        return Planned(json_bytes(document), document["backed_share"])


def _with_advice_for_the_page(diagnostic: Diagnostic) -> Diagnostic:
    """The page has fields where the command line has flags."""
    dims = diagnostic.dims
    return diagnostic._replace(advice=f"Set it under Sizes, as {listed(dims, MAX_NAMED)}") if dims else diagnostic
