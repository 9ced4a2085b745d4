"""Speaks the runner's protocol, a JSON line each way, and survives whatever the runner does."""

import json
import shlex
import sys
from collections import deque
from itertools import count
from statistics import median
from time import monotonic
from typing import Any, NamedTuple

from fusecost.measure.channel import Channel
from fusecost.readers.timings.dropped import is_possible
from fusecost.support.errors import InputError, show

# With no stated timeout, patience follows the runner's own pace.
FIRST_SECONDS, LEAST_SECONDS = 300.0, 10.0
PACES = 40  # times the median answer
_AFTER_STRAY_LINE = 1.0  # seconds at least, and a tenth of the paces
_LONGEST_REASON = 2000  # characters that are kept


class Answer(NamedTuple):
    """It has one of the three, or none if the time ran out."""

    time_us: float | None = None
    refused: str | None = None
    failed: str | None = None
    is_stated: bool = False  # of a failure: the runner answered with it, and goes on working


class _FaultError(Exception):
    pass


class _CrashError(_FaultError):
    pass


def split_command(command: str) -> list[str]:
    lexer = shlex.shlex(command, posix=True)
    lexer.whitespace_split, lexer.commenters = True, ""
    if sys.platform == "win32":  # where a backslash is part of a path
        lexer.escape = ""
    try:
        words = list(lexer)
    except ValueError as error:
        raise InputError(f"the runner {show(command)} is not a command: {error}") from None
    if not words:
        raise InputError("the runner's command is empty")
    return words


class Runner:
    def __init__(self, command: str, timeout: float | None, worker: int) -> None:
        self._words, self._timeout, self._worker = split_command(command), timeout, worker
        self._channel: Channel | None = None
        self._ids = count(1)
        self._durations = deque[float](maxlen=200)
        self._start_seconds = 0.0  # that its very first answer took
        self._is_chatty = False  # it has printed other lines before a good answer
        self._is_closed = False

    def ask(self, graph: dict[str, Any], seconds: float) -> Answer:
        """A crash gets a second try, since an earlier candidate may have caused it."""
        deadline = monotonic() + seconds
        for tries_left in (1, 0):
            if self._is_closed:
                break
            try:
                return self._attempt(graph, deadline)
            except _FaultError as fault:
                self._end()
                if monotonic() >= deadline:
                    break
                if not (tries_left and isinstance(fault, _CrashError)):
                    return Answer(failed=str(fault))
        return Answer()

    def close(self) -> None:
        """Any thread may call it. The runner sees the end of its input, and has a moment to tidy up."""
        self._is_closed = True
        if channel := self._channel:
            channel.finish(seconds=2)

    def _attempt(self, graph: dict[str, Any], deadline: float) -> Answer:
        is_fresh, start, number = self._channel is None, monotonic(), next(self._ids)
        channel = self._channel = self._channel or self._start()
        if self._is_closed:
            raise _FaultError
        patience = self._patience(is_fresh)
        deadline = min(deadline, start + patience)
        channel.send(json.dumps({"id": number, "graph": graph}))
        stray = None
        while True:
            try:
                line = channel.receive(deadline)
            except EOFError:
                raise _crash(channel) from None
            if line is None:
                silence = f"it gave no answer in {patience:.3g} s; see --timeout"
                raise _FaultError(f"it printed {show(stray)}, which is no answer" if stray else silence)
            if answer := _answer_in(line, number):
                self._is_chatty |= stray is not None
                self._note_duration(monotonic() - start, is_fresh)
                return answer
            stray = line.strip() or stray
            if stray and self._durations and not (self._is_chatty or is_fresh or self._timeout):  # it may be the answer
                deadline = min(deadline, monotonic() + max(_AFTER_STRAY_LINE, PACES / 10 * median(self._durations)))

    def _note_duration(self, seconds: float, is_fresh: bool) -> None:
        self._start_seconds = self._start_seconds or seconds
        if not is_fresh:
            self._durations.append(seconds)

    def _patience(self, is_fresh: bool) -> float:
        if self._timeout:
            return self._timeout + (3 * self._start_seconds if is_fresh else 0)
        if not self._start_seconds:
            return FIRST_SECONDS
        usual = max(LEAST_SECONDS, PACES * median(self._durations or [0]))
        return usual + (3 * self._start_seconds if is_fresh or not self._durations else 0)

    def _start(self) -> Channel:
        try:
            return Channel(self._words, {"FUSECOST_WORKER": str(self._worker), "PYTHONUNBUFFERED": "1"})
        except OSError as error:
            raise InputError(f"the runner {show(self._words[0])} cannot be started: {error.strerror}") from None

    def _end(self) -> None:
        if self._channel:
            self._channel.finish(seconds=0)
        self._channel = None


def _crash(channel: Channel) -> _CrashError:
    status = channel.finish(seconds=1)
    how = f"by signal {-status}" if status < 0 else f"with status {status}"
    return _CrashError(": ".join(filter(None, (f"it ended {how}", _plain(channel.process.last_words())))))


def _plain(text: str) -> str:
    """A runner's words on one line, with nothing that a terminal would obey."""
    return " ".join("".join(filter(str.isprintable, word)) for word in text[:_LONGEST_REASON].split())


def _answer_in(line: str, number: int) -> Answer | None:
    """None for a line that is not meant as this answer: a log, or an earlier answer again."""
    if not (line.lstrip().startswith("{") and '"id"' in line):
        return None
    try:
        document = json.loads(line)
    except (ValueError, RecursionError):
        raise _FaultError(f"its answer {show(line.strip())} is not JSON") from None
    stated, time_us, refused, error = map(document.get, ("id", "time_us", "refused", "error"))
    if type(stated) is int and 0 < stated < number:
        return None
    if str(stated) != str(number):
        raise _FaultError("its answer has another id than the one that it was sent")
    # An answer with a time may have an `error` of the runner's own meaning, such as the spread of its samples.
    if error and not refused and (isinstance(error, str) or not time_us):
        return Answer(failed=f"it said: {_plain(error) if isinstance(error, str) else show(error)}", is_stated=True)
    if time_us is None and (isinstance(refused, str) or refused is True):
        return Answer(refused=refused[:_LONGEST_REASON] if isinstance(refused, str) else "")
    if refused or type(time_us) not in (int, float) or not 0 < time_us < 1e300 or not is_possible(time_us):
        problem = "must have a time_us that a kernel can take, in microseconds, or a reason in refused or error"
        return Answer(failed=f"its answer {problem}, not {show(time_us)} and {show(refused)}")
    return Answer(time_us=float(time_us))
