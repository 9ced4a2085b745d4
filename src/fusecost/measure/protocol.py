"""What a runner may print: answers, and notices about itself. docs/own-compiler.md has the protocol."""

from collections.abc import Container
from typing import Any, NamedTuple

from fusecost.readers.timings.dropped import is_possible
from fusecost.support.errors import InputError, show
from fusecost.support.json_text import parse_json

NOTICE = "fusecost"  # the key of one
_LONGEST_REASON = 2000  # characters that are kept
_MOST_NOISE = 1e9


class Answer(NamedTuple):
    """It has one of the first three, or none if the time ran out."""

    time_us: float | None = None
    refused: str | None = None
    failed: str | None = None
    is_stated: bool = False  # of a failure: the runner answered with it, and goes on working
    reference_us: float | None = None  # of a kernel that never changes, if that ran beside it
    noise: float = 0  # how far a second timing might move its time, as a share of that

    @property
    def is_label(self) -> bool:
        return self.time_us is not None or self.refused is not None


class NoAnswerError(Exception):
    pass


def notice_in(line: str) -> dict[str, Any] | None:
    try:
        notice = parse_json(line).get(NOTICE) if _is_object_with(NOTICE, line) else None
    except InputError:
        return None
    return notice if isinstance(notice, dict) else None


def answer_in(line: str, awaited: Container[str], last_id: int) -> tuple[str, Answer] | None:
    """With its id. None for a line that is not meant as an awaited answer: a log, or an earlier answer again."""
    if not _is_object_with("id", line):
        return None
    try:
        document = parse_json(line, allow_repeats=True)
    except InputError:
        raise NoAnswerError(f"its answer {show(line.strip())} is not JSON") from None
    stated = document.get("id")
    if str(stated) in awaited:
        return str(stated), _answer(document)
    if type(stated) is int and 0 < stated <= last_id:
        return None
    raise NoAnswerError("its answer has another id than the one that it was sent")


def plain(text: str) -> str:
    """A runner's words on one line, with nothing that a terminal would obey."""
    return " ".join("".join(filter(str.isprintable, word)) for word in text[:_LONGEST_REASON].split())


def _is_object_with(key: str, line: str) -> bool:
    return line.lstrip().startswith("{") and f'"{key}"' in line


def _answer(document: dict[str, Any]) -> Answer:
    time_us, refused, error, reference_us = map(document.get, ("time_us", "refused", "error", "reference_us"))
    # An answer with a time may have an `error` of the runner's own meaning, such as the spread of its samples.
    if error and not refused and (isinstance(error, str) or not time_us):
        return Answer(failed=f"it said: {plain(error) if isinstance(error, str) else show(error)}", is_stated=True)
    if time_us is None and (isinstance(refused, str) or refused is True):
        return Answer(refused=refused[:_LONGEST_REASON] if isinstance(refused, str) else "")
    if refused or _time(time_us) is None:
        problem = "must have a time_us that a kernel can take, in microseconds, or a reason in refused or error"
        return Answer(failed=f"its answer {problem}, not {show(time_us)} and {show(refused)}")
    noise = document.get("noise")
    is_noise = isinstance(noise, int | float) and 0 <= noise < _MOST_NOISE
    return Answer(time_us=_time(time_us), reference_us=_time(reference_us), noise=float(noise or 0) if is_noise else 0)


def _time(stated: Any) -> float | None:
    return float(stated) if type(stated) in (int, float) and is_possible(stated) else None
