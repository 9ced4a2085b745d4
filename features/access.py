"""Which element of a tensor each iteration of a loop touches, as access.hpp reads it."""

from collections.abc import Iterable
from itertools import chain

Access = tuple[int, ...]  # rank, offset, copies, masked, and then each axis's size and stride, outermost first

ABSENT: Access = (-1,)
INDIRECT = -1  # the stride along an axis whose positions are looked up


def strided(axes: Iterable[tuple[int, int]], offset: int = 0, copies: int = 1, masked: bool = False) -> Access:
    """`copies` are neighbouring elements that each iteration touches; `masked`, that some fall outside the tensor."""
    numbers = tuple(chain.from_iterable(axes))
    return (len(numbers) // 2, offset, copies, masked, *numbers)


def identity(size: int, copies: int = 1) -> Access:
    return 1, 0, copies, 0, size, 1
