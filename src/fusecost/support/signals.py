"""Keeps a terminal's signals from child processes, which their parent ends in good order."""

import os
import signal
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

# Windows has SIGBREAK, and the others have SIGHUP.
FROM_TERMINAL = [getattr(signal, name) for name in ("SIGINT", "SIGHUP", "SIGBREAK") if hasattr(signal, name)]
ENDINGS = (*FROM_TERMINAL, signal.SIGTERM)


def send_to_self(number: int) -> None:
    """From any thread. The handler runs in the main one."""
    if sys.platform == "win32":  # where `kill` ends a process without running its handler
        signal.raise_signal(number)
    else:
        os.kill(os.getpid(), number)


@contextmanager
def blocked(*numbers: signal.Signals) -> Iterator[None]:
    """In this thread, and from their first instruction in the processes that it starts. Other threads take them."""
    with ExitStack() as stack:
        if hasattr(signal, "pthread_sigmask"):  # Windows has no masks
            before = signal.pthread_sigmask(signal.SIG_BLOCK, numbers)
            stack.callback(signal.pthread_sigmask, signal.SIG_SETMASK, before)
        yield


def unblock(number: signal.Signals) -> None:
    if hasattr(signal, "pthread_sigmask"):
        signal.pthread_sigmask(signal.SIG_UNBLOCK, [number])
