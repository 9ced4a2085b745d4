"""Interpax: interpolation."""

from . import program


@program(third_party=True, benchmark=True)
def bicubic_interpolation(inputs):
    import interpax
    import jax.numpy as jnp

    side, queries = inputs.size(100), inputs.size(10_000)
    knots = jnp.linspace(0, 1, side)
    arrays = [inputs.uniform(queries), inputs.uniform(queries), knots, knots, inputs.normal(side, side)]
    return lambda *arrays: interpax.interp2d(*arrays, method="cubic"), arrays


@program(third_party=True, x64=True)
def monotonic_spline_gradient(inputs):
    import interpax
    import jax
    import jax.numpy as jnp

    def loss(values, queries):
        return (interpax.interp1d(queries, jnp.linspace(0, 1, len(values)), values, method="monotonic") ** 2).mean()

    values = inputs.normal(inputs.size(1000), 8, dtype="float64")
    return jax.grad(loss), [values, inputs.uniform(inputs.size(10_000), dtype="float64")]


@program(third_party=True)
def trilinear_interpolation(inputs):
    import interpax
    import jax.numpy as jnp

    side = inputs.size(40)

    def interpolate(points, volume):
        knots = jnp.linspace(0, 1, side)
        return interpax.interp3d(*points.T, knots, knots, knots, volume, method="linear")

    return interpolate, [inputs.uniform(inputs.size(30_000), 3), inputs.normal(side, side, side)]
