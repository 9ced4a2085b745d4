"""Hand-written rendering."""

from . import program


@program()
def ray_marching(inputs):
    """A torus over a plane, shaded by the gradient of their distance field."""
    import jax
    import jax.numpy as jnp

    def distance(point):
        ring = jnp.linalg.norm(point[:2]) - 1
        return jnp.minimum(jnp.hypot(ring, point[2] - 4) - 0.3, point[1] + 1.5)

    def shade(pixel):
        ray = jnp.append(pixel, 1.0)
        ray = ray / jnp.linalg.norm(ray)
        hit = jax.lax.fori_loop(0, 12, lambda _, point: point + distance(point) * ray, 0.1 * ray)
        return jnp.clip(jax.grad(distance)(hit) @ jnp.array([0.5, 0.7, -0.5]), 0.05) ** 0.45

    side = inputs.size(160)
    return jax.vmap(jax.vmap(shade)), [inputs.uniform(side, side, 2, low=-0.5, high=0.5)]


@program()
def mandelbrot(inputs):
    import jax
    import jax.numpy as jnp

    def escape_time(c):
        def is_inside(state):
            return (abs(state[0]) < 2) & (state[1] < 24)

        return jax.lax.while_loop(is_inside, lambda state: (state[0] ** 2 + c, state[1] + 1), (c, 0))[1]

    plane = jnp.linspace(-2, 1, inputs.size(300)) + 1j * jnp.linspace(-1, 1, inputs.size(200))[:, None]
    return jnp.vectorize(escape_time), [plane]


@program()
def radiance_field(inputs):
    """Positional encoding, one layer, and compositing along each ray."""
    import jax
    import jax.numpy as jnp

    def render(weights, origins, directions):
        points = origins + jnp.linspace(2, 6, inputs.size(48))[:, None] * directions
        waves = [wave(2.0**octave * points) for octave in range(4) for wave in (jnp.sin, jnp.cos)]
        outputs = jnp.concatenate([points, *waves], -1) @ weights
        opacity = 1 - jnp.exp(-0.1 * jax.nn.relu(outputs[..., 3:]))
        light = jnp.cumprod(jnp.pad(1 - opacity[:, :-1], ((0, 0), (1, 0), (0, 0)), constant_values=1), 1)
        return (light * opacity * jax.nn.sigmoid(outputs[..., :3])).sum(1)

    rays = inputs.size(512)
    return render, [inputs.normal(27, 4), inputs.normal(rays, 1, 3), inputs.normal(rays, 1, 3)]
