"""Seeded random JAX programs, with stencils, joins, lookups, updates in place, loops, branches and donation."""

import random
from math import prod

import jax.numpy as jnp
import numpy as np
from jax import lax

UNARY = [
    *[jnp.tanh, jnp.abs, jnp.negative, jnp.square, jnp.floor, lambda a: 0.7 * a + 0.2, lambda a: jnp.maximum(a, 0.1)]
    * 3,
    jnp.sin,
    lambda a: jnp.exp(-a * a),
    lambda a: jnp.log(a * a + 1),
    lambda a: jnp.sqrt(jnp.abs(a)),
    lambda a: lax.rsqrt(a * a + 1),
    lambda a: jnp.abs(a) ** 1.3,
    lambda a: a % 0.75,
    lambda a: (a * 8).astype(jnp.int32).astype(a.dtype),
]
BINARY = [
    *[jnp.add, jnp.subtract, jnp.multiply] * 3,
    jnp.minimum,
    lambda a, b: a / (b * b + 1),
    lambda a, b: jnp.where(a > b, a, 0.5 * b),
]


def rolled(rng, a, b, axis):
    return jnp.roll(a, rng.choice([-2, -1, 1, 1]), axis) - b


def shifted(rng, a, b, axis):
    widths = [(0, 0)] * a.ndim
    widths[axis] = rng.choice([(1, 0), (0, 1)])
    inner = lax.slice_in_dim(a, 1, None, axis=axis) - lax.slice_in_dim(b, 0, -1, axis=axis)
    return jnp.pad(inner, widths, mode=rng.choice(["constant", "constant", "edge"]))


def stencil(rng, a, b, axis):
    widths = [(1, 1) if each == axis else (0, 0) for each in range(a.ndim)]
    padded, size = jnp.pad(a, widths, mode=rng.choice(["constant", "wrap", "edge", "reflect"])), a.shape[axis]
    return sum(lax.slice_in_dim(padded, start, start + size, axis=axis) for start in range(3)) * b


def joined(rng, a, b, axis):
    middle = rng.randrange(1, a.shape[axis])
    return jnp.concatenate(
        [lax.slice_in_dim(a, middle, None, axis=axis), -lax.slice_in_dim(b, 0, middle, axis=axis)], axis
    )


def restacked(rng, a, b, axis):
    if a.shape[axis] > 6:
        return jnp.stack([a, b, a * b], rng.choice([axis, -1])).reshape(3, *a.shape).sum(0)
    first, second = jnp.unstack(a, axis=axis), jnp.unstack(b, axis=axis)
    return jnp.stack([rng.choice(BINARY)(rng.choice(first), each) for each in second], axis)


def reduced(rng, a, b, axis):
    return b - rng.choice(UNARY)(rng.choice([jnp.mean, jnp.max])(a, axis, keepdims=True))


def broadcast(rng, a, b, axis):
    return b * rng.choice(UNARY)(lax.slice_in_dim(a, 1, 2, axis=axis))


def transposed(rng, a, b, axis):
    return jnp.moveaxis(a, axis, rng.randrange(a.ndim)).reshape(a.shape) + b


def flipped(rng, a, b, axis):
    return jnp.flip(a, axis) + b


def gathered(rng, a, b, axis):
    positions = (jnp.abs(b) * 17).astype(jnp.int32) % a.shape[axis]
    if rng.random() < 0.5:
        return jnp.take_along_axis(a, positions, axis)
    return jnp.take(a, positions.ravel()[: a.shape[axis]], axis)


def masked(rng, a, b, axis):
    return jnp.where(lax.broadcasted_iota(jnp.int32, a.shape, axis) < rng.randrange(a.shape[axis]), a, b)


def updated(rng, a, b, axis):
    size = rng.randrange(1, a.shape[axis])
    start = rng.choice([0, 1, (jnp.abs(b.ravel()[0]) * 5).astype(jnp.int32)])
    source = rng.choice([a, b])
    update = rng.choice(UNARY)(lax.dynamic_slice_in_dim(source, rng.choice([0, start]), size, axis))
    if rng.random() < 0.5:
        update = update + jnp.roll(lax.dynamic_slice_in_dim(a, start, size, axis), 1, axis)
    return lax.dynamic_update_slice_in_dim(a, update, start, axis)


def scattered(rng, a, b, axis):
    return a.at[jnp.array([1, 0, 1])].add(jnp.tanh(b[jnp.array([0, 1, 1])]))


MOVES = [rolled, rolled, shifted, stencil, joined, restacked, reduced, broadcast, transposed, flipped, gathered, masked]


class RandomProgram:
    """`function` takes and gives `arrays` alike, of which it may be given those at `donated` to overwrite."""

    def __init__(self, seed, elements, dtype="float32", has_control_flow=True):
        self._seed, self._has_control_flow = seed, has_control_flow
        rng = random.Random(seed)
        lengths = [rng.choice([2, 3, 3, 4, 8, 20, 32, 50, 64, 100]) for _ in range(rng.choice([0, 1, 1, 1, 2, 2, 3]))]
        while prod(lengths) * 2 > elements:
            lengths.pop()
        rest = elements // prod(lengths)
        lengths.insert(rng.randint(0, len(lengths)), rng.choice([rest, 1 << rest.bit_length() - 1]))
        values = np.random.default_rng(seed)
        self.arrays = [values.normal(size=lengths).astype(jnp.dtype(dtype)) for _ in range(rng.randint(1, 3))]
        self.donated = tuple(place for place in range(len(self.arrays)) if rng.random() < 0.6)
        self._moves = rng.sample(MOVES, rng.randint(1, 4)) + [updated] * rng.randint(0, 3 if has_control_flow else 1)
        self._moves += [scattered] if rng.random() < 0.15 else []
        self._move_share = rng.uniform(0.15, 0.6)

    def function(self, *arrays):
        return self._block(self._seed, list(arrays), depth=0)

    def _block(self, seed, arrays, depth):
        """JAX may trace it more than once, so it draws from a generator of its own."""
        rng, values = random.Random(seed + 1), list(arrays)
        controls = rng.choice([0, 1, 1, 2][: 4 - 2 * depth]) if self._has_control_flow and depth < 2 else 0
        steps = [False] * rng.randint(3, 10 if self._has_control_flow else 24) + [True] * controls
        for is_control in rng.sample(steps, len(steps)):
            a, b = (rng.choice(values[-rng.choice([1, 2, 4, len(values)]) :]) for _ in range(2))
            if is_control:
                values += self._control(rng, [a, *rng.choices(values, k=rng.randint(0, 2))], depth + 1)
            elif rng.random() < self._move_share:
                values.append(rng.choice(self._moves)(rng, a, b, rng.randrange(a.ndim)))
            else:
                values.append(rng.choice(BINARY)(a, b) if rng.random() < 0.6 else rng.choice(UNARY)(a))
        results = [values[-1], *(rng.choice(values[-6:] + arrays[:1]) for _ in arrays[1:])]
        return rng.sample(results, len(results))

    def _control(self, rng, arrays, depth):
        seed, other_seed = rng.randrange(2**30), rng.randrange(2**30)

        def body(carried):
            return self._block(seed, list(carried), depth)

        def step(carried, _):
            after = body(carried)
            return after, after[0] - carried[0]

        kind = rng.choice(["scan", "while", "cond"])
        if kind == "scan":
            last, history = lax.scan(step, arrays, length=3)
            return [*last, history[1]]
        if kind == "cond":
            return lax.cond(arrays[0].ravel()[0] > 0, body, lambda same: self._block(other_seed, same, depth), arrays)
        trips = 2 + (arrays[0].ravel()[0] > 0)
        return lax.while_loop(
            lambda state: state[0] < trips, lambda state: (state[0] + 1, body(state[1])), (0, arrays)
        )[1]
