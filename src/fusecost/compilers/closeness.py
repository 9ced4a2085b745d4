"""When two versions' results count as the same, under any compiler."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

DIGITS_AGREED = 0.58  # of a float's own; sums in another order lose the rest


def tolerance(epsilon: float) -> float:
    """How far a result may be from the compiler's own, as a share of its size, given its dtype's machine epsilon.

    Short floats are computed in float32, so they may differ by two last places in 16 bits, and must be equal in 8.
    """
    if epsilon > 2**-7:
        return 0
    return 2 * epsilon if epsilon >= 2**-10 else float(epsilon**DIGITS_AGREED)


def are_close(ours: NDArray[Any], stock: NDArray[Any], tolerance: float) -> bool:
    """A sum may cancel, so small values get the room of a typical one. A mask's huge values must not set that."""
    magnitudes = np.abs(stock[np.isfinite(stock) & (stock != 0)])
    typical = np.quantile(magnitudes, 0.25) if magnitudes.size else 0
    return ours.shape == stock.shape and bool(np.allclose(ours, stock, tolerance, tolerance * typical, equal_nan=True))
