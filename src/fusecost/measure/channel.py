"""A runner's process, with its standard input and output.

A thread serves each pipe, since Windows cannot wait on one. So neither side blocks the other, and what the runner
prints takes a bounded amount of memory: when we do not read, it has to wait.
"""

import os
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from queue import Empty, Full, Queue, SimpleQueue
from threading import Event, Thread
from time import monotonic

from fusecost.support.forks import Forking
from fusecost.support.processes import Process

LONGEST_LINE = 1 << 20  # bytes; a longer one comes in pieces
_CHUNK_BYTES, _MOST_CHUNKS = 65536, 4
_LONGEST_WAIT = 3600  # seconds


class Channel:
    def __init__(self, command: Sequence[str] | Callable[[], None], environment: Mapping[str, str]) -> None:
        """A function is run in a fork of this process, which keeps this one's environment."""
        self._outgoing = SimpleQueue[bytes]()  # in both queues, no bytes mean the end
        self._incoming = Queue[bytes](_MOST_CHUNKS)
        self._is_finished = Event()
        self._unread = b""
        (its_input, to_runner), (from_runner, its_output) = os.pipe(), os.pipe()
        started = Forking(command, closed=(to_runner, from_runner)) if callable(command) else command
        try:
            self.process = Process(started, environment, quiet=True, stdin=its_input, stdout=its_output)
        except BaseException:
            os.close(to_runner)
            os.close(from_runner)
            raise
        finally:
            os.close(its_input)
            os.close(its_output)
        Thread(target=self._write, args=(to_runner,), daemon=True).start()
        Thread(target=self._read, args=(from_runner,), daemon=True).start()

    def send(self, line: str) -> None:
        """Returns at once."""
        self._outgoing.put(f"{line}\n".encode())

    def receive(self, deadline: float) -> str | None:
        """The next line, or None at the deadline. It raises EOFError once the runner's output has ended."""
        while b"\n" not in self._unread and len(self._unread) < LONGEST_LINE and monotonic() < deadline:
            with suppress(Empty):
                chunk = self._incoming.get(timeout=min(max(deadline - monotonic(), 0), _LONGEST_WAIT))
                if not chunk or self._is_finished.is_set():
                    raise EOFError
                self._unread += chunk
        if monotonic() >= deadline:
            return None
        line, _, self._unread = self._unread.partition(b"\n")
        return line.decode("utf-8-sig", errors="replace")

    def finish(self, seconds: float) -> int:
        """Any thread may call it. The runner sees the end of its input, and is ended after that long."""
        self._is_finished.set()
        self._outgoing.put(b"")
        with suppress(Empty):  # the reader may be waiting for room
            while True:
                self._incoming.get_nowait()
        with suppress(Full):  # for a `receive` that is under way
            self._incoming.put_nowait(b"")
        return self.process.finish(seconds)

    def _write(self, descriptor: int) -> None:
        with suppress(OSError), open(descriptor, "wb") as pipe:  # `receive` tells of a runner that has ended
            while line := self._outgoing.get():
                pipe.write(line)
                pipe.flush()

    def _read(self, descriptor: int) -> None:
        """It reads to the end, so that a runner which prints while it tidies up is not held back."""
        with open(descriptor, "rb", buffering=0) as pipe:
            while chunk := pipe.read(_CHUNK_BYTES):
                self._hand_on(chunk)
        self._hand_on(b"")

    def _hand_on(self, chunk: bytes) -> None:
        if not self._is_finished.is_set():
            self._incoming.put(chunk)
