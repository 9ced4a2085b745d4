"""Scores the three kinds of candidate: a group, a merge of two groups, and a partition of the whole graph."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice
from math import fsum
from typing import Any, NamedTuple, get_args

from fusecost.graph.dataflow import Group, Mark, dataflow_of
from fusecost.graph.errors import InputError, show
from fusecost.graph.types import Graph
from fusecost.model.cost_model import CostModel
from fusecost.model.scorer import Basis, Estimate
from fusecost.search.cache import BATCH, EstimateCache
from fusecost.search.legality import Legality
from fusecost.search.loops import loop_through_outside, schedule_partition
from fusecost.search.options import Options
from fusecost.search.rules.basic import Refusal

Candidate = Mapping[str, Any]

_KINDS = ({"nodes"}, {"left", "right"}, {"groups"})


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

    def to_json(self) -> dict[str, Any]:
        reason = self.reason and {"code": self.reason.code, "message": self.reason.message}
        fields = {name: getattr(self, name) for name in self.__slots__}
        return fields | {"reason": reason, "untimed_ops": list(self.untimed_ops), "unfamiliar": list(self.unfamiliar)}

    @classmethod
    def from_json(cls, document: dict[str, Any]) -> "Score":
        reason = document["reason"] and Refusal(document["reason"]["code"], document["reason"]["message"])
        fields = {name: document[name] for name in cls.__slots__ if name in document}
        fields.update({name: tuple(value) for name, value in fields.items() if type(value) is list}, reason=reason)
        return cls(**fields)


class _Comparison(NamedTuple):
    proposed: list[Group]
    baseline: list[Group]
    unchanged: list[Group]  # in both


def check_candidate(candidate: object) -> None:
    """Raises InputError unless it has the form of a candidate. It may still be illegal."""
    fields = {key for kind in _KINDS for key in kind if isinstance(candidate, Mapping) and key in candidate}
    if not isinstance(candidate, Mapping) or fields not in _KINDS:
        raise InputError(f"a candidate needs 'nodes', or 'left' and 'right', or 'groups'; got {show(candidate)}")
    for field in sorted(fields):
        lists = candidate[field] if field == "groups" else [candidate[field]]
        if not isinstance(lists, list | tuple) or not all(
            isinstance(names, list | tuple) and set(map(type, names)) <= {str} for names in lists
        ):
            wanted = "lists of node names" if field == "groups" else "node names"
            raise InputError(f"{field!r} must be a list of {wanted}, not {show(candidate[field])}")
    if marks := candidate.get("marks"):
        if "nodes" not in candidate:
            raise InputError("only a candidate with 'nodes' takes 'marks'")
        if not isinstance(marks, Mapping) or not all(mark in get_args(Mark) for mark in marks.values()):
            raise InputError(f"'marks' must map tensor names to 'inline', 'store' or 'cut', not {show(marks)}")
    if (writes := candidate.get("writes")) is not None:
        if "nodes" not in candidate:
            raise InputError("only a candidate with 'nodes' takes 'writes'")
        if not isinstance(writes, list | tuple) or set(map(type, writes)) != {str}:
            raise InputError(f"'writes' must be a list of one or more tensor names, not {show(writes)}")


def check_one_size(graph: Graph) -> None:
    if graph.smaller:
        raise InputError("a score is for one size of each dimension; only a plan takes a range")


class CandidateScorer:
    """Scores batches of checked candidates of one graph, and remembers the groups that it has seen."""

    def __init__(self, graph: Graph, model: CostModel, options: Options) -> None:
        check_one_size(graph)
        self._flow, self._model, self._options = dataflow_of(graph), model, options
        if options.max_memory:
            raise InputError("max_memory is a cap on a plan; a score has no order to work a peak out from")
        if options.cancel_trans_ops:
            raise InputError("cancel_trans_ops changes the graph, so it is for a plan; convert the graph to score it")
        self._legality = Legality(graph, options, model.info.rules)
        self._cache = EstimateCache(graph, model)

    def score(self, candidates: Iterable[Candidate]) -> list[Score]:
        scores: list[Score] = []
        batch: list[_Comparison | Refusal] = []
        size = 0
        for candidate in candidates:
            batch.append(comparison := self._compare(candidate))
            size += sum(map(len, comparison)) if isinstance(comparison, _Comparison) else 0
            if size > BATCH:  # a partition holds the whole graph, so memory is bounded by groups, not candidates
                scores += self._score_batch(batch)
                batch, size = [], 0
        return scores + self._score_batch(batch)

    def _score_batch(self, batch: list[_Comparison | Refusal]) -> list[Score]:
        groups = [group for item in batch if isinstance(item, _Comparison) for part in item for group in part]
        estimates = iter(self._cache.estimate(groups))
        return [
            Score(False, item)
            if isinstance(item, Refusal)
            else self._summarize(*(list(islice(estimates, len(part))) for part in item))
            for item in batch
        ]

    def _summarize(self, proposed: list[Estimate], baseline: list[Estimate], unchanged: list[Estimate]) -> Score:
        whole = proposed + unchanged
        time = fsum(estimate.time_us for estimate in whole)
        fused, apart = (fsum(estimate.time_us for estimate in part) for part in (proposed, baseline))
        baseline_us = fsum(estimate.time_us for estimate in baseline + unchanged)
        bases = {estimate.basis for estimate in whole} or {"analytical"}
        return Score(
            legal=True,
            time_us=time,
            baseline_us=baseline_us,
            gain_us=baseline_us - time,
            p_gain=self._model.calibration.p_gain(apart, fused) if proposed else 0.0,
            low_us=fsum(estimate.low_us for estimate in whole),
            high_us=fsum(estimate.high_us for estimate in whole),
            basis=bases.pop() if len(bases) == 1 else "mixed",
            untimed_ops=tuple(sorted({name for estimate in whole for name in estimate.untimed_ops})),
            unfamiliar=tuple(sorted({name for estimate in whole for name in estimate.unfamiliar})),
            note=next((estimate.note for estimate in whole if estimate.note), None),
        )

    def _compare(self, candidate: Candidate) -> _Comparison | Refusal:
        fields = [field for field in ("nodes", "left", "right") if field in candidate]
        named = [candidate[field] for field in fields] if fields else candidate["groups"]
        number, views = self._flow.number, self._flow.views
        for name in (name for names in named for name in names if name not in number and name not in views):
            return Refusal("unknown_node", f"the graph has no node {show(name)}")
        parts = [tuple(sorted({number[name] for name in names if name in number})) for names in named]
        if not fields:
            return self._compare_partition([part for part in parts if part])
        for field in (field for field, part in zip(fields, parts) if not part):
            return Refusal("empty", f"{field!r} names no node that does work")
        if len(parts) == 2 and (shared := set(parts[0]).intersection(parts[1])):
            return Refusal("overlap", f"{show(self._flow.nodes[min(shared)].name)} is in both 'left' and 'right'")
        union = tuple(sorted(node for part in parts for node in part))
        marks = candidate.get("marks") or {}
        writes = candidate.get("writes") or ()
        for tensor in (tensor for tensor in (*marks, *writes) if self._flow.writer.get(tensor) not in union):
            return Refusal("unknown_tensor", f"no node of the group writes the tensor {show(tensor)}")
        group = Group(union, frozenset(writes) or None, frozenset(marks.items()))
        if len(union) == 1:
            return _Comparison([], [], [Group(union, group.writes)])
        apart = [Group(part) for part in parts] if len(parts) == 2 else [Group((node,)) for node in union]
        refusal = loop_through_outside(self._flow, union, group.writes) or self._legality.refusal(group)
        return refusal or _Comparison([group], apart, [])

    def _compare_partition(self, parts: list[tuple[int, ...]]) -> _Comparison | Refusal:
        listed: set[int] = set()
        for part in parts:
            if not self._options.recompute and (again := listed.intersection(part)):
                name = show(self._flow.nodes[min(again)].name)
                return Refusal("recompute", f"recomputation is off, and {name} is in several groups")
            listed.update(part)
        everything = range(len(self._flow.nodes))
        parts.sort(key=lambda part: (len(part), part))  # which group writes a recomputed value depends on the order
        groups = schedule_partition(self._flow, parts + [(node,) for node in everything if node not in listed])
        if isinstance(groups, Refusal):
            return groups
        for refusal in filter(None, map(self._legality.refusal, groups)):
            return refusal
        if parted := self._legality.partition_refusal(group.nodes for group in groups):
            return parted
        unchanged = {group.nodes[0] for group in groups if len(group.nodes) == 1 and group.writes is None}
        return _Comparison(
            proposed=[group for group in groups if len(group.nodes) > 1 or group.writes is not None],
            baseline=[Group((node,)) for node in everything if node not in unchanged],
            unchanged=[Group((node,)) for node in unchanged],
        )


def score(graph: Graph, candidates: Sequence[Candidate], model: CostModel, options: Options) -> list[Score]:
    for position, candidate in enumerate(candidates):
        try:
            check_candidate(candidate)
        except InputError as error:
            raise InputError(f"candidates[{position}]: {error}") from None
    return CandidateScorer(graph, model, options).score(candidates)
