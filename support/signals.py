"""Keeps a terminal's signals from child processes, which their parent ends in good order."""

import signal
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

ENDINGS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


@contextmanager
def blocked(*numbers: signal.Signals) -> Iterator[None]:
    """In this thread, and from their first instruction in the processes that it starts. Other threads take them."""
    before = signal.pthread_sigmask(signal.SIG_BLOCK, numbers)
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)


@contextmanager
def postponed() -> Iterator[None]:
    """A signal to end takes effect after the block."""
    arrived: list[int] = []
    with ExitStack() as stack:
        for number in ENDINGS if threading.current_thread() is threading.main_thread() else ():
            before = signal.signal(number, lambda number, _: arrived.append(number))
            stack.callback(signal.signal, number, before)
        yield
    for each in arrived:
        signal.raise_signal(each)


@contextmanager
def starting_children() -> Iterator[None]:
    """They never see Ctrl-C or a hangup, and none is left half started."""
    with postponed(), blocked(signal.SIGINT, signal.SIGHUP):
        yield
