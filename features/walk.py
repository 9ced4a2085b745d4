"""Picks a loop's innermost axis, and tells how each access moves along it."""

from collections import Counter
from enum import StrEnum, auto
from functools import lru_cache
from itertools import pairwise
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
    jumps: dict[Axes, tuple[int, int]]  # how far each access jumps between stretches, and how long a stretch is


@lru_cache(maxsize=1 << 14)
def walk(addresses: frozenset[Axes], dividers: frozenset[Axes], size: int, version: int) -> Walk:
    """`dividers` are a reduction's rows and the masks: they keep loops from merging, but have no say in their order."""
    votes = Counter(span for axes in addresses if (span := unit_span(axes)))
    suits_all = [span for span in votes if all(along(axes, span)[0] in (0, 1) for axes in addresses)]
    span = min(suits_all or votes or [1], key=lambda span: (-votes[span], span))
    tiled = not suits_all and len(votes) > 1
    if version > 1:
        tiled &= len(votes) == 2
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
    if version == 1:
        return Walk(span, inner, len(bounds), tiled, patterns, strides, {})
    loops = _in_memory_order(addresses, dividers, sorted(bounds | {1, size}), span, inner)
    inner, jumps = loops[0][1], {}
    for axes in addresses:
        steps = [step for start, _ in loops if (step := along(axes, start)[0]) > 0]
        is_run = strides[axes] == 1 and len(steps) > 1 and steps[1] != inner
        jumps[axes] = (steps[1], inner) if is_run else (strides[axes] if strides[axes] > 1 else 0, 1)
    return Walk(span, inner, len(loops), tiled, patterns, strides, jumps)


def _in_memory_order(
    addresses: frozenset[Axes], dividers: frozenset[Axes], bounds: list[int], span: int, inner: int
) -> list[tuple[int, int]]:
    """The loops as (span, length), innermost first. Those that every access walks as one are merged, in any order."""
    waiting = [(start, end // start) for start, end in pairwise(bounds) if not span <= start < span * inner]
    waiting.sort(key=lambda loop: (sum([abs(along(axes, loop[0])[0]) for axes in addresses]), loop))
    loops = [(span, inner)]
    for start, length in waiting:
        for at, (first, so_far) in enumerate(loops):
            if all([along(axes, start)[0] == so_far * along(axes, first)[0] for axes in addresses]) and all(
                [_can_merge(along(axes, start)[0], along(axes, first)[0]) for axes in dividers]
            ):
                loops[at] = first, so_far * length
                break
        else:
            loops.append((start, length))
    return loops


def _can_merge(outer: int, inner: int) -> bool:
    """By a divider's strides: two folded axes merge, as do two of rows. Two that a mask tests have equal strides."""
    return outer == inner == 0 or (outer != inner and 0 not in (outer, inner))
