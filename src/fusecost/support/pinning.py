"""Gives each process that times kernels some cores of its own."""

import platform
from contextlib import ExitStack, suppress

import psutil
from filelock import FileLock, Timeout

from fusecost.support.host import allowed_cores
from fusecost.support.user_cache import cache_folder

_held = ExitStack()  # until the process ends, however it does


def take_cores(count: int) -> None:
    """Confines this process to cores that no other has taken. Without so many, the system goes on placing it.

    A lock for each core also keeps apart processes that know nothing of each other: two commands, or Ray's workers.
    """
    process = psutil.Process()
    if not hasattr(process, "cpu_affinity"):  # macOS
        return
    with suppress(OSError, NotImplementedError, RuntimeError), ExitStack() as locks:  # the cache may take no locks
        folder = cache_folder() / "cores" / platform.node()  # machines may share a home
        taken = []
        for core in reversed(allowed_cores()):  # the first ones handle more of the system's interrupts
            with suppress(Timeout):
                locks.enter_context(FileLock(folder / f"{core}.lock", timeout=0))
                taken.append(core)
            if len(taken) == count:
                process.cpu_affinity(taken)
                _held.enter_context(locks.pop_all())
                return
