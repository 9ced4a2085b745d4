"""Which element of a tensor each iteration of a loop touches, as core/program.hpp reads it."""

from collections.abc import Iterable
from itertools import chain

# Whether there is one; its rank, offset, copies and mask; and then each axis's size and stride, outermost first.
Access = tuple[int, ...]

ABSENT: Access = (False,)
INDIRECT = -1  # the stride along an axis whose positions are looked up
_COPIES, _FIRST_AXIS = 3, 5


def strided(axes: Iterable[tuple[int, int]], offset: int = 0, copies: int = 1, masked: bool = False) -> Access:
    """`copies` are neighbouring elements that each iteration touches; `masked`, that some fall outside the tensor."""
    numbers = tuple(chain.from_iterable(axes))
    return (True, len(numbers) // 2, offset, copies, masked, *numbers)


def identity(size: int, copies: int = 1) -> Access:
    return True, 1, 0, copies, False, size, 1


def copies_of(access: Access) -> int:
    return access[_COPIES]


def innermost_stride(access: Access) -> int:
    """Along the last axis that has more than one element; 0 if none has."""
    axes = zip(access[_FIRST_AXIS::2], access[_FIRST_AXIS + 1 :: 2])
    strides = [stride for size, stride in axes if size > 1]
    return strides[-1] if strides else 0
