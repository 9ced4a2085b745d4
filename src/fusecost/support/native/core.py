"""Calls the compiled core, through the types of boundary.hpp. Other threads run meanwhile."""

import ctypes
from collections.abc import Callable
from functools import partial
from threading import Lock
from typing import Any, ClassVar, Self
from weakref import finalize

import numpy as np

from fusecost.support.native.build import build


class CoreError(RuntimeError):
    """The core refused its arguments. That is our fault, not the user's."""


class Span(ctypes.Structure):
    """An array with its length. Each subclass takes NumPy arrays of one dtype."""

    _fields_ = (("data", ctypes.c_void_p), ("size", ctypes.c_int64))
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


def _span(name: str, dtype: type) -> type[Span]:
    return type(name, (Span,), {"dtype": np.dtype(dtype), "is_output": name.endswith("Out")})


class Handle:
    """An object in the core, which lives as long as this does. `create` takes the arguments, and then a HandleOut."""

    def __init__(self, create: Callable[..., None], *arguments: Any) -> None:
        self._address = ctypes.c_void_p()
        create(*arguments, ctypes.byref(self._address))
        finalize(self, CORE.delete_handle, self._address).atexit = False

    @classmethod
    def from_param(cls, handle: Any) -> ctypes.c_void_p:
        if type(handle) is not cls:
            raise TypeError("expected a handle")
        return handle._address


class HoldsHandles:
    """A base for what keeps handles as cached properties. They mean nothing in another process, which makes its own."""

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if not isinstance(value, Handle)}


_ITEMS = {"Ints": np.int64, "Doubles": np.float64, "Floats": np.float32, "Bytes": np.uint8}
_TYPES: dict[str, Any] = {
    "Int": ctypes.c_int64,
    "double": ctypes.c_double,
    "Handle": Handle,
    "HandleOut": ctypes.POINTER(ctypes.c_void_p),
    "Address": ctypes.c_void_p,
    **{name + way: _span(name + way, dtype) for name, dtype in _ITEMS.items() for way in ("", "Out")},
}


class _Export(ctypes.Structure):
    _fields_ = (("function", ctypes.c_void_p), ("parameters", ctypes.c_char_p))


class _Core:
    """Has each function that an api.cpp exports, from its first use on."""

    _loading = Lock()
    _library: ctypes.CDLL | None = None

    def __getattr__(self, name: str) -> Callable[..., None]:
        with self._loading:  # an installed package has it built; a checkout builds after an edit
            library = self._library = self._library or ctypes.CDLL(str(build()))
        if not hasattr(library, f"fusecost_{name}"):
            raise AttributeError(f"the core exports no {name!r}")
        export = _Export.in_dll(library, f"fusecost_{name}")
        types = [_TYPES[parameter.split()[0]] for parameter in export.parameters.decode().split(",")]
        function = ctypes.CFUNCTYPE(ctypes.c_char_p, *types)(export.function)
        function.errcheck = partial(_raise_for, name)
        setattr(self, name, function)
        return function


def _raise_for(name: str, problem: bytes | None, *_: object) -> Any:
    if problem == b"out of memory":
        raise MemoryError
    if problem:
        raise CoreError(f"{name}: {problem.decode()}")


CORE = _Core()
