"""Reads and writes a rule set as a TOML file; docs/rules.md has the format."""

import logging
import os
import tomllib
from dataclasses import fields, replace
from functools import lru_cache
from pathlib import Path
from typing import Any

from fusecost.model.targets.rules import Rules, RuleSet
from fusecost.search.legality import listed
from fusecost.search.legality.facts import parse_fact
from fusecost.search.legality.makeup import COUNT, LINKS, MEASURES
from fusecost.search.legality.pairs import Kind, Strategy
from fusecost.search.legality.pairwise import Entry, PairwiseRules
from fusecost.search.legality.registry import built_in_rule_names, find_rules
from fusecost.support.errors import InputError, show
from fusecost.support.json_text import json_text, parse_json

VERSION = 2
WITHOUT_CONDITIONS = 1  # the version of rules that earlier releases read rightly
DEFAULT_BASE = "ascend"

_SETTINGS = {"version": int, "base": str, "max_nodes": int, "min_split_share": float, "kinds": dict, "pairs": list}
_ENTRY = {"first": str, "second": str, "merge": bool, "reason": str, "priority": int, "max_nodes": int}
_LISTED = {"version": int, "base": str, "alone": list, "limits": list, "refuse": list, "pairs": list}
_LISTING = {"first": str, "second": list, "link": str, "merge": bool, "reason": str}
_LIMITS: dict[str, type] = {"holding": str} | dict.fromkeys((COUNT, *MEASURES), int)
_LONER: dict[str, type] = {"op": str, "reason": str}
_CONDITION: dict[str, type] = {"if": list, "unless": list, "reason": str}
_ARRAYS = ("alone", "limits", "refuse", "pairs")


def load_rules(path: str | os.PathLike[str]) -> RuleSet:
    """The rule set in a TOML file, for `Options(rules=...)`. It logs a warning for each name that it does not know."""
    try:
        document = tomllib.loads(Path(path).read_text(encoding="utf-8-sig"))
        rules = rules_from_settings(document)
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text; save it as UTF-8") from None
    except (InputError, tomllib.TOMLDecodeError, RecursionError) as error:
        raise InputError(f"{path}: {error}") from None
    for doubt in _doubts(document):
        logging.getLogger("fusecost").warning("%s: %s", path, doubt)
    return rules


def stored_rules(settings: Any) -> Rules:
    """Those that a model holds."""
    return _parsed(json_text(settings))


@lru_cache(maxsize=16)  # a service asks again for each request
def _parsed(text: str) -> Rules:
    try:
        return rules_from_settings(parse_json(text))
    except InputError as error:
        raise InputError(f"the model's rules: {error}") from None


def as_toml(settings: dict[str, Any]) -> str:
    """The values of a rule set are spelled alike in JSON and in TOML. No TOML writer keeps a list on one line."""

    def lines(table: dict[str, Any]) -> str:
        return "".join(f"{key} = {json_text(value, ensure_ascii=False)}\n" for key, value in table.items())

    plain = {key: value for key, value in settings.items() if key not in _ARRAYS}
    return "\n".join(
        [lines(plain), *(f"[[{key}]]\n{lines(each)}" for key in _ARRAYS for each in settings.get(key, ()))]
    )


def _doubts(document: dict[str, Any]) -> list[str]:
    from fusecost.search.legality.rule_names import doubt_about  # a plan with no rule file does not wait for difflib

    names = [name for table in document.get("pairs", ()) for name in (table["first"], *_names(table["second"]))]
    names += [table["holding"] for table in document.get("limits", ()) if "holding" in table]
    facts = [
        fact for table in document.get("refuse", ()) for key in ("if", "unless") for fact in _names(table.get(key, []))
    ]
    names += [name for fact in facts for name in parse_fact(fact).names]
    ends = dict.fromkeys([*names, *(table["op"] for table in document.get("alone", ()))])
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


def rules_from_settings(document: Any) -> Rules:
    is_listed = isinstance(document, dict) and str(document.get("base")).strip().lower() == listed.BASE
    if isinstance(document, dict) and not is_listed and (keys := document.keys() & (_LISTED.keys() - _SETTINGS.keys())):
        base_name = document.get("base", DEFAULT_BASE)
        raise InputError(f"[[{min(keys)}]] needs the base {listed.BASE!r}, not {show(base_name)}")
    settings = _checked(document, _LISTED if is_listed else _SETTINGS, "the rule set")
    if settings.get("version", VERSION) not in (WITHOUT_CONDITIONS, VERSION):
        raise InputError(f"unknown version {settings['version']}; this release reads up to {VERSION}")
    if is_listed:
        return listed_rules(settings)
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


def listed_rules(settings: dict[str, Any]) -> listed.ListedRules:
    alone, limits, conditions, pairs = (enumerate(settings.get(key, ()), start=1) for key in _ARRAYS)
    return listed.ListedRules(
        [_listing(table, f"[[pairs]] number {at}") for at, table in pairs],
        [_limits(table, f"[[limits]] number {at}") for at, table in limits],
        dict(_loner(table, f"[[alone]] number {at}") for at, table in alone),
        [_condition(table, f"[[refuse]] number {at}") for at, table in conditions],
    )


def _condition(table: Any, where: str) -> listed.Condition:
    stated = {key: _names(table[key]) for key in ("if", "unless") if key in table} if isinstance(table, dict) else {}
    fields = _checked(table | stated if stated else table, _CONDITION, where)
    if not any(stated.values()):
        raise InputError(f"{where} needs a fact under if or unless")
    if not all(isinstance(fact, str) for facts in stated.values() for fact in facts):
        raise InputError(f"{where} must list facts as text, not {show(stated)}")
    try:
        true, false = (tuple(map(parse_fact, fields.get(key, ()))) for key in ("if", "unless"))
    except InputError as error:
        raise InputError(f"{where}: {error}") from None
    return listed.Condition(true, false, fields.get("reason", listed.Listing.reason))


def _loner(table: Any, where: str) -> tuple[str, str]:
    if "op" not in _checked(table, _LONER, where):
        raise InputError(f"{where} needs an op")
    return table["op"].strip(), table.get("reason", listed.Listing.reason)


def _listing(table: Any, where: str) -> listed.Listing:
    if not isinstance(table, dict) or not {"first", "second"} <= table.keys():
        raise InputError(f"{where} needs a first and a second: each a kind or an op")
    fields = _checked(table | {"second": _names(table["second"])}, _LISTING, where)
    if "link" in fields:
        fields["links"] = [fields.pop("link").strip().lower()]
        if fields["links"][0] not in LINKS:
            raise InputError(f"{where}: link must be one of {', '.join(LINKS)}")
    return listed.Listing(fields.pop("first").strip(), _stripped(fields.pop("second"), f"{where}: second"), **fields)


def _limits(table: Any, where: str) -> listed.RuleLimits:
    most = dict(_checked(table, _LIMITS, where))
    return listed.RuleLimits(holding=most.pop("holding", "*").strip(), most=most)


def _names(one_or_several: Any) -> Any:
    return [one_or_several] if isinstance(one_or_several, str) else one_or_several


def _stripped(names: list[Any], where: str) -> list[str]:
    if not all(isinstance(name, str) for name in names):
        raise InputError(f"{where} must list kinds or ops, not {show(names)}")
    return [name.strip() for name in names]
