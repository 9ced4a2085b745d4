"""Times a whole program beside the compiler's own version of it."""

import gc
from dataclasses import dataclass
from math import ceil, sqrt
from statistics import median

from fusecost.measure.turns import Call, Method, Run, take_turns

# Of a turn's calls, the first meets cold caches, and any may be interrupted.
METHOD = Method(least_rounds=7, most_rounds=201, seconds=4, timed_calls=3, summary=median)
BRIEF = Method(
    least_rounds=5, most_rounds=61, seconds=0.5, timed_calls=2, summary=median
)  # for a compile with no options
CLEAR_SHARE = 0.25  # of its seconds, after which a race ends, unless its winner is in doubt
LEAST_SPEEDUP = 1.02  # where two compiles' buffers happen to lie can make this much of a difference
_NORMAL_99 = 2.33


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


def race(stock: Call, ours: Call, same_results: bool, is_brief: bool = False) -> Comparison:
    runs, method = (Run(stock), Run(ours)), BRIEF if is_brief else METHOD

    def is_clear(seconds: float) -> bool:
        found = _compared(*runs, same_results)
        return seconds > CLEAR_SHARE * method.seconds and not found.low <= LEAST_SPEEDUP <= found.high

    was_collecting = gc.isenabled()
    gc.disable()
    try:
        take_turns(runs, method, is_clear)
    finally:
        if was_collecting:
            gc.enable()
    return _compared(*runs, same_results)


def _compared(stock: Run, ours: Run, same_results: bool) -> Comparison:
    ratios = sorted(theirs / own for theirs, own in zip(stock.samples, ours.samples))
    beyond = max(ceil((len(ratios) - _NORMAL_99 * sqrt(len(ratios))) / 2) - 1, 0)  # the median's interval, by ranks
    low, high = ratios[beyond], ratios[-1 - beyond]
    return Comparison(stock.time_us(METHOD), ours.time_us(METHOD), median(ratios), low, high, same_results)
