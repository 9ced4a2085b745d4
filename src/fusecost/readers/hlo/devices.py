"""What a module shows of the device that it was compiled for. XLA does not name it."""

import re
from math import prod

from fusecost.readers.graph_json import MAX_THREADS
from fusecost.readers.hlo.text import Module

CPU, GPU, TPU = "xla", "cuda", "tpu"  # as a graph's `compiled_for` has them

_GPU_MARKS = (
    "kInput __cublas __cudnn __triton __gpu$ __cub$ cusolver hipsolver cu_threefry mosaic_gpu "
    "operation_queue_id fusion_backend_config collective_backend_config fingerprint_before_lhs"
)
_GPU_FUSION_NAME = re.compile(r"(?:loop|input)_\w*fusion\b")
_PARTITIONS = re.compile(r'outer_dimension_partitions[\\"\s]*+[:=]\s*+[\[{]([\d\\",\s]{0,200}+)')


def is_optimised(module: Module) -> bool:
    is_scheduled = re.search(r"is_scheduled\s*=\s*true", module.attributes)
    return bool(is_scheduled) or any(each.opcode == "fusion" for each in module.instructions())


def device_of(module: Module) -> str:
    """The CPU, unless there is a sign of another."""
    attributes = _all_attributes(module)
    if "tpu_custom_call" in attributes or ":T(" in "".join({each.shape for each in module.instructions()}):
        return TPU
    names = (each.name for each in module.instructions() if each.opcode == "fusion")
    is_marked = any([mark in attributes for mark in _GPU_MARKS.split()])
    return GPU if is_marked or any(map(_GPU_FUSION_NAME.match, names)) else CPU


def threads_of(module: Module) -> int:
    """The most parts that any kernel is shared out in."""
    counts = [prod(map(int, re.findall(r"\d+", listed))) for listed in _PARTITIONS.findall(_all_attributes(module))]
    return min(max([1, *counts]), MAX_THREADS)


def _all_attributes(module: Module) -> str:
    return "\n".join({module.attributes, *[each.attributes for each in module.instructions()]})
