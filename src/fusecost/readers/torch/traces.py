"""Reads the kernels of a PyTorch profiler trace, and tells Inductor's among any GPU profiler's."""

import re
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from fusecost.readers.timings.dropped import NO_TIME
from fusecost.readers.timings.launches import Launch, Profile
from fusecost.support.errors import InputError

_GENERATED = re.compile(r"triton_(poi|red|per|tem|for|spl)_")


def codegen_of(kernels: Iterable[str]) -> str | None:
    return "triton" if any(map(_GENERATED.match, kernels)) else None


def read_trace(path: Path, document: Any) -> Profile:
    """Its times are microseconds, whatever its `displayTimeUnit`."""
    events = document.get("traceEvents") if isinstance(document, dict) else document
    if not isinstance(events, list):
        raise InputError(f"{path} is not a data set, nor a trace with 'traceEvents'; a graph goes after --graph")
    devices = document.get("deviceProperties") if isinstance(document, dict) else None
    device = devices[0].get("name") if isinstance(devices, list) and devices and isinstance(devices[0], dict) else ""
    profile = Profile(path, str(device or ""))
    for number, event in enumerate(events, start=1):
        category = str(event.get("cat")).lower() if isinstance(event, dict) and event.get("ph") == "X" else ""
        if category in ("gpu_memcpy", "gpu_memset"):
            profile.drop((path, number), "it is a copy or a fill of memory, not a kernel")
        elif category == "kernel":
            if type(time_us := event.get("dur")) in (int, float) and time_us > 0:
                time_us = float(min(time_us, sys.float_info.max))  # JSON's whole numbers have no limit
                profile.add(Launch((path, number), str(event.get("name")), time_us))
            else:
                profile.drop((path, number), NO_TIME)
    if not profile.launches and not profile.dropped.lines:
        raise InputError(f"{path} has no kernel events; profile with the CUDA activity on")
    return profile
