"""Versions of one function that are compiled under different plans, and a race between two of them."""

import os
from collections.abc import Callable, Sequence
from typing import Any

import jax
import numpy as np
from jax import numpy as jnp

from fusecost.compilers.planner import Planner
from fusecost.compilers.xla.switch import Rewrite, rewrite_apart
from fusecost.tuning.racing import TOLERANCES, Comparison, are_close, race, seconds_of

_PREFIX = "fusecost_version_"


def jitted(function: Callable[..., Any]) -> Any:
    """One that is jitted already keeps its static and donated arguments."""
    return function if isinstance(function, jax.stages.Wrapped) else jax.jit(function)


def version_of(function: Any, rewrite: Rewrite) -> Any:
    """A jitted function like this one, whose modules get this rewrite, whether or not the pass is enabled."""
    from jax._src.pjit import _cpp_pjit

    def version(*arguments: Any, **named: Any) -> Any:
        return function._fun(*arguments, **named)

    # The hook tells its modules from all others by their name.
    version.__name__ = f"{_PREFIX}{os.urandom(6).hex()}"
    version.__doc__ = function.__doc__
    rewrite_apart(version, rewrite)
    return _cpp_pjit(version, function._jit_info._replace(fun_sourceinfo=version.__name__))


def compare_versions(planner: Planner, function: Callable[..., Any], arguments: Sequence[Any]) -> Comparison:
    from fusecost.compilers.xla.hook import planned_pass

    given = jitted(function)
    is_a_version = getattr(given, "__name__", "").startswith(_PREFIX)
    ours = given if is_a_version else version_of(given, planned_pass(planner).rewrite)
    return contest(version_of(given, lambda _: None), ours, arguments)


def contest(stock: Any, ours: Any, arguments: Sequence[Any]) -> Comparison:
    copies = _Copies(arguments)

    def seconds(function: Any) -> float:
        given = copies.undeleted()
        return seconds_of(lambda: jax.block_until_ready(function(*given)))

    results = [jax.tree.leaves(function(*copies.undeleted())) for function in (ours, stock)]
    same = all(_agree(*pair) for pair in zip(*results, strict=True))
    return race(lambda: seconds(stock), lambda: seconds(ours), same)


class _Copies:
    """A call deletes the arrays that it is donated."""

    def __init__(self, arguments: Sequence[Any]) -> None:
        self._arguments = tuple(arguments)
        self._copies: dict[int, jax.Array] = {}

    def undeleted(self) -> Any:
        return jax.block_until_ready([self._argument(each) for each in self._arguments])

    def _argument(self, argument: Any) -> Any:
        """One with no arrays may be static, and must then stay the object that it is."""
        has_arrays = any(isinstance(leaf, jax.Array) for leaf in jax.tree.leaves(argument))
        return jax.tree.map(self._leaf, argument) if has_arrays else argument

    def _leaf(self, leaf: Any) -> Any:
        if not isinstance(leaf, jax.Array):
            return leaf
        if id(leaf) not in self._copies or self._copies[id(leaf)].is_deleted():
            self._copies[id(leaf)] = jax.device_put(leaf, may_alias=False)
        return self._copies[id(leaf)]


def _agree(ours: jax.Array, stock: jax.Array) -> bool:
    if jnp.issubdtype(stock.dtype, jax.dtypes.prng_key):
        return _agree(jax.random.key_data(ours), jax.random.key_data(stock))
    if not jnp.issubdtype(stock.dtype, np.inexact):
        return bool(np.array_equal(ours, stock))
    tolerance = TOLERANCES[stock.real.dtype.itemsize]
    wide = np.complex128 if np.iscomplexobj(stock) else np.float64
    return are_close(np.asarray(ours).astype(wide), np.asarray(stock).astype(wide), tolerance)
