"""Runs one of our modules as another process, which can be ended at any time, and exchanges messages with it."""

import os
import signal
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import suppress
from multiprocessing import Pipe
from multiprocessing.connection import Connection
from typing import Any

_DESCRIPTOR_VARIABLE = "_FUSECOST_CHANNEL"
_STANDARD_ERROR = 2
_LONGEST_WAIT = 2_000_000  # seconds that `poll` can count; a longer wait has no end


class WorkerLostError(Exception):
    """The process has ended. The message is the last line that it printed, if that was kept."""


class Worker:
    """What the process prints goes to our standard error, or to a file of its own if it is to be `quiet`."""

    def __init__(
        self, module: str, *arguments: str, environment: Mapping[str, str] | None = None, quiet: bool = False
    ) -> None:
        self._channel, theirs = Pipe()
        self._log = tempfile.TemporaryFile() if quiet else None  # noqa: SIM115
        with theirs:
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-m", module, *arguments],
                stdin=subprocess.DEVNULL,
                stdout=self._log or _STANDARD_ERROR,
                stderr=self._log,
                env={**os.environ, **(environment or {}), _DESCRIPTOR_VARIABLE: str(theirs.fileno())},
                pass_fds=[theirs.fileno()],
                start_new_session=True,  # so that a Ctrl-C does not reach it, and its own children end with it
            )

    @property
    def is_alive(self) -> bool:
        return self._process.poll() is None

    def send(self, message: object) -> None:
        with suppress(ConnectionError):  # the next `receive` tells of it
            self._channel.send(message)

    def receive(self, seconds: float | None = None) -> Any:
        """If it raises TimeoutError or WorkerLostError, the process is gone."""
        try:
            if self._channel.poll(None if seconds is None or seconds > _LONGEST_WAIT else seconds):
                return self._channel.recv()
        except (EOFError, OSError):
            self.end()
            raise WorkerLostError(self._last_words()) from None
        self.end()
        raise TimeoutError

    def kill(self) -> None:
        """Returns at once. Any thread may call it, and one that waits in `receive` then learns of it."""
        if self._process.returncode is None:  # or its number may be another's by now
            with suppress(ProcessLookupError):
                os.killpg(self._process.pid, signal.SIGKILL)

    def end(self) -> None:
        self.kill()
        self._process.wait()

    def _last_words(self) -> str:
        if self._log is None:
            return ""
        self._log.seek(0)
        return self._log.read().decode(errors="replace").strip().rpartition("\n")[2]


class Supervisor:
    """The other end, as the process sees it."""

    def __init__(self) -> None:
        descriptor = int(os.environ.pop(_DESCRIPTOR_VARIABLE))
        os.set_inheritable(descriptor, False)  # a child that held it would hide this process's end
        self._channel = Connection(descriptor)

    def requests(self) -> Iterator[Any]:
        """Until the supervisor is gone."""
        with suppress(EOFError, OSError):  # the latter for a request that was cut short
            while True:
                yield self._channel.recv()

    def send(self, message: object) -> None:
        try:
            self._channel.send(message)
        except ConnectionError:
            raise SystemExit from None
