"""Has runners time what a chooser picks, round by round, until the budget or the candidates run out."""

from collections.abc import Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from itertools import islice
from math import ceil, inf
from pathlib import Path
from statistics import median
from time import monotonic
from typing import Any, NamedTuple

from tqdm import tqdm

from fusecost.graph.dataflow import Group, dataflow_of
from fusecost.graph.subgraph import anonymous, extract, extract_group
from fusecost.graph.types import Graph
from fusecost.measure.choosing.candidates import Candidate, Standalone
from fusecost.measure.choosing.chooser import Chooser
from fusecost.measure.protocol import Answer
from fusecost.measure.recording import Recording, sole_writer
from fusecost.measure.runner import AnyRunner, Description
from fusecost.measure.tally import Tally
from fusecost.readers.graph_json import graph_to_json
from fusecost.readers.originals import as_written
from fusecost.support.errors import InputError, show
from fusecost.support.json_text import json_digest
from fusecost.training.dataset import Refused, Timing

FIRST_ROUND, ROUND_GROWTH = 30, 0.5  # answers; and those of a later round, as a share of all before it
# Past the budget, for an answer that is under way, a first one, and a batch. The first build on a machine takes 20.
GRACE_SECONDS, FIRST_GRACE_SECONDS, BATCH_GRACE_SECONDS = 5, 30, 120
LEAST_AT_ONCE = 12  # graphs in a batch
BATCH_SECONDS = 30  # that one should take, since an interrupt loses it
_GUESSED_SECONDS = 0.2  # for a label in a batch, until some have come
_DREGS = 0.02  # a round that finds so small a share of the timings that it wants is the last
_SAVING_SECONDS = 2


class Limits(NamedTuple):
    seconds: float
    labels: float = inf
    stops_at_failure: bool = False


class _Merge(NamedTuple):
    """Its lists have the sides, and then the whole."""

    stored: Standalone
    keys: list[str]
    documents: list[dict[str, Any]]  # as the runner gets them


class _Request(NamedTuple):
    runner: AnyRunner
    began: float
    merges: Sequence[_Merge] = ()  # of a batch
    key: str | None = None  # of a single graph


def profile(chooser: Chooser, runners: Sequence[AnyRunner], folder: Path, limits: Limits) -> Tally:
    with sole_writer(folder):
        return _Campaign(chooser, runners, Recording(folder), limits).run()


def key_of(graph: Graph) -> str:
    """Equal for graphs that differ only in their names."""
    document = graph_to_json(anonymous(graph))
    return json_digest(document | {"outputs": sorted(document["outputs"])})


class _Campaign:
    """A runner that takes batches gets each merge's graphs together. Any other gets each graph only once, and the
    whole first, since the sides need no times if that is refused."""

    def __init__(self, chooser: Chooser, runners: Sequence[AnyRunner], recording: Recording, limits: Limits) -> None:
        self._chooser, self._runners, self._recording, self._limits = chooser, runners, recording, limits
        self._pool, self._idle = ThreadPoolExecutor(len(runners)), list(runners)
        self._start = self._saved_at = monotonic()
        self._tally = Tally()
        self._described: list[AnyRunner] = []  # those that have said all that they will of themselves
        self._running: dict[Future[dict[Any, Answer]], _Request] = {}
        self._open: list[_Merge] = []  # some of whose answers are yet to come, one at a time
        self._unsaved: list[tuple[Standalone, list[Answer]]] = []
        self._answers: dict[str, Answer] = {}
        self._stored_refusals: set[str] = set()

    def run(self) -> Tally:
        with tqdm(total=round(self._limits.seconds), bar_format="{l_bar}{bar}| {elapsed}{postfix}") as self._bar:
            try:
                self._begin()
                self._run_rounds()
            finally:
                self._save()
                self._pool.shutdown(wait=False)
        return self._tally

    def _run_rounds(self) -> None:
        tally, round_seconds = self._tally, 0.0
        while self._may_ask():
            began, asked, timed = monotonic(), tally.asked, tally.timed
            wanted = max(FIRST_ROUND, round(ROUND_GROWTH * len(self._answers))) if self._chooser.learns else inf
            # Where labels are counted, they are scarcer than time.
            spare_seconds = max(round_seconds, self._seconds_left() / 2 if self._limits.labels < inf else 0)
            candidates = self._chooser.choices(wanted, median(tally.durations or [1]), max(1, spare_seconds / 15))
            self._run_round(candidates, asked + wanted, monotonic() - began)
            round_seconds = monotonic() - began
            self._save()
            if tally.asked < asked + wanted and tally.timed - timed <= _DREGS * wanted:
                break

    def _begin(self) -> None:
        descriptions = list(self._pool.map(lambda runner: runner.describe(), self._runners))
        self._description = descriptions[0]
        self._recording.check(self._description.target, keys=("codegen", "runner"))
        for runner, description in zip(self._runners, descriptions):
            if description.takes_batches:
                self._note_description(runner, description)
        self._chooser.begin(self._description.target, self._recording.done)
        timings, refusals = self._recording.earlier() if self._chooser.learns else ([], [])
        for timing in timings:
            self._answers[key_of(extract_group(timing.graph, timing.group))] = Answer(time_us=timing.time_us)
            self._chooser.learn_time(timing)
        for refused in refusals:
            self._stored_refusals.add(key := key_of(extract_group(refused.graph, refused.group)))
            self._answers[key] = Answer(refused=refused.why)
            self._chooser.learn_refusal(refused)

    def _note_description(self, runner: AnyRunner, description: Description) -> None:
        first, its = self._description.target, description.target
        if not self._described:
            self._recording.describe(its | {"workers": len(self._runners)})
            self._description = description
        elif _without_rates(its) != _without_rates(first):
            raise InputError(f"the workers differ, so their times do not mix: {show(first)} and {show(its)}")
        self._described.append(runner)

    def _seconds_left(self) -> float:
        return self._limits.seconds - (monotonic() - self._start)

    def _may_ask(self) -> bool:
        tally, limits = self._tally, self._limits
        if tally.asked >= limits.labels or tally.is_broken or (tally.failures and limits.stops_at_failure):
            return False
        # However short the budget, it gets a few answers.
        grace = GRACE_SECONDS if len(self._answers) < FIRST_ROUND and not self._description.takes_batches else 0
        return self._seconds_left() > -grace or not self._tally.asked

    def _run_round(self, candidates: Iterator[Candidate], quota: float, choosing_seconds: float) -> None:
        """No runner works while the chooser refits, so that we do not disturb its timings."""
        # Where answers come faster than we choose, more of them teach more than better choices.
        earliest_end = monotonic() + (2 * choosing_seconds if self._limits.labels == inf else 0)
        merges = map(self._merge_of, candidates)
        while True:
            is_last = self._seconds_left() < 3 * choosing_seconds
            takes_more = self._tally.asked < quota or monotonic() < earliest_end or is_last
            self._dispatch(merges if takes_more else iter(()), quota)
            if not self._running:
                return
            for future in wait(self._running, timeout=1, return_when=FIRST_COMPLETED).done:
                self._receive(self._running.pop(future), future.result())
            self._show_progress()
            if monotonic() > self._saved_at + max(_SAVING_SECONDS, (monotonic() - self._start) / 100):
                self._save()

    def _merge_of(self, candidate: Candidate) -> _Merge:
        """A user's runner sees the user's own names and ops."""
        stored, is_users = candidate.standalone, self._description.target.get("runner")
        part, groups = (extract_group(candidate.graph, candidate.whole), candidate.names) if is_users else stored
        graphs = [extract(part, dataflow_of(part).named(names)) for names in groups]
        documents = list(map(graph_to_json, graphs))
        if is_users:
            documents = [as_written(document, candidate.graph.original) for document in documents]
        return _Merge(stored, list(map(key_of, graphs)), documents)

    def _dispatch(self, merges: Iterator[_Merge], quota: float) -> None:
        waiting = list(self._open)
        while self._idle and self._may_ask():
            if waiting:
                self._ask_singly(waiting.pop(0))
            elif not (taken := list(islice(merges, self._at_once(quota)))):
                break
            elif self._description.takes_batches:
                self._ask_together(taken)
            else:
                self._open += taken
                waiting += taken

    def _at_once(self, quota: float) -> int:
        if not self._description.takes_batches:
            return 1
        in_time = min(self._seconds_left(), BATCH_SECONDS) / median(self._tally.durations or [_GUESSED_SECONDS])
        labels = max(min(in_time, quota - self._tally.asked), LEAST_AT_ONCE)
        merges = ceil(min(labels, self._limits.labels - self._tally.asked) / 3)  # each has three graphs
        return min(merges, self._chooser.most_at_once)

    def _ask_together(self, merges: Sequence[_Merge]) -> None:
        batch = [{(at, side): each for side, each in enumerate(merge.documents)} for at, merge in enumerate(merges)]
        self._submit(batch, _Request(self._idle.pop(), monotonic(), merges), BATCH_GRACE_SECONDS)

    def _ask_singly(self, merge: _Merge) -> None:
        under_way = {request.key for request in self._running.values()}
        for key in [key for key in self._needed(merge) if key not in under_way][: len(self._idle)]:
            if self._tally.asked < self._limits.labels:
                batch = [{key: merge.documents[merge.keys.index(key)]}]
                grace = GRACE_SECONDS if self._tally.durations else FIRST_GRACE_SECONDS
                self._submit(batch, _Request(self._idle.pop(), monotonic(), key=key), grace)
        self._close_finished()

    def _submit(self, batch: Sequence[dict[Any, Any]], request: _Request, grace_seconds: float) -> None:
        seconds = max(self._seconds_left(), 0) + grace_seconds
        self._running[self._pool.submit(request.runner.time, batch, seconds)] = request
        self._tally.asked += sum(map(len, batch))

    def _needed(self, merge: _Merge) -> list[str]:
        if (whole := self._answers.get(merge.keys[-1])) is None:
            return merge.keys[-1:]
        return [key for key in dict.fromkeys(merge.keys) if key not in self._answers] if whole.time_us else []

    def _receive(self, request: _Request, answers: dict[Any, Answer]) -> None:
        self._idle.append(request.runner)
        self._tally.add(list(answers.values()), monotonic() - request.began)
        if request.runner not in self._described and any(answer.is_label for answer in answers.values()):
            self._note_description(request.runner, request.runner.describe())
        if request.key:
            self._answers[request.key] = answers.get(request.key, Answer())
        results = []
        for at, merge in enumerate(request.merges):
            self._answers |= {key: answers.get((at, side), Answer()) for side, key in enumerate(merge.keys)}
            results.append(self._result(merge))
        self._recording.add(results, is_one_batch=True)
        self._close_finished()

    def _close_finished(self) -> None:
        for merge in [merge for merge in self._open if not self._needed(merge)]:
            self._open.remove(merge)
            self._unsaved.append(self._result(merge))

    def _result(self, merge: _Merge) -> tuple[Standalone, list[Answer]]:
        """What is to be stored of it, which the chooser learns too. A refusal is stored only once."""
        graph, answers = merge.stored.graph, []
        for key, names in zip(merge.keys, merge.stored.groups):
            group, answer = Group(dataflow_of(graph).named(names)), self._answers.get(key, Answer())
            answers.append(Answer() if key in self._stored_refusals else answer)
            if answer.time_us:
                self._chooser.learn_time(Timing(graph, group, answer.time_us))
            elif answer.refused is not None:
                self._chooser.learn_refusal(Refused(graph, group, answer.refused))
                self._stored_refusals.add(key)
            elif answer.failed:
                self._chooser.note_failure(graph, group)
        return merge.stored, answers

    def _save(self) -> None:
        """At the end, a merge that lacks an answer keeps those that it has."""
        if self._open and not self._running and not self._may_ask():
            self._unsaved += map(self._result, self._open)
            self._open = []
        results, self._unsaved = self._unsaved, []
        self._recording.add(results, is_one_batch=False)
        self._saved_at = monotonic()

    def _show_progress(self) -> None:
        self._bar.set_postfix_str(f"{self._tally.timed} timed, {self._tally.refused} refused", refresh=False)
        self._bar.update(min(round(monotonic() - self._start), round(self._limits.seconds)) - self._bar.n)


def _without_rates(target: dict[str, Any]) -> dict[str, Any]:
    """Like machines never measure quite the same."""
    return target | {"device_spec": target.get("device_spec", {}) | {"rates": None}}
