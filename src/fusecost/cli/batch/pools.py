"""Spreads chunks over processes, and gives their scores back in order with only a few in memory."""

import gc
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import NamedTuple

from fusecost.cli.batch.chunks import Chunk, ChunkScorer, Scored
from fusecost.support.errors import InputError
from fusecost.support.worker_pool import WorkerPool, answer, ask
from fusecost.support.workers import Supervisor, WorkerLostError

ALONE_BYTES = 2**20  # of input, which are scored here sooner than other processes could start
_OBJECTS_BETWEEN_COLLECTIONS = 100_000  # more than a chunk makes, since those are freed without one


class Pool(NamedTuple):
    submit: Callable[[Chunk], "Future[Scored]"]
    size: int


def _serve(scorer: ChunkScorer, supervisor: Supervisor) -> None:
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    for chunk in supervisor.requests():
        answer(supervisor, scorer.score, chunk)


def _score(workers: WorkerPool, chunk: Chunk) -> Scored:
    try:
        with workers.borrowed() as worker:
            scored: Scored = ask(worker, chunk)
    except WorkerLostError:
        raise InputError("a worker process was ended from outside, perhaps for lack of memory") from None
    return scored


@contextmanager
def local_pool(scorer: ChunkScorer, size: int, alone_bytes: int) -> Iterator[Pool]:
    stack, waiters, workers, seen = ExitStack(), ThreadPoolExecutor(size), None, 0

    def submit(chunk: Chunk) -> "Future[Scored]":
        nonlocal workers, seen
        seen += len(chunk.text)
        if size > 1 and seen > alone_bytes:
            if workers is None:
                workers = WorkerPool(partial(_serve, scorer))
                stack.callback(workers.end)
                stack.callback(waiters.shutdown, cancel_futures=True)
            return waiters.submit(_score, workers, chunk)
        done = Future[Scored]()
        done.set_result(scorer.score(chunk))
        return done

    with stack:
        stack.callback(gc.set_threshold, *gc.get_threshold())
        gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
        yield Pool(submit, size)


def in_order(chunks: Iterable[Chunk], pool: Pool, has_more: Callable[[], bool]) -> Iterator[Scored]:
    """Before it waits for more input it gives all that it owes, since the caller may be waiting for that."""
    owed: deque[Future[Scored]] = deque()
    for chunk in chunks:
        owed.append(pool.submit(chunk))
        while owed and (owed[0].done() or len(owed) > 3 * pool.size or not has_more()):
            yield owed.popleft().result()
    while owed:
        yield owed.popleft().result()
