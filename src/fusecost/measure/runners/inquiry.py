"""Asks runners about merges, round by round, until the budget or the candidates run out."""

import hashlib
import json
from collections import Counter
from collections.abc import Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from dataclasses import replace
from math import inf
from pathlib import Path
from statistics import median
from time import monotonic
from typing import Any, NamedTuple, Protocol

from tqdm import tqdm

from fusecost.graph.dataflow import Group, dataflow_of
from fusecost.graph.subgraph import anonymous, extract, extract_group
from fusecost.graph.types import Graph, Original
from fusecost.measure.recording import Recording, sole_writer
from fusecost.measure.runner import Answer
from fusecost.measure.runners.choosing import Chooser
from fusecost.measure.runners.proposals import Proposal
from fusecost.measure.selection import Comparison, standalone
from fusecost.model.targets.registry import FOR_UNKNOWN
from fusecost.model.targets.target import Target
from fusecost.readers.graph_json import graph_to_json
from fusecost.readers.originals import as_written
from fusecost.training.dataset import Refused, Timing

FIRST_ROUND, ROUND_GROWTH = 30, 0.5  # answers; and those of a later round, as a share of all before it
GRACE_SECONDS, FIRST_GRACE_SECONDS = 5, 30  # past the budget, for an answer that is under way
MAX_FAILURES = 12  # in a row, after which the runner is taken to be broken
_MAX_STATED_FAILURES = 120  # the same for those that it answers with, once it has shown that it works
_MOST_CAUSES = 5  # of failures, that are told
_DREGS = 0.02  # a round that finds so small a share of the timings that it wants is the last
_SAVING_SECONDS = 2


class AnyRunner(Protocol):
    def ask(self, graph: dict[str, Any], seconds: float) -> Answer: ...


class Tally(NamedTuple):
    asked: int
    timed: int
    refused: int
    failures: Counter[str]
    is_broken: bool


class _Merge(NamedTuple):
    """Its lists have the whole first, since its sides need no times if it is refused."""

    comparison: Comparison
    keys: list[str]
    questions: list[Graph]
    original: Original


def inquire(
    graphs: Sequence[Graph], runners: Sequence[AnyRunner], folder: Path, seconds: float, labels: int | None
) -> Tally:
    description = {"compiler": FOR_UNKNOWN, "codegen": FOR_UNKNOWN, "runner": True, "workers": len(runners)}
    pool = ThreadPoolExecutor(len(runners))
    with sole_writer(folder), tqdm(total=round(seconds), bar_format="{l_bar}{bar}| {elapsed}{postfix}") as bar:
        chooser = Chooser([replace(graph, fused={}) for graph in graphs], Target(description))
        inquiry = _Inquiry(chooser, Recording(folder, description), runners, pool, seconds, labels or inf, bar)
        try:
            return inquiry.run()
        finally:
            inquiry.save()
            pool.shutdown(wait=False)


def key_of(question: Graph) -> str:
    """Equal for candidates that differ only in their names."""
    document = graph_to_json(anonymous(question))
    return hashlib.sha256(json.dumps(document | {"outputs": sorted(document["outputs"])}).encode()).hexdigest()


class _Inquiry:
    def __init__(
        self,
        chooser: Chooser,
        recording: Recording,
        runners: Sequence[AnyRunner],
        pool: ThreadPoolExecutor,
        seconds: float,
        labels: float,
        bar: "tqdm[Any]",
    ) -> None:
        self._chooser, self._recording, self._pool, self._bar = chooser, recording, pool, bar
        self._start, self._seconds, self._labels = monotonic(), seconds, labels
        self._idle = list(runners)
        self._running: dict[Future[Answer], tuple[AnyRunner, str, float]] = {}
        self._open: list[_Merge] = []  # some of whose answers are yet to come
        self._unsaved: list[_Merge] = []
        self._saved_at = self._start
        self._answers: dict[str, Answer] = {}
        self._asked = 0
        self._counts, self._failures, self._failures_in_row = Counter[str](), Counter[str](), 0
        self._faults_in_row = 0  # failures that the runner did not state
        self._durations: list[float] = []
        timings, refusals = recording.earlier()
        for timing in timings:
            self._answers[key_of(extract_group(timing.graph, timing.group))] = Answer(time_us=timing.time_us)
            chooser.learn_time(timing)
        for refused in refusals:
            self._answers[key_of(extract_group(refused.graph, refused.group))] = Answer(refused=refused.why)
            chooser.learn_refusal(refused)
        self._stored_refusals = {key for key, answer in self._answers.items() if answer.refused is not None}

    def run(self) -> Tally:
        round_seconds = 0.0
        while self._may_ask():
            began, asked, timed = monotonic(), self._asked, self._counts["timed"]
            wanted = max(FIRST_ROUND, round(ROUND_GROWTH * len(self._answers)))
            # Where labels are counted, they are scarcer than time.
            spare_seconds = round_seconds if self._labels == inf else max(round_seconds, self._seconds_left() / 2)
            proposals = self._chooser.choices(wanted, median(self._durations or [1]), max(1, spare_seconds / 15))
            choosing_seconds = monotonic() - began
            self._run_round(proposals, self._asked + wanted, choosing_seconds)
            round_seconds = monotonic() - began
            self.save()
            if self._asked < asked + wanted and self._counts["timed"] - timed <= _DREGS * wanted:
                break
        failures = _folded(self._failures)
        return Tally(self._asked, self._counts["timed"], self._counts["refused"], failures, self._is_broken)

    @property
    def _is_broken(self) -> bool:
        most = _MAX_STATED_FAILURES if self._durations else MAX_FAILURES
        return self._faults_in_row >= MAX_FAILURES or self._failures_in_row >= most

    def _seconds_left(self) -> float:
        return self._seconds - (monotonic() - self._start)

    def _may_ask(self) -> bool:
        """However short the budget, it gets a few answers."""
        is_first = len(self._answers) < FIRST_ROUND and self._seconds_left() > -GRACE_SECONDS
        return (self._seconds_left() > 0 or is_first) and self._asked < self._labels and not self._is_broken

    def _run_round(self, proposals: Iterator[Proposal], quota: int, choosing_seconds: float) -> None:
        """No runner works while we refit, so that we do not disturb its timings."""
        # Where answers come faster than we choose, more of them teach more than better choices.
        earliest_end = monotonic() + (2 * choosing_seconds if self._labels == inf else 0)
        while True:
            is_last = self._seconds_left() < 3 * choosing_seconds
            takes_more = self._asked < quota or monotonic() < earliest_end or is_last
            self._dispatch(proposals if takes_more else iter(()))
            if not self._running:
                return
            for future in wait(self._running, timeout=1, return_when=FIRST_COMPLETED).done:
                self._receive(future)
            self._show_progress()
            if monotonic() > self._saved_at + max(_SAVING_SECONDS, (monotonic() - self._start) / 100):
                self.save()

    def _dispatch(self, proposals: Iterator[Proposal]) -> None:
        waiting = iter(list(self._open))
        while self._idle and self._may_ask():
            if (merge := next(waiting, None)) is None:
                if (proposal := next(proposals, None)) is None:
                    break
                self._open.append(merge := _merge_of(proposal))
            under_way = {key for _, key, _ in self._running.values()}
            for key in [key for key in self._needed(merge) if key not in under_way][: len(self._idle)]:
                if self._asked < self._labels:
                    self._ask(merge, key)
            self._close_finished()

    def _needed(self, merge: _Merge) -> list[str]:
        if (whole := self._answers.get(merge.keys[0])) is None:
            return merge.keys[:1]
        return [key for key in dict.fromkeys(merge.keys) if key not in self._answers] if whole.time_us else []

    def _ask(self, merge: _Merge, key: str) -> None:
        runner = self._idle.pop()
        question = as_written(graph_to_json(merge.questions[merge.keys.index(key)]), merge.original)
        seconds = max(self._seconds_left(), 0) + (GRACE_SECONDS if self._durations else FIRST_GRACE_SECONDS)
        self._running[self._pool.submit(runner.ask, question, seconds)] = runner, key, monotonic()
        self._asked += 1

    def _receive(self, future: Future[Answer]) -> None:
        runner, key, began = self._running.pop(future)
        answer = self._answers[key] = future.result()
        self._idle.append(runner)
        if answer.failed:
            self._failures[answer.failed[:200]] += 1
            self._failures_in_row += 1
            self._faults_in_row += not answer.is_stated
        elif answer.time_us or answer.refused is not None:
            self._counts["timed" if answer.time_us else "refused"] += 1
            self._durations.append(monotonic() - began)
            self._failures_in_row = self._faults_in_row = 0
        self._close_finished()

    def _close_finished(self) -> None:
        for merge in [merge for merge in self._open if not self._needed(merge)]:
            self._open.remove(merge)
            self._unsaved.append(merge)
            graph, groups = merge.comparison
            for key, names in zip(merge.keys, _whole_first(groups)):
                group, answer = Group(dataflow_of(graph).named(names)), self._answers.get(key, Answer())
                if answer.time_us:
                    self._chooser.learn_time(Timing(graph, group, answer.time_us))
                elif answer.refused is not None:
                    self._chooser.learn_refusal(Refused(graph, group, answer.refused))
                elif answer.failed:
                    self._chooser.note_failure(graph, group)

    def save(self) -> None:
        """A merge that lacks an answer keeps those that it has."""
        is_over = not self._running and not self._may_ask()
        merges, self._unsaved = self._unsaved + (self._open if is_over else []), []
        self._open = [] if is_over else self._open
        results, refusals = [], []
        for merge in merges:
            answers = [self._answers.get(key, Answer()) for key in merge.keys]
            results.append((merge.comparison, [answer.time_us for answer in (*answers[1:], answers[0])]))
            for key, names, answer in zip(merge.keys, _whole_first(merge.comparison.groups), answers):
                if answer.refused is not None and key not in self._stored_refusals:
                    self._stored_refusals.add(key)
                    refusals.append((merge.comparison.graph, names, answer.refused))
        if merges:
            self._recording.add(results, is_one_batch=False)
            self._recording.add_refusals(refusals)
        self._saved_at = monotonic()

    def _show_progress(self) -> None:
        self._bar.set_postfix_str(f"{self._counts['timed']} timed, {self._counts['refused']} refused", refresh=False)
        self._bar.update(min(round(monotonic() - self._start), round(self._seconds)) - self._bar.n)


def _folded(failures: Counter[str]) -> Counter[str]:
    """The rarer causes become one, so that every failure is counted in what the user is told."""
    if len(failures) <= _MOST_CAUSES:
        return failures
    commonest = Counter(dict(failures.most_common(_MOST_CAUSES - 1)))
    others = failures - commonest
    return commonest + Counter({f"{len(others)} other causes; for one, {next(iter(others))}": others.total()})


def _whole_first(groups: Sequence[tuple[str, ...]]) -> list[tuple[str, ...]]:
    return [groups[-1], *groups[:-1]]


def _merge_of(proposal: Proposal) -> _Merge:
    """The runner sees the user's own names."""
    graph, left, whole, _ = proposal
    part, flow = extract_group(graph, whole), dataflow_of(graph)
    sides = [[flow.nodes[number].name for number in group.nodes] for group in proposal.groups(flow)]
    questions = [extract(part, dataflow_of(part).named(names)) for names in sides]
    return _Merge(standalone(graph, Group(left), whole), list(map(key_of, questions)), questions, graph.original)
