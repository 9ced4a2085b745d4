"""What a compiler has built and refused, and which traits of the refused groups are to blame.

A trait is a fact about a group. A compiler is taken to refuse a group for one trait, so no built group has a culprit.
Of the other traits of the refused groups, the one that explains the most refusals is blamed first.
"""

from collections import Counter
from functools import cached_property, lru_cache
from itertools import product
from typing import NamedTuple

from fusecost.search.legality.makeup import COUNT, Makeup, Pairing

ANY = "*"
_ALWAYS_LIMITED = ("nodes", "inputs", "operands", "outputs", "branches")
_LIMITED_WITH_LIBRARY = (COUNT, "nodes", "outputs")


class PairTrait(NamedTuple):
    """Two nodes that lie so. Each is named by its family or by its op."""

    link: str  # "leads" by an edge or a path, "edge" or "beside"
    first: str
    second: str
    families: tuple[str, str]

    @property
    def general(self) -> "PairTrait":
        """The same of their families, by any link of that direction."""
        return PairTrait("beside" if self.link == "beside" else "leads", *self.families, self.families)


class Holding(NamedTuple):
    """An op, as it is spelled, that is fused at all."""

    spelling: str


class AtLeast(NamedTuple):
    """A measure of at least `amount`, in a group that holds this family."""

    family: str
    measure: str
    amount: int


Trait = PairTrait | Holding | AtLeast


@lru_cache(maxsize=65536)
def exact_pair(pairing: Pairing) -> PairTrait:
    link, *sorts = pairing
    first, second = sorted(sorts, key=lambda sort: (sort.family, sort.op)) if link == "beside" else sorts
    return PairTrait("beside" if link == "beside" else "leads", first.name, second.name, (first.family, second.family))


@lru_cache(maxsize=65536)
def _pairs(pairing: Pairing) -> frozenset[PairTrait]:
    exact = exact_pair(pairing)
    links = (exact.link, "edge") if pairing[0] == "edge" else (exact.link,)
    firsts, seconds = zip(exact.families, (exact.first, exact.second))
    return frozenset(
        PairTrait(link, first, second, exact.families) for link, first, second in product(links, firsts, seconds)
    )


class Traits:
    """Those of one group."""

    def __init__(self, makeup: Makeup) -> None:
        self.makeup = makeup

    @cached_property
    def facts(self) -> set[Trait]:
        held: set[Trait] = {Holding(sort.spelling) for sort in self.makeup.sorts}
        return held.union(*map(_pairs, self.makeup.pairings))

    @cached_property
    def amounts(self) -> dict[tuple[str, str], int]:
        """By family and measure."""
        counts = Counter[str]()
        for sort, count in self.makeup.sorts.items():
            counts[sort.family] += count
        measures = self.makeup.measures
        amounts = {(family, name): measures[name] for family in (ANY, *counts) for name in measures}
        return amounts | {(family, COUNT): count for family, count in counts.items()}

    def __contains__(self, trait: Trait) -> bool:
        if isinstance(trait, AtLeast):
            return self.amounts.get((trait.family, trait.measure), 0) >= trait.amount
        return trait in self.facts


class Evidence:
    def __init__(self) -> None:
        self.built: set[Trait] = set()
        self.pairings: set[Pairing] = set()  # that were built
        self.most: dict[tuple[str, str], int] = {}  # by family and measure
        self.refused: list[tuple[Traits, str]] = []
        self._libraries: set[str] = set()  # families that were built

    def add_built(self, makeup: Makeup) -> None:
        traits = Traits(makeup)
        self.built |= traits.facts
        self.pairings.update(makeup.pairings)
        self._libraries.update(sort.family for sort in makeup.sorts if sort.is_library)
        self.most.update({key: max(amount, self.most.get(key, 0)) for key, amount in traits.amounts.items()})

    def add_refused(self, makeup: Makeup, why: str) -> None:
        self.refused.append((Traits(makeup), why))

    def is_built(self, trait: Trait) -> bool:
        if isinstance(trait, AtLeast):
            return self.most.get((trait.family, trait.measure), 0) >= trait.amount
        return trait in self.built

    def limited(self) -> list[tuple[str, str]]:
        """The families and measures that rules hold to the most that was built, even if nothing more was refused."""
        keys = [(ANY, measure) for measure in _ALWAYS_LIMITED]
        return keys + list(product(sorted(self._libraries), _LIMITED_WITH_LIBRARY))

    def excesses(self, traits: Traits) -> set[AtLeast]:
        """The least steps past those limits that a group takes."""
        steps = (AtLeast(*key, self.most.get(key, 0) + 1) for key in self.limited())
        return {step for step in steps if step in traits}

    def blames(self) -> dict[Trait, list[str]]:
        """Each culprit, with the compiler's words for the refusals that it explains. Some may have none."""
        suspects = self._suspects()
        foreseen = {trait for trait in suspects if self._is_ruled_out(trait)}
        surprises = set(range(len(self.refused))).difference(*map(suspects.__getitem__, foreseen))
        blames: dict[Trait, list[str]] = {}
        # A refusal that the rules foresee anyway is no ground for narrowing them.
        while suspects := {
            trait: numbers
            for trait, numbers in suspects.items()
            if trait in foreseen or isinstance(trait, Holding) or not numbers.isdisjoint(surprises)
        }:
            culprit = min(suspects, key=lambda trait: (-len(suspects[trait]), _specificity(trait), trait))
            explained = suspects[culprit]
            blames[culprit] = [self.refused[number][1] for number in sorted(explained)]
            suspects = {trait: left for trait, numbers in suspects.items() if (left := numbers - explained)}
        return blames

    def _is_ruled_out(self, unbuilt: Trait) -> bool:
        """Whether rules refuse it without any blame. They list a library's partners op by op."""
        if isinstance(unbuilt, AtLeast):
            return (unbuilt.family, unbuilt.measure) in self.limited()
        if isinstance(unbuilt, Holding):
            return False
        return unbuilt == unbuilt.general or not self._libraries.isdisjoint(unbuilt.families)

    def _suspects(self) -> dict[Trait, set[int]]:
        """Each with the refusals that have it."""
        suspects: dict[Trait, set[int]] = {}
        excesses: dict[tuple[str, str], list[tuple[int, int]]] = {}
        for number, (traits, _) in enumerate(self.refused):
            for trait in traits.facts - self.built:
                suspects.setdefault(trait, set()).add(number)
            for key, amount in traits.amounts.items():
                if amount > self.most.get(key, amount):  # a family that was never built has other suspects
                    excesses.setdefault(key, []).append((amount, number))
        for (family, measure), found in excesses.items():
            for least in {amount for amount, _ in found}:
                suspects[AtLeast(family, measure, least)] = {number for amount, number in found if amount >= least}
        return suspects


def _specificity(trait: Trait) -> tuple[int, int]:
    """Among traits that explain as much, the plainest is the likeliest, and the highest limit rules out the least."""
    if isinstance(trait, PairTrait):
        details = (trait.link == "edge") + (trait.first != trait.families[0]) + (trait.second != trait.families[1])
        return (3, details) if details else (0, 0)
    if isinstance(trait, Holding):
        return 2, 0
    is_usual = trait.measure in _ALWAYS_LIMITED
    return (1 if trait.family == ANY else 4) + (0 if is_usual else 4), -trait.amount
