"""Random JAX programs of broadcasts and reductions, over axes of every length. XLA hands most to its library."""

import random
from math import prod

import jax
import numpy as np
from jax import numpy as jnp

UNARY = (
    *(jnp.square, jnp.square, jnp.abs, jnp.negative, jnp.tanh, jax.nn.sigmoid, jax.nn.relu, jnp.cos),
    *(lambda x: jnp.exp(-jnp.abs(x)), lambda x: jnp.sqrt(x * x + 1), lambda x: jax.lax.rsqrt(x * x + 1)),
    *(lambda x: jnp.log(x * x + 1), lambda x: x * 0.5 + 1, lambda x: jnp.where(x > 0.5, x, 0.25)),
)
BINARY = (jnp.subtract, jnp.subtract, jnp.multiply, jnp.multiply, jnp.add, jnp.maximum, lambda a, b: a / (b * b + 1))
FOLDS = (jnp.sum, jnp.sum, jnp.sum, jnp.sum, jnp.mean, jnp.max, jnp.min)
WHOLE = (jax.nn.softmax, jax.nn.log_softmax, jax.nn.standardize)


class RandomReductions:
    donated = ()

    def __init__(self, seed, elements, dtype="float32"):
        rng = random.Random(seed)
        self._seed, self._shape = seed, _shape(rng, elements)
        rank, values = len(self._shape), np.random.default_rng(seed)
        lacking = [{axis for axis in range(rank) if rng.random() < 0.35} for _ in range(rng.randint(1, 4))]
        lacking[0] -= set.intersection(*lacking)
        shapes = [[1 if axis in its else size for axis, size in enumerate(self._shape)] for its in lacking]
        self.arrays = [values.uniform(-1, 2, shape).astype(dtype) for shape in shapes]
        self._is_gradient = rng.random() < 0.2

    def function(self, *arrays):
        if self._is_gradient:
            return jax.grad(lambda *given: jnp.square(self._forward(given)).sum(), range(len(arrays)))(*arrays)
        return [self._forward(arrays)]

    def _forward(self, arrays):
        rng = random.Random(self._seed + 1)
        value, *others = arrays
        for other in others:
            value = _mapped(rng, rng.choice(BINARY)(value, other))
        if rng.random() < 0.1:
            return rng.choice(WHOLE)(value, axis=rng.randrange(value.ndim))
        for _ in range(rng.choice([0, 0, 1, 1, 2])):
            folded = _folded(rng, value)
            value = rng.choice(BINARY)(value, folded) if rng.random() < 0.6 else folded
        return _folded(rng, value)


def _shape(rng, elements):
    """One axis takes up what the others leave."""
    lengths = (lambda: rng.choice([2, 3, 3, 4, 5, 8]), lambda: rng.randint(9, 64), lambda: int(2 ** rng.uniform(6, 11)))
    shape = [rng.choice(lengths)() for _ in range(rng.choice([0, 1, 1, 1, 2, 2, 2, 3]))]
    while prod(shape) * 2 > elements:
        shape.remove(max(shape))
    shape.insert(0 if rng.random() < 0.7 else rng.randint(0, len(shape)), elements // prod(shape))
    return shape


def _mapped(rng, value):
    for _ in range(rng.choice([0, 0, 1, 1, 2])):
        value = rng.choice(UNARY)(value)
    return value


def _folded(rng, value):
    axes = [axis for axis, size in enumerate(value.shape) if size > 1] or [0]
    chosen = axes[-1:] if rng.random() < 0.4 else rng.sample(axes, rng.choice([1, 1, 1, min(2, len(axes))]))
    return _mapped(rng, rng.choice(FOLDS)(_mapped(rng, value), tuple(chosen), keepdims=True))
