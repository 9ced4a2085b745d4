"""The form of the three kinds of candidate: a group, a merge of two groups, and a partition of the whole graph."""

from collections.abc import Mapping, Sequence
from itertools import chain
from typing import Any

from fusecost.graph.refusal import Refusal
from fusecost.graph.types import MARKS
from fusecost.support.errors import InputError, show
from fusecost.support.native.arrays import concatenated

Candidate = Mapping[str, Any]

_KINDS = ({"nodes"}, {"left", "right"}, {"groups"})
_PLAIN_KINDS, _STRINGS = _KINDS[:2], {str}
_LISTS = (list, tuple)
_FIELDS = ("nodes", "left", "right", "groups", "marks", "baseline_marks", "writes", "id")
MAX_ID_DEPTH = 32  # an id is written out again, by encoders that recurse


def check_candidate(candidate: object) -> None:
    """Raises InputError unless it has the form of a candidate. It may still be illegal."""
    if type(candidate) is dict and candidate.keys() in _PLAIN_KINDS:  # most pass this short way
        for names in candidate.values():
            if type(names) is not list or not _STRINGS.issuperset(map(type, names)):
                break
        else:
            return
    if type(candidate) is dict and candidate.keys() == _KINDS[2] and _are_lists_of_names(candidate["groups"]):
        return
    fields = {key for kind in _KINDS for key in kind if isinstance(candidate, Mapping) and key in candidate}
    if not isinstance(candidate, Mapping) or fields not in _KINDS:
        raise InputError(f"a candidate needs 'nodes', or 'left' and 'right', or 'groups'; got {show(candidate)}")
    if unknown := [key for key in candidate if key not in _FIELDS]:
        known = f"its fields are {', '.join(_FIELDS)}, and 'id' can hold anything of your own"
        raise InputError(f"a candidate has no field {show(unknown[0])}; {known}")
    for field in sorted(fields):
        lists = candidate[field] if field == "groups" else [candidate[field]]
        if not _are_lists_of_names(lists):
            wanted = "lists of node names" if field == "groups" else "node names"
            raise InputError(f"{field!r} must be a list of {wanted}, not {show(candidate[field])}")
    if candidate.get("marks"):
        _check_marks(candidate, "marks")
    if candidate.get("baseline_marks") is not None:
        _check_marks(candidate, "baseline_marks")
    if (writes := candidate.get("writes")) is not None:
        if "nodes" not in candidate:
            raise InputError("only a candidate with 'nodes' takes 'writes'")
        if not isinstance(writes, list | tuple) or set(map(type, writes)) != {str}:
            raise InputError(f"'writes' must be a list of one or more tensor names, not {show(writes)}")
    if _is_deeper(candidate.get("id"), MAX_ID_DEPTH):
        raise InputError(f"'id' is nested deeper than {MAX_ID_DEPTH} levels")


def _are_plain(candidates: Sequence[Any]) -> bool:
    """Whether all are well formed, with names and nothing else. Most batches are, and pass at once."""
    if set(map(type, candidates)) != {dict} or set(chain.from_iterable(candidates)) not in _KINDS:
        return False
    if len(set(map(len, candidates))) > 1 or candidates[0].keys() not in _KINDS:
        return False
    lists = [*chain.from_iterable(map(dict.values, candidates))]
    return all(map(_are_lists_of_names, lists)) if "groups" in candidates[0] else _are_lists_of_names(lists)


def _are_lists_of_names(lists: Any) -> bool:
    are_lists = isinstance(lists, _LISTS) and all([issubclass(kind, _LISTS) for kind in set(map(type, lists))])
    return are_lists and _STRINGS.issuperset(map(type, concatenated(lists)))


def _check_marks(candidate: Candidate, field: str) -> None:
    if "nodes" not in candidate:
        raise InputError(f"only a candidate with 'nodes' takes {field!r}")
    if not isinstance(marks := candidate[field], Mapping) or not all(mark in MARKS for mark in marks.values()):
        raise InputError(f"{field!r} must map tensor names to one of {', '.join(MARKS)}, not {show(marks)}")


def unknown_node_refusal(name: str) -> Refusal:
    return Refusal("unknown_node", f"the graph has no node {show(name)}")


def id_of(candidate: object) -> Any:
    """Even of one that is malformed. None if it has none that can be repeated."""
    found = candidate.get("id") if isinstance(candidate, Mapping) else None
    return None if _is_deeper(found, MAX_ID_DEPTH) else found


def _is_deeper(value: object, levels: int) -> bool:
    if not isinstance(value, list | dict):
        return False
    items = value.values() if isinstance(value, dict) else value
    return levels == 0 or any(_is_deeper(item, levels - 1) for item in items)


def check_candidates(candidates: Sequence[object]) -> None:
    if _are_plain(candidates):
        return
    for position, candidate in enumerate(candidates):
        try:
            check_candidate(candidate)
        except InputError as error:
            raise InputError(f"candidates[{position}]: {error}") from None
