"""Times kernels of XLA's CPU backend as a whole program feels them.

A program runs a kernel once, after others have had the nearest caches. So the kernels of a batch take shuffled turns,
with no warm call between. Only a kernel too short to time by itself is run many times in a row.
"""

import os
import random
from collections.abc import Sequence
from functools import cache
from math import ceil
from statistics import median
from time import perf_counter
from typing import Any

import jax
import numpy as np
from jax.extend import xla
from jaxlib import _hlo

from fusecost.compilers.xla import lowering
from fusecost.compilers.xla.writing import Runnable, runnable
from fusecost.graph.dataflow import Group, dataflow_of
from fusecost.graph.dtypes import is_floating
from fusecost.graph.types import Graph, Tensor
from fusecost.support.errors import InputError
from fusecost.targets.timing import Comparison, Progress

ROUNDS = 7
SLOW_ROUNDS, SLOW_US = 3, 2000  # a kernel that takes longer than this gets fewer
LEAST_ELEMENTS = 2**15  # in the tensors of a call; a smaller kernel is repeated up to this
MAX_REPEATS = 256
LEAST_US = 0.02
MAX_INTEGER = 64  # of the inputs, which may be indices
_HOOK = "fusecost-timer"
_NUMPY_NAMES = {"float8": "float8_e4m3fn"}


class _Kernel:
    def __init__(self, graph: Graph, inputs: "_Inputs") -> None:
        elements = sum(graph.tensors[name].numel for node in dataflow_of(graph).nodes for name in node.outputs)
        self._repeats = min(ceil(LEAST_ELEMENTS / max(elements, 1)), MAX_REPEATS)
        whole = Group(tuple(range(len(dataflow_of(graph).nodes))), frozenset(graph.outputs))
        module = runnable(graph, lowering.parts(graph, whole), self._repeats)
        self._inputs = [inputs.array(tensor, place) for place, tensor in enumerate(module.inputs)]
        self.outputs = [jax.device_put(_random_values(tensor)) for tensor in module.outputs]
        self._run = _compiled(module)
        self._idle = _idle(len(self._inputs), len(self.outputs))
        self.samples: list[float] = []

    def sample(self) -> None:
        """What a call costs by itself is taken off. The first idle call brings Python's own code back into the caches."""
        self._idle.time_us()
        idle_us = self._idle.time_us()
        start = perf_counter()
        self.outputs = jax.block_until_ready(self._run(*self._inputs, *self.outputs))
        self.samples.append(((perf_counter() - start) * 1e6 - idle_us) / self._repeats)

    @property
    def time_us(self) -> float:
        """The first call also pays for faults. Of the others, the faster half is free of the machine's hiccups."""
        later = sorted(self.samples[1:])
        return max(median(later[: ceil(len(later) / 2)]), LEAST_US)


class _Idle:
    """A call with as many arguments, and no kernel."""

    def __init__(self, inputs: int, outputs: int) -> None:
        self._inputs = [jax.device_put(np.zeros(16, np.float32)) for _ in range(inputs)]
        self._outputs = [jax.device_put(np.zeros(16, np.float32)) for _ in range(outputs)]
        self._run = _stand_in(inputs, outputs).lower(*self._inputs, *self._outputs).compile()

    def time_us(self) -> float:
        start = perf_counter()
        self._outputs = jax.block_until_ready(self._run(*self._inputs, *self._outputs))
        return (perf_counter() - start) * 1e6


_idle = cache(_Idle)


class _Inputs:
    """Kernels share their inputs, as those of a program do."""

    def __init__(self) -> None:
        self._arrays: dict[tuple[Tensor, int], jax.Array] = {}

    def array(self, tensor: Tensor, place: int) -> jax.Array:
        if (tensor, place) not in self._arrays:
            self._arrays[tensor, place] = jax.device_put(_random_values(tensor, place))
        return self._arrays[tensor, place]


def _dtype(tensor: Tensor) -> Any:
    return jax.numpy.dtype(_NUMPY_NAMES.get(tensor.dtype, tensor.dtype))


def _random_values(tensor: Tensor, seed: int = 0) -> Any:
    period = np.random.default_rng(seed).uniform(0.5, 1.5, min(tensor.numel, 2**14 + 1))
    if tensor.dtype == "bool":
        period = period > 1
    elif not is_floating(tensor.dtype):
        period = (period - 0.5) * MAX_INTEGER
    return np.resize(period.astype(_dtype(tensor)), tensor.shape)


def _stand_in(inputs: int, outputs: int) -> Any:
    """A function with a module's signature. It is a new one each time, so that JAX compiles it again."""
    return jax.jit(lambda *arrays: arrays[inputs:], donate_argnums=range(inputs, inputs + outputs), keep_unused=True)


def _compiled(module: Runnable) -> Any:
    """JAX cannot be given fusions, so it compiles a stand-in, and the hook swaps ours in after XLA's own passes."""
    failures: list[Exception] = []

    def swap(proto: bytes) -> bytes | None:
        header = _hlo.HloModule.from_serialized_hlo_module_proto(proto).to_string().partition("\n")[0]
        try:
            return bytes(_hlo.hlo_module_from_text(f"{header}\n{module.computations}").as_serialized_hlo_module_proto())
        except Exception as error:  # whatever the parser raises
            failures.append(error)
            return None

    arguments = [jax.ShapeDtypeStruct(tensor.shape, _dtype(tensor)) for tensor in module.inputs + module.outputs]
    lowered = _stand_in(len(module.inputs), len(module.outputs)).lower(*arguments)
    xla.register_hlo_module_transformation(swap, name=_HOOK, platforms="cpu")
    try:
        compiled = lowered.compile()
    finally:
        xla.clear_hlo_module_transformation(_HOOK, platforms="cpu")
    if failures:
        raise InputError(f"XLA does not take the kernel: {failures[0]}")
    return compiled
