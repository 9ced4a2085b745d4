"""The processes that tuning times kernels in."""

import os
import signal
from contextlib import closing

import psutil
import pytest
from helpers import document, node
from waiting import eventually

from fusecost.measure.runner import Command, Runner
from fusecost.measure.tuning import timers
from fusecost.model.targets.registry import find_compiler
from fusecost.support.forks import CAN_FORK

SUM = document({"x": [4096, 3]}, node("y", "ReduceSum", "x", axes=[1], keepdims=0))


def children():
    return {child.pid for child in psutil.Process().children()}


def test_one_process_serves_all_graphs_and_ends_when_idle(outside_compilers, monkeypatch):
    timers.end_all()
    others, started = children(), []
    for idle_seconds in (60, 0.01):
        monkeypatch.setattr(timers, "IDLE_SECONDS", idle_seconds)
        with timers.timing_process(find_compiler("unrolling"), threads=1) as runner:
            assert runner.time([{0: SUM}], 60)[0].time_us
            started.append(children() - others)
    assert started[0] == started[1] != set()
    eventually(lambda: not children() - others)


def test_an_interrupted_process_is_not_kept(outside_compilers):
    def interrupted():
        with timers.timing_process(find_compiler("unrolling"), threads=1) as runner:
            runner.describe()
            raise KeyboardInterrupt

    timers.end_all()
    others = children()
    with pytest.raises(KeyboardInterrupt):
        interrupted()
    assert children() <= others


def test_a_search_ends_with_its_program(outside_compilers):
    with timers.timing_process(find_compiler("unrolling"), threads=1) as runner:
        timers.end_all()
        with pytest.raises(InterruptedError):
            runner.time([{0: SUM}], 60)


@pytest.mark.skipif(not CAN_FORK, reason="needs fork")
def test_a_fork_has_what_this_process_has_loaded_and_its_crash_costs_only_that_graph(outside_compilers, monkeypatch):
    compiler, others = find_compiler("unrolling"), children()

    def time_us(self, graph, threads):
        return os.kill(os.getpid(), signal.SIGKILL) if graph.name == "fatal" else 42

    monkeypatch.setattr(type(compiler), "time_us", time_us)
    with closing(Runner(Command.forked(compiler, threads=1))) as runner:
        answers = runner.time([{"fatal": SUM | {"name": "fatal"}}, {"plain": SUM}], 60)
    assert "signal 9" in answers["fatal"].failed
    assert answers["plain"].time_us == 42
    assert children() <= others
