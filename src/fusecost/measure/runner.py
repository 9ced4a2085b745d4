"""Supervises a runner, ours or a user's, so that a candidate which crashes or hangs it costs only itself."""

import shlex
import sys
from collections import deque
from collections.abc import Callable, Container, Hashable, Mapping, Sequence
from contextlib import suppress
from functools import partial
from math import inf
from statistics import median
from time import monotonic
from typing import Any, NamedTuple, Protocol, TypeVar

from fusecost.measure import built_in
from fusecost.measure.channel import Channel
from fusecost.measure.protocol import Answer, NoAnswerError, answer_in, notice_in, plain
from fusecost.model.targets.compiler import Compiler
from fusecost.model.targets.registry import FOR_UNKNOWN
from fusecost.model.targets.target import Target
from fusecost.support.errors import InputError, show
from fusecost.support.json_text import json_text

BUILT_IN_SECONDS = 60.0  # for one step of the work
# With no stated timeout, patience follows how long the runner usually takes.
FIRST_SECONDS, LEAST_SECONDS = 300.0, 10.0
FORK_SECONDS = 20.0  # for a fork to describe itself
PATIENCE_FACTOR = 40  # times the median answer

Key = TypeVar("Key", bound=Hashable)
Batch = Sequence[Mapping[Key, Any]]  # sets of graphs, as JSON. Those of a set are to be timed together


class Description(NamedTuple):
    """A user's runner may tell more with its first answer."""

    target: dict[str, Any]  # what target.json should say of its timings
    takes_batches: bool = False


USERS = Description({"compiler": FOR_UNKNOWN, "codegen": FOR_UNKNOWN, "runner": True})


class AnyRunner(Protocol):
    def describe(self) -> Description: ...

    def time(self, batch: Batch[Key], seconds: float) -> dict[Key, Answer]:
        """What is not reached within `seconds` gets no answer."""


class Command(NamedTuple):
    words: Sequence[str]  # of a built-in runner, those after Python's own path on the machine that runs it
    environment: Mapping[str, str]
    timeout: float | None
    is_built_in: bool = False
    fork: Callable[[], Callable[[], None]] | None = None  # prepares this process, and gives what a fork of it runs

    @classmethod
    def built_in(cls, compiler: Compiler, threads: int, timeout: float | None = None) -> "Command":
        words = ["-P", "-m", "fusecost.measure.built_in", compiler.name, str(threads)]
        return cls(words, compiler.timer_needs.environment, timeout or BUILT_IN_SECONDS, is_built_in=True)

    @classmethod
    def forked(cls, compiler: Compiler, threads: int) -> "Command":
        def fork() -> Callable[[], None]:
            compiler.prepare_fork()
            return partial(built_in.main, compiler.name, threads)

        return cls.built_in(compiler, threads)._replace(fork=fork)

    @classmethod
    def users(cls, text: str, timeout: float | None = None) -> "Command":
        lexer = shlex.shlex(text, posix=True)
        lexer.whitespace_split, lexer.commenters = True, ""
        if sys.platform == "win32":  # where a backslash is part of a path
            lexer.escape = ""
        try:
            words = list(lexer)
        except ValueError as error:
            raise InputError(f"the runner {show(text)} is not a command: {error}") from None
        if not words:
            raise InputError("the runner's command is empty")
        return cls(words, {"PYTHONUNBUFFERED": "1"}, timeout)


class _Fault(NamedTuple):
    """The runner has died, hung or garbled an answer, and has been ended."""

    suspects: set[Any]  # what it was working on
    why: str
    is_crash: bool


class _OutOfTimeError(Exception):
    pass


class Runner:
    def __init__(self, command: Command, worker: int = 0) -> None:
        self._command, self._worker = command, worker
        self._description = USERS
        self._channel: Channel | None = None
        self._last_id = 0
        self._durations = deque[float](maxlen=200)  # for each graph
        self._start_seconds = 0.0  # that its very first answer took
        self._is_chatty = False  # it has printed other lines before a good answer
        self._is_closed = False

    def describe(self) -> Description:
        if self._command.is_built_in and not self._is_closed:
            self._running()
        return self._description

    def time(self, batch: Batch[Key], seconds: float) -> dict[Key, Answer]:
        self._deadline, answers = monotonic() + seconds, dict[Key, Answer]()
        self.describe()
        with suppress(_OutOfTimeError):
            self._time(batch, answers)
        return answers

    def close(self) -> None:
        """Any thread may call it. A user's runner sees the end of its input, and has a moment to tidy up."""
        self._is_closed = True
        if channel := self._channel:
            channel.finish(seconds=0 if self._command.is_built_in else 2)

    def _time(self, batch: Batch[Key], answers: dict[Key, Answer]) -> None:
        while batch := _without(batch, answers):
            first, *others = (pair for graphs in batch for pair in graphs.items())
            if others and not self._description.takes_batches:
                self._time([dict([first])], answers)
                if self._description.takes_batches:  # it has only now said so, and gets this one again with its set
                    del answers[first[0]]
            elif fault := self._attempt(batch, answers):
                self._blame(batch, fault, answers)

    def _blame(self, batch: Batch[Key], fault: _Fault, answers: dict[Key, Answer]) -> None:
        """Finds the culprits. A set's times count only when its graphs ran together, so it is never split."""
        touched = [graphs for graphs in batch if not fault.suspects.isdisjoint(graphs)]
        if len(touched) > 1:
            self._time(batch[: len(batch) // 2], answers)
            self._time(batch[len(batch) // 2 :], answers)
        elif len(fault.suspects) > 1:
            alone = {key: self._attempt([{key: touched[0][key]}], {}) for key in touched[0] if key in fault.suspects}
            culprits = {key: Answer(failed=its.why) for key, its in alone.items() if its}
            answers |= culprits or dict.fromkeys(fault.suspects, Answer(failed=fault.why))
        else:
            # A crash on the only graph gets a second try, since an earlier request may have caused it.
            gets_second_try = fault.is_crash and sum(map(len, batch)) == 1
            if last := self._attempt(batch, answers) if gets_second_try else fault:
                answers |= dict.fromkeys(last.suspects, Answer(failed=last.why))

    def _attempt(self, batch: Batch[Key], answers: dict[Key, Answer]) -> _Fault | None:
        self._check_time()
        earlier, channel, start = self._channel, self._running(), monotonic()
        self._check_time()  # it may have been closed while it started
        is_fresh, awaited = channel is not earlier, self._send(batch, channel)
        suspects, count, stray = set(awaited), len(awaited), None
        due = start + (patience := self._patience(is_fresh, count))
        try:
            while awaited:
                if (line := channel.receive(min(due, self._deadline))) is None:
                    silence = f"it gave no answer in {patience:.3g} s; see --timeout"
                    raise NoAnswerError(f"it printed {show(stray)}, which is no answer" if stray else silence)
                if (notice := notice_in(line)) is not None:
                    self._hear(notice)
                    suspects = set(map(str, _listed(notice.get("working_on")))) or suspects
                    patience = inf if notice.get("waiting") else self._patience(is_fresh, len(suspects))
                elif found := answer_in(line, awaited, self._last_id):
                    answers[awaited.pop(found[0])] = found[1]
                    self._is_chatty |= stray is not None
                else:
                    stray = line.strip() or stray
                    due = min(due, self._due_after_stray_line()) if stray and not is_fresh else due
                    continue
                due = monotonic() + patience
        except (EOFError, NoAnswerError) as error:
            why = _how_it_ended(channel) if isinstance(error, EOFError) else str(error)
            channel.finish(seconds=0)
            self._check_time()
            keys = {awaited[each] for each in suspects & awaited.keys()} or set(awaited.values())
            return _Fault(keys, why, isinstance(error, EOFError))
        self._note_duration((monotonic() - start) / count, is_fresh)
        return None

    def _send(self, batch: Batch[Key], channel: Channel) -> dict[str, Key]:
        """Returns the graphs' keys by the ids that they were sent with."""
        keys, sets = {}, list[list[dict[str, Any]]]()
        for graphs in batch:
            sets.append([])
            for key, graph in graphs.items():
                self._last_id += 1
                keys[str(self._last_id)] = key
                sets[-1].append({"id": self._last_id, "graph": graph})
        channel.send(json_text({"batch": sets} if len(keys) > 1 else sets[0][0]))
        return keys

    def _hear(self, notice: dict[str, Any]) -> None:
        target, takes_batches = self._description
        if "machine" in notice:
            try:
                stated = Target(notice["machine"]).description
            except InputError as error:
                raise InputError(f"the runner's 'machine' cannot be used: {error}") from None
            target = stated if self._command.is_built_in else target | stated | {"codegen": FOR_UNKNOWN, "runner": True}
        self._description = Description(target, notice.get("batches", takes_batches) is True)

    def _note_duration(self, seconds: float, is_fresh: bool) -> None:
        self._start_seconds = self._start_seconds or seconds
        if not is_fresh:
            self._durations.append(seconds)

    def _patience(self, is_fresh: bool, graphs: int) -> float:
        """For the next answer or notice, while it works on so many graphs."""
        for_others = (graphs - 1) * max(1, 2 * median(self._durations or [self._start_seconds]))
        if timeout := self._command.timeout:
            return timeout + for_others + (3 * self._start_seconds if is_fresh else 0)
        if not self._start_seconds:
            return FIRST_SECONDS
        usual = max(LEAST_SECONDS, PATIENCE_FACTOR * median(self._durations or [0]))
        return usual + for_others + (3 * self._start_seconds if is_fresh or not self._durations else 0)

    def _due_after_stray_line(self) -> float:
        """From a runner that has printed nothing but answers, it may have been meant as the answer."""
        if self._is_chatty or self._command.timeout or self._description.takes_batches or not self._durations:
            return inf
        return monotonic() + max(1, PATIENCE_FACTOR / 10 * median(self._durations))

    def _check_time(self) -> None:
        if self._is_closed or monotonic() >= self._deadline:
            raise _OutOfTimeError

    def _running(self) -> Channel:
        """Starts it if need be. A built-in runner describes itself before it is asked anything."""
        if self._channel and (self._is_closed or self._channel.process.is_alive):
            return self._channel
        if self._channel:
            self._channel.finish(seconds=0)
        words, environment, _, is_built_in, fork = self._command
        words = [sys.executable, *words] if is_built_in else words
        try:
            environment = {**environment, "FUSECOST_WORKER": str(self._worker)}
            channel = self._channel = Channel(fork() if fork else words, environment)
        except OSError as error:
            raise InputError(f"the runner {show(words[0])} cannot be started: {error.strerror}") from None
        if is_built_in:
            self._hear(_first_notice(channel, FORK_SECONDS if fork else FIRST_SECONDS))
        return channel


def _first_notice(channel: Channel, seconds: float) -> dict[str, Any]:
    deadline, why = monotonic() + seconds, "it hung"
    try:
        while (line := channel.receive(deadline)) is not None:
            if notice := notice_in(line):
                return notice
    except EOFError:
        why = _how_it_ended(channel)
    channel.finish(seconds=0)
    raise InputError(f"the profiler cannot start on this machine: {why}")


def _how_it_ended(channel: Channel) -> str:
    status = channel.finish(seconds=1)
    how = f"by signal {-status}" if status < 0 else f"with status {status}"
    return ": ".join(filter(None, (f"it ended {how}", plain(channel.process.last_words()))))


def _listed(stated: Any) -> list[Any]:
    return stated if isinstance(stated, list) else []


def _without(batch: Batch[Key], keys: Container[Key]) -> Batch[Key]:
    return [kept for graphs in batch if (kept := {key: graph for key, graph in graphs.items() if key not in keys})]
