"""Diffrax: ordinary and stochastic differential equations."""

from . import program


@program(third_party=True, study=True)
def reaction_diffusion(inputs):
    """Ten Heun steps of the Gray-Scott system."""
    import diffrax
    import jax.numpy as jnp

    def laplacian(field):
        return sum(jnp.roll(field, shift, axis) for shift in (1, -1) for axis in (0, 1)) - 4 * field

    def gray_scott(time, state, _):
        u, v = state
        return 0.16 * laplacian(u) - u * v * v + 0.035 * (1 - u), 0.08 * laplacian(v) + u * v * v - 0.1 * v

    def solve(u, v):
        return diffrax.diffeqsolve(diffrax.ODETerm(gray_scott), diffrax.Heun(), 0, 1, 0.1, (u, v)).ys

    side = inputs.size(256)
    u, v = (inputs.uniform(side, side, low=0.5, high=1.5) for _ in range(2))
    return solve, [u, v / 4]
