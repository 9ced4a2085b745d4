"""Picks a loop's innermost axis, and tells how each access moves along it."""

from collections import Counter
from enum import StrEnum, auto
from functools import lru_cache
from typing import NamedTuple

from fusecost.features.access import INDIRECT, Axes, along, unit_span


class Pattern(StrEnum):
    CONTIGUOUS = auto()
    BROADCAST = auto()
    TRANSPOSED = auto()  # contiguous, but along another axis
    STRIDED = auto()
    GATHERED = auto()


class Walk(NamedTuple):
    span: int  # how far the loop's row-major count moves with each inner iteration
    inner: int  # inner iterations before some access has to jump
    rank: int  # loops left once those that every access walks alike are merged
    tiled: bool  # two axes each have contiguous accesses, so the loop transposes tiles
    patterns: dict[Axes, Pattern]
    strides: dict[Axes, int]


@lru_cache(maxsize=1 << 14)
def walk(addresses: frozenset[Axes], dividers: frozenset[Axes], size: int) -> Walk:
    """`dividers` are a reduction's rows and the masks: they keep loops from merging, but have no say in their order."""
    votes = Counter(span for axes in addresses if (span := unit_span(axes)))
    suits_all = [span for span in votes if all(along(axes, span)[0] in (0, 1) for axes in addresses)]
    span = min(suits_all or votes or [1], key=lambda span: (-votes[span], span))
    tiled = not suits_all and len(votes) > 1
    patterns, strides, inner, bounds = {}, {}, max(size // span, 1), set()
    for axes in addresses | dividers:
        stride, run = along(axes, span)
        strides[axes] = stride
        inner = min(inner, run) if axes else inner
        bound = 1
        for length, _ in axes:
            bound *= length
            bounds.add(bound)
        if stride in (0, 1):
            patterns[axes] = Pattern.CONTIGUOUS if stride else Pattern.BROADCAST
        elif stride == INDIRECT:
            patterns[axes] = Pattern.GATHERED
        else:
            patterns[axes] = Pattern.TRANSPOSED if tiled and unit_span(axes) else Pattern.STRIDED
    return Walk(span, inner, len(bounds), tiled, patterns, strides)
