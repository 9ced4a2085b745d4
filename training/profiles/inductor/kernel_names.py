"""Tells Inductor's Triton kernels by their names, which any GPU profiler shows."""

import re
from collections.abc import Iterable

_GENERATED = re.compile(r"triton_(poi|red|per|tem|for|spl)_")


def compiler_of(kernels: Iterable[str]) -> str | None:
    return "triton" if any(map(_GENERATED.match, kernels)) else None
