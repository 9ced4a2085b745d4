"""What a container may use, as Linux's control groups of either version state it. Elsewhere there is no limit."""

from collections.abc import Iterator
from contextlib import suppress
from math import inf
from pathlib import Path, PurePosixPath

_MEMBERSHIPS = Path("/proc/self/cgroup")
_MOUNTS = Path("/sys/fs/cgroup")


def cores() -> float:
    """How many cores' worth of time."""
    limits = [inf]
    for folder in _groups("cpu"):
        for names in (["cpu.max"], ["cpu.cfs_quota_us", "cpu.cfs_period_us"]):
            with suppress(OSError, ValueError):
                quota, period = _numbers(folder, names)
                if quota > 0 and period > 0:  # version 1 has -1 for no limit
                    limits.append(quota / period)
    return min(limits)


def free_bytes() -> float:
    """Files that are cached count as used, so there may be more."""
    limits = [inf]
    for folder in _groups("memory"):
        for names in (["memory.max", "memory.current"], ["memory.limit_in_bytes", "memory.usage_in_bytes"]):
            with suppress(OSError, ValueError):
                limit, used = _numbers(folder, names)
                limits.append(max(limit - used, 0))
    return min(limits)


def _numbers(folder: Path, names: list[str]) -> list[int]:
    """Raises ValueError for `max`, which version 2 has for no limit."""
    return [int(word) for name in names for word in (folder / name).read_bytes().split()]


def _groups(controller: str) -> Iterator[Path]:
    """This process's group, and those above it, whose limits hold too.

    A container may be told its path on the host, and have its own group mounted as the root. So some do not exist.
    """
    try:
        memberships = _MEMBERSHIPS.read_text("utf-8", "surrogateescape").splitlines()
    except OSError:
        return
    for membership in memberships:
        controllers, _, path = membership.partition(":")[2].partition(":")
        if controllers and controller not in controllers.split(","):
            continue
        mount = _MOUNTS / controller if controllers else _MOUNTS  # version 2 has one tree for all, and names none
        group = PurePosixPath(path.lstrip("/"))
        yield from (mount / each for each in (group, *group.parents))
