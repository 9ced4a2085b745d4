"""Calls the compiled core, through the types of boundary.hpp. Other threads run meanwhile."""

import ctypes
from collections.abc import Callable
from threading import Lock
from typing import Any, ClassVar, Self
from weakref import finalize

import numpy as np

from fusecost.support.native.build import build

Int, Double = ctypes.c_int64, ctypes.c_double
HandleOut = ctypes.POINTER(ctypes.c_void_p)

_loading = Lock()
_library: ctypes.CDLL | None = None


class CoreError(RuntimeError):
    """The core refused its arguments. That is our fault, not the user's."""


class Span(ctypes.Structure):
    """An array with its length. Each subclass takes NumPy arrays of one dtype."""

    _fields_ = (("data", ctypes.c_void_p), ("size", Int))
    dtype: ClassVar[np.dtype[Any]]
    is_output: ClassVar[bool] = False

    @classmethod
    def from_param(cls, array: Any) -> Self:
        if type(array) is not np.ndarray or array.dtype != cls.dtype:
            raise TypeError(f"expected an array of {cls.dtype}")
        if array.flags.carray and array.size:  # as nearly all are; this way to the address is three times as fast
            return cls(ctypes.addressof(ctypes.c_char.from_buffer(array)), array.size)  # type: ignore[arg-type]
        if not (array.flags.c_contiguous and array.flags.aligned):
            raise TypeError("expected a contiguous, aligned array")
        if cls.is_output and not array.flags.writeable:
            raise TypeError("expected an array that can be written")
        return cls(array.ctypes.data, array.size)


def _span(name: str, dtype: type, is_output: bool = False) -> type[Span]:
    return type(name, (Span,), {"dtype": np.dtype(dtype), "is_output": is_output})


Ints, IntsOut = _span("Ints", np.int64), _span("IntsOut", np.int64, is_output=True)
Doubles, DoublesOut = _span("Doubles", np.float64), _span("DoublesOut", np.float64, is_output=True)
Floats, FloatsOut = _span("Floats", np.float32), _span("FloatsOut", np.float32, is_output=True)
Bytes, BytesOut = _span("Bytes", np.uint8), _span("BytesOut", np.uint8, is_output=True)


class Function:
    """One that an api.cpp exports. A test compiles these declarations against those."""

    declared: ClassVar[dict[str, "Function"]] = {}

    def __init__(self, name: str, *parameters: Any) -> None:
        self.name, self.parameters = name, parameters
        self._bound: Callable[..., bytes | None] | None = None
        Function.declared[name] = self

    def __call__(self, *arguments: Any) -> None:
        problem = (self._bound or self._bind())(*arguments)
        if problem == b"out of memory":
            raise MemoryError
        if problem:
            raise CoreError(f"{self.name}: {problem.decode()}")

    def _bind(self) -> Callable[..., bytes | None]:
        function = _load()[self.name]
        function.argtypes, function.restype = self.parameters, ctypes.c_char_p
        self._bound = function
        return function


class Handle:
    """An object in the core, which lives as long as this does. `create` takes the arguments, and then a HandleOut."""

    def __init__(self, create: Function, *arguments: Any) -> None:
        self._address = ctypes.c_void_p()
        create(*arguments, ctypes.byref(self._address))
        finalize(self, _DELETE, self._address).atexit = False

    @classmethod
    def from_param(cls, handle: Any) -> ctypes.c_void_p:
        if type(handle) is not cls:
            raise TypeError("expected a handle")
        return handle._address


class HoldsHandles:
    """A base for what keeps handles as cached properties. They mean nothing in another process, which makes its own."""

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if not isinstance(value, Handle)}


_DELETE = Function("fusecost_delete", ctypes.c_void_p)


def _load() -> ctypes.CDLL:
    global _library
    with _loading:
        if _library is None:
            _library = ctypes.CDLL(str(build()))  # an installed package has it built; a checkout builds after an edit
        return _library
