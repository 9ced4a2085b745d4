"""Runs searches in other processes. There they take nothing from scores, and one that overruns can be ended."""

import asyncio
import gc
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from typing import NamedTuple

from fusecost.model.storage import ModelFile, parse_model
from fusecost.report.explanation import explain
from fusecost.report.forms import PlannedFile
from fusecost.search import planning
from fusecost.search.options import Options
from fusecost.service.graph_store import GraphStore
from fusecost.service.messages import ExplainRequest, PlanRequest, ViewRequest
from fusecost.service.problems import out_of_time, overloaded
from fusecost.service.settings import Settings
from fusecost.support.diagnostics import MAX_NAMED, Diagnostic
from fusecost.support.json_text import json_bytes
from fusecost.support.prose import listed
from fusecost.support.worker_pool import WorkerPool, answer, ask
from fusecost.support.workers import Supervisor, WorkerLostError, lower_priority, time_limit


class Job(NamedTuple):
    request: PlanRequest  # without its graph
    graph_id: str
    content: bytes
    model: ModelFile
    options: Options


class Planners:
    def __init__(self, settings: Settings) -> None:
        self._seconds, self._turns = settings.max_seconds, asyncio.Semaphore(settings.planners)
        self._waiters = ThreadPoolExecutor(2 * settings.planners)  # a killed planner's thread takes a moment to end
        self.pool = WorkerPool(partial(_serve, settings))

    async def plan(self, job: Job) -> bytes:
        """The time limit includes the wait for a free planner."""
        try:
            async with asyncio.timeout(self._seconds), self._turns:
                with self.pool.borrowed() as worker:
                    return await asyncio.wrap_future(self._waiters.submit(ask, worker, job))
        except TimeoutError:
            raise out_of_time(self._seconds) from None
        except WorkerLostError:
            raise overloaded("the search was ended from outside, perhaps for lack of memory") from None


def _serve(settings: Settings, supervisor: Supervisor) -> None:
    """Answers jobs until the worker that started it is gone."""
    store = GraphStore(settings)
    lower_priority()
    gc.disable()
    for job in supervisor.requests():
        with time_limit(settings.max_seconds + 5):
            answer(supervisor, _search, job, store)
        gc.collect()


def _search(job: Job, store: GraphStore) -> bytes:
    request, source = job.request, (store.find(job.graph_id) or store.add_file(job.content)[1]).source
    graph = store.bind(job.graph_id, source, request.dims).graph
    model = parse_model(*job.model)
    if isinstance(request, ExplainRequest):
        first, second = request.nodes
        return json_bytes(explain(graph, first, second, model, job.options))
    if isinstance(request, ViewRequest) and request.form == "view" and graph.diagnostics:
        graph = replace(graph, diagnostics=tuple(map(_with_advice_for_the_page, graph.diagnostics)))
    outcome = planning.search(graph, model, job.options)
    if isinstance(request, ViewRequest):
        return PlannedFile(request.file, source, request.dims, graph, model, outcome).written_as(request.form)
    return json_bytes(outcome.plan.to_json())


def _with_advice_for_the_page(diagnostic: Diagnostic) -> Diagnostic:
    """The page has fields where the command line has flags."""
    dims = diagnostic.dims
    return diagnostic._replace(advice=f"Set it under Sizes, as {listed(dims, MAX_NAMED)}") if dims else diagnostic
