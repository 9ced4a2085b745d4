"""Finds a rule set by its name, or reads one from a TOML file; docs/rules.md has the format."""

import os
import tomllib
from functools import cache
from pathlib import Path
from typing import Any

from fusecost.compilers.ascend.strategies import Strategy
from fusecost.search.legality.basic import RuleSet, anything, inductor
from fusecost.search.legality.pairs import Kind
from fusecost.search.legality.pairwise import Entry, PairwiseRules, ascend_strategies
from fusecost.support.errors import InputError, show

VERSION = 1
ENTRY_POINTS = "fusecost.rules"
BUILT_IN: dict[str, RuleSet] = {"inductor": inductor, "ascend": PairwiseRules(ascend_strategies()), "none": anything}

_SETTINGS = {"version": int, "base": str, "max_nodes": int, "min_split_share": float, "kinds": dict, "pairs": list}
_ENTRY = {"first": str, "second": str, "merge": bool, "reason": str, "priority": int, "max_nodes": int}


@cache
def find_rules(name: str) -> RuleSet:
    """A name is never taken for a path, since it may come from a request."""
    if name in BUILT_IN:
        return BUILT_IN[name]
    from importlib.metadata import entry_points  # slow to import

    installed = entry_points(group=ENTRY_POINTS)
    if name not in installed.names:
        raise InputError(f"unknown rules {show(name)}; there are {', '.join([*BUILT_IN, *sorted(installed.names)])}")
    try:
        rules: RuleSet = installed[name].load()
    except (ImportError, AttributeError) as error:
        raise InputError(f"the installed rules {show(name)} cannot be loaded: {error}") from None
    if not callable(rules):
        raise InputError(f"the installed rules {show(name)} are not a function")
    return rules


def load_rules(path: str | os.PathLike[str]) -> RuleSet:
    """The rule set in a TOML file, for `Options(rules=...)`."""
    try:
        return _from_settings(tomllib.loads(Path(path).read_text(encoding="utf-8-sig")))
    except (InputError, tomllib.TOMLDecodeError, UnicodeDecodeError, RecursionError) as error:
        raise InputError(f"{path}: {error}") from None


def _checked(table: Any, types: dict[str, type], where: str) -> dict[str, Any]:
    if not isinstance(table, dict):
        raise InputError(f"{where} must be a table, not {show(table)}")
    for key, value in table.items():
        if key not in types:
            raise InputError(f"{where} has the unknown key {show(key)}; there are {', '.join(types)}")
        if type(value) is not types[key] and (types[key], type(value)) != (float, int):
            raise InputError(f"{where}: {key} must be of type {types[key].__name__}, not {show(value)}")
    if table.get("max_nodes", 1) < 1:
        raise InputError(f"{where}: max_nodes must be at least 1")
    return table


def _from_settings(document: dict[str, Any]) -> RuleSet:
    settings = _checked(document, _SETTINGS, "the rule set")
    if settings.get("version", VERSION) != VERSION:
        raise InputError(f"unknown version {settings['version']}; this release reads {VERSION}")
    entries = [_entry(table, f"[[pairs]] number {at}") for at, table in enumerate(settings.get("pairs", ()), start=1)]
    kinds = {}
    for kind, patterns in _checked(settings.get("kinds", {}), dict.fromkeys(Kind, list), "[kinds]").items():
        kinds.update(dict.fromkeys(map(str, patterns), Kind(kind)))
    if (base := settings.get("base", "ascend").strip().lower()) != "ascend":
        if "min_split_share" in settings or kinds:
            raise InputError("min_split_share and [kinds] are settings of the base 'ascend'")
        plain = dict.fromkeys(Kind, Strategy(settings.get("max_nodes")))
        return PairwiseRules(plain, entries, kinds, find_rules(base))
    if not 0 <= settings.get("min_split_share", 0) <= 1:
        raise InputError("min_split_share must be from 0 to 1")
    names = {"max_nodes": "max_nodes", "min_split_share": "min_share"}
    return PairwiseRules(ascend_strategies(**{names[k]: v for k, v in settings.items() if k in names}), entries, kinds)


def _entry(table: Any, where: str) -> Entry:
    fields = _checked(table, _ENTRY, where)
    if not {"first", "second"} <= fields.keys():
        raise InputError(f"{where} needs a first and a second: each a kind or an op")
    return Entry(**fields | {end: fields[end].strip().lower() for end in ("first", "second")})
