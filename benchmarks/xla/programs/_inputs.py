"""Seeded inputs, and sizes at a scale."""


class Inputs:
    """What a builder draws its sizes and arrays from. The same calls give the same values."""

    def __init__(self, scale: float):
        import numpy as np

        self.scale = scale
        self.random = np.random.default_rng(0)

    def size(self, usual: int, multiple_of: int = 1) -> int:
        """The scaled counterpart of a size that is `usual` at scale 1."""
        return max(1, round(usual * self.scale / multiple_of)) * multiple_of

    def normal(self, *shape: int, dtype: str = "float32"):
        return _array(self.random.normal(size=shape), dtype)

    def uniform(self, *shape: int, low: float = 0.0, high: float = 1.0, dtype: str = "float32"):
        return _array(self.random.uniform(low, high, shape), dtype)

    def integers(self, *shape: int, below: int, dtype: str = "int32"):
        return _array(self.random.integers(below, size=shape), dtype)

    def key(self):
        import jax

        return jax.random.PRNGKey(int(self.random.integers(2**31)))

    def keys(self, count: int):
        import jax

        return jax.random.split(self.key(), count)


def _array(values, dtype: str):
    import jax.numpy as jnp

    return jnp.asarray(values, dtype)
