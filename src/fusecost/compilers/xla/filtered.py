"""Equinox's functions, which trace only the arrays among their arguments, and take all else as static."""

import sys
from typing import Any

import jax
import numpy as np

from fusecost.compilers.xla.given import Given


def is_array(leaf: object) -> bool:
    return isinstance(leaf, jax.Array | np.ndarray | np.generic)


def needs_filtering(function: object, given: Given) -> bool:
    """It is one of Equinox's, or takes a module that `jax.jit` would refuse."""
    if (equinox := sys.modules.get("equinox")) is None:
        return False
    nodes = jax.tree.leaves(given, is_leaf=lambda node: isinstance(node, equinox.Module))
    held = jax.tree.leaves([node for node in nodes if isinstance(node, equinox.Module)])
    return isinstance(function, equinox.Module) or not all(map(equinox.is_array_like, held))


def filtered_version(function: Any, name: str) -> tuple[Any, object]:
    """One whose modules have this name, with an object that lives as long. Its own arrays stay arguments."""
    equinox = sys.modules["equinox"]
    first, rest = (getattr(function, donates, False) for donates in ("donate_first", "donate_rest"))
    named = type(name, (equinox.Partial,), {"__name__": name, "__qualname__": name})
    return equinox.filter_jit(named(function), donate="all" if first else "all-except-first" if rest else "none"), named
