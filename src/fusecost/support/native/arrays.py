"""Python's integers as the arrays that the core takes."""

import struct
from collections.abc import Sequence
from itertools import chain

import numpy as np
from numpy.typing import NDArray

Integers = NDArray[np.int64]

_LARGEST = 2**62


def as_array(numbers: Sequence[int]) -> Integers:
    array = np.empty(len(numbers), np.int64)
    try:
        struct.Struct(f"{len(numbers)}q").pack_into(array.data, 0, *numbers)  # twice as fast as NumPy's own ways
    except struct.error:
        array[:] = [max(-_LARGEST, min(number, _LARGEST)) for number in numbers]
    return array


def flattened(lists: Sequence[Sequence[int]]) -> tuple[Integers, Integers]:
    """Their sizes, and all their items."""
    return as_array([*map(len, lists)]), as_array([*chain.from_iterable(lists)])
