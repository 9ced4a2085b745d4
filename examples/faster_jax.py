"""Times a shallow-water solver with and without fusecost."""

import timeit

import jax
import jax.numpy as jnp

import fusecost.jax


def sweep(state, axis):
    """Finite volumes along one axis of a periodic grid, with linear reconstruction and Rusanov's flux."""
    slopes = [(jnp.roll(each, -1, axis) - jnp.roll(each, 1, axis)) / 4 for each in state]
    left = [each + slope for each, slope in zip(state, slopes)]
    right = [jnp.roll(each - slope, -1, axis) for each, slope in zip(state, slopes)]
    speeds = [side[1 + axis] / side[0] for side in (left, right)]
    wave = jnp.maximum(abs(speeds[0]) + jnp.sqrt(left[0]), abs(speeds[1]) + jnp.sqrt(right[0]))
    fluxes = [(a * speeds[0] + b * speeds[1] - wave * (b - a)) / 2 for a, b in zip(left, right)]
    fluxes[1 + axis] += (left[0] ** 2 + right[0] ** 2) / 4
    return [each - 0.1 * (flux - jnp.roll(flux, 1, axis)) for each, flux in zip(state, fluxes)]


def solve(state):
    return jax.lax.fori_loop(0, 10, lambda _, each: sweep(sweep(each, 0), 1), state)


def run(state):
    """Compiles it anew. Returns its least time in milliseconds, and the water's height."""
    jax.clear_caches()
    compiled = jax.jit(solve).lower(state).compile()
    return 1e3 * min(timeit.repeat(lambda: jax.block_until_ready(compiled(state)), number=1)), compiled(state)[0]


axis = jnp.linspace(-4, 4, 256)
height = 1 + jnp.exp(-(axis[:, None] ** 2) - axis**2)
start = [height, 0 * height, 0 * height]

stock_ms, stock = run(start)
fusecost.jax.enable()
our_ms, ours = run(start)
print(f"stock XLA {stock_ms:.1f} ms, with fusecost {our_ms:.1f} ms: {stock_ms / our_ms:.1f}x")
print(f"the results differ by at most {abs(ours - stock).max():.0e}")
