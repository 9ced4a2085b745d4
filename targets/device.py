"""A device is data: the few numbers about a chip that a group's features depend on."""

from dataclasses import asdict, dataclass, fields, replace
from math import log
from typing import Any

from fusecost.features.schema import CACHE_TIERS
from fusecost.support.errors import InputError, show

_MAX_COUNT, _MAX_CACHE_BYTES = 2**31, 2**50


@dataclass(frozen=True, kw_only=True)
class Device:
    cores: int = 1  # or a GPU's multiprocessors
    threads: int = 1  # that a kernel runs at once, over all the cores
    vector_bytes: int = 32  # that one thread handles in one instruction
    cache_bytes: tuple[int, ...] = tuple(CACHE_TIERS.values())  # the default tries seven sizes, for caches not known

    def __post_init__(self) -> None:
        for name, least in (("cores", 1), ("threads", 1), ("vector_bytes", 4)):
            value = getattr(self, name)
            if type(value) is not int or not least <= value <= _MAX_COUNT:
                raise InputError(f"a device's {name} must be a whole number from {least} up, not {show(value)}")
        sizes = self.cache_bytes
        is_list = isinstance(sizes, list | tuple) and len(sizes) <= len(CACHE_TIERS)
        if not is_list or not all(type(size) is int and 0 < size <= _MAX_CACHE_BYTES for size in sizes):
            raise InputError(f"a device's cache_bytes must be up to {len(CACHE_TIERS)} sizes, not {show(sizes)}")
        object.__setattr__(self, "cache_bytes", tuple(sorted(sizes)))

    @property
    def tier_bytes(self) -> list[int]:
        """The capacity behind each `bytes.beyond_*` column. Of caches nearest to one tier, the largest moves it."""
        usual = list(CACHE_TIERS.values())
        tiers = list(usual)
        for size in self.cache_bytes:
            distances = [abs(log(tier / size)) for tier in usual]
            tiers[distances.index(min(distances))] = size
        return tiers

    def with_stated(self, stated: Any) -> "Device":
        """With the fields that a file gives. Where it gives cores but no threads, each core keeps as many as here."""
        names = [field.name for field in fields(self)]
        if not isinstance(stated, dict) or not stated.keys() <= set(names):
            raise InputError(f"'device_spec' must be an object with some of {', '.join(names)}, not {show(stated)}")
        device = replace(self, **stated)
        if "threads" in stated:
            return device
        return replace(device, threads=max(self.threads * device.cores // self.cores, 1))

    def to_json(self) -> dict[str, Any]:
        return asdict(self) | {"cache_bytes": list(self.cache_bytes)}
