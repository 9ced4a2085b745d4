"""Writes a rule set from what a compiler built and refused. It allows a kind of pair only if one was built."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from fusecost.search.legality.listed import BASE
from fusecost.search.legality.makeup import Makeup
from fusecost.search.legality.rule_files import VERSION, rules_from_settings
from fusecost.support.prose import counted
from fusecost.training.dataset import Refused, Timing
from fusecost.training.evidence import ANY, Evidence, Holding, Pair, Reaching, Trait, exact_pair

# A library's routine takes a fixed list of epilogues. After this many different ones, any of their kind will do.
ENOUGH_OPS = 6
# If fewer of two families' pairs of ops were refused, those are exceptions, and the untried ones are allowed.
PICKY_SHARE = 0.1
_ALWAYS_LIMITED = ("nodes", "inputs", "outputs", "branches")
_LINKS = {"leads": {}, "edge": {"link": "edge"}, "beside": {"link": "beside"}}
_LONGEST_REASON = 160

Table = dict[str, Any]


def learn_rules(timings: Iterable[Timing], refusals: Sequence[Refused]) -> tuple[Table | None, list[str]]:
    """The content of a rule file, or None if nothing fused was tried; and warnings."""
    evidence = Evidence()
    for timing in timings:
        if len(timing.group.nodes) > 1:
            evidence.add_built(Makeup(timing.graph, timing.group))
    fused = [refused for refused in refusals if len(refused.group.nodes) > 1]
    for refused in fused:
        evidence.add_refused(Makeup(refused.graph, refused.group), refused.why)
    if not evidence.built and not fused:
        return None, []
    settings = rule_settings(evidence, evidence.blames())
    return settings, _unexplained(settings, fused)


def rule_settings(evidence: Evidence, blames: Mapping[Trait, list[str]]) -> Table:
    loners = sorted(trait for trait in blames if isinstance(trait, Holding))
    return {
        "version": VERSION,
        "base": BASE,
        "alone": [{"op": trait.spelling, "reason": _reason(blames[trait])} for trait in loners],
        "limits": _limits(evidence, blames),
        "pairs": [*_refused_pairs(blames), *_allowed_pairs(evidence, blames)],
    }


def _limits(evidence: Evidence, blames: Iterable[Trait]) -> list[Table]:
    """Each is the most that was built."""
    libraries = {sort.family for _, *sorts in evidence.pairings for sort in sorts if sort.is_library}
    keys = [(ANY, measure) for measure in _ALWAYS_LIMITED]
    keys += [(family, measure) for family in sorted(libraries) for measure in ("count", "nodes", "outputs")]
    keys += sorted((trait.family, trait.measure) for trait in blames if isinstance(trait, Reaching))
    tables: dict[str, Table] = {}
    for family, measure in filter(evidence.most.__contains__, keys):
        table = tables.setdefault(family, {} if family == ANY else {"holding": family})
        table[measure] = evidence.most[family, measure]
    return list(tables.values())


def _refused_pairs(blames: Mapping[Trait, list[str]]) -> Iterator[Table]:
    for pair in sorted(trait for trait in blames if isinstance(trait, Pair)):
        reason = _reason(blames[pair])
        yield {"first": pair.first, "second": pair.second, **_LINKS[pair.link], "merge": False, "reason": reason}


def _reason(refusals: list[str]) -> str:
    [(why, _)] = Counter(refusals).most_common(1)
    words = " ".join("".join(filter(str.isprintable, word)) for word in why.split())[:_LONGEST_REASON]
    return f"the compiler refused {counted(len(refusals), 'such group')}: {words}"


def _allowed_pairs(evidence: Evidence, blames: Iterable[Trait]) -> Iterator[Table]:
    """By families; but by ops where refusals tell those apart, or for a library's op with few partners."""
    built: dict[Pair, set[Pair]] = {}
    by_ops = set[Pair]()
    for pairing in evidence.pairings:
        exact = exact_pair(pairing)
        built.setdefault(exact.general, set()).add(exact)
        if any(sort.is_library for sort in pairing[1:]):
            by_ops.add(exact.general)
    by_ops = {general for general in by_ops if len(built[general]) < ENOUGH_OPS}
    picky = [pair for pair in blames if isinstance(pair, Pair) and (pair.first, pair.second) != pair.families]
    seconds: dict[tuple[str, str], set[str]] = {}
    for general, pairs in built.items():
        told_apart = [pair for pair in picky if pair.general == general]
        if len(told_apart) < PICKY_SHARE * len(pairs):
            told_apart = []
        names_first = general in by_ops or any(pair.first != general.first for pair in told_apart)
        names_second = general in by_ops or any(pair.second != general.second for pair in told_apart)
        for pair in pairs:
            key = general.link, pair.first if names_first else general.first
            seconds.setdefault(key, set()).add(pair.second if names_second else general.second)
    for link, first in sorted(seconds, key=lambda key: (key[0] == "beside", key[1])):
        yield {"first": first, "second": sorted(seconds[link, first]), **_LINKS[link]}


def _unexplained(settings: Table, refusals: Iterable[Refused]) -> list[str]:
    rules = rules_from_settings(settings)
    allowed = [
        refused
        for refused in refusals
        if not (rules.refusal(refused.graph, refused.group.nodes) or rules.size_refusal(refused.graph, refused.group))
    ]
    if not allowed:
        return []
    count, first = counted(len(allowed), "group"), allowed[0]
    return [
        f"the learned rules allow {count} that the compiler refused, such as one of {first.graph.name}: {first.why!r}"
    ]
