"""Runs another process, which can be ended at any time. With one of our own modules it exchanges messages."""

import os
import signal
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from multiprocessing import Pipe
from multiprocessing.connection import Connection
from time import monotonic, sleep
from typing import Any

_DESCRIPTOR_VARIABLE = "_FUSECOST_CHANNEL"
_STANDARD_ERROR = 2
_LAST_BYTES = 65536
_LONGEST_WAIT = 2_000_000  # seconds that `poll` can count; a longer wait has no end


class WorkerLostError(Exception):
    """The process has ended. The message is the last line that it printed, if that was kept."""


class Process:
    """What it prints goes to our standard error, or to a file of its own if it is to be `quiet`."""

    def __init__(self, command: Sequence[str], environment: Mapping[str, str], quiet: bool, **streams: Any) -> None:
        self._log = tempfile.TemporaryFile() if quiet else None  # noqa: SIM115
        usual: dict[str, Any] = {"stdin": subprocess.DEVNULL, "stdout": self._log or _STANDARD_ERROR}
        self._process = subprocess.Popen(
            command,
            env={**os.environ, **environment},
            start_new_session=True,  # so that a Ctrl-C does not reach it, and its own children end with it
            stderr=self._log,
            **usual | streams,
        )

    @property
    def is_alive(self) -> bool:
        return self._process.poll() is None

    @cached_property
    def pipes(self) -> tuple[int, int]:
        """To its standard input and from its standard output, if it was started with those as pipes."""
        stdin, stdout = self._process.stdin, self._process.stdout
        assert stdin
        assert stdout
        return stdin.fileno(), stdout.fileno()

    def kill(self) -> None:
        """Returns at once. Any thread may call it, and one that waits for the process then learns of it."""
        if self._process.returncode is None:  # or its number may be another's by now
            with suppress(ProcessLookupError):
                os.killpg(self._process.pid, signal.SIGKILL)

    def end(self) -> int:
        """Returns its status."""
        self.kill()
        return self._process.wait()

    def finish(self, seconds: float) -> int:
        """Closes its input, and lets it end by itself for that long. Any children that it leaves are ended."""
        if self._process.stdin:
            self._process.stdin.close()
        deadline = monotonic() + seconds
        while monotonic() < deadline and not self._has_ended():
            sleep(0.005)
        return self.end()

    def _has_ended(self) -> bool:
        """It is not waited for, so that its number stays that of its children's group."""
        try:
            return os.waitid(os.P_PID, self._process.pid, os.WEXITED | os.WNOHANG | os.WNOWAIT) is not None
        except ChildProcessError:
            return True

    def last_words(self) -> str:
        if self._log is None:
            return ""
        self._log.seek(max(self._log.seek(0, os.SEEK_END) - _LAST_BYTES, 0))
        return self._log.read().decode(errors="replace").strip().rpartition("\n")[2]


class Worker(Process):
    def __init__(
        self, module: str, *arguments: str, environment: Mapping[str, str] | None = None, quiet: bool = False
    ) -> None:
        self._channel, theirs = Pipe()
        with theirs:
            variables = {**(environment or {}), _DESCRIPTOR_VARIABLE: str(theirs.fileno())}
            command = [sys.executable, "-P", "-m", module, *arguments]
            super().__init__(command, variables, quiet, pass_fds=[theirs.fileno()])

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
            raise WorkerLostError(self.last_words()) from None
        self.end()
        raise TimeoutError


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
