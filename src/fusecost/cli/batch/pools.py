"""Spreads chunks over processes, and gives their scores back in order with only a few in memory."""

import os
import pickle
import sys
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import BrokenExecutor, Future, ProcessPoolExecutor
from contextlib import ExitStack, contextmanager
from multiprocessing import get_context, parent_process
from typing import Any, NamedTuple

from fusecost.cli.batch.chunks import Chunk, ChunkScorer, Scored
from fusecost.support.errors import InputError
from fusecost.support.signals import ignore_terminal, postponed, starting_children

ALONE_BYTES = 2**20  # of input, which are scored here sooner than other processes could start
_MOST_ON_WINDOWS = 61  # processes in a pool

_scorer: ChunkScorer  # of a worker process


class Pool(NamedTuple):
    submit: Callable[[Chunk], "Future[Scored]"]
    size: int


def _start_worker(shared: Any) -> None:
    global _scorer
    ignore_terminal()
    _scorer = pickle.loads(shared.raw)
    threading.Thread(target=_end_with_parent, daemon=True).start()


def _end_with_parent() -> None:
    if parent := parent_process():
        parent.join()
        os._exit(1)


def _score(chunk: Chunk) -> Scored:
    return _scorer.score(chunk)


@contextmanager
def _processes(scorer: ChunkScorer, size: int) -> Iterator[ProcessPoolExecutor]:
    # Sent down a pipe, it would keep us waiting while each worker starts, and for ever if one died meanwhile.
    context, pickled = get_context("spawn"), pickle.dumps(scorer)
    shared = context.RawArray("c", len(pickled))
    shared.raw = pickled
    executor = ProcessPoolExecutor(size, context, _start_worker, (shared,))
    try:
        yield executor
    finally:
        with postponed():  # a second Ctrl-C must not leave the workers behind
            executor.shutdown(cancel_futures=True)


@contextmanager
def local_pool(scorer: ChunkScorer, size: int, alone_bytes: int) -> Iterator[Pool]:
    size = min(size, _MOST_ON_WINDOWS) if sys.platform == "win32" else size
    stack, executor, seen = ExitStack(), None, 0

    def submit(chunk: Chunk) -> "Future[Scored]":
        nonlocal executor, seen
        seen += len(chunk.text)
        if size > 1 and seen > alone_bytes:
            if executor is None:
                with starting_children():  # its resource tracker is a child too
                    executor = stack.enter_context(_processes(scorer, size))
            with starting_children():
                return executor.submit(_score, chunk)
        done = Future[Scored]()
        done.set_result(scorer.score(chunk))
        return done

    try:
        with stack:
            yield Pool(submit, size)
    except BrokenExecutor:
        raise InputError("a worker process was ended from outside, perhaps for lack of memory") from None


def in_order(chunks: Iterable[Chunk], pool: Pool, has_more: Callable[[], bool]) -> Iterator[Scored]:
    """Before it waits for more input it gives all that it owes, since the caller may be waiting for that."""
    owed: deque[Future[Scored]] = deque()
    for chunk in chunks:
        owed.append(pool.submit(chunk))
        while owed and (owed[0].done() or len(owed) > 3 * pool.size or not has_more()):
            yield owed.popleft().result()
    while owed:
        yield owed.popleft().result()
