"""Builds and times Inductor's Triton kernels. Workers compile side by side, and take turns on the GPU.

This module has never been run: no GPU has been at hand.
"""

import getpass
import random
import tempfile
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from dataclasses import replace
from importlib import import_module
from pathlib import Path
from statistics import median
from typing import Any

import torch
from filelock import FileLock
from torch._inductor.codecache import PyCodeCache

from fusecost.compilers.inductor import Triton

CALLS_PER_REPLAY = 12  # back to back in one CUDA graph, which hides the launch from Python
REPLAYS = 7


def describe() -> dict[str, Any]:
    gpu = torch.cuda.get_device_properties(torch.cuda.current_device())
    cores = gpu.multi_processor_count
    threads = cores * gpu.max_threads_per_multi_processor
    device = replace(Triton.device, cores=cores, threads=threads, cache_bytes=(gpu.L2_cache_size,))
    return {
        "compiler": f"Inductor, torch {torch.__version__}, Triton {import_module('triton').__version__}",
        "device": torch.cuda.get_device_name(),
        "device_spec": device.to_json(),
    }


def exclusive() -> AbstractContextManager[object]:
    """Held for all use of the GPU, since a kernel's first call autotunes by timing."""
    gpu = torch.cuda.get_device_properties(torch.cuda.current_device()).uuid
    return FileLock(Path(tempfile.gettempdir()) / f"fusecost-{getpass.getuser()}-{gpu}.lock")


def build(sources: Sequence[str]) -> list[Callable[[list[torch.Tensor]], object]]:
    return [PyCodeCache.load(source).call for source in sources]


def race(runs: Sequence[Callable[[], object]]) -> list[float]:
    """Microseconds per run: the median over shuffled replays."""
    graphs = [torch.cuda.CUDAGraph() for _ in runs]
    for graph, run in zip(graphs, runs):
        with torch.cuda.graph(graph):
            for _ in range(CALLS_PER_REPLAY):
                run()
    times: list[list[float]] = [[] for _ in runs]
    for _ in range(REPLAYS):
        for index in random.sample(range(len(runs)), len(runs)):
            start, end = torch.cuda.Event(enable_timing=True), torch.cuda.Event(enable_timing=True)
            graphs[index].replay()
            start.record()
            graphs[index].replay()
            end.record()
            end.synchronize()
            times[index].append(start.elapsed_time(end) * 1000 / CALLS_PER_REPLAY)
    return list(map(median, times))
