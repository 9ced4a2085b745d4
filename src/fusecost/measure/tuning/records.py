"""What tuning keeps on disk: a result for each graph, and a data set of all its timings."""

import sys
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Annotated, Any

from filelock import FileLock, Timeout
from pydantic import BaseModel, Field, PositiveFloat, ValidationError

from fusecost.graph.types import MARKS, Mark, Marks
from fusecost.measure.recording import Recording
from fusecost.measure.tuning.racing import Comparison
from fusecost.search.climbing.timed import Structures, Timed
from fusecost.support.errors import InputError
from fusecost.support.files import write_whole
from fusecost.support.json_text import json_digest, json_text
from fusecost.support.user_cache import cache_folder
from fusecost.support.warning import warn_once

VERSION = 2  # of a result's file. Those with none could hold unsafe plans, and are never used


@dataclass(frozen=True)
class Tuned:
    finalist: Marks  # the best that the search found
    timed: Mapping[Structures, Timed]
    seconds: float | None  # the budget that ended the search, if one did
    comparison: Comparison | None = None  # of the whole graph, once it has run

    @property
    def is_settled(self) -> bool:
        return not self.finalist or self.comparison is not None

    @property
    def marks(self) -> Marks:
        return self.finalist if self.comparison and self.comparison.wins else {}


class _Stored(BaseModel, strict=True, allow_inf_nan=False):
    version: Annotated[int, Field(ge=VERSION, le=VERSION)]
    finalist: dict[str, Mark]
    timed: list[tuple[int, int, PositiveFloat, PositiveFloat]]
    seconds: float | None
    comparison: Comparison | None


def digest_of(*parts: object) -> str:
    return json_digest(parts, sort_keys=True)


def load(key: str) -> Tuned | None:
    """A file that cannot be read is only a result that must be measured again."""
    try:
        stored = _Stored.model_validate_json(_path(key).read_bytes())
    except (OSError, ValidationError):
        return None
    timed = {(before, after): Timed(before_us, after_us) for before, after, before_us, after_us in stored.timed}
    is_known = all([mark in MARKS for mark in stored.finalist.values()])
    return Tuned(stored.finalist, timed, stored.seconds, stored.comparison) if is_known else None


def save(key: str, tuned: Tuned) -> None:
    stored = {
        "version": VERSION,
        "finalist": tuned.finalist,
        "timed": [[*structures, *times] for structures, times in tuned.timed.items()],
        "seconds": tuned.seconds,
        "comparison": tuned.comparison and asdict(tuned.comparison),
    }
    with if_possible():
        write_whole(_path(key), json_text(stored).encode())


def forget(key: str) -> None:
    with if_possible():
        _path(key).unlink(missing_ok=True)


def cached_recording(target: dict[str, Any]) -> Recording:
    """Each compiler, device and count of threads has a data set of its own."""
    machine = digest_of([target.get(key) for key in ("compiler", "device", "threads")])[:8]
    return Recording(cache_folder() / "timings" / f"{target['codegen']}-{machine}", target)


@contextmanager
def measuring_alone() -> Iterator[None]:
    """Processes take turns, since each would spoil the others' timings."""
    with ExitStack() as held:
        with if_possible():
            cache_folder().mkdir(parents=True, exist_ok=True)
            lock = FileLock(cache_folder() / "tuning.lock", is_singleton=True)  # one thread may take it again
            try:
                held.enter_context(lock.acquire(timeout=0))
            except Timeout:
                print("fusecost is waiting for its turn to measure", file=sys.stderr)
                held.enter_context(lock)
        yield


@contextmanager
def if_possible() -> Iterator[None]:
    try:
        yield
    except (OSError, InputError) as error:
        warn_once(f"fusecost cannot keep what it measures in {cache_folder()}", str(error))


def _path(key: str) -> Path:
    return cache_folder() / "tuned" / f"{key}.json"
