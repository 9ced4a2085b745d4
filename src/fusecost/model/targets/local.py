"""The CPU that this process runs on, as a Device. Its rates are measured once, and kept in the user's cache."""

import os
from contextlib import ExitStack, suppress
from dataclasses import replace
from functools import cache
from pathlib import Path
from time import time

from filelock import FileLock

from fusecost.model.targets.device import Device
from fusecost.model.targets.probe import probe, widest_vectors
from fusecost.support import host
from fusecost.support.files import write_whole
from fusecost.support.json_text import json_digest, json_text, parse_json
from fusecost.support.user_cache import cache_folder

_PROBE_VERSION = 2  # what an earlier probe measured is not read
_DISTURBED_SECONDS = 3600  # for which the rates of a busy machine stand, so that caches of plans still hit
_LOCK_SECONDS = 10


def local_device(threads: int | None = None, vector_bytes: int | None = None) -> Device:
    """By default, a thread on each core that this process may keep busy, and the widest vectors."""
    threads = host.cores_at_once() if threads is None else threads
    vector_bytes = widest_vectors() if vector_bytes is None else vector_bytes
    shape = Device(threads=threads, vector_bytes=vector_bytes)  # which checks both
    cores = min(threads, host.cores_at_once())
    return _measured(replace(shape, cores=cores, threads=cores, cache_bytes=host.cache_bytes()), _folder())


def _folder() -> Path | None:
    try:
        return cache_folder() / "devices"
    except RuntimeError:  # there is no home
        return None


@cache
def _measured(device: Device, folder: Path | None) -> Device:
    if folder is None:
        return replace(device, rates=probe(device.threads, device.vector_bytes).rates)
    # Machines may share a home, so the name tells their processors apart.
    identity = json_digest([_PROBE_VERSION, host.cpu_identity(), os.cpu_count(), device.to_json()])
    path = folder / f"{identity[:16]}.json"
    if stored := _stored(device, path):
        return stored
    with ExitStack() as stack:
        # One lock for all, since probes would disturb each other. A folder that cannot be written only loses the cache.
        with suppress(OSError, NotImplementedError):
            stack.enter_context(FileLock(folder / ".lock", timeout=_LOCK_SECONDS))
        if stored := _stored(device, path):
            return stored
        rates, was_disturbed = probe(device.threads, device.vector_bytes)
        entry = {"rates": rates, "expires": time() + _DISTURBED_SECONDS if was_disturbed else None}
        with suppress(OSError):
            write_whole(path, json_text(entry).encode())
        return replace(device, rates=rates)


def _stored(device: Device, path: Path) -> Device | None:
    try:
        entry = parse_json(path.read_bytes())
        is_fresh = entry["expires"] is None or time() < entry["expires"]
        return replace(device, rates=entry["rates"]) if is_fresh and entry["rates"] else None
    except (OSError, ValueError, LookupError, TypeError):  # it is absent or damaged
        return None
