"""Times a whole program beside the compiler's own version of it."""

import gc
from collections.abc import Callable
from dataclasses import dataclass
from itertools import count
from math import ceil, sqrt
from statistics import median
from time import perf_counter
from typing import Any

import numpy as np
from numpy.typing import NDArray

LEAST_ROUNDS, MOST_ROUNDS = 7, 201
SECONDS, MOST_SECONDS = 1, 4  # a race goes on to the second while its winner is in doubt
CALLS = 3  # in a turn, of which the fastest counts: the first meets cold caches, and any may be interrupted
LEAST_SPEEDUP = 1.02  # where two compiles' buffers happen to lie can make this much of a difference
DIGITS_AGREED = 0.58  # of a float's own; sums in another order lose the rest
_NORMAL_99 = 2.33

Runner = Callable[[], float]  # runs the program once, and returns the seconds that it took


@dataclass(frozen=True)
class Comparison:
    """Times are medians of one call. `speedup` is the median over rounds, and `low` to `high` its 98% interval."""

    stock_us: float
    fusecost_us: float
    speedup: float
    low: float
    high: float
    same_results: bool

    @property
    def wins(self) -> bool:
        return self.same_results and self.low > 1 and self.speedup >= LEAST_SPEEDUP

    def __str__(self) -> str:
        times = f"{self.stock_us:,.1f} us without fusecost, {self.fusecost_us:,.1f} us with it"
        results = "the same results" if self.same_results else "THE RESULTS DIFFER"
        return f"{times}: {self.speedup:.2f}x ({self.low:.2f} to {self.high:.2f}), {results}"


def race(stock: Runner, ours: Runner, same_results: bool) -> Comparison:
    """They take turns at going first, so that drift meets both."""
    times: dict[Runner, list[float]] = {stock: [], ours: []}
    start, was_collecting = perf_counter(), gc.isenabled()
    gc.disable()
    try:
        for rounds in count(1):
            for runner in (stock, ours) if rounds % 2 else (ours, stock):
                times[runner].append(min(runner() for _ in range(CALLS)))
            found = _compared(times[stock], times[ours], same_results)
            is_clear = found.low > LEAST_SPEEDUP or found.high < LEAST_SPEEDUP
            is_late = perf_counter() - start > (SECONDS if is_clear else MOST_SECONDS)
            if rounds == MOST_ROUNDS or (rounds >= LEAST_ROUNDS and is_late):
                break
    finally:
        if was_collecting:
            gc.enable()
    return found


def _compared(stock: list[float], ours: list[float], same_results: bool) -> Comparison:
    ratios = sorted(theirs / own for theirs, own in zip(stock, ours))
    beyond = max(ceil((len(ratios) - _NORMAL_99 * sqrt(len(ratios))) / 2) - 1, 0)  # the median's interval, by ranks
    low, high = ratios[beyond], ratios[-1 - beyond]
    return Comparison(median(stock) * 1e6, median(ours) * 1e6, median(ratios), low, high, same_results)


def seconds_of(call: Callable[[], object]) -> float:
    start = perf_counter()
    call()
    return perf_counter() - start


def tolerance(epsilon: float) -> float:
    """How far a result may be from the compiler's own, as a share of its size, given its dtype's machine epsilon.

    Short floats are computed in float32, so they may differ by two last places in 16 bits, and must be equal in 8.
    """
    if epsilon > 2**-7:
        return 0
    return 2 * epsilon if epsilon >= 2**-10 else float(epsilon**DIGITS_AGREED)


def are_close(ours: NDArray[Any], stock: NDArray[Any], tolerance: float) -> bool:
    """A sum may cancel, so small values get the room of a typical one. A mask's huge values must not set that."""
    magnitudes = np.abs(stock[np.isfinite(stock) & (stock != 0)])
    typical = np.quantile(magnitudes, 0.25) if magnitudes.size else 0
    return ours.shape == stock.shape and bool(np.allclose(ours, stock, tolerance, tolerance * typical, equal_nan=True))
