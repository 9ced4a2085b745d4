"""Whether two versions of a function give the same results.

The given inputs may be zeros, on which almost any mistake is right. So random ones of their size are tried too.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import jax
import numpy as np
from jax import numpy as jnp
from jax._src.lax.lax import _convert_element_type
from numpy.typing import NDArray

from fusecost.compilers.closeness import are_close, tolerance
from fusecost.compilers.xla.calls import Calls

NUDGE_ULPS = 2  # by which inputs are moved, to see what rounding does to a result
MOST_NUDGES = 8  # times that, which two versions may differ by

Change = Callable[[NDArray[Any]], NDArray[Any]]


def agree(calls: Calls, stock: Any, ours: Any) -> bool:
    rng = np.random.default_rng(0)
    if not _agree_on(calls.given, calls, stock, ours, rng):
        return False
    with jax.debug_nans(False), jax.debug_infs(False):
        # Signs at random reach more branches, but a root or a logarithm may make nothing but NaN of them.
        draws = (_changed(calls, calls.given, partial(_random, rng, flips)) for flips in (False, True))
        return not any(calls.may_vary) or all(_agree_on(inputs, calls, stock, ours, rng) for inputs in draws)


def _agree_on(inputs: Sequence[Any], calls: Calls, stock: Any, ours: Any, rng: np.random.Generator) -> bool:
    """A program may be unstable at some inputs. What rounding would do to stock's own result is no difference."""
    found, expected = calls.results(ours, inputs), calls.results(stock, inputs)
    different = [at for at, pair in enumerate(zip(found, expected, strict=True)) if not _are_close(*pair)]
    nudged = calls.results(stock, _changed(calls, inputs, partial(_nudged, rng))) if different else []
    return all(
        (_distance(found[at], expected[at]) <= MOST_NUDGES * _distance(nudged[at], expected[at])).all()
        for at in different
    )


def _changed(calls: Calls, inputs: Sequence[Any], change: Change) -> list[Any]:
    return [_like(each, change) if may_vary else each for each, may_vary in zip(inputs, calls.may_vary, strict=True)]


def _like(leaf: Any, change: Change) -> Any:
    """It has the leaf's type and place, since any other would be compiled anew."""
    is_python = type(leaf) in (bool, int, float, complex)
    is_array = isinstance(leaf, jax.Array | np.ndarray | np.generic)
    if not (is_python or (is_array and (leaf.dtype == bool or jnp.issubdtype(leaf.dtype, np.number)))):
        return leaf
    old = np.asarray(leaf)
    new = np.asarray(change(old)).astype(old.dtype)
    if not isinstance(leaf, jax.Array):
        return new.item() if is_python else new
    placed = jax.device_put(new, leaf.format if leaf.committed else None)  # type: ignore[attr-defined]
    return _convert_element_type(placed, weak_type=True) if leaf.weak_type else placed


def _random(rng: np.random.Generator, flips_signs: bool, values: NDArray[Any]) -> NDArray[Any]:
    """Each stays near what it was, so that an index stays about in range, and a step of time small."""
    if not _is_inexact(values):
        return values.astype(np.int64) ^ rng.integers(2 if values.dtype == bool else 4, size=values.shape)
    wide = _wide(values)
    is_telling = np.isfinite(wide) & (wide != 0)
    typical = np.median(np.abs(wide[is_telling])) if is_telling.any() else 1
    factors: NDArray[Any] = rng.uniform(0.25, 1, values.shape)
    if np.iscomplexobj(values):
        factors = factors * np.exp(2j * np.pi * rng.random(values.shape))
    elif flips_signs:
        factors = factors * rng.choice([-1, 1], values.shape)
    return np.asarray(np.where(is_telling, wide, typical) * factors)


def _nudged(rng: np.random.Generator, values: NDArray[Any]) -> NDArray[Any]:
    if not _is_inexact(values):
        return values
    step = NUDGE_ULPS * _epsilon(values)
    return np.asarray(_wide(values) * rng.uniform(1 - step, 1 + step, values.shape))


def _are_close(ours: jax.Array, stock: jax.Array) -> bool:
    found, expected = _numbers(ours), _numbers(stock)
    if not _is_inexact(expected):
        return bool(np.array_equal(found, expected))
    return are_close(_wide(found), _wide(expected), tolerance(_epsilon(expected)))


def _distance(result: jax.Array, stock: jax.Array) -> NDArray[np.float64]:
    """How many elements are off, and by how much the worst."""
    found, expected = _wide(_numbers(result)), _wide(_numbers(stock))
    is_off = ~np.isclose(found, expected, tolerance(_epsilon(_numbers(stock))), atol=0, equal_nan=True)
    errors = np.abs(found[is_off] - expected[is_off])
    return np.array([is_off.sum(), np.where(np.isnan(errors), np.inf, errors).max(initial=0)])


def _numbers(result: jax.Array) -> NDArray[Any]:
    return np.asarray(jax.random.key_data(result) if jnp.issubdtype(result.dtype, jax.dtypes.prng_key) else result)


def _epsilon(values: NDArray[Any]) -> float:
    return float(jnp.finfo(values.dtype).eps) if _is_inexact(values) else 0  # type: ignore[no-untyped-call]


def _is_inexact(values: NDArray[Any]) -> bool:
    return bool(jnp.issubdtype(values.dtype, np.inexact))


def _wide(values: NDArray[Any]) -> NDArray[Any]:
    return values.astype(np.complex128 if np.iscomplexobj(values) else np.float64)
