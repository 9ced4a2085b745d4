"""The machine that this process runs on."""

import os
import platform
import re
import subprocess
import sys
from contextlib import suppress
from functools import cache
from heapq import nlargest
from math import ceil
from pathlib import Path
from typing import NamedTuple

import psutil

from fusecost.support import quotas

_CORES = Path("/sys/devices/system/cpu")


class _Cache(NamedTuple):
    level: int
    size: int
    shared_by: str  # the cores, which tell it from others of its level


@cache
def cpu_name() -> str:
    if sys.platform == "win32":
        return platform.processor() or platform.machine()
    if sys.platform == "darwin":  # where `platform` has one name for all of Apple's processors
        with suppress(OSError, subprocess.CalledProcessError):
            return subprocess.check_output(["/usr/sbin/sysctl", "-n", "machdep.cpu.brand_string"], text=True).strip()
    return _stated("model name") or platform.machine()


def cpu_identity() -> list[str]:
    """A virtual machine may give every generation of processor one name."""
    return [cpu_name(), *map(_stated, ("cpu family", "model", "stepping", "CPU part"))]


def usable_cores() -> int:
    """Those that this process may run on, as compilers count them. A container's quota may allow fewer at once."""
    return len(allowed_cores())


def cores_at_once() -> int:
    """How many of the usable cores it may keep busy."""
    return ceil(min(usable_cores(), quotas.cores()))


def free_bytes() -> int:
    """Of the memory that it may yet take."""
    return int(min(psutil.virtual_memory().available, quotas.free_bytes()))


def allowed_cores() -> list[int]:
    """By their numbers. macOS confines no process to some of its cores."""
    process = psutil.Process()
    return sorted(process.cpu_affinity() if hasattr(process, "cpu_affinity") else range(os.cpu_count() or 1))


@cache
def cache_bytes() -> tuple[int, ...]:
    """Beyond the first level, which is too small to hold any timed kernel's tensors. None if the system tells none."""
    return tuple(sorted(each.size for each in _caches_of(0)))


def joint_cache_bytes(threads: int) -> int:
    """The most that so many threads can hold in caches, each on a core of its own. Zero if the system tells none."""
    caches = {each for core in allowed_cores() for each in _caches_of(core)}
    total = 0
    for level in {each.level for each in caches}:
        total += sum(nlargest(threads, [each.size for each in caches if each.level == level]))
    return total


def _caches_of(core: int) -> list[_Cache]:
    caches = []
    for folder in (_CORES / f"cpu{core}" / "cache").glob("index*"):
        with suppress(OSError, ValueError):
            level = int((folder / "level").read_text())
            size = 1024 * int((folder / "size").read_text().strip().removesuffix("K"))
            if level > 1 and size:
                caches.append(_Cache(level, size, (folder / "shared_cpu_list").read_text()))
    return caches


def _stated(field: str) -> str:
    found = re.search(rf"^{field}\s*: (.*)", _cpuinfo(), re.MULTILINE)
    return found[1] if found else ""


@cache
def _cpuinfo() -> str:
    try:
        with open("/proc/cpuinfo") as file:
            return file.read(4096)  # the first core's
    except OSError:
        return ""
