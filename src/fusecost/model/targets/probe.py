"""Measures this machine's rates, in about a fifth of a second. The loops are in core/."""

from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from enum import IntEnum
from math import inf
from statistics import median
from threading import Barrier
from time import perf_counter, thread_time
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from fusecost.support import host
from fusecost.support.native.core import CORE, Handle

_ROUNDS = 4  # every loop has a turn in each, so that a burst of noise spoils none wholly
_TURN_SECONDS = 0.003
_CALLS = 200  # in a trial
_LEAST_BUSY = 0.7  # of its turns, that a thread must have had a core for
_SLOWEST_BARRIER_NS = 5000.0  # beyond this, the threads were waiting for cores and not for each other
_PATIENCE_SECONDS = 60


class _Loop(IntEnum):
    STREAM = 0
    VECTOR = 1
    VECTOR_FUNCTION = 2
    SCALAR = 3
    SCALAR_FUNCTION = 4


_INNER_BYTES, _CACHE_BYTES = 12 << 10, 192 << 10  # of each thread; they fit a first and a second cache
_OUTER_CACHE_BYTES, _LEAST_MEMORY_BYTES = 8 << 20, 96 << 20  # of all threads together
_USUAL_CACHE_BYTES = 4 << 20  # a large server's for each core, since a system may tell of too little, or of none


class Probed(NamedTuple):
    rates: dict[str, float]
    was_disturbed: bool  # other work took the cores for much of the time


def widest_vectors() -> int:
    found = np.zeros(1, np.int64)
    CORE.widest_vectors(found)
    return int(found[0])


def memory_bytes(threads: int) -> int:
    """What the threads stream through for the rate `memory`: twice their caches, if there is ample room."""
    caches = max(host.joint_cache_bytes(threads), threads * _USUAL_CACHE_BYTES)
    return max(min(2 * caches, host.free_bytes() // 4), _LEAST_MEMORY_BYTES)


def probe(threads: int, vector_bytes: int) -> Probed:
    """A rate is that of one thread while all run the same loop. docs/compilers.md lists them."""
    together, barriers = Barrier(threads), [Handle(CORE.new_barrier, threads) for _ in range(_ROUNDS)]
    streamed_bytes = memory_bytes(threads)

    def run(_: int) -> Probed:
        try:
            return _probe_one_thread(vector_bytes, streamed_bytes, together, barriers)
        except BaseException:
            together.abort()
            raise

    with ThreadPoolExecutor(threads) as pool:
        each = list(pool.map(run, range(threads)))
    rates = {name: median(probed.rates[name] for probed in each) for name in each[0].rates} | {"call": _time_call()}
    is_stalled = rates.get("barrier", 0) > _SLOWEST_BARRIER_NS
    if is_stalled:
        del rates["barrier"]
    rounded = {name: float(f"{rate:.3g}") for name, rate in rates.items()}
    return Probed(rounded, is_stalled or any(probed.was_disturbed for probed in each))


def _probe_one_thread(vector_bytes: int, streamed_bytes: int, together: Barrier, barriers: list[Handle]) -> Probed:
    threads = together.parties
    loops = {
        "cache": (_Loop.STREAM, _CACHE_BYTES),
        "outer_cache": (_Loop.STREAM, _OUTER_CACHE_BYTES // threads),
        "memory": (_Loop.STREAM, streamed_bytes // threads),
        **{loop.name.lower(): (loop, _INNER_BYTES) for loop in _Loop if loop is not _Loop.STREAM},
    }
    values = np.ones(max(size for _, size in loops.values()) // 4, np.float32)
    turns = defaultdict[str, list[float]](list)
    found, busy_shares = np.empty(1), []
    for barrier in barriers:
        for name, (loop, size) in loops.items():
            its_values = _refilled(values[: size // 4], loop)
            together.wait(_PATIENCE_SECONDS)
            start, busy_start = perf_counter(), thread_time()
            CORE.time_loop(loop, vector_bytes, its_values, _TURN_SECONDS, found)
            busy_shares.append((thread_time() - busy_start) / (perf_counter() - start))
            turns[name].append(float(found[0]))
        if threads > 1:
            together.wait(_PATIENCE_SECONDS)
            CORE.time_barrier(barrier, _TURN_SECONDS, found)
            turns["barrier"].append(float(found[0]))
    # A thread's best turn at what all share is one that the others were late for.
    rates = {name: median(its) if name in ("outer_cache", "memory") else min(its) for name, its in turns.items()}
    return Probed(rates, float(np.mean(busy_shares)) < _LEAST_BUSY)


def _refilled(values: NDArray[np.float32], loop: _Loop) -> NDArray[np.float32]:
    """A function's speed may depend on its argument, and earlier loops have written theirs."""
    if loop is not _Loop.STREAM:
        values[:] = np.linspace(0.5, 1.5, len(values))
    return values


def _time_call() -> float:
    """A call in Python that allocates its result, as a compiled function's wrapper does."""

    def call(shape: tuple[int, int]) -> object:
        return np.empty(shape, np.float32)

    least, start = inf, perf_counter()
    while perf_counter() - start < _ROUNDS * _TURN_SECONDS:
        before = perf_counter()
        for _ in range(_CALLS):
            call((8, 8))
        least = min(least, perf_counter() - before)
    return least / _CALLS * 1e9
