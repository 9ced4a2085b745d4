"""Runs steps for a limited time, and remembers in a folder how far they got.

A step is a command that saves its results as it goes, and goes on from them. So a slice can end it at any moment.
"""

import json
import os
import signal
import subprocess
from collections.abc import Mapping, Sequence
from contextlib import suppress
from enum import IntEnum
from math import inf
from pathlib import Path
from time import monotonic
from typing import NamedTuple

from fusecost.support.files import write_whole

GRACE_SECONDS = 10  # for a step to end its workers
LEAST_SECONDS = 45  # with less left, a step would hardly get past its imports
LOG_LINES = 40


class Step(NamedTuple):
    name: str
    command: Sequence[object]
    share_seconds: float = inf  # after this long it waits until the later steps have had their shares


class Status(IntEnum):
    DONE = 0
    FAILED = 1
    UNFINISHED = 3


class Progress:
    """For each step that has begun, its seconds so far and whether it is done."""

    def __init__(self, folder: Path) -> None:
        self._path = folder / "progress.json"
        self._steps = json.loads(self._path.read_bytes()) if self._path.exists() else {}

    def seconds(self, step: Step) -> float:
        return self._steps.get(step.name, {}).get("seconds", 0)

    def is_done(self, step: Step) -> bool:
        return self._steps.get(step.name, {}).get("done", False)

    def add(self, step: Step, seconds: float, is_done: bool) -> None:
        self._steps[step.name] = {"seconds": self.seconds(step) + seconds, "done": is_done}
        write_whole(self._path, json.dumps(self._steps, indent=1).encode())


def run_slice(
    steps: Sequence[Step], folder: Path, seconds: float, environment: Mapping[str, str], keeps_going: bool = False
) -> Status:
    deadline, progress, log = monotonic() + seconds, Progress(folder), folder / "log.txt"
    failed: list[Step] = []
    has_run = False
    while waiting := [step for step in steps if not progress.is_done(step) and step not in failed]:
        start = monotonic()
        if has_run and deadline - start < LEAST_SECONDS:
            break
        step, allowed = _next_turn(waiting, progress)
        print(f"{step.name}: running", flush=True)
        status, has_run = _run(step, min(allowed, deadline - start), log, environment), True
        # A failure uses up no share, so that the step comes first again once its cause is mended.
        progress.add(step, 0 if status else monotonic() - start, is_done=status == 0)
        if status:
            print(*log.read_text(errors="replace").splitlines()[-LOG_LINES:], sep="\n")
            failed.append(step)
            if not keeps_going:
                break
    for step in steps:
        print(f"{step.name:10} {_state(step, progress, failed):12} {progress.seconds(step):5.0f} s")
    if failed:
        return Status.FAILED
    return Status.DONE if all(map(progress.is_done, steps)) else Status.UNFINISHED


def _next_turn(waiting: Sequence[Step], progress: Progress) -> tuple[Step, float]:
    """The first step that has some of its share left, for that long. Or else the first, without a limit."""
    for step in waiting:
        if (left := step.share_seconds - progress.seconds(step)) >= LEAST_SECONDS:
            return step, left
    return waiting[0], inf


def _run(step: Step, seconds: float, log: Path, environment: Mapping[str, str]) -> int | None:
    """Its exit status, or None if its time ran out."""
    with log.open("a") as output:
        print(f"\n== {step.name}", file=output, flush=True)
        process = subprocess.Popen(
            list(map(str, step.command)),
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            env={**os.environ, **environment},
            start_new_session=True,
        )
    try:
        return process.wait(seconds)
    except subprocess.TimeoutExpired:
        return None
    finally:
        with suppress(ProcessLookupError, subprocess.TimeoutExpired):
            os.killpg(process.pid, signal.SIGTERM)
            process.wait(GRACE_SECONDS)
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()


def _state(step: Step, progress: Progress, failed: Sequence[Step]) -> str:
    if step in failed:
        return "FAILED"
    if progress.is_done(step):
        return "done"
    return "unfinished" if progress.seconds(step) else "not begun"
