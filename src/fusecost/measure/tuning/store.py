"""What tuning keeps in the user's cache: a result for each graph, and a verdict on each change to a kernel."""

import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import astuple
from functools import cached_property, lru_cache
from math import inf
from pathlib import Path
from time import monotonic
from typing import NamedTuple
from uuid import uuid4

from filelock import FileLock, Timeout

from fusecost.measure.tuning.results import Machine, Result, best_of_each, read_results, results_bytes
from fusecost.search.climbing.timed import Timed
from fusecost.support.errors import InputError
from fusecost.support.files import write_whole
from fusecost.support.json_text import json_digest, json_text, parse_json
from fusecost.support.user_cache import cache_folder
from fusecost.support.warning import warn_once

PATIENCE_SECONDS = 10  # that a compile with no options waits for its turn to measure
IMPATIENT_SECONDS = 300  # for which it waits no more, once that was in vain
_NO_CACHE = (OSError, InputError, RuntimeError)  # the last if there is no home


class Results:
    """Those of one machine and one `setup`, which covers all else that a search depends on."""

    def __init__(self, machine: Machine, setup: object) -> None:
        self._key = astuple(machine), setup
        self._revision = f"{json_digest(astuple(machine))[:16]}.revision"

    def load(self, graph: str) -> Result | None:
        """A file that cannot be read is only a result that must be measured again."""
        with suppress(*_NO_CACHE):
            return next(iter(read_results(self._path(graph))), None)
        return None

    def save(self, result: Result) -> None:
        earlier = self.load(result.graph)
        with if_possible():
            write_whole(self._path(result.graph), results_bytes([result]))
            if earlier and not earlier.is_provisional and earlier.steps != result.steps:
                write_whole(_results_folder() / self._revision, uuid4().hex.encode())

    def revision(self) -> str:
        """It changes when a result is replaced, so that no compiler's cache serves the code of the old one."""
        with suppress(*_NO_CACHE):
            return (_results_folder() / self._revision).read_text()
        return ""

    def _path(self, graph: str) -> Path:
        return _results_folder() / f"{json_digest([graph, self._key], sort_keys=True)[:32]}.json"


def all_results() -> list[Result]:
    with suppress(*_NO_CACHE):
        paths = sorted((path.stat().st_mtime_ns, path) for path in _results_folder().glob("*.json"))
        return _read_all(tuple(paths))
    return []


@lru_cache(maxsize=1)
def _read_all(paths: tuple[tuple[int, Path], ...]) -> list[Result]:
    results = []
    for _, path in paths:
        with suppress(InputError):
            results += read_results(path)
    return best_of_each(results)


def _results_folder() -> Path:
    return cache_folder() / "tuned"


class Recalled(NamedTuple):
    timed: Timed
    seconds: float  # that it took to find out


class Verdicts:
    """By a digest of the kernels on both sides of a change. They are lines of one file, which only grows."""

    def __init__(self, machine: Machine, setup: object) -> None:
        self._name = f"{json_digest([astuple(machine), setup], sort_keys=True)[:32]}.jsonl"

    @cached_property
    def known(self) -> dict[str, Recalled]:
        known = {}
        with suppress(*_NO_CACHE):
            for line in self._path().read_bytes().splitlines():
                with suppress(InputError, TypeError, ValueError):  # a damaged line is only measured again
                    key, *numbers = parse_json(line)
                    before_us, after_us, noise, seconds = map(float, numbers)
                    if 0 < before_us < inf and 0 < after_us < inf and 0 <= noise < inf and 0 <= seconds < inf:
                        known[key] = Recalled(Timed(before_us, after_us, noise), seconds)
        return known

    def add(self, verdicts: dict[str, Recalled]) -> None:
        self.known.update(verdicts)
        lines = "".join(f"\n{json_text([key, *timed, seconds])}" for key, (timed, seconds) in verdicts.items())
        with if_possible():
            self._path().parent.mkdir(parents=True, exist_ok=True)
            with self._path().open("a") as file:
                file.write(lines)

    def _path(self) -> Path:
        return cache_folder() / "verdicts" / self._name


_waited_in_vain_at: dict[Path, float] = {}  # by lock


@contextmanager
def measuring_alone(is_patient: bool = True) -> Iterator[bool]:
    """Processes take turns, or they would spoil each other's timings. False if ours has not come."""
    with ExitStack() as held:
        is_our_turn = True
        with if_possible():
            cache_folder().mkdir(parents=True, exist_ok=True)
            path = cache_folder() / "tuning.lock"
            lock = FileLock(path, is_singleton=True)  # one thread may take it again
            waits = not is_patient and monotonic() - _waited_in_vain_at.get(path, -inf) > IMPATIENT_SECONDS
            try:
                held.enter_context(lock.acquire(timeout=PATIENCE_SECONDS if waits else 0))
            except Timeout:
                if is_our_turn := is_patient:
                    print("fusecost is waiting for its turn to measure", file=sys.stderr)
                    held.enter_context(lock)
                elif waits:
                    _waited_in_vain_at[path] = monotonic()
        yield is_our_turn


@contextmanager
def if_possible() -> Iterator[None]:
    try:
        yield
    except _NO_CACHE as error:
        warn_once("fusecost cannot keep what it measures; set FUSECOST_CACHE to a folder that it may write", str(error))
