"""Copies of what a user's function works on, so that it can be run many times and leave no trace."""

import copy
import gc
import inspect
import io
import logging
import sysconfig
import threading
from collections.abc import Iterator
from contextlib import suppress
from types import BuiltinMethodType, CellType, CodeType, FunctionType, ModuleType
from typing import Any, TypeVar

import torch

from fusecost.support.errors import InputError

Value = TypeVar("Value")

_LIBRARIES = tuple(sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib"))
_LOCKS = type(threading.Lock()), type(threading.RLock())
_OPS = torch._ops.OperatorBase, torch._ops.OpOverloadPacket, torch._library.custom_ops.CustomOpDef
_NOT_STATE = (ModuleType, type, CodeType, io.IOBase, logging.Logger, *_LOCKS, *_OPS)


class TensorCopies:
    """They share memory where the originals do, and lie in it as those do."""

    def __init__(self) -> None:
        self._storages: dict[tuple[int, int], tuple[torch.UntypedStorage, torch.UntypedStorage]] = {}

    def of(self, tensor: torch.Tensor) -> torch.Tensor:
        if tensor.layout is not torch.strided:
            return tensor.detach().clone().requires_grad_(tensor.requires_grad)
        original = tensor.untyped_storage()
        memory = original.data_ptr(), original.nbytes()
        if memory not in self._storages:
            self._storages[memory] = original, original.clone()
        _, storage = self._storages[memory]
        copied = torch.empty(0, dtype=tensor.dtype, device=tensor.device)
        copied.set_(storage, tensor.storage_offset(), tensor.shape, tensor.stride())
        return copied.requires_grad_(tensor.requires_grad)

    def restore(self) -> None:
        for original, storage in self._storages.values():
            storage.copy_(original)


def deep_copy(value: Value) -> Value:
    """As `copy.deepcopy`, but a user's function is copied too, with its closure and the globals that it names."""
    reached = list(reached_from(value))
    memo: dict[int, Any] = {id(each): each for each in reached if isinstance(each, _NOT_STATE)}
    memo |= {id(each): CellType() for each in reached if isinstance(each, CellType)}
    functions = [each for each in reached if _is_users(each)]
    memo |= {id(function): _blank_copy(function, memo) for function in functions}
    try:
        for each in reached:
            if isinstance(each, torch.Tensor) and not each.is_leaf:  # which refuses to be copied
                memo[id(each)] = each.detach().clone().requires_grad_()
        for each in filter(_is_bound, reached):
            memo[id(each)] = getattr(copy.deepcopy(each.__self__, memo), each.__name__)
        for function in functions:
            _fill(memo[id(function)], function, memo)
        return copy.deepcopy(value, memo)
    except (TypeError, RuntimeError, copy.Error) as error:
        raise InputError(f"the function is run on a copy of all that it holds, but that failed: {error}") from error


def reached_from(value: object) -> Iterator[Any]:
    """It, and all the state that it holds."""
    waiting, seen = [value], {id(value)}
    while waiting:
        yield (each := waiting.pop())
        for held in _held_by(each):
            if id(held) not in seen:
                seen.add(id(held))
                waiting.append(held)


def _held_by(value: Any) -> list[Any]:
    if _is_users(value):
        return [value.__closure__, value.__defaults__, value.__kwdefaults__, vars(value), *_globals_of(value).values()]
    return [] if isinstance(value, (*_NOT_STATE, FunctionType, torch.Tensor)) else gc.get_referents(value)


def _is_users(value: object) -> bool:
    """A library's decorator around the user's function counts. Dynamo knows a library's own by their identity."""
    return isinstance(value, FunctionType) and not (_is_in_a_library(value) and _is_in_a_library(inspect.unwrap(value)))


def _is_in_a_library(function: object) -> bool:
    return not isinstance(function, FunctionType) or function.__code__.co_filename.startswith(_LIBRARIES)


def _is_bound(value: object) -> bool:
    """As `history.append` is."""
    return isinstance(value, BuiltinMethodType) and not isinstance(value.__self__, (*_NOT_STATE, type(None)))


def _globals_of(function: FunctionType) -> dict[str, Any]:
    codes = [] if _is_in_a_library(function) else [function.__code__]
    for code in codes:  # grows as it goes
        codes += [constant for constant in code.co_consts if isinstance(constant, CodeType)]
    names = {name for code in codes for name in code.co_names}
    return {name: function.__globals__[name] for name in names & function.__globals__.keys()}


def _blank_copy(function: FunctionType, memo: dict[int, Any]) -> FunctionType:
    scope = function.__globals__
    if not _is_in_a_library(function):
        # Given a module's name, Dynamo would read and write that module's own globals.
        scope = memo.setdefault(id(scope), {name: each for name, each in scope.items() if name != "__name__"})
    cells = tuple(memo[id(cell)] for cell in function.__closure__ or ())
    return FunctionType(function.__code__.replace(), scope, function.__name__, closure=cells)


def _fill(blank: FunctionType, function: FunctionType, memo: dict[int, Any]) -> None:
    blank.__globals__.update(copy.deepcopy(_globals_of(function), memo))
    blank.__defaults__ = copy.deepcopy(function.__defaults__, memo)
    blank.__kwdefaults__ = copy.deepcopy(function.__kwdefaults__, memo)
    vars(blank).update(copy.deepcopy(vars(function), memo))
    for cell in function.__closure__ or ():
        with suppress(ValueError):  # it is empty
            memo[id(cell)].cell_contents = copy.deepcopy(cell.cell_contents, memo)
