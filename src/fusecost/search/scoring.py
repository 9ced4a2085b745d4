"""Scores candidates: whether each is legal, what it costs, and what it gains."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import chain, filterfalse, islice
from math import fsum
from operator import itemgetter
from typing import Any, NamedTuple

from fusecost.graph.cycles import cycle_through_outside
from fusecost.graph.dataflow import Group, Nodes, dataflow_of, plain_group
from fusecost.graph.refusal import Refusal
from fusecost.graph.types import Graph
from fusecost.model.scorer import Basis, Estimate, Scorer, learned_p_gains, on_device
from fusecost.search.cache import BATCH, EstimateCache
from fusecost.search.candidates import Candidate, check_candidates, unknown_node_refusal
from fusecost.search.legality.checks import NO_CIRCLE, Legality
from fusecost.search.options import Options
from fusecost.search.outcomes import Outcome, Priced, as_document, notes_of
from fusecost.search.partitions.judging import Judged, PartitionJudge
from fusecost.search.partitions.pricing import PartitionPricer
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
    """What a candidate would cost and gain, in microseconds. An illegal one has only a `reason`."""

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


class _Proposal(NamedTuple):
    proposed: Group
    sides: list[Group]  # the baseline is these,
    apart: Sequence[int]  # or else these nodes alone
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
        self._times_alone: dict[int, float] = {}  # by node, of those that a group has held

    def score(self, candidates: Iterable[Candidate]) -> list[Score]:
        return [Score.from_json(document) for document in self.documents(candidates)]

    def documents(
        self, candidates: Iterable[Candidate], check_time: Callable[[], None] = lambda: None
    ) -> list[dict[str, Any]]:
        """The scores as JSON has them."""
        outcomes = self.outcomes(asked := list(candidates), check_time)
        self.notes |= notes_of(outcomes)
        return [*map(with_id, map(as_document, outcomes), [candidate.get("id") for candidate in asked])]

    def outcomes(self, candidates: Sequence[Candidate], check_time: Callable[[], None] = lambda: None) -> list[Outcome]:
        """`check_time` is called between short pieces of work, and may raise."""
        outcomes: list[Outcome] = []
        for start in range(0, len(candidates), BATCH):
            check_time()
            batch, found = candidates[start : start + BATCH], dict[int, Outcome]()
            if partitions := {at: each["groups"] for at, each in enumerate(batch) if "groups" in each}:
                batches = self._judge.batches(partitions.values(), check_time)
                found.update(zip(partitions, chain.from_iterable(map(self._priced, batches))))
            if len(batch) - len(found) >= _LEAST_SCREENED and self._screen:
                found.update(self._screen.scored(batch))
            if len(found) < len(batch):
                others = {at: each for at, each in enumerate(batch) if at not in found}
                found.update(zip(others, self._one_by_one(others.values(), check_time)))
            outcomes += map(found.__getitem__, range(len(batch)))
        return outcomes

    def groups_of(self, candidate: Candidate) -> list[Group] | Refusal:
        """Those whose times make up the `time_us` of its score."""
        if "groups" in candidate:
            [judged] = self._judge.batches([candidate["groups"]], lambda: None)
            return judged.refusals.get(0) or list(map(judged.group, judged.whole(0).tolist()))
        proposal = self._proposal(candidate)
        return proposal if isinstance(proposal, Refusal) else [proposal.proposed]

    @cached_property
    def _screen(self) -> Screen | None:
        screening = self._legality.screening
        is_of_use = not self._flow.controlled and (screening.circles != NO_CIRCLE).any()
        return Screen(self._graph, self._cache, screening, self._gain_curve) if is_of_use else None

    @cached_property
    def _judge(self) -> PartitionJudge:
        return PartitionJudge(self._graph, self._legality, self._options)

    @cached_property
    def _pricer(self) -> PartitionPricer:
        return PartitionPricer(self._cache, len(self._flow.nodes), self._gain_curve)

    def _priced(self, judged: Judged) -> Sequence[Outcome]:
        """The scorer is asked nothing if all are illegal."""
        if len(judged.refusals) == len(judged.bounds):
            return [refusal for _, refusal in sorted(judged.refusals.items())]
        return self._pricer.outcomes(judged)

    def _one_by_one(self, candidates: Iterable[Candidate], check_time: Callable[[], None]) -> list[Outcome]:
        batch: list[_Proposal | Refusal] = []
        groups, singles = list[Group](), set[int]()
        for candidate in candidates:
            check_time()
            batch.append(item := self._proposal(candidate))
            if not isinstance(item, Refusal):
                groups += item.proposed, *item.sides
                singles.update(item.apart)
        fresh = list(filterfalse(self._times_alone.__contains__, singles))
        estimates = iter(self._cache.estimate([*map(plain_group, zip(fresh)), *groups]))
        self._times_alone.update(zip(fresh, map(_TIME, estimates)))
        return [item if isinstance(item, Refusal) else self._summarize(item, estimates) for item in batch]

    def _summarize(self, proposal: _Proposal, estimates: Iterator[Estimate]) -> Priced:
        proposed, sides, alone, is_change = proposal
        fused, p_gain = next(estimates), 0.0
        apart_us = fsum(
            map(_TIME, islice(estimates, len(sides))) if sides else map(self._times_alone.__getitem__, alone)
        )
        if [proposed] != sides:
            learned = learned_p_gains(self._scorer, self._graph, [(sides[0], proposed)]) if is_change else []
            [p_gain] = learned or [self._gain_curve.p_gain(apart_us, fused.time_us)]
        return fused, apart_us, p_gain

    def _numbers(self, names: Sequence[str]) -> Nodes | Refusal:
        """Without the views."""
        try:
            return tuple(sorted({*map(self._flow.number.__getitem__, names)}))
        except KeyError:
            if (unknown := self._flow.first_unknown(names)) is not None:
                return unknown_node_refusal(unknown)
            return self._flow.named(names)

    def _proposal(self, candidate: Candidate) -> _Proposal | Refusal:
        fields = ("nodes",) if "nodes" in candidate else ("left", "right")
        parts = []
        for names in map(candidate.__getitem__, fields):
            if isinstance(part := self._numbers(names), Refusal):
                return part
            parts.append(part)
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
                return _Proposal(after, [before], (), is_change=True)
            group = Group(union, frozenset(writes) or None, frozenset(marks.items() if len(union) > 1 else ()))
        if len(union) == 1:
            return _Proposal(group, [group], ())
        if refusal := cycle_through_outside(self._flow, union, group.writes) or self._legality.refusal(group):
            return refusal
        if len(parts) == 1:
            return _Proposal(group, [], union)
        return _Proposal(group, [*map(plain_group, parts)], ())


def score(graph: Graph, candidates: Sequence[Candidate], model: Scorer, options: Options) -> list[Score]:
    check_candidates(candidates)
    return CandidateScorer(graph, model, options).score(candidates)
