"""Finds the names in a rule file that mean nothing to us. Each is a slip, or an op of the user's own."""

import fnmatch
from difflib import get_close_matches

from fusecost.graph.ops.dialect import DIALECTS, dialect_of, meaning_of
from fusecost.graph.ops.table import OPS, UNKNOWN
from fusecost.search.legality.pairs import Kind
from fusecost.support.errors import show


def doubt_about(name: str, may_be_kind: bool) -> str | None:
    """None for a kind, and for a pattern that some known op matches."""
    kinds = [kind.value for kind in Kind] if may_be_kind else []
    known = {each.lower(): each for each in (*_op_names(), *kinds)}
    pattern = name.strip().lower()
    if fnmatch.filter(known, pattern) or _is_known_in_its_namespace(name.strip()):
        return None
    what = "neither a kind nor a known op" if may_be_kind else "no known op"
    doubt = f"{show(name)} is {what}, so it applies only to an op of your own by that name"
    if near := get_close_matches(pattern, kinds, 1, cutoff=0.75) or get_close_matches(pattern, known, 1):
        return f"{doubt}; did you mean {show(known[near[0]])}?"
    return f"{doubt}; the kinds are {', '.join(kinds)}" if kinds else doubt


def _is_known_in_its_namespace(pattern: str) -> bool:
    """Such as `aten.add.*`. No table lists an op's overloads."""
    meaning = meaning_of(pattern)
    if meaning.op is not UNKNOWN:
        return True
    return any(fnmatch.filter(dialect_of(meaning).op_by_name, short) for short in meaning.short_names)


def _op_names() -> list[str]:
    names = list(OPS)
    for dialect in DIALECTS.values():
        names += dialect.op_by_name
        if dialect.names_in:
            names += [f"{dialect.name}.{name}" for name in dialect.op_by_name]
    return names
