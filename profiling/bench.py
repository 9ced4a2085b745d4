"""Keeps a worker process alive, so that a candidate that crashes or hangs costs only itself."""

import json
import os
import signal
import subprocess
import sys
import tempfile
from contextlib import suppress
from math import inf
from queue import Empty, SimpleQueue
from threading import Thread
from time import monotonic
from typing import IO, Any, NamedTuple

from fusecost.support.errors import InputError

Jobs = list[list[tuple[int, Any]]]  # comparisons, each a list of (id, graph as JSON)

WORKER = ("-m", "fusecost.profiling.worker")
PATIENCE_SECONDS = 60.0  # for one step of the work, plus a second for each candidate in it
_ENVIRONMENT = {
    # Freed memory stays mapped, as it does in a program that has warmed up, so that page faults are not timed.
    "MALLOC_MMAP_THRESHOLD_": str(2**30),
    "MALLOC_TRIM_THRESHOLD_": str(2**30),
    "TORCHINDUCTOR_COMPILE_THREADS": "1",
}


class Outcome(NamedTuple):
    times: dict[int, float]
    failures: dict[int, str]


class _OutOfTimeError(Exception):
    pass


class Bench:
    def __init__(self, device: str, threads: int) -> None:
        self._command = [sys.executable, *WORKER, device, str(threads)]
        self._process: subprocess.Popen[str] | None = None
        self._closed = False

    def target(self) -> dict[str, Any]:
        """The hardware and the versions that this bench measures."""
        self._start()
        return self._target

    def time(self, jobs: Jobs, seconds: float) -> Outcome:
        """What is not reached within `seconds` gets neither a time nor a failure."""
        self._deadline = monotonic() + seconds
        outcome, pending = Outcome({}, {}), [jobs]
        with suppress(_OutOfTimeError):
            while pending:
                batch = _without(pending.pop(), {*outcome.times, *outcome.failures})
                if batch and (fault := self._attempt(batch, outcome)):
                    pending += self._narrow(batch, *fault, outcome.failures)
        return outcome

    def close(self) -> None:
        self._closed = True
        self._kill()

    def _narrow(self, batch: Jobs, suspects: set[int], why: str, failures: dict[int, str]) -> list[Jobs]:
        """What to try next. A comparison's times count only when its sides ran together, so it is never split."""
        touched = [jobs for jobs in batch if any(job in suspects for job, _ in jobs)]
        if len(touched) > 1:
            return [batch[len(batch) // 2 :], batch[: len(batch) // 2]]
        culprits = {}
        for job in (job for job in touched[0] if job[0] in suspects and len(suspects) > 1):
            if fault := self._attempt([[job]], Outcome({}, {})):
                culprits[job[0]] = fault[1]
        failures.update(culprits or dict.fromkeys(suspects, why))
        return [batch]

    def _attempt(self, batch: Jobs, outcome: Outcome) -> tuple[set[int], str] | None:
        """If the worker dies or hangs: what it was working on, and what happened."""
        if self._closed or monotonic() > self._deadline:
            raise _OutOfTimeError
        requests, everything = self._start(), {job for jobs in batch for job, _ in jobs}
        with suppress(BrokenPipeError):
            print(json.dumps(batch), file=requests, flush=True)
        suspects, patience = everything, PATIENCE_SECONDS
        while isinstance(message := self._next(min(patience, max(self._deadline - monotonic(), 0))), dict):
            if "finished" in message:
                return None
            suspects = set(message.get("at") or suspects)
            patience = inf if "waiting" in message else PATIENCE_SECONDS * (1 + len(suspects) / 60)
            outcome.times.update(message.get("times", ()))
            if "failed" in message:
                outcome.failures[message["failed"]] = message["why"]
        if self._closed or monotonic() > self._deadline:
            raise _OutOfTimeError
        return suspects.difference(outcome.times, outcome.failures) or everything, message

    def _next(self, patience: float) -> dict[str, Any] | str:
        """The worker's next message, or why there is none."""
        try:
            if line := self._messages.get(timeout=patience):
                return dict(json.loads(line))
            self._log.seek(0)
            why = "it crashed: " + "".join(self._log.read().decode(errors="replace").strip().splitlines()[-1:])
        except Empty:
            why = f"it hung for {patience:.0f} s"
        self._kill()
        return why

    def _start(self) -> IO[str]:
        if self._process is None:
            self._log, self._messages = tempfile.TemporaryFile(), SimpleQueue[str]()  # noqa: SIM115
            pipes: dict[str, Any] = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": self._log}
            # In a session of its own, so that its compilers end with it.
            self._process = subprocess.Popen(
                self._command, text=True, env=os.environ | _ENVIRONMENT, start_new_session=True, **pipes
            )
            Thread(target=_forward, args=(self._process.stdout, self._messages), daemon=True).start()
            if isinstance(greeting := self._next(300), str):
                raise InputError(f"the profiler cannot start on this machine: {greeting}")
            self._target: dict[str, Any] = greeting["target"]
        assert self._process.stdin
        return self._process.stdin

    def _kill(self) -> None:
        process, self._process = self._process, None
        if process:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            process.wait()


def _forward(lines: IO[str], messages: SimpleQueue[str]) -> None:
    with lines:
        for line in lines:
            messages.put(line)
    messages.put("")


def _without(batch: Jobs, ids: set[int]) -> Jobs:
    return [kept for jobs in batch if (kept := [job for job in jobs if job[0] not in ids])]
