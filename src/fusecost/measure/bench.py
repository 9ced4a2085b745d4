"""Keeps a worker process alive, so that a candidate that crashes or hangs costs only itself."""

from collections.abc import Mapping
from contextlib import suppress
from time import monotonic
from types import MappingProxyType
from typing import Any, NamedTuple

from fusecost.model.targets.registry import find_compiler
from fusecost.support.errors import InputError
from fusecost.support.workers import Worker, WorkerLostError

Jobs = list[list[tuple[int, Any]]]  # comparisons, each a list of (id, graph as JSON)

PATIENCE_SECONDS = 60.0  # for one step of the work, plus a second for each candidate in it
_START_SECONDS = 300


class Outcome(NamedTuple):
    times: dict[int, float]
    failures: dict[int, str]
    references: Mapping[int, float] = MappingProxyType({})  # the reference kernel's time beside each job, if any


class _Fault(NamedTuple):
    """A worker has died or hung."""

    suspects: set[int]  # what it was working on
    why: str


class _OutOfTimeError(Exception):
    pass


class Bench:
    def __init__(self, compiler: str, threads: int) -> None:
        self._compiler, self._threads = compiler, threads
        self._worker: Worker | None = None
        self._closed = False

    def target(self) -> dict[str, Any]:
        """The hardware and the versions that this bench measures."""
        self._start()
        return self._target

    def time(self, jobs: Jobs, seconds: float) -> Outcome:
        """What is not reached within `seconds` gets neither a time nor a failure."""
        self._deadline = monotonic() + seconds
        outcome, pending = Outcome({}, {}), [jobs]
        self._references: dict[int, float] = {}
        with suppress(_OutOfTimeError):
            while pending:
                batch = _without(pending.pop(), {*outcome.times, *outcome.failures})
                if batch and (fault := self._attempt(batch, outcome)):
                    pending += self._narrow(batch, fault.suspects, fault.why, outcome.failures)
        return outcome._replace(references=self._references)

    def close(self) -> None:
        self._closed = True
        if self._worker:
            self._worker.end()

    def _narrow(self, batch: Jobs, suspects: set[int], why: str, failures: dict[int, str]) -> list[Jobs]:
        """What to try next. A comparison's times count only when its sides ran together, so it is never split."""
        touched = [jobs for jobs in batch if any(job in suspects for job, _ in jobs)]
        if len(touched) > 1:
            return [batch[len(batch) // 2 :], batch[: len(batch) // 2]]
        culprits = {}
        if len(suspects) > 1:  # try each alone
            for job, graph in touched[0]:
                if job in suspects and (fault := self._attempt([[(job, graph)]], Outcome({}, {}))):
                    culprits[job] = fault.why
        failures.update(culprits or dict.fromkeys(suspects, why))
        return [batch]

    def _attempt(self, batch: Jobs, outcome: Outcome) -> _Fault | None:
        self._check_time()
        worker = self._start()
        worker.send(batch)
        everything = {job for jobs in batch for job, _ in jobs}
        suspects, patience = everything, PATIENCE_SECONDS
        try:
            while "finished" not in (message := worker.receive(min(patience, self._seconds_left()))):
                suspects = set(message.get("at") or suspects)
                patience = self._seconds_left() if "waiting" in message else PATIENCE_SECONDS * (1 + len(suspects) / 60)
                outcome.times.update(message.get("times", ()))
                self._references.update(message.get("references", ()))
                outcome.failures.update(message.get("failures", ()))
            return None
        except TimeoutError:
            why = f"it hung for {patience:.0f} s"
        except WorkerLostError as error:
            why = f"it crashed: {error}"
        self._check_time()
        return _Fault(suspects.difference(outcome.times, outcome.failures) or everything, why)

    def _seconds_left(self) -> float:
        return max(self._deadline - monotonic(), 0)

    def _check_time(self) -> None:
        if self._closed or not self._seconds_left():
            raise _OutOfTimeError

    def _start(self) -> Worker:
        if self._worker is None or not self._worker.is_alive:
            environment = find_compiler(self._compiler).timer_needs.environment
            arguments = "fusecost.measure.worker", self._compiler, str(self._threads)
            self._worker = Worker(*arguments, environment=environment, quiet=True)
            try:
                self._target: dict[str, Any] = self._worker.receive(_START_SECONDS)
            except (TimeoutError, WorkerLostError) as error:
                raise InputError(f"the profiler cannot start on this machine: {str(error) or 'it hung'}") from None
        return self._worker


def _without(batch: Jobs, ids: set[int]) -> Jobs:
    return [kept for jobs in batch if (kept := [job for job in jobs if job[0] not in ids])]
