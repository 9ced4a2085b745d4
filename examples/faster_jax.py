"""Times a solver of the compressible Euler equations, with and without fusecost."""

from timeit import timeit

import jax
import jax.numpy as jnp

import fusecost.jax


def physics(gas, axis):
    """What is conserved, its flux along the axis, and the fastest wave."""
    density, *velocity, pressure = gas
    energy = 2.5 * pressure + density * (velocity[0] ** 2 + velocity[1] ** 2) / 2
    conserved = [density, density * velocity[0], density * velocity[1], energy]
    fluxes = [each * velocity[axis] for each in conserved]
    fluxes[1 + axis] += pressure
    fluxes[3] += pressure * velocity[axis]
    return conserved, fluxes, abs(velocity[axis]) + jnp.sqrt(1.4 * pressure / density)


def step(state):
    """Finite volumes on a periodic grid."""
    density, momentum_x, momentum_y, energy = state
    u, v = momentum_x / density, momentum_y / density
    gas = [density, u, v, 0.4 * (energy - density * (u * u + v * v) / 2)]
    for axis in (0, 1):
        slopes = [(jnp.roll(each, -1, axis) - jnp.roll(each, 1, axis)) / 4 for each in gas]
        left, left_fluxes, left_wave = physics([each + slope for each, slope in zip(gas, slopes)], axis)
        shifted = [jnp.roll(each - slope, -1, axis) for each, slope in zip(gas, slopes)]
        right, right_fluxes, right_wave = physics(shifted, axis)
        wave = jnp.maximum(left_wave, right_wave)
        fluxes = [(left_fluxes[i] + right_fluxes[i] - wave * (right[i] - left[i])) / 2 for i in range(4)]
        state = [each - 0.01 * (flux - jnp.roll(flux, 1, axis)) for each, flux in zip(state, fluxes)]
    return state


def milliseconds(compiled):
    return 1e3 * timeit(lambda: jax.block_until_ready(compiled(start)), number=1)


bump = 1 + jnp.outer(jnp.hanning(384), jnp.hanning(384))
start = [bump, 0.1 * bump, 0 * bump, 2.5 * bump]

stock = jax.jit(step).lower(start).compile()
jax.clear_caches()
fusecost.jax.enable()
ours = jax.jit(step).lower(start).compile()

stock_ms, our_ms = map(min, zip(*[(milliseconds(stock), milliseconds(ours)) for _ in range(30)]))
print(f"stock XLA {stock_ms:.1f} ms, with fusecost {our_ms:.1f} ms: {stock_ms / our_ms:.1f}x")
print(f"the results differ by at most {abs(jnp.array(ours(start)) - jnp.array(stock(start))).max():.0e}")
