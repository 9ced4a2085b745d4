"""Scores candidates: whether each is legal, what it costs, and what it gains."""

from array import array
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import filterfalse, islice
from math import fsum
from operator import itemgetter
from typing import Any, NamedTuple

from fusecost.graph.cycles import cycle_through_outside, schedule_partition
from fusecost.graph.dataflow import Group, Nodes, dataflow_of, plain_group
from fusecost.graph.refusal import Refusal
from fusecost.graph.types import Graph
from fusecost.model.scorer import Basis, Estimate, Scorer, learned_p_gains, on_device
from fusecost.search.cache import BATCH, EstimateCache
from fusecost.search.candidates import Candidate, check_candidates
from fusecost.search.legality.checks import Legality
from fusecost.search.options import Options
from fusecost.search.screening import Screen
from fusecost.support.diagnostics import Diagnostic
from fusecost.support.errors import InputError, show

_TIME = itemgetter(0)  # of an Estimate
_LEAST_SCREENED = 16  # fewer candidates are faster one by one

# Of a table of scores, after `legal`.
NUMBER_COLUMNS = ("time_us", "baseline_us", "gain_us", "p_gain", "low_us", "high_us")
LIST_COLUMNS = ("untimed_ops", "unfamiliar")
TEXT_COLUMNS = ("basis", *LIST_COLUMNS, "note", "reason_code", "reason_message")


@dataclass(frozen=True, slots=True)
class Score:
    legal: bool
    reason: Refusal | None = None
    time_us: float | None = None
    baseline_us: float | None = None
    gain_us: float | None = None
    p_gain: float | None = None
    low_us: float | None = None
    high_us: float | None = None
    basis: Basis | None = None
    untimed_ops: tuple[str, ...] = ()
    unfamiliar: tuple[str, ...] = ()
    note: str | None = None
    id: Any = field(default=None, hash=False)  # its candidate's, if that has one

    def to_json(self) -> dict[str, Any]:
        reason = self.reason and {"code": self.reason.code, "message": self.reason.message}
        fields = {name: getattr(self, name) for name in self.__slots__ if name != "id"}
        fields.update(reason=reason, untimed_ops=list(self.untimed_ops), unfamiliar=list(self.unfamiliar))
        return with_id(fields, self.id)

    @classmethod
    def from_json(cls, document: dict[str, Any]) -> "Score":
        reason = document["reason"] and Refusal(document["reason"]["code"], document["reason"]["message"])
        fields = {name: document[name] for name in cls.__slots__ if name in document}
        fields["reason"] = reason
        return cls(**fields | _lists(document))


def _lists(document: Mapping[str, Any]) -> dict[str, Any]:
    return {name: tuple(document.get(name, ())) for name in LIST_COLUMNS}


def as_cells(document: Mapping[str, Any]) -> dict[str, Any]:
    """A score's JSON, by the columns of a table."""
    reason = document.get("reason") or {}
    return dict(document, **_lists(document), reason_code=reason.get("code"), reason_message=reason.get("message"))


def with_id(document: dict[str, Any], candidate_id: Any) -> dict[str, Any]:
    return document if candidate_id is None else {"id": candidate_id, **document}


_ILLEGAL = Score(False).to_json()


class _Proposal(NamedTuple):
    proposed: list[Group]
    sides: list[Group]  # the baseline is these,
    apart: Sequence[int]  # or else these nodes alone
    unchanged: Sequence[int] = ()  # and those that run alone in both
    is_change: bool = False  # of one group's marks


def check_one_size(graph: Graph) -> None:
    if graph.smaller:
        raise InputError("a score is for one size of each dimension; only a plan takes a range")


class CandidateScorer:
    """Scores batches of checked candidates of one graph, and remembers the groups that it has seen."""

    def __init__(self, graph: Graph, model: Scorer, options: Options) -> None:
        check_one_size(graph)
        model = on_device(model, options.device_fields)
        self.model, self._scorer, self._graph = model.info, model, graph
        self._flow, self._gain_curve, self._options = dataflow_of(graph), model.info.gain_curve, options
        if options.max_memory:
            raise InputError("max_memory is a cap on a plan; a score has no order to work a peak out from")
        if options.cancel_trans_ops:
            raise InputError("cancel_trans_ops changes the graph, so it is for a plan; convert the graph to score it")
        self._legality = Legality(graph, options, model.info)
        self._cache = EstimateCache(graph, model)
        self.notes: dict[str, Diagnostic] = {}  # those of its scores so far, by their texts
        self._alone: dict[int, Estimate] = {}
        self._time_alone = array("d", bytes(8 * len(self._flow.nodes)))  # the same times, closer together in memory

    def score(self, candidates: Iterable[Candidate]) -> list[Score]:
        return [Score.from_json(document) for document in self.documents(candidates)]

    def documents(
        self, candidates: Iterable[Candidate], check_time: Callable[[], None] = lambda: None
    ) -> list[dict[str, Any]]:
        """The scores as JSON has them. `check_time` is called between short pieces of work, and may raise."""
        documents: list[dict[str, Any]] = []
        unread = iter(candidates)
        while batch := list(islice(unread, BATCH)):
            check_time()
            screened = self._screened(batch)
            others = self._one_by_one([each for at, each in enumerate(batch) if at not in screened], check_time)
            in_order = [screened.get(at) or next(others) for at in range(len(batch))]
            documents += map(with_id, in_order, [candidate.get("id") for candidate in batch])
        return documents

    def groups_of(self, candidate: Candidate) -> list[Group] | Refusal:
        """Those whose times make up the `time_us` of its score."""
        proposal = self._proposal(candidate)
        if isinstance(proposal, Refusal):
            return proposal
        return [*proposal.proposed, *map(plain_group, zip(proposal.unchanged))]

    def _screened(self, candidates: list[Candidate]) -> dict[int, dict[str, Any]]:
        if len(candidates) < _LEAST_SCREENED or self._screen is None:
            return {}
        p_gain, scored = self._gain_curve.p_gain, self._screen.scored(candidates)
        return {at: self._legal(fused, apart_us, p_gain(apart_us, fused.time_us)) for at, fused, apart_us in scored}

    @cached_property
    def _screen(self) -> Screen | None:
        loners = self._legality.loners() if self._options.horizontal else None
        return None if loners is None else Screen(self._graph, self._cache, loners, self._options.max_nodes)

    def _one_by_one(self, candidates: list[Candidate], check_time: Callable[[], None]) -> Iterator[dict[str, Any]]:
        batch: list[_Proposal | Refusal] = []
        size = 0
        for candidate in candidates:
            check_time()
            batch.append(proposal := self._proposal(candidate))
            size += 1 if isinstance(proposal, Refusal) else len(proposal.proposed)
            if size > BATCH:  # a partition holds the whole graph, so memory is bounded by groups, not candidates
                yield from self._score_batch(batch)
                batch, size = [], 0
        yield from self._score_batch(batch)

    def _score_batch(self, batch: list[_Proposal | Refusal]) -> list[dict[str, Any]]:
        groups: list[Group] = []
        singles: set[int] = set()
        for item in batch:
            if not isinstance(item, Refusal):
                groups += item.proposed + item.sides
                singles.update(item.apart, item.unchanged)
        fresh = list(filterfalse(self._alone.__contains__, singles))
        estimates = iter(self._cache.estimate([*map(plain_group, zip(fresh)), *groups]))
        for number, estimate in zip(fresh, estimates):
            self._time_alone[number], self._alone[number] = estimate.time_us, estimate
        return [_refused(item) if isinstance(item, Refusal) else self._summarize(item, estimates) for item in batch]

    def _summarize(self, proposal: _Proposal, estimates: Iterator[Estimate]) -> dict[str, Any]:
        proposed, sides, alone, unchanged, is_change = proposal
        whole = [*islice(estimates, len(proposed))]
        apart = [*map(_TIME, islice(estimates, len(sides)))] if sides else [*map(self._time_alone.__getitem__, alone)]
        fused_us = whole[0][0] if len(whole) == 1 else fsum(map(_TIME, whole))
        p_gain = self._gain_curve.p_gain(fsum(apart), fused_us) if proposed != sides else 0.0
        if is_change and proposed != sides:
            [p_gain] = learned_p_gains(self._scorer, self._graph, [(sides[0], proposed[0])]) or [p_gain]
        if unchanged:
            whole += map(self._alone.__getitem__, unchanged)
            apart += map(self._time_alone.__getitem__, unchanged)
        return self._legal(whole[0] if len(whole) == 1 else _total(whole), fsum(apart), p_gain)

    def _legal(self, estimate: Estimate, baseline_us: float, p_gain: float) -> dict[str, Any]:
        time_us, low_us, high_us, basis, untimed, unfamiliar, note = estimate
        if note:
            self.notes[note.text] = note
        return {
            "legal": True,
            "reason": None,
            "time_us": time_us,
            "baseline_us": baseline_us,
            "gain_us": baseline_us - time_us,
            "p_gain": p_gain,
            "low_us": low_us,
            "high_us": high_us,
            "basis": basis,
            "untimed_ops": sorted(untimed) if untimed else [],
            "unfamiliar": sorted(unfamiliar) if unfamiliar else [],
            "note": note and note.text,
        }

    def _numbers(self, names: Sequence[str]) -> Nodes | Refusal:
        """Without the views."""
        try:
            return tuple(sorted({*map(self._flow.number.__getitem__, names)}))
        except KeyError:
            if (unknown := self._flow.first_unknown(names)) is not None:
                return Refusal("unknown_node", f"the graph has no node {show(unknown)}")
            return self._flow.named(names)

    def _proposal(self, candidate: Candidate) -> _Proposal | Refusal:
        fields = ("nodes",) if "nodes" in candidate else ("left", "right") if "left" in candidate else ()
        parts = []
        for names in map(candidate.__getitem__, fields) if fields else candidate["groups"]:
            if isinstance(part := self._numbers(names), Refusal):
                return part
            parts.append(part)
        if not fields:
            return self._partition_proposal([part for part in parts if part])
        if not all(parts):
            return Refusal("empty", f"{fields[parts.index(())]!r} names no node that does work")
        if len(parts) == 2 and (shared := set(parts[0]).intersection(parts[1])):
            return Refusal("overlap", f"{show(self._flow.nodes[min(shared)].name)} is in both 'left' and 'right'")
        union = parts[0] if len(parts) == 1 else tuple(sorted(parts[0] + parts[1]))
        group = plain_group(union)
        if len(candidate) > len(fields):
            marks, writes = candidate.get("marks") or {}, candidate.get("writes") or ()
            made = {tensor for number in union for tensor in self._flow.nodes[number].outputs if tensor}
            baseline_marks = candidate.get("baseline_marks")
            for tensor in (*marks, *writes, *(baseline_marks or ())):
                if tensor not in made:
                    return Refusal("unknown_tensor", f"no node of the group writes the tensor {show(tensor)}")
            if baseline_marks is not None:  # the compiler makes its own kernels of both, so no rule applies
                before, after = (
                    Group(union, frozenset(writes) or None, frozenset(its.items())) for its in (baseline_marks, marks)
                )
                return _Proposal([after], [before], (), is_change=True)
            group = Group(union, frozenset(writes) or None, frozenset(marks.items() if len(union) > 1 else ()))
        if len(union) == 1:
            return _Proposal([group], [group], ())
        if refusal := cycle_through_outside(self._flow, union, group.writes) or self._legality.refusal(group):
            return refusal
        if len(parts) == 1:
            return _Proposal([group], [], union)
        return _Proposal([group], [*map(plain_group, parts)], ())

    def _partition_proposal(self, parts: list[tuple[int, ...]]) -> _Proposal | Refusal:
        listed: set[int] = set()
        for part in parts:
            if not self._options.recompute and (again := listed.intersection(part)):
                name = show(self._flow.nodes[min(again)].name)
                return Refusal("recompute", f"recomputation is off, and {name} is in several groups")
            listed.update(part)
        everything = range(len(self._flow.nodes))
        parts.sort(key=lambda part: (len(part), part))  # which group writes a recomputed value depends on the order
        groups = schedule_partition(self._flow, parts)
        if isinstance(groups, Refusal):
            return groups
        for group in groups:
            if refusal := self._legality.refusal(group):
                return refusal
        if parted := self._legality.partition_refusal(group.nodes for group in groups):
            return parted
        unchanged = {group.nodes[0] for group in groups if len(group.nodes) == 1 and group.writes is None}
        proposed = [group for group in groups if len(group.nodes) > 1 or group.writes is not None]
        return _Proposal(proposed, [], [node for node in everything if node not in unchanged], list(unchanged))


def _refused(refusal: Refusal) -> dict[str, Any]:
    return _ILLEGAL | {"reason": {"code": refusal.code, "message": refusal.message}}


def _total(estimates: list[Estimate]) -> Estimate:
    if not estimates:
        return Estimate(0.0, 0.0, 0.0, "analytical")
    times, lows, highs, bases, untimed, unfamiliar, notes = zip(*estimates)
    basis: Basis = "mixed" if len(set(bases)) > 1 else bases[0]
    untimed, unfamiliar = (tuple(set().union(*names)) for names in (untimed, unfamiliar))
    return Estimate(fsum(times), fsum(lows), fsum(highs), basis, untimed, unfamiliar, next(filter(None, notes), None))


def score(graph: Graph, candidates: Sequence[Candidate], model: Scorer, options: Options) -> list[Score]:
    check_candidates(candidates)
    return CandidateScorer(graph, model, options).score(candidates)
