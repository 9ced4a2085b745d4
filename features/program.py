"""A whole graph as steps in the compiled core. It is made once, so that a candidate costs only its own size."""

import ctypes
from array import array
from collections.abc import Sequence
from functools import cache
from typing import Any, get_args
from weakref import WeakKeyDictionary, finalize

import numpy as np
from numpy.typing import NDArray

from fusecost.features.codegen import INDUCTOR_CODEGENS, Codegen
from fusecost.features.encoding import Encoder, vocabulary
from fusecost.graph.dataflow import Group, Mark, dataflow_of
from fusecost.graph.types import Graph
from fusecost.native.core import Struct, call

_LARGEST = 2**62
_MARKS = {mark: number for number, mark in enumerate(get_args(Mark))}
_PLAIN = (-1, 0)  # a group that writes what is used outside it, and has no marks
_TAKE_THREE = ctypes.CFUNCTYPE(None, *[ctypes.c_int64] * 3)


@cache
def load_core() -> None:
    call("set_vocabulary", vocabulary().encode())


def _packed(numbers: list[int]) -> NDArray[np.int64]:
    try:
        return np.frombuffer(array("q", numbers), np.int64)
    except OverflowError:
        return np.array([max(-_LARGEST, min(number, _LARGEST)) for number in numbers], np.int64)


@cache
def _settings(codegen: Codegen) -> Struct:
    limits = codegen.max_inlined_ops, codegen.max_inlined_reads
    return Struct(codegen.is_gpu, *limits, codegen.lanes, codegen.version, codegen.name == "ascend")


class Program:
    def __init__(self, graph: Graph) -> None:
        load_core()
        encoder, self._handle = Encoder(graph), ctypes.c_void_p()
        self._ids, self.folds, numbers = encoder.ids, encoder.folds, _packed(encoder.numbers)
        call("new_program", numbers, len(numbers), len(dataflow_of(graph).nodes), ctypes.byref(self._handle))
        finalize(self, call, "delete_program", self._handle).atexit = False

    def structures(self, groups: Sequence[Group]) -> list[int]:
        """Keys that two groups of this graph share only if they are the same computation."""
        keys = np.empty(len(groups), np.uint64)
        call("structures", self._handle, self._encoded(groups), len(groups), keys)
        return keys.tolist()

    def fill_rows(self, groups: Sequence[Group], codegen: Codegen, rows: NDArray[np.float32]) -> None:
        call("featurize", self._handle, self._encoded(groups), len(groups), _settings(codegen), rows)

    def stored_values(self, group: Group, codegen: Codegen) -> list[tuple[int, int, str | None]]:
        """What the compiler is predicted to store of a group: each with its kernel, its node, and any name it has."""
        names, found = {number: name for name, number in self._ids.items()}, list[Any]()
        take = _TAKE_THREE(lambda kernel, node, tensor: found.append((kernel, node, names.get(tensor))))
        call("stored_values", self._handle, self._encoded([group]), _settings(codegen), take)
        return found

    def repeats(self, group: Group, codegen: Codegen) -> dict[int, float]:
        """By node, how many times it is evaluated per element once it is inlined."""
        counts = np.ones(len(group.nodes))
        if codegen.name in INDUCTOR_CODEGENS:
            call("repeats", self._handle, self._encoded([group]), _settings(codegen), counts)
        return dict(zip(group.nodes, counts.tolist()))

    def _encoded(self, groups: Sequence[Group]) -> NDArray[np.int64]:
        numbers: list[int] = []
        for nodes, writes, marks in groups:
            numbers.append(len(nodes))
            numbers += nodes
            if writes is None and not marks:
                numbers += _PLAIN
                continue
            numbers += (-1,) if writes is None else (len(writes), *map(self._ids.__getitem__, writes))
            numbers += (len(marks), *(number for name, mark in marks for number in (self._ids[name], _MARKS[mark])))
        return _packed(numbers)


_PROGRAMS: WeakKeyDictionary[Graph, Program] = WeakKeyDictionary()


def program_of(graph: Graph) -> Program:
    if (program := _PROGRAMS.get(graph)) is None:
        program = _PROGRAMS[graph] = Program(graph)
    return program
