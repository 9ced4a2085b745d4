"""Times kernels of XLA's CPU backend as a whole program feels them.

A program runs a kernel once, after others have had the nearest caches. So the kernels of a batch take shuffled turns,
with no warm call between. Only a kernel too short to time by itself is run many times in a row.
"""

import os
from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import islice
from math import ceil
from statistics import median
from typing import Any

import jax
import numpy as np
from jax.extend import xla
from jaxlib import _hlo
from numpy.typing import NDArray

from fusecost.compilers.xla import lowering
from fusecost.compilers.xla.switchboard import Array, Branch, Switchboard
from fusecost.compilers.xla.writing import KernelWriter
from fusecost.graph.dataflow import Group, dataflow_of
from fusecost.graph.dtypes import is_floating
from fusecost.graph.types import Graph
from fusecost.measure.turns import Method, Run, seconds_of, take_turns
from fusecost.model.targets.local import local_device
from fusecost.model.targets.timing import Progress, Rivals
from fusecost.support.errors import InputError
from fusecost.support.host import cpu_name, usable_cores
from fusecost.support.pinning import take_cores

VISITS = 3  # to a cohort, for some rounds each
KERNELS_PER_MODULE = 6
MODULES_AT_ONCE = 3  # whose arrays fill the nearest caches, but seldom the last
LEAST_ELEMENTS = 2**16  # that the ops of a call make; a smaller kernel is repeated up to this
MAX_REPEATS = 1024
LEAST_US = 0.005
MAX_INTEGER = 64  # of the inputs, which may be indices
_HOOK = "fusecost-timer"
_NUMPY_NAMES = {"float8": "float8_e4m3fn"}


def _typical(samples: list[float]) -> float:
    """The first call also loads the code. Of the others, the fastest third is free of the machine's hiccups."""
    later = sorted(samples[1:])
    return median(later[: ceil(len(later) / 3)])


METHOD = Method(least_rounds=5, most_rounds=5, slow_seconds=0.002, summary=_typical)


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
        machine = {"compiler": compiler, "device": cpu_name(), "threads": self._threads, "jax": jax.__version__}
        return machine | {"device_spec": local_device(self._threads).to_json()}

    def time(self, batch: Sequence[Rivals], progress: Progress) -> None:
        """Other tenants slow a machine for a second at a time. So each cohort runs again after the next are built."""
        branches, recent = _branches(batch, progress), deque[_Cohort]()
        while (waiting := dict(islice(branches, KERNELS_PER_MODULE * MODULES_AT_ONCE))) or recent:
            if waiting:
                recent.append(_Cohort(waiting, progress))
            for cohort in recent:
                cohort.visit()
            if recent[0].visits == VISITS:
                recent.popleft().report()


class _Cohort:
    """Kernels that take turns."""

    def __init__(self, branches: dict[int, Branch], progress: Progress) -> None:
        self._branches, self._progress = branches, progress
        self._runs, self.visits = dict[int, Run](), 0
        jobs, arrays = list(branches), dict[Array, jax.Array]()
        for start in range(0, len(jobs), KERNELS_PER_MODULE):
            chosen = {job: branches[job] for job in jobs[start : start + KERNELS_PER_MODULE]}
            self._runs |= _built(chosen, arrays, progress)

    def visit(self) -> None:
        self._progress.touching(list(self._runs))
        take_turns(list(self._runs.values()), METHOD)
        self.visits += 1

    def report(self) -> None:
        times = {job: run.time_us(METHOD) / self._branches[job].repeats for job, run in self._runs.items()}
        for job in [job for job, time_us in times.items() if time_us < LEAST_US]:
            self._progress.failed(job, "its time was lost in the noise of the call")
            del times[job]
        self._progress.timed(times, noises={job: run.noise(METHOD) for job, run in self._runs.items()})


def _branches(batch: Sequence[Rivals], progress: Progress) -> Iterator[tuple[int, Branch]]:
    for rivals in batch:
        for job, graph in rivals.items():
            try:
                yield job, _branch(graph, f"job{job}_")
            except InputError as error:
                progress.failed(job, str(error))


def _branch(graph: Graph, prefix: str) -> Branch:
    if graph.marks:  # any stored value gets a kernel of its own, as an output does
        graph = replace(graph, outputs=tuple(dict.fromkeys([*graph.outputs, *graph.marks])))
    nodes = dataflow_of(graph).nodes
    parts = lowering.parts(graph, Group(tuple(range(len(nodes))), frozenset(graph.outputs)))
    elements = sum(max(graph.tensors[name].numel for name in node.outputs + node.inputs[:1]) for node in nodes)
    return Branch(KernelWriter(graph, parts, prefix), min(ceil(LEAST_ELEMENTS / max(elements, 1)), MAX_REPEATS))


class _Module:
    def __init__(self, branches: list[Branch], arrays: dict[Array, jax.Array]) -> None:
        """Modules share their inputs, which are kept in `arrays`, as the kernels of a program do."""
        board = Switchboard(branches)
        arrays.update({array: _random_array(array) for array in board.arrays if array not in arrays})
        self._inputs = [arrays[array] for array in board.arrays]
        self._numbers = [jax.device_put(np.int32(number)) for number in range(len(branches) + 1)]
        self._run = _compiled(board, self._numbers[0], self._inputs)

    def seconds(self, branch: int) -> float:
        """The last branch runs nothing."""
        return seconds_of(lambda: self._run(self._numbers[branch], *self._inputs).block_until_ready())


def _built(branches: dict[int, Branch], arrays: dict[Array, jax.Array], progress: Progress) -> dict[int, Run]:
    progress.touching(list(branches))
    try:
        module = _Module(list(branches.values()), arrays)
    except (InputError, jax.errors.JaxRuntimeError) as error:
        if len(branches) > 1:
            alone = [_built({job: branch}, arrays, progress) for job, branch in branches.items()]
            return {job: run for runs in alone for job, run in runs.items()}
        progress.failed(next(iter(branches)), str(error))
        return {}
    idle = partial(module.seconds, -1)
    return {job: Run(partial(module.seconds, number), idle) for number, job in enumerate(branches)}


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


def _compiled(board: Switchboard, branch: jax.Array, inputs: list[jax.Array]) -> Any:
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

    lowered = jax.jit(lambda *arrays: arrays[0], keep_unused=True).lower(branch, *inputs)
    xla.register_hlo_module_transformation(swap, name=_HOOK, platforms="cpu")
    try:
        compiled = lowered.compile()
    finally:
        xla.clear_hlo_module_transformation(_HOOK, platforms="cpu")
    if failures:
        raise InputError(f"XLA does not take the kernel: {failures[0]}")
    return compiled
