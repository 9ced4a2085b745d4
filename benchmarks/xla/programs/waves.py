"""Hand-written electromagnetics, optics and quantum mechanics."""

from . import program


@program(benchmark=True)
def maxwell_fdtd(inputs):
    """Fifty steps of Yee's scheme in two dimensions, updated in place, with a point source and a probe."""
    import jax
    import jax.numpy as jnp

    side = inputs.size(256)

    def simulate(permittivity, pulse):
        def step(fields, source):
            electric, magnetic_x, magnetic_y = fields
            magnetic_x = magnetic_x.at[:, :-1].add(-0.5 * jnp.diff(electric, axis=1))
            magnetic_y = magnetic_y.at[:-1].add(0.5 * jnp.diff(electric, axis=0))
            curl = jnp.diff(magnetic_y, axis=0)[:, 1:] - jnp.diff(magnetic_x, axis=1)[1:]
            electric = electric.at[1:, 1:].add(0.5 * curl / permittivity[1:, 1:])
            electric = electric.at[side // 2, side // 2].add(source)
            return (electric, magnetic_x, magnetic_y), electric[side // 2]

        return jax.lax.scan(step, (jnp.zeros((side, side)),) * 3, pulse)

    return simulate, [inputs.uniform(side, side, low=1, high=2), jnp.sin(0.3 * jnp.arange(50))]


@program()
def hologram_gradient(inputs):
    """A phase mask's gradient through angular-spectrum propagation."""
    import jax
    import jax.numpy as jnp

    def mismatch(phase, target):
        field = jnp.pad(jnp.exp(1j * phase), len(phase) // 2)
        frequencies = jnp.fft.fftfreq(len(field))
        propagator = jnp.exp(50j * jnp.sqrt(1 - frequencies[:, None] ** 2 - frequencies**2))
        image = jnp.fft.fftshift(jnp.fft.ifft2(jnp.fft.fft2(field) * propagator))
        return ((abs(image) ** 2 - target) ** 2).mean()

    side = inputs.size(128, multiple_of=2)
    return jax.grad(mismatch), [inputs.normal(side, side), inputs.uniform(2 * side, 2 * side)]


@program()
def quantum_circuit(inputs):
    """A layer of rotations and controlled flips on a batch of 10-qubit states."""
    import jax
    import jax.numpy as jnp

    def run(state, angles):
        for qubit, angle in enumerate(angles):
            low, high = jnp.unstack(state.reshape(2**qubit, 2, -1), axis=1)
            cos, sin = jnp.cos(angle), jnp.sin(angle)
            turned = (cos * high - 1j * sin * low).reshape(2**qubit, 2, -1)
            flipped = jnp.flip(turned, 1).reshape(low.shape)
            state = jnp.stack([cos * low - 1j * sin * high, flipped], 1).ravel()
        return (abs(state.reshape(2, -1)) ** 2).sum(1)

    batch = inputs.size(64)
    return jax.vmap(run), [inputs.normal(batch, 1024) + 1j * inputs.normal(batch, 1024), inputs.normal(batch, 4)]
