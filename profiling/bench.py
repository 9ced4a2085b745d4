"""Keeps a worker process alive, so that a candidate that crashes or hangs costs only itself."""

import json
import os
import signal
import subprocess
import sys
import tempfile
from contextlib import suppress
from queue import Empty, SimpleQueue
from threading import Thread
from typing import IO, Any, NamedTuple

from fusecost.graph.errors import InputError

Jobs = list[list[tuple[int, Any]]]  # comparisons, each a list of (id, graph as JSON)

WORKER = ("-m", "fusecost.profiling.worker")
PATIENCE_SECONDS = 60.0  # for one candidate; a whole batch, or the first build on a machine, gets five times as long
_ENVIRONMENT = {
    # Freed memory stays mapped, as it does in a program that has warmed up, so that page faults are not timed.
    "MALLOC_MMAP_THRESHOLD_": str(2**30),
    "MALLOC_TRIM_THRESHOLD_": str(2**30),
    "TORCHINDUCTOR_COMPILE_THREADS": "1",
}


class Outcome(NamedTuple):
    times: dict[int, float]
    failures: dict[int, str]


class Bench:
    def __init__(self, device: str, threads: int) -> None:
        self._command = [sys.executable, *WORKER, device, str(threads)]
        self._process: subprocess.Popen[str] | None = None
        self._closed = False

    def target(self) -> dict[str, Any]:
        """The hardware and the versions that this bench measures."""
        self._start()
        return self._target

    def time(self, jobs: Jobs) -> Outcome:
        outcome, pending = Outcome({}, {}), [jobs]
        while pending and not self._closed:
            batch = _without(pending.pop(), {*outcome.times, *outcome.failures})
            if not batch or (fault := self._attempt(batch, outcome)) is None:
                continue
            suspects, why = fault
            if len(suspects) == 1:
                outcome.failures[suspects[0]] = why
                pending.append(batch)
            else:  # halve them until one is left
                half = set(suspects[: len(suspects) // 2])
                pending += [_without(batch, half), [[j for j in jobs if j[0] in half] for jobs in batch]]
        return outcome

    def close(self) -> None:
        self._closed = True
        self._kill()

    def _attempt(self, batch: Jobs, outcome: Outcome) -> tuple[list[int], str] | None:
        """If the worker dies or hangs: what it was working on, and what happened."""
        requests, suspects = self._start(), [job for jobs in batch for job, _ in jobs]
        with suppress(BrokenPipeError):
            print(json.dumps(batch), file=requests, flush=True)
        patience = 5 * PATIENCE_SECONDS
        while isinstance(message := self._next(patience), dict):
            if "finished" in message:
                return None
            suspects = message.get("at") or suspects
            patience = PATIENCE_SECONDS * (1 if len(message.get("at", ())) == 1 else 5)
            outcome.times.update(message.get("times", ()))
            if "failed" in message:
                outcome.failures[message["failed"]] = message["why"]
        unsettled = [job for job in suspects if job not in outcome.times and job not in outcome.failures]
        return unsettled or [job for jobs in batch for job, _ in jobs], message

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
