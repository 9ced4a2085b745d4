"""Reads a rule set from a TOML file; docs/rules.md has the format."""

import logging
import os
import tomllib
from dataclasses import fields, replace
from pathlib import Path
from typing import Any

from fusecost.search.legality.pairs import Kind, Strategy
from fusecost.search.legality.pairwise import Entry, PairwiseRules
from fusecost.search.legality.registry import built_in_rule_names, find_rules
from fusecost.support.errors import InputError, show
from fusecost.targets.rules import RuleSet

VERSION = 1
DEFAULT_BASE = "ascend"

_SETTINGS = {"version": int, "base": str, "max_nodes": int, "min_split_share": float, "kinds": dict, "pairs": list}
_ENTRY = {"first": str, "second": str, "merge": bool, "reason": str, "priority": int, "max_nodes": int}


def load_rules(path: str | os.PathLike[str]) -> RuleSet:
    """The rule set in a TOML file, for `Options(rules=...)`. It logs a warning for each name that it does not know."""
    try:
        document = tomllib.loads(Path(path).read_text(encoding="utf-8-sig"))
        rules = _from_settings(document)
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text; save it as UTF-8") from None
    except (InputError, tomllib.TOMLDecodeError, RecursionError) as error:
        raise InputError(f"{path}: {error}") from None
    for doubt in _doubts(document):
        logging.getLogger("fusecost").warning("%s: %s", path, doubt)
    return rules


def _doubts(document: dict[str, Any]) -> list[str]:
    from fusecost.search.legality.rule_names import doubt_about  # a plan with no rule file does not wait for difflib

    ends = dict.fromkeys(table[end] for table in document.get("pairs", ()) for end in ("first", "second"))
    ops = dict.fromkeys(str(pattern) for patterns in document.get("kinds", {}).values() for pattern in patterns)
    doubts = [doubt_about(name, may_be_kind=True) for name in ends]
    doubts += [doubt_about(name, may_be_kind=False) for name in ops]
    return list(filter(None, doubts))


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
    if not 0 <= settings.get("min_split_share", 0) <= 1:
        raise InputError("min_split_share must be from 0 to 1")
    base_name = settings.get("base", DEFAULT_BASE).strip().lower()
    base = find_rules(base_name)
    if isinstance(base, PairwiseRules) and base_name in built_in_rule_names():
        strategies = {kind: _configured(strategy, settings) for kind, strategy in base.strategies.items()}
        return PairwiseRules(strategies, entries, kinds)
    if "min_split_share" in settings or kinds:
        raise InputError(f"min_split_share and [kinds] are settings of the base {DEFAULT_BASE!r}")
    return PairwiseRules(dict.fromkeys(Kind, Strategy(settings.get("max_nodes"))), entries, kinds, base)


def _configured(strategy: Strategy, settings: dict[str, Any]) -> Strategy:
    return replace(
        strategy, **{field.name: settings[field.name] for field in fields(strategy) if field.name in settings}
    )


def _entry(table: Any, where: str) -> Entry:
    fields = _checked(table, _ENTRY, where)
    if not {"first", "second"} <= fields.keys():
        raise InputError(f"{where} needs a first and a second: each a kind or an op")
    return Entry(**fields | {end: fields[end].strip().lower() for end in ("first", "second")})
