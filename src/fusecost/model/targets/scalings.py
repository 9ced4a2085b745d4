"""How the prices of terms follow a CPU's rates, so that one model serves every CPU."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from fusecost.features import schema


class Scaling(NamedTuple):
    """The prices of these terms are multiplied by a weighted sum of a device's rates; or by 1, if it states none."""

    terms: tuple[str, ...]
    weights: Mapping[str, float]  # by rate
    is_shared: bool  # among threads, so that the prices are also divided by a row's `threads.parts`

    def to_json(self) -> dict[str, Any]:
        return {"terms": list(self.terms), "weights": dict(self.weights), "shared": self.is_shared}

    @classmethod
    def from_json(cls, document: dict[str, Any]) -> "Scaling":
        return cls(tuple(document["terms"]), document["weights"], document["shared"])


_FUNCTIONS = ("exp", "log", "trig", "tanh", "erf", "special")
_OUTER_CACHE_TIERS = ("2M", "8M")
_ONE_BY_ONE = ("scalar", "uniform", "strided", "gathered", "indexed", "irregular", "far", "aliased", "scan")
_PER_ROW = ("rows", "tail", "runs", "partial", "stalled", "iterations.outer")


def cpu_scalings(terms: Sequence[str] = schema.TERMS) -> tuple[Scaling, ...]:
    """Each term follows the rate of its own kind of work, and the speed of scalar code. A fit sets the weights."""
    by_rate: dict[str, list[str]] = {}
    for term in terms:
        by_rate.setdefault(_kind_of(term), []).append(term)
    return tuple(
        Scaling(tuple(its), {kind.partition(" ")[0]: 1.0, "scalar": 1.0}, its[0] not in schema.OVERHEAD_TERMS)
        for kind, its in by_rate.items()
    )


def _kind_of(term: str) -> str:
    """Its rate, and then what sets it apart from others of that rate."""
    words = term.split(".")
    if term in schema.OVERHEAD_TERMS:
        return "barrier" if words[0] == "threads" else "call"
    if term in schema.MEMORY_TERMS:
        tier = term.partition("beyond_")[2]
        return "cache" if tier in ("", "256K") else "outer_cache" if tier in _OUTER_CACHE_TIERS else "memory"
    if words[0] in ("library", "cube"):
        return "vector in libraries"
    if words[0] == "work" and words[1] in _FUNCTIONS:
        return "vector_function" if words[2] == "vector" else "scalar_function"
    if words[0] == "work" and words[1] == "divide":  # a divider's speed goes its own way from chip to chip
        return "vector in divisions" if words[2] == "vector" else "scalar in divisions"
    if term == "chain.vector":
        return "vector"
    if term in schema.LATENCY_TERMS or any(word in term for word in _ONE_BY_ONE):
        return "scalar"
    if any(word in term for word in _PER_ROW):
        return "scalar for each row"
    return "vector in moves" if words[0] in ("load", "store", "iterations") else "vector"
