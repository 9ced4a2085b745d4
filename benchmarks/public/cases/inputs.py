"""Seeded arrays for each framework."""

from collections.abc import Callable

import numpy as np


class Inputs:
    """The same calls give the same values, and leave the framework's own random state alone."""

    def __init__(self, convert: Callable, float_type: str = "float32"):
        self.convert = convert
        self.float_type = float_type
        self.random = np.random.default_rng(0)

    def normal(self, *shape: int):
        return self.convert(self.random.normal(size=shape).astype(self.float_type))

    def uniform(self, *shape: int, low: float = 0.0, high: float = 1.0):
        return self.convert(self.random.uniform(low, high, shape).astype(self.float_type))

    def integers(self, *shape: int, below: int, dtype: str = "int64"):
        return self.convert(self.random.integers(below, size=shape).astype(dtype))


def torch_inputs() -> Inputs:
    import torch

    return Inputs(torch.tensor)


def jax_inputs(x64: bool = False) -> Inputs:
    import jax

    jax.config.update("jax_enable_x64", x64)
    return Inputs(jax.numpy.asarray, "float64" if x64 else "float32")
