"""Times kernels of XLA's CPU backend as a whole program feels them.

A program runs a kernel once, after others have had the nearest caches. So the kernels of a batch take shuffled turns,
with no warm call between. Only a kernel too short to time by itself is run many times in a row.
"""

import os
import random
from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import islice
from math import ceil
from statistics import median
from time import perf_counter
from typing import Any

import jax
import numpy as np
from jax.extend import xla
from jaxlib import _hlo
from numpy.typing import NDArray

from fusecost.compilers.xla import lowering
from fusecost.compilers.xla.switchboard import Array, Line, Switchboard
from fusecost.compilers.xla.writing import KernelWriter
from fusecost.graph.dataflow import Group, dataflow_of
from fusecost.graph.dtypes import is_floating
from fusecost.graph.types import Graph
from fusecost.model.targets.timing import Progress, Rivals
from fusecost.support.errors import InputError
from fusecost.support.host import cpu_name, usable_cores
from fusecost.support.pinning import take_cores

RUNS, ROUNDS = 3, 5  # of a heat, and of each run
SLOW_US = 2000  # a kernel that takes longer is in only the last round of a run
KERNELS_PER_MODULE = 6
MODULES_AT_ONCE = 3  # whose arrays fill the nearest caches, but seldom the last
LEAST_ELEMENTS = 2**16  # that the ops of a call make; a smaller kernel is repeated up to this
MAX_REPEATS = 1024
LEAST_US = 0.005
MAX_INTEGER = 64  # of the inputs, which may be indices
_HOOK = "fusecost-timer"
_NUMPY_NAMES = {"float8": "float8_e4m3fn"}


class XlaTimer:
    def __init__(self, threads: int) -> None:
        """XLA must not have started yet."""
        if threads > usable_cores():
            raise InputError(f"there are only {usable_cores()} cores for {threads} threads")
        take_cores(threads)
        os.environ["PJRT_NPROC"] = str(threads)  # the size of its pool
        jax.config.update("jax_platforms", "cpu")
        jax.config.update("jax_enable_x64", True)
        jax.config.update("jax_cpu_enable_async_dispatch", False)
        jax.config.update("jax_enable_compilation_cache", False)  # which would know a module only by its stand-in
        self._threads = threads

    def machine(self) -> dict[str, Any]:
        flags = os.environ.get("XLA_FLAGS", "").split()
        compiler = " ".join([f"XLA CPU backend, jax {jax.__version__}", *flags])
        return {"compiler": compiler, "device": cpu_name(), "threads": self._threads, "jax": jax.__version__}

    def time(self, batch: Sequence[Rivals], progress: Progress) -> None:
        """Other tenants slow a machine for a second at a time. So each heat is run again after the next are built."""
        lines, recent = _lines(batch, progress), deque[_Heat]()
        while (waiting := dict(islice(lines, KERNELS_PER_MODULE * MODULES_AT_ONCE))) or recent:
            if waiting:
                recent.append(_Heat(waiting, progress))
            for heat in recent:
                heat.run()
            if recent[0].runs == RUNS:
                recent.popleft().report()


class _Heat:
    """Kernels that take turns."""

    def __init__(self, lines: dict[int, Line], progress: Progress) -> None:
        self._kernels, self._progress, self.runs = dict[int, _Kernel](), progress, 0
        jobs, arrays = list(lines), dict[Array, jax.Array]()
        for start in range(0, len(jobs), KERNELS_PER_MODULE):
            chosen = {job: lines[job] for job in jobs[start : start + KERNELS_PER_MODULE]}
            self._kernels |= _built(chosen, arrays, progress)

    def run(self) -> None:
        self._progress.touching(list(self._kernels))
        for rounds_left in reversed(range(ROUNDS)):
            for kernel in random.sample(list(self._kernels.values()), len(self._kernels)):
                if not (rounds_left and kernel.is_slow):
                    kernel.sample()
        self.runs += 1

    def report(self) -> None:
        times = {job: kernel.time_us for job, kernel in self._kernels.items()}
        for job in [job for job, time_us in times.items() if time_us < LEAST_US]:
            self._progress.failed(job, "its time was lost in the noise of the call")
            del times[job]
        self._progress.timed(times)


def _lines(batch: Sequence[Rivals], progress: Progress) -> Iterator[tuple[int, Line]]:
    for rivals in batch:
        for job, graph in rivals.items():
            try:
                yield job, _line(graph, f"job{job}_")
            except InputError as error:
                progress.failed(job, str(error))


def _line(graph: Graph, prefix: str) -> Line:
    if graph.marks:  # any stored value gets a kernel of its own, as an output does
        graph = replace(graph, outputs=tuple(dict.fromkeys([*graph.outputs, *graph.marks])))
    nodes = dataflow_of(graph).nodes
    parts = lowering.parts(graph, Group(tuple(range(len(nodes))), frozenset(graph.outputs)))
    elements = sum(max(graph.tensors[name].numel for name in node.outputs + node.inputs[:1]) for node in nodes)
    return Line(KernelWriter(graph, parts, prefix), min(ceil(LEAST_ELEMENTS / max(elements, 1)), MAX_REPEATS))


class _Module:
    def __init__(self, lines: list[Line], arrays: dict[Array, jax.Array]) -> None:
        """Modules share their inputs, which are kept in `arrays`, as the kernels of a program do."""
        board = Switchboard(lines)
        arrays.update({array: _random_array(array) for array in board.arrays if array not in arrays})
        self._inputs = [arrays[array] for array in board.arrays]
        self._numbers = [jax.device_put(np.int32(number)) for number in range(len(lines) + 1)]
        self._run = _compiled(board, self._numbers[0], self._inputs)

    def call_us(self, line: int) -> float:
        start = perf_counter()
        self._run(self._numbers[line], *self._inputs).block_until_ready()
        return (perf_counter() - start) * 1e6


class _Kernel:
    def __init__(self, module: _Module, line: int, repeats: int) -> None:
        self._module, self._line, self._repeats = module, line, repeats
        self._calls: list[float] = []
        self._idle_calls: list[float] = []

    @property
    def is_slow(self) -> bool:
        return len(self._calls) > 1 and min(self._calls) > SLOW_US

    def sample(self) -> None:
        """The first idle call only brings JAX's own code back into the caches."""
        self._module.call_us(-1)
        self._idle_calls.append(self._module.call_us(-1))
        self._calls.append(self._module.call_us(self._line))

    @property
    def time_us(self) -> float:
        return (_typical(self._calls) - _typical(self._idle_calls)) / self._repeats


def _typical(times: list[float]) -> float:
    """The first call also loads the code. Of the others, the fastest third is free of the machine's hiccups."""
    later = sorted(times[1:])
    return median(later[: ceil(len(later) / 3)])


def _built(lines: dict[int, Line], arrays: dict[Array, jax.Array], progress: Progress) -> dict[int, _Kernel]:
    progress.touching(list(lines))
    try:
        module = _Module(list(lines.values()), arrays)
    except (InputError, jax.errors.JaxRuntimeError) as error:
        if len(lines) > 1:
            return {job: each for one in lines for job, each in _built({one: lines[one]}, arrays, progress).items()}
        progress.failed(next(iter(lines)), str(error))
        return {}
    return {job: _Kernel(module, number, line.repeats) for number, (job, line) in enumerate(lines.items())}


def _random_array(array: Array) -> jax.Array:
    (tensor, _), seed = array
    period: NDArray[Any] = np.random.default_rng(seed).uniform(0.5, 1.5, min(tensor.numel, 2**14 + 1))
    if tensor.dtype == "bool":
        period = period > 1
    elif not is_floating(tensor.dtype):
        period = (period - 0.5) * MAX_INTEGER
    dtype = jax.numpy.dtype(_NUMPY_NAMES.get(tensor.dtype, tensor.dtype))
    placed: jax.Array = jax.device_put(np.resize(period.astype(dtype), tensor.shape), may_alias=False)
    return placed


def _compiled(board: Switchboard, line: jax.Array, inputs: list[jax.Array]) -> Any:
    """JAX cannot be given fusions, so it compiles a stand-in, and the hook swaps ours in after XLA's own passes."""
    failures: list[Exception] = []

    def swap(proto: bytes) -> bytes | None:
        header = _hlo.HloModule.from_serialized_hlo_module_proto(proto).to_string().partition("\n")[0]
        try:
            return bytes(
                _hlo.hlo_module_from_text(f"{header}\n{board.computations()}").as_serialized_hlo_module_proto()
            )
        except Exception as error:  # whatever the parser raises
            failures.append(error)
            return None

    lowered = jax.jit(lambda *arrays: arrays[0], keep_unused=True).lower(line, *inputs)
    xla.register_hlo_module_transformation(swap, name=_HOOK, platforms="cpu")
    try:
        compiled = lowered.compile()
    finally:
        xla.clear_hlo_module_transformation(_HOOK, platforms="cpu")
    if failures:
        raise InputError(f"XLA does not take the kernel: {failures[0]}")
    return compiled
