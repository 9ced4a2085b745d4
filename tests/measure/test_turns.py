"""The method of timing, on calls that state their own times."""

from itertools import count
from statistics import median

import pytest

from fusecost.measure.turns import Method, Run, take_turns


def test_each_round_has_every_run_once_in_a_shuffled_order():
    order = []
    runs = [Run(lambda name=name: order.append(name) or 1.0) for name in "abc"]
    take_turns(runs, Method(least_rounds=2, most_rounds=200, summary=min))
    rounds = ["".join(order[start : start + 3]) for start in range(0, len(order), 3)]
    assert (len(rounds), {"".join(sorted(each)) for each in rounds}, len(set(rounds))) == (200, {"abc"}, 6)


def test_warm_calls_do_not_count_and_the_idle_call_is_taken_off():
    method = Method(least_rounds=3, most_rounds=3, warm_calls=1, timed_calls=2, summary=median)
    run = Run(count(10).__next__, idle_call=count().__next__)
    take_turns([run], method)
    assert (run.samples, run.idle_samples, run.time_us(method)) == ([11, 14, 17], [1, 3, 5], 11e6)


@pytest.mark.parametrize(("seconds", "is_enough", "rounds"), [(-1, False, 4), (600, True, 4), (600, False, 9)])
def test_rounds_beyond_the_least_need_time_and_a_reason(seconds, is_enough, rounds):
    run = Run(lambda: 1.0)
    take_turns([run], Method(least_rounds=4, most_rounds=9, seconds=seconds, summary=min), lambda _: is_enough)
    assert len(run.samples) == rounds


def test_a_slow_run_is_only_in_the_last_round_once_it_is_known():
    slow, fast = Run(lambda: 3.0), Run(lambda: 1.0)
    for _ in range(2):
        take_turns([slow, fast], Method(least_rounds=5, most_rounds=5, slow_seconds=2, summary=min))
    assert (len(slow.samples), len(fast.samples)) == (4, 10)
