"""A device is data: the few numbers about a chip that a group's features depend on."""

from collections.abc import Mapping
from dataclasses import dataclass, field, fields, replace
from math import log
from typing import Any

from fusecost.features.schema import CACHE_TIERS, RATES
from fusecost.support.errors import InputError, show
from fusecost.support.prose import counted

_MAX_COUNT, _MAX_CACHE_BYTES = 2**31, 2**50
_LEAST_RATE, _MOST_RATE = 1e-6, 1e9


@dataclass(frozen=True, kw_only=True)
class Device:
    """What a model predicts for. `cache_bytes` has the sizes of its caches, and `rates` are those of the probe."""

    cores: int = 1  # or a GPU's multiprocessors
    threads: int = 1  # that a kernel runs at once, over all the cores
    vector_bytes: int = 32  # that one thread handles in one instruction
    cache_bytes: tuple[int, ...] = tuple(CACHE_TIERS.values())  # the default tries seven sizes, for caches not known
    rates: Mapping[str, float] = field(default_factory=dict, hash=False)  # of a CPU, as its probe measures them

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
        object.__setattr__(self, "rates", _checked_rates(self.rates))

    @property
    def tier_bytes(self) -> list[int]:
        """The capacity behind each `bytes.beyond_*` column. Of caches nearest to one tier, the largest moves it."""
        usual = list(CACHE_TIERS.values())
        tiers = list(usual)
        for size in self.cache_bytes:
            distances = [abs(log(tier / size)) for tier in usual]
            tiers[distances.index(min(distances))] = size
        return tiers

    def with_stated(self, stated: Any, subject: str = "'device_spec'") -> "Device":
        """With the fields that a file gives. Where it gives cores but no threads, each core keeps as many as here."""
        names = [each.name for each in fields(self)]
        if not isinstance(stated, dict) or not stated.keys() <= set(names):
            raise InputError(f"{subject} must be an object with some of {', '.join(names)}, not {show(stated)}")
        device = replace(self, **stated)
        if "threads" in stated:
            return device
        return replace(device, threads=max(self.threads * device.cores // self.cores, 1))

    def to_json(self) -> dict[str, Any]:
        counts = {"cores": self.cores, "threads": self.threads, "vector_bytes": self.vector_bytes}
        return counts | {"cache_bytes": list(self.cache_bytes)} | ({"rates": dict(self.rates)} if self.rates else {})

    def __str__(self) -> str:
        return f"{counted(self.threads, 'thread')} with vectors of {self.vector_bytes} bytes"


def _checked_rates(rates: Any) -> dict[str, float]:
    """None, or all. But one thread meets no barrier, and on a busy machine threads may fail to."""
    if not isinstance(rates, Mapping) or (rates and {*rates, "barrier"} != {*RATES}):
        raise InputError(f"a device's rates must be an object with {', '.join(RATES)}, not {show(rates)}")
    for name, rate in rates.items():
        if not isinstance(rate, int | float) or isinstance(rate, bool) or not _LEAST_RATE <= rate <= _MOST_RATE:
            raise InputError(f"a device's rate {name} must be a positive number of nanoseconds, not {show(rate)}")
    return {name: float(rates[name]) for name in RATES if name in rates}
