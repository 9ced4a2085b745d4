"""Writes a rule set from what a compiler built and refused. It allows a kind of pair only if one was built."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence

from fusecost.search.legality.facts import READS_CONSTANT, READS_INPUT, Facts, Topic
from fusecost.search.legality.listed import BASE
from fusecost.search.legality.makeup import Makeup, is_named
from fusecost.search.legality.rule_files import VERSION, WITHOUT_CONDITIONS, listed_rules
from fusecost.support.prose import counted
from fusecost.training.conditions import Found, find_conditions
from fusecost.training.dataset import Refused, Timing
from fusecost.training.evidence import ANY, AtLeast, Evidence, Holding, PairTrait, Trait, Traits, exact_pair
from fusecost.training.prohibitions import Table, with_prohibitions

# A library's routine takes a fixed list of epilogues. After this many different ones, any of their kind will do.
ENOUGH_OPS = 6
# If fewer of two families' pairs of ops were refused, those are exceptions, and the untried ones are allowed.
PICKY_SHARE = 0.1
_LINKS = {"leads": {}, "edge": {"link": "edge"}, "beside": {"link": "beside"}}
_LONGEST_REASON = 160


def learn_rules(
    timings: Iterable[Timing], refusals: Sequence[Refused], earlier: Iterable[Table] = ()
) -> tuple[Table | None, list[str]]:
    """The content of a rule file, or None if nothing fused was tried; and warnings.

    What `earlier` rules of this compiler forbid stays forbidden, unless it has now been built.
    """
    built = [Facts(Makeup(each.graph, each.group)) for each in timings if len(each.group.nodes) > 1]
    fused = [refused for refused in refusals if len(refused.group.nodes) > 1]
    if not built and not fused:
        return None, []
    evidence = Evidence()
    for facts in built:
        evidence.add_built(facts.makeup)
    for refused in fused:
        evidence.add_refused(Makeup(refused.graph, refused.group), refused.why)
    blames = _sparing(built, evidence.blames())
    settings = rule_settings(evidence, blames)
    surprises = allowed_by(settings, fused)
    found = find_conditions(built, [Facts(Makeup(each.graph, each.group)) for each in surprises])
    if found:
        settings |= {"version": VERSION, "refuse": [_condition(each, surprises) for each in found]}
        settings = _without_chance_limits(settings, evidence, blames, fused)
    if fused and (untried := list(_untried_operands(built))):
        settings |= {"version": VERSION, "refuse": [*settings.get("refuse", ()), *untried]}
    return with_prohibitions(settings, earlier, built), _contradictions(built, surprises)


def _sparing(built: Iterable[Facts], blames: Mapping[Trait, list[str]]) -> dict[Trait, list[str]]:
    """A rule for `Add` is one for ONNX's `Sum` too, which may have been built."""
    sorts = {sort for facts in built for sort in facts.makeup.sorts}
    loners = (trait for trait in blames if isinstance(trait, Holding))
    too_wide = {trait for trait in loners if any(is_named(sort, trait.spelling) for sort in sorts)}
    return {trait: refusals for trait, refusals in blames.items() if trait not in too_wide}


def allowed_by(settings: Table, refusals: Iterable[Refused]) -> list[Refused]:
    rules = listed_rules(settings)
    return [
        refused
        for refused in refusals
        if not (rules.refusal(refused.graph, refused.group.nodes) or rules.size_refusal(refused.graph, refused.group))
    ]


def _condition(found: Found, refusals: Sequence[Refused]) -> Table:
    facts = {"if": found.condition.true, "unless": found.condition.false}
    reason = _reason([refusals[place].why for place in found.explained])
    return {key: list(map(str, its)) for key, its in facts.items() if its} | {"reason": reason}


def _untried_operands(built: Iterable[Facts]) -> Iterator[Table]:
    """A library that folds an Add of constants into its weights may well take no Add of another tensor."""
    seen = set[tuple[str, str, str]]()
    for facts in built:
        libraries = {sort.name for sort in facts.makeup.sorts if sort.is_library}
        for form, [sort] in facts.about(Topic.NODES) if libraries else ():
            seen.update((form, library, sort.name) for library in libraries if not sort.is_library)
    for form, library, op in sorted(seen):
        if form == READS_CONSTANT and (READS_INPUT, library, op) not in seen:
            reason = "it was built there only with constants"
            yield {"if": [f"holds {library}", READS_INPUT.format(op)], "reason": reason}


def _without_chance_limits(
    settings: Table, evidence: Evidence, blames: Iterable[Trait], refusals: Sequence[Refused]
) -> Table:
    """A group that lacked its context may also have been the largest of its kind, and that was blamed first."""
    unexplained = allowed_by(settings | {"limits": _limits(evidence, ())}, refusals)
    traits = [Traits(Makeup(refused.graph, refused.group)) for refused in unexplained]
    sizes = (blame for blame in blames if isinstance(blame, AtLeast))
    steps = [size._replace(amount=evidence.most[size.family, size.measure] + 1) for size in sizes]
    return settings | {"limits": _limits(evidence, [step for step in steps if any(step in its for its in traits)])}


def _contradictions(built: Iterable[Facts], refusals: Sequence[Refused]) -> list[str]:
    candidates = {facts.candidate for facts in built} if refusals else ()
    both = [each for each in refusals if Facts(Makeup(each.graph, each.group)).candidate in candidates]
    if not both:
        return []
    count, first = counted(len(both), "group"), both[0]
    return [
        f"the compiler both built and refused {count}, such as one of {first.graph.name}: {first.why!r}. "
        "The rules go by the refusal"
    ]


def rule_settings(evidence: Evidence, blames: Mapping[Trait, list[str]]) -> Table:
    loners = sorted(trait for trait in blames if isinstance(trait, Holding))
    return {
        "version": WITHOUT_CONDITIONS,
        "base": BASE,
        "alone": [{"op": trait.spelling, "reason": _reason(blames[trait])} for trait in loners],
        "limits": _limits(evidence, blames),
        "pairs": [*_refused_pairs(blames), *_allowed_pairs(evidence, blames)],
    }


def _limits(evidence: Evidence, blames: Iterable[Trait]) -> list[Table]:
    """Each is the most that was built."""
    keys = evidence.limited()
    keys += sorted((trait.family, trait.measure) for trait in blames if isinstance(trait, AtLeast))
    tables: dict[str, Table] = {}
    for family, measure in filter(evidence.most.__contains__, keys):
        table = tables.setdefault(family, {} if family == ANY else {"holding": family})
        table[measure] = evidence.most[family, measure]
    return list(tables.values())


def _refused_pairs(blames: Mapping[Trait, list[str]]) -> Iterator[Table]:
    for pair in sorted(trait for trait in blames if isinstance(trait, PairTrait)):
        reason = _reason(blames[pair])
        yield {"first": pair.first, "second": pair.second, **_LINKS[pair.link], "merge": False, "reason": reason}


def _reason(refusals: list[str]) -> str:
    [(why, _)] = Counter(refusals).most_common(1)
    words = " ".join("".join(filter(str.isprintable, word)) for word in why.split())[:_LONGEST_REASON]
    return f"the compiler refused {counted(len(refusals), 'such group')}: {words}"


def _allowed_pairs(evidence: Evidence, blames: Iterable[Trait]) -> Iterator[Table]:
    """By families; but by ops where refusals tell those apart, or for a library's op with few partners."""
    built: dict[PairTrait, set[PairTrait]] = {}
    by_ops = set[PairTrait]()
    for pairing in evidence.pairings:
        exact = exact_pair(pairing)
        built.setdefault(exact.general, set()).add(exact)
        if any(sort.is_library for sort in pairing[1:]):
            by_ops.add(exact.general)
    by_ops = {general for general in by_ops if len(built[general]) < ENOUGH_OPS}
    picky = [pair for pair in blames if isinstance(pair, PairTrait) and (pair.first, pair.second) != pair.families]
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
