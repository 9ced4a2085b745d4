"""Starts a child process, and ends it together with its descendants, on Linux, macOS and Windows."""

import os
import signal
import subprocess
import sys
import threading
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from time import monotonic, sleep
from typing import Any

import psutil

from fusecost.support.forks import Fork, Forking

TAIL_BYTES = 65536
_STANDARD_ERROR = 2
_DRAINING_SECONDS = 1  # a descendant that was out of reach may hold the pipe open for ever

_OWN_GROUP: dict[str, Any]  # which a Ctrl-C does not reach
if sys.platform == "win32":
    _OWN_GROUP = {"creationflags": subprocess.CREATE_NEW_PROCESS_GROUP}
else:
    _OWN_GROUP = {"start_new_session": True}


class Tail:
    """A pipe that keeps only the end of what is written to it, so that no flood fills the disk or the memory."""

    def __init__(self) -> None:
        reading_end, self.writing_end = os.pipe()
        self._kept = b""
        self._reader = threading.Thread(target=self._drain, args=(reading_end,), daemon=True)
        self._reader.start()

    def text(self) -> str:
        """For when the writers have ended."""
        self._reader.join(_DRAINING_SECONDS)
        return self._kept.decode(errors="replace")

    def _drain(self, descriptor: int) -> None:
        with open(descriptor, "rb", buffering=0) as pipe:
            while received := pipe.read(TAIL_BYTES):
                self._kept = (self._kept + received)[-TAIL_BYTES:]


class Process:
    """What it prints goes to our standard error. If it is to be `quiet`, only the end of that is kept."""

    def __init__(
        self, command: Sequence[str] | Forking, environment: Mapping[str, str], quiet: bool, **streams: Any
    ) -> None:
        self._tail = Tail() if quiet else None
        log = self._tail.writing_end if self._tail else None
        usual: dict[str, Any] = {"stdin": subprocess.DEVNULL, "stdout": log or _STANDARD_ERROR, "stderr": log}
        self._process: subprocess.Popen[bytes] | Fork
        try:
            if isinstance(command, Forking):
                self._process = Fork(command, **usual | streams)
            else:
                environment = {**os.environ, **environment}
                self._process = subprocess.Popen(command, env=environment, **_OWN_GROUP, **usual | streams)
        finally:
            if log is not None:
                os.close(log)

    @property
    def is_alive(self) -> bool:
        """If it is not, then neither are its descendants by now."""
        if self._has_ended():
            self.end()
        return self._process.returncode is None

    def kill(self) -> None:
        """Returns at once. Any thread may call it, and one that waits for the process then learns of it."""
        if self._process.returncode is not None:  # its number may be another's by now
            return
        descendants = self._descendants()  # some may have left its group
        if hasattr(os, "killpg"):
            with suppress(ProcessLookupError, PermissionError):  # the latter on macOS, if all in the group have ended
                os.killpg(self._process.pid, signal.SIGKILL)
        self._process.kill()  # Windows has no groups, and a fork may not have left ours yet
        _kill_all(descendants)

    def end(self) -> int:
        """Returns its status."""
        self.kill()
        return self._process.wait()

    def finish(self, seconds: float) -> int:
        """Closes its input, and lets it end by itself for that long. Any descendants that it leaves are ended."""
        descendants = self._descendants()  # once it has ended, nothing says that they were its
        if self._process.stdin:
            self._process.stdin.close()
        deadline = monotonic() + seconds
        while monotonic() < deadline and not self._has_ended():
            sleep(0.005)
        status = self.end()
        _kill_all(descendants)
        return status

    def last_words(self) -> str:
        """The last line that it printed, if it was quiet and has ended."""
        return self._tail.text().strip().rpartition("\n")[2] if self._tail else ""

    def _has_ended(self) -> bool:
        """It is not waited for, so that its number stays that of its descendants' group."""
        if self._process.returncode is not None:
            return True
        try:
            return psutil.Process(self._process.pid).status() == psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return True

    def _descendants(self) -> list[psutil.Process]:
        if self._process.returncode is not None:
            return []
        try:
            return psutil.Process(self._process.pid).children(recursive=True)
        except psutil.Error:
            return []


def _kill_all(processes: Iterable[psutil.Process]) -> None:
    for process in processes:
        with suppress(psutil.Error):  # it is gone already
            process.kill()
