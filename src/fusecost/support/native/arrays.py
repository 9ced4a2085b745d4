"""Python's numbers as the arrays that the core takes, and what it does with many at once."""

import struct
from collections.abc import Iterable, Sequence
from functools import reduce
from operator import iadd
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

from fusecost.support.json_text import json_bytes
from fusecost.support.native.core import CORE

Integers = NDArray[np.int64]
Item = TypeVar("Item")

_LARGEST = 2**62
_MOST_SPELLED = 25  # bytes of a number, with a space


def as_array(numbers: Sequence[int]) -> Integers:
    array = np.empty(len(numbers), np.int64)
    try:
        struct.Struct(f"{len(numbers)}q").pack_into(array.data, 0, *numbers)  # twice as fast as NumPy's own ways
    except struct.error:
        array[:] = [max(-_LARGEST, min(number, _LARGEST)) for number in numbers]
    return array


def as_doubles(numbers: Sequence[float]) -> NDArray[np.float64]:
    array = np.empty(len(numbers))
    struct.Struct(f"{len(numbers)}d").pack_into(array.data, 0, *numbers)
    return array


def concatenated(lists: Iterable[Iterable[Item]]) -> list[Item]:
    """Twice as fast as `chain`."""
    return reduce(iadd, lists, [])


def flattened(lists: Sequence[Sequence[int]]) -> tuple[Integers, Integers]:
    """Their sizes, and all their items."""
    return as_array([*map(len, lists)]), as_array(concatenated(lists))


def exact_sums(values: NDArray[np.float64], indices: Integers, starts: Integers, stops: Integers) -> list[float]:
    """For each stretch of the indices, what `fsum` gives for those values."""
    sums = np.empty(len(starts))
    CORE.exact_sums(values, indices, starts, stops, sums)
    return sums.tolist()


def spelled(numbers: Sequence[float]) -> list[bytes]:
    """As `json_bytes` gives each, several times faster."""
    text, length = np.empty(_MOST_SPELLED * len(numbers), np.uint8), np.empty(1, np.int64)
    CORE.spell_numbers(as_doubles(numbers), text, length)
    return text[: length[0]].tobytes().split() or list(map(json_bytes, numbers))
