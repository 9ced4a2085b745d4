"""A copy of this process that runs one function. It starts at once, with all that this one has loaded."""

import faulthandler
import gc
import os
import signal
import sys
import traceback
import warnings
from collections.abc import Callable, Sequence
from contextlib import suppress
from threading import Thread
from typing import NamedTuple

CAN_FORK = sys.platform == "linux"  # macOS's own libraries do not survive it


class Forking(NamedTuple):
    work: Callable[[], None]
    closed: Sequence[int] = ()  # descriptors that only the parent may hold


class Fork:
    """What `processes` needs of a Popen. A lock that another thread held stays held in it, so it may hang."""

    stdin = None

    def __init__(self, forking: Forking, stdin: int, stdout: int, stderr: int) -> None:
        self.returncode: int | None = None
        with warnings.catch_warnings():  # of that hang, which its supervisor ends
            warnings.simplefilter("ignore")
            self.pid = os.fork()
        if self.pid == 0:
            try:
                _detach(forking.closed, stdin, stdout, stderr)
                # A new thread has none of the caller's modes and contexts, and OpenMP gives it a pool of its own.
                worker = Thread(target=forking.work)
                worker.start()
                worker.join()
            except BaseException:
                traceback.print_exc()
            finally:
                os._exit(0)  # the parent's buffers and exit handlers are not its to run

    def kill(self) -> None:
        with suppress(ProcessLookupError):
            os.kill(self.pid, signal.SIGKILL)

    def wait(self) -> int:
        if self.returncode is None:
            try:
                self.returncode = os.waitstatus_to_exitcode(os.waitpid(self.pid, 0)[1])
            except ChildProcessError:  # the program reaps its children itself
                self.returncode = 0
        return self.returncode


def _detach(closed: Sequence[int], *streams: int) -> None:
    os.setsid()
    gc.freeze()  # the parent's garbage may have finalizers
    faulthandler.disable()
    signal.set_wakeup_fd(-1)
    for descriptor in closed:
        os.close(descriptor)
    for number, descriptor in enumerate(streams):
        os.dup2(descriptor, number)
    sys.stdout = sys.stderr = open(2, "w", buffering=1, closefd=False)  # noqa: SIM115
