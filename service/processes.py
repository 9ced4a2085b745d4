"""Runs long work in other processes. There it takes nothing from scores, and what overruns can be ended."""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

from fusecost.service.problems import FORESEEN, as_problem, out_of_time, overloaded
from fusecost.support.worker_pool import WorkerPool, answer
from fusecost.support.workers import Supervisor, Worker, WorkerLostError, time_limit

Result = TypeVar("Result")


class Processes:
    def __init__(self, serve: Callable[[Supervisor], None], count: int, seconds: float) -> None:
        self._seconds, self._turns = seconds, asyncio.Semaphore(count)
        self._waiters = ThreadPoolExecutor(2 * count)  # a killed process's thread takes a moment to end
        self.pool = WorkerPool(serve)

    async def run(self, exchange: Callable[..., Result], *arguments: Any) -> Result:
        """`exchange` gets a Worker and the arguments, in a thread. The time limit includes the wait for a free one."""
        try:
            async with asyncio.timeout(self._seconds), self._turns:
                worker: Worker
                with self.pool.borrowed() as worker:
                    return await asyncio.wrap_future(self._waiters.submit(exchange, worker, *arguments))
        except TimeoutError:
            raise out_of_time(self._seconds) from None
        except WorkerLostError:
            raise overloaded("the work was ended from outside, perhaps for lack of memory") from None


def answer_in_time(supervisor: Supervisor, seconds: float, work: Callable[..., object], *arguments: Any) -> None:
    """For the other process. An error that the caller can act on keeps its status."""

    def outcome() -> object:
        try:
            return work(*arguments)
        except FORESEEN as error:
            return as_problem(error)

    with time_limit(seconds + 5):
        answer(supervisor, outcome)
