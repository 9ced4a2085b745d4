"""The method of timing: runs take shuffled turns, so that a machine's drift meets all alike. See docs/profiling.md."""

import random
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from math import inf
from time import perf_counter

Call = Callable[[], float]  # runs something once, and returns the seconds that it took


@dataclass(frozen=True, kw_only=True)
class Method:
    """What differs from one kind of timing to another. Shipped timings rest on these, so a change outdates them."""

    least_rounds: int
    most_rounds: int
    summary: Callable[[list[float]], float]  # of a run's samples
    seconds: float = inf  # rounds beyond the least start only within this
    warm_calls: int = 0  # that begin each turn, and are not counted
    timed_calls: int = 1  # in a turn, of which the fastest is its sample
    slow_seconds: float = inf  # a run that takes longer is only in the last round


@dataclass
class Run:
    call: Call
    idle_call: Call | None = None  # the same call with no work in it, whose time is taken off
    samples: list[float] = field(default_factory=list)
    idle_samples: list[float] = field(default_factory=list)

    def take_turn(self, method: Method) -> None:
        if self.idle_call:
            self.idle_call()  # which only brings the caller's own code back into the caches
            self.idle_samples.append(self.idle_call())
        for _ in range(method.warm_calls):
            self.call()
        self.samples.append(min([self.call() for _ in range(method.timed_calls)]))

    def is_slow(self, method: Method) -> bool:
        return len(self.samples) > 1 and min(self.samples) > method.slow_seconds

    def time_us(self, method: Method) -> float:
        return (method.summary(self.samples) - (method.summary(self.idle_samples) if self.idle_call else 0)) * 1e6

    def noise(self, method: Method) -> float:
        """Half the distance between the times that its even and its odd rounds give, as a share of its time."""
        even, odd = (method.summary(self.samples[first::2]) * 1e6 for first in (0, 1))
        return abs(even - odd) / 2 / max(self.time_us(method), 1e-3)


def take_turns(runs: Sequence[Run], method: Method, is_enough: Callable[[float], bool] = lambda _: False) -> None:
    """Adds to the runs' samples. `is_enough` may end that after the least rounds, given the seconds so far."""
    start = perf_counter()
    for rounds in range(1, method.most_rounds + 1):
        for run in random.sample(runs, len(runs)):
            if rounds == method.most_rounds or not run.is_slow(method):
                run.take_turn(method)
        seconds = perf_counter() - start
        if rounds >= method.least_rounds and (seconds > method.seconds or is_enough(seconds)):
            return


def seconds_of(work: Callable[[], object]) -> float:
    start = perf_counter()
    work()
    return perf_counter() - start
