"""Random JAX programs that are all loop: scans, their gradients and nested loops, over states of every size."""

import random
from math import prod

import jax
import numpy as np
from jax import lax
from jax import numpy as jnp
from random_jax import BINARY, MOVES, UNARY, updated

WORK = 3_000_000  # elements of state, over all trips, that a program aims at
FUNCTIONS = (jnp.tanh, jax.nn.sigmoid, jnp.cos, jax.nn.softplus, lambda a: jnp.exp(-jnp.abs(a)))


class RandomWhiles:
    donated = ()

    def __init__(self, seed, dtype="float32", most_trips=2000):
        self._seed, rng, values = seed, random.Random(seed), np.random.default_rng(seed)
        self._lanes = (round(2 ** rng.uniform(3, 12)),) if rng.random() < 0.7 else ()  # that the program is mapped over
        shapes = [_shape(rng, 6 if self._lanes else 17) for _ in range(rng.choice([1, 1, 2]))]
        shapes += [()] * rng.choice([0, 1, 1, 3]) + [shapes[0]] * rng.choice([0, 0, 1, 2, 4])
        self.arrays = [values.normal(size=self._lanes + shape).astype(dtype) for shape in shapes]
        self._steps = round(2 ** rng.uniform(1, 5.3))
        self._trips = min(max(WORK // (self._steps * (200 + self.arrays[0].size)), 4), most_trips)
        self._is_gradient, self._keeps_history = rng.random() < 0.25, rng.random() < 0.5
        others = [_moved, _folded, _multiplied, _indexed, _function, _drawn, _branched, _nested]
        self._kinds = [_mapped] * rng.randint(1, 4) + rng.sample(others, rng.randint(0, 4))

    def function(self, *arrays):
        return (jax.vmap(self._of_one_lane) if self._lanes else self._of_one_lane)(*arrays)

    def _of_one_lane(self, *arrays):
        if self._is_gradient:
            return jax.grad(lambda *given: self._run(given)[0].ravel()[0], range(len(arrays)))(*arrays)
        return self._run(arrays)

    def _run(self, arrays):
        def step(state, trip):
            rng, values = random.Random(self._seed + 1), list(state)
            for _ in range(self._steps):
                a = rng.choice(values[-rng.choice([2, 4, len(values)]) :])
                b = rng.choice([each for each in values if each.shape in (a.shape, ())][-4:])
                values.append(rng.choice(self._kinds)(rng, a, jnp.broadcast_to(b, a.shape), trip))
            latest = [rng.choice([each for each in values if each.shape == old.shape][-3:]) for old in state]
            after = [0.5 * old + jnp.clip(new, -1, 1) + 0.1 for old, new in zip(state, latest)]
            return after, min(after, key=jnp.size) if self._keeps_history else None

        last, history = lax.scan(step, list(arrays), jnp.arange(self._trips))
        return [*last, *([history] if self._keeps_history else [])]


def _shape(rng, most_bits):
    elements = round(2 ** rng.triangular(0, most_bits, 0.3 * most_bits))
    inner = [rng.choice([2, 3, 3, 4, 8, 16, 32, 64]) for _ in range(rng.choice([0, 0, 1, 1, 2]))]
    while inner and prod(inner) * 2 > elements:
        inner.pop()
    return () if elements == 1 else (elements // prod(inner), *inner)


def _mapped(rng, a, b, trip):
    return rng.choice(BINARY)(a, b) if rng.random() < 0.7 else rng.choice(UNARY[:21])(a)


def _function(rng, a, b, trip):
    return rng.choice([*FUNCTIONS, *UNARY[21:27]])(a + 0.01)


def _moved(rng, a, b, trip):
    return rng.choice([*MOVES, updated])(rng, a, b, rng.randrange(a.ndim)) if a.ndim else a / (b * b + 1)


def _folded(rng, a, b, trip):
    if not a.ndim or rng.random() < 0.3:
        return rng.choice([jnp.mean, jnp.max])(a * b)
    return b * jax.nn.softmax(a, -1) if rng.random() < 0.3 else b - a.mean(rng.randrange(a.ndim), keepdims=True)


def _multiplied(rng, a, b, trip):
    if not a.ndim or a.shape[-1] > 256:
        return a * jnp.vdot(a, b) / (1 + a.size)
    size = a.shape[-1]
    matrix = np.random.default_rng(rng.getrandbits(32)).normal(size=(size, size)).astype(a.dtype) / size
    return a @ matrix if rng.random() < 0.6 else (a[..., None] * matrix).sum(-2)


def _indexed(rng, a, b, trip):
    return a.at[trip % len(a)].set(b[(trip + 1) % len(a)]) if a.ndim else a + jnp.arange(5.0, dtype=a.dtype)[trip % 5]


def _drawn(rng, a, b, trip):
    if rng.random() < 0.6:  # a draw is dozens of kernels
        return a * b
    draw = rng.choice([jax.random.uniform, jax.random.normal])
    key = jax.random.fold_in(jax.random.key(rng.getrandbits(16)), trip + (b.ravel()[0] > 0))
    return a + 0.1 * draw(jax.random.split(key, rng.randint(1, 3))[0], a.shape, a.dtype)


def _branched(rng, a, b, trip):
    return lax.cond(trip % 2 == 0, rng.choice(BINARY), rng.choice(BINARY), a, b)


def _nested(rng, a, b, trip):
    combine = rng.choice(BINARY)
    return lax.fori_loop(0, rng.randint(2, 6), lambda _, state: jnp.clip(combine(state, b), -2, 2) + 0.1, a)
