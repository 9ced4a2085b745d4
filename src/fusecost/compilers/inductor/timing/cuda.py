"""Builds and times Inductor's Triton kernels. Workers compile side by side, and take turns on the GPU.

It has been run only against a mock of the device.
"""

import gc
import getpass
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from importlib import import_module
from itertools import pairwise
from pathlib import Path
from statistics import median
from typing import Any

import torch
from filelock import FileLock
from torch._inductor.codecache import PyCodeCache

from fusecost.compilers.inductor import Triton

# These are as for the shipped timings, which new ones must be comparable with.
CALLS_PER_REPLAY = range(3, 25)  # back to back in one CUDA graph, which hides the launch from Python
WARM_REPLAYS, TIMED_REPLAYS = 2, 7

REPLAY_US = 2000  # a slow kernel gets as few calls as fit in this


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


@contextmanager
def exclusive() -> Iterator[None]:
    """Held for all use of the GPU, since a kernel's first call autotunes by timing."""
    gpu = torch.cuda.get_device_properties(torch.cuda.current_device()).uuid
    with FileLock(Path(tempfile.gettempdir()) / f"fusecost-{getpass.getuser()}-{gpu}.lock"):
        try:
            yield
        finally:  # or each worker would keep as much memory as its largest turn took
            gc.collect()
            torch.cuda.empty_cache()


def build(sources: Sequence[str]) -> list[Callable[[list[torch.Tensor]], object]]:
    return [PyCodeCache.load(source).call for source in sources]


def times_us(runs: Sequence[Callable[[], object]]) -> list[tuple[float, float]]:
    """The median over replays of a CUDA graph, and no noise. They take no turns, since the GPU times its own queue."""
    return [(_replayed_us(run), 0) for run in runs]


def _replayed_us(run: Callable[[], object]) -> float:
    [rough_us] = _queued_us(run, 1)
    calls = min(max(int(REPLAY_US / max(rough_us, 1)), CALLS_PER_REPLAY[0]), CALLS_PER_REPLAY[-1])
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        for _ in range(calls):
            run()
    return median(_queued_us(graph.replay, WARM_REPLAYS + TIMED_REPLAYS)[WARM_REPLAYS:]) / calls


def _queued_us(work: Callable[[], object], times: int) -> list[float]:
    """Waits only at the end. After a wait the GPU is idle, and the next time would include the delay of a launch."""
    events = [torch.cuda.Event(enable_timing=True) for _ in range(times + 1)]
    events[0].record()
    for event in events[1:]:
        work()
        event.record()
    events[-1].synchronize()
    return [start.elapsed_time(end) * 1000 for start, end in pairwise(events)]
