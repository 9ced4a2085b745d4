"""Runs searches in other processes. There they take nothing from scores, and one that overruns can be ended."""

import asyncio
import gc
import os
import pickle
import signal
import sys
import traceback
from asyncio.subprocess import PIPE, Process
from contextlib import suppress
from typing import Literal, NamedTuple

from fusecost.model.storage import ModelFile, parse_model
from fusecost.readers.source import DimsOrRanges
from fusecost.report.explanation import explain
from fusecost.report.plan_view import plan_view
from fusecost.search import planning
from fusecost.search.options import Options
from fusecost.service.graph_store import GraphStore
from fusecost.service.problems import out_of_time, overloaded
from fusecost.service.settings import Settings
from fusecost.support.errors import InputError
from fusecost.support.json_text import json_bytes

_HEADER_BYTES = 8  # the length of the message that follows


Question = Literal["plan", "view"] | tuple[str, str]  # or two nodes to explain


class Job(NamedTuple):
    settings: Settings
    graph_id: str
    content: bytes
    dims: DimsOrRanges | None
    model: ModelFile
    options: Options
    question: Question


class Planners:
    def __init__(self, settings: Settings) -> None:
        self._seconds, self._turns = settings.max_seconds, asyncio.Semaphore(settings.planners)
        self._idle: list[Process] = []

    async def start(self) -> None:
        """Starts one ahead of need."""
        self._idle.append(await _spawn())

    async def stop(self) -> None:
        while self._idle:
            await _end(self._idle.pop())

    async def plan(self, job: Job) -> bytes:
        """The answer as JSON. The time limit includes the wait for a free planner."""
        try:
            async with asyncio.timeout(self._seconds), self._turns:
                answer = await self._ask(job)
        except TimeoutError:
            raise out_of_time(self._seconds) from None
        if isinstance(answer, Exception):
            raise answer
        return answer

    async def _ask(self, job: Job) -> bytes | Exception:
        self._idle = [process for process in self._idle if process.returncode is None]
        process = self._idle.pop() if self._idle else await _spawn()
        assert process.stdin
        assert process.stdout
        try:
            process.stdin.write(_framed(job))
            length = int.from_bytes(await process.stdout.readexactly(_HEADER_BYTES))
            answer: bytes | Exception = pickle.loads(await process.stdout.readexactly(length))
        except BaseException as error:
            await _end(process)
            if isinstance(error, EOFError | OSError | RuntimeError):
                raise overloaded("the search was ended from outside, perhaps for lack of memory") from None
            raise
        self._idle.append(process)
        return answer


async def _spawn() -> Process:
    # In a session of its own, a Ctrl-C does not end a plan that the service means to finish.
    return await asyncio.create_subprocess_exec(
        sys.executable, "-P", "-m", __name__, stdin=PIPE, stdout=PIPE, start_new_session=True
    )


async def _end(process: Process) -> None:
    with suppress(ProcessLookupError):
        process.kill()
    await process.wait()


def _framed(message: object) -> bytes:
    packed = pickle.dumps(message)
    return len(packed).to_bytes(_HEADER_BYTES) + packed


def _plan(job: Job, store: GraphStore) -> bytes | Exception:
    try:
        stored = store.find(job.graph_id) or store.add_file(job.content)[1]
        graph = store.bind(job.graph_id, stored.source, job.dims).graph
        model = parse_model(*job.model)
        if isinstance(job.question, tuple):
            return json_bytes(explain(graph, *job.question, model, job.options))
        outcome = planning.search(graph, model, job.options)
        return json_bytes(outcome.plan.to_json() if job.question == "plan" else plan_view(outcome, model))
    except InputError as error:
        return InputError(str(error))
    except MemoryError:
        return MemoryError()
    except Exception:
        return RuntimeError(f"the search failed:\n{traceback.format_exc()}")


def _serve() -> None:
    """Answers jobs until the worker that started it is gone."""
    jobs, answers, store = sys.stdin.buffer, os.fdopen(os.dup(1), "wb"), None
    os.dup2(2, 1)  # a user's rule set may print
    os.nice(10)
    gc.disable()
    while header := jobs.read(_HEADER_BYTES):
        job = pickle.loads(jobs.read(int.from_bytes(header)))
        signal.alarm(int(job.settings.max_seconds) + 5)  # in case that worker is killed meanwhile
        answers.write(_framed(_plan(job, store := store or GraphStore(job.settings))))
        answers.flush()
        signal.alarm(0)
        gc.collect()


if __name__ == "__main__":
    with suppress(BrokenPipeError):
        _serve()
