"""Calls the compiled core. Other threads run meanwhile."""

import ctypes
from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fusecost.native.build import build


@cache
def _function(name: str, count: int) -> Callable[..., bytes | None]:
    function = getattr(_library(), name)
    function.argtypes, function.restype = [ctypes.c_void_p] * count, ctypes.c_char_p  # an Int is as wide as a pointer
    return function  # type: ignore[no-any-return]


@cache
def _library() -> ctypes.CDLL:
    return ctypes.CDLL(str(build()))  # an installed package has it built; a checkout builds it after each edit


def call(name: str, *arguments: Any) -> None:
    """An array must be contiguous, and of the type that api.cpp declares."""
    addresses = [each.__array_interface__["data"][0] if type(each) is np.ndarray else each for each in arguments]
    if problem := _function(name, len(arguments))(*addresses):
        raise MemoryError if problem == b"out of memory" else RuntimeError(problem.decode())


class Struct:
    """A C struct of 8-byte fields, which keeps alive the arrays that it points to."""

    def __init__(self, *fields: int | float | NDArray[Any] | None) -> None:
        self._fields = fields
        self._words = np.zeros(len(fields), np.uint64)
        for at, field in enumerate(fields):
            if isinstance(field, float):
                self._words.view(np.float64)[at] = field
            else:
                self._words[at] = field.ctypes.data if isinstance(field, np.ndarray) else field or 0
        self._as_parameter_ = ctypes.c_void_p(self._words.ctypes.data)

    def __reduce__(self) -> tuple[Any, ...]:
        return Struct, self._fields  # addresses mean nothing in another process
