"""Which element of a tensor each iteration of a loop touches, and how such maps compose.

Loops and tensors are both counted in row-major order, so a reshape is the identity and needs no case of its own.
"""

from collections.abc import Iterable
from functools import lru_cache
from math import prod
from typing import NamedTuple

Axes = tuple[tuple[int, int], ...]  # (size, stride), innermost first

_MAX_STRIDE = 2**62
INDIRECT = -1  # the stride along an axis whose positions are looked up


class Access(NamedTuple):
    axes: Axes
    offset: int = 0
    copies: int = 1  # neighbouring elements touched by each iteration, as in an unrolled window
    masked: bool = False  # some iterations fall outside the tensor
    irregular: bool = False  # needs division and remainder; the strides hold only locally


def strided(outermost_first: Iterable[tuple[int, int]], offset: int = 0) -> Access:
    return Access(_coalesce(reversed(list(outermost_first))), offset)


@lru_cache(maxsize=4096)
def identity(size: int) -> Access:
    return strided([(size, 1)])


@lru_cache(maxsize=4096)
def laid_out(shape: tuple[int, ...], strides: tuple[int, ...]) -> Access:
    return strided(zip(shape, strides))


def _coalesce(axes: Iterable[tuple[int, int]]) -> Axes:
    """The shortest way to write these axes, so that equal maps compare equal."""
    result: list[tuple[int, int]] = []
    for size, stride in axes:
        if size <= 1:
            continue
        if result:
            inner_size, inner_stride = result[-1]
            if stride == (INDIRECT if inner_stride == INDIRECT else inner_size * inner_stride):
                result[-1] = (inner_size * size, inner_stride)
                continue
        result.append((size, stride))
    return tuple(result)


def _apply(axes: Axes, position: int) -> int:
    """Where a position lands. The outermost axis is unbounded, since a masked access runs past its end."""
    result = 0
    for size, stride in axes[:-1]:
        position, digit = divmod(position, size)
        result += digit * max(stride, 0)
    return result + position * max(axes[-1][1], 0) if axes else 0


@lru_cache(maxsize=1 << 16)
def compose(outer: Access, inner: Access) -> Access:
    """A loop reaches tensor T by `outer`, and T's elements come from U by `inner`: how the loop reaches U."""
    axes: list[tuple[int, int]] = []
    irregular = outer.irregular or inner.irregular
    last = len(inner.axes) - 1
    for size, stride in outer.axes:
        if stride <= 0 or last < 0:
            axes.append((size, stride if any(step for _, step in inner.axes) else 0))
            continue
        span = 1
        for depth, (inner_size, inner_stride) in enumerate(inner.axes):
            end = span * inner_size
            if stride < end or depth == last:
                step = INDIRECT if inner_stride == INDIRECT else _apply(inner.axes, stride)
                fits = depth == last or (size - 1) * stride < end
                if fits or end % stride or size % (end // stride):
                    irregular |= not fits and not outer.masked
                    axes.append((size, min(step, _MAX_STRIDE)))  # irregular strides can grow with every view
                    break
                axes.append((end // stride, step))  # the rest of the axis runs on into the next
                size, stride = size // (end // stride), end
            span = end
    return Access(
        _coalesce(axes),
        inner.offset + _apply(inner.axes, outer.offset),
        outer.copies * inner.copies,
        outer.masked or inner.masked,
        irregular,
    )


def along(axes: Axes, span: int) -> tuple[int, int]:
    """The stride when the loop's count goes up by `span`, and for how many such steps it holds."""
    start = 1
    for size, stride in axes:
        if span < start * size:
            return (stride * (span // start) if stride > 0 else stride), start * size // span
        start *= size
    return 0, 1


def unit_span(axes: Axes) -> int | None:
    """By how much the loop's count goes up when the access moves to the next element, if it ever does."""
    span = 1
    for size, stride in axes:
        if stride == 1:
            return span
        span *= size
    return None


@lru_cache(maxsize=1 << 14)
def distinct(access: Access) -> int:
    """How many elements it touches, at most."""
    return prod(size for size, stride in access.axes if stride) * access.copies


@lru_cache(maxsize=1 << 14)
def is_permutation(access: Access, size: int) -> bool:
    """Whether it touches each of `size` elements, and repeats one only by broadcasting it."""
    if access.offset or access.copies > 1 or access.masked or access.irregular:
        return False
    expected = 1
    for stride, count in sorted((stride, count) for count, stride in access.axes if stride):
        if stride != expected:
            return False
        expected *= count
    return expected == max(size, 1)


@lru_cache(maxsize=1 << 14)
def with_lines(access: Access, line: int) -> int:
    """The elements in the cache lines that it touches, where a line holds `line` of them."""
    run, gap, touched = 1, line, distinct(access)
    for stride, size in sorted((stride, size) for size, stride in access.axes if stride > 0):
        if stride > run:
            gap = min(stride, line)
            break
        run = stride * size
    return max(touched * gap // run, touched) if touched > run else touched
