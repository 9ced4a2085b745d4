"""Gets tuning a timing process without waiting for one to start for each graph."""

import atexit
import os
import sys
from collections.abc import Iterator
from contextlib import closing, contextmanager
from threading import Timer

from fusecost.measure.protocol import Answer
from fusecost.measure.runner import AnyRunner, Batch, Command, Key, Runner
from fusecost.model.targets.compiler import Compiler
from fusecost.support.errors import InputError
from fusecost.support.forks import CAN_FORK

IDLE_SECONDS = 60  # after which a process that is kept warm ends

_Key = tuple[int, str, int]  # the process that owns it, since a program may fork; its compiler; its threads
_warm: dict[_Key, tuple[Runner, Timer]] = {}
_in_use: dict["_Lent", int] = {}  # with the process that owns each


class _Lent:
    """A compiler's own thread may be measuring when the program ends. Its search must then end too."""

    def __init__(self, runner: Runner) -> None:
        self.runner, self.describe = runner, runner.describe

    def time(self, batch: Batch[Key], seconds: float) -> dict[Key, Answer]:
        answers = self.runner.time(batch, seconds)
        if self not in _in_use:
            raise InterruptedError("the program is ending")
        return answers


@contextmanager
def timing_process(compiler: Compiler, threads: int) -> Iterator[AnyRunner]:
    """It starts only once it is asked something."""
    with _runner(compiler, threads) as runner:
        _in_use[lent := _Lent(runner)] = os.getpid()
        try:
            yield lent
        finally:
            _in_use.pop(lent, None)


@atexit.register
def end_all() -> None:
    for lent in [lent for lent, owner in list(_in_use.items()) if owner == os.getpid()]:
        _in_use.pop(lent, None)
        lent.runner.close()
    for key in [key for key in list(_warm) if key[0] == os.getpid()]:
        _end(key)


@contextmanager
def _runner(compiler: Compiler, threads: int) -> Iterator[Runner]:
    if compiler.timer_needs.forks and CAN_FORK:
        with closing(Runner(Command.forked(compiler, threads))) as runner:
            yield runner
        return
    if getattr(sys, "frozen", False):  # its executable is the program itself
        raise InputError("a bundled program has no Python to time kernels in")
    key = os.getpid(), compiler.name, threads
    runner = _taken(key) or Runner(Command.built_in(compiler, threads))
    try:
        yield runner
    except BaseException:  # it may be halfway through a batch
        runner.close()
        raise
    _end(key)  # another thread's, if the two could not take turns
    ending = Timer(IDLE_SECONDS, _end, (key,))
    ending.daemon = True
    _warm[key] = runner, ending
    ending.start()


def _taken(key: _Key) -> Runner | None:
    if (kept := _warm.pop(key, None)) is None:
        return None
    runner, ending = kept
    ending.cancel()
    return runner


def _end(key: _Key) -> None:
    if runner := _taken(key):
        runner.close()
