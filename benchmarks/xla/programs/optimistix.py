"""Optimistix: root finding, minimisation and least squares."""

from . import program


@program(third_party=True, benchmark=True)
def curve_fit(inputs):
    """A damped oscillation, fitted by Levenberg-Marquardt."""
    import jax.numpy as jnp
    import optimistix

    def curve(parameters, times):
        height, damping, frequency, phase, offset = parameters
        return height * jnp.exp(-damping * times) * jnp.cos(frequency * times + phase) + offset

    def fit(guess, times, values):
        solver = optimistix.LevenbergMarquardt(rtol=1e-4, atol=1e-4)
        return optimistix.least_squares(lambda found, _: curve(found, times) - values, solver, guess, throw=False).value

    times = jnp.linspace(0, 10, inputs.size(10_000))
    values = curve([2.0, 0.3, 2.0, 0.5, 1.0], times) + 0.1 * inputs.normal(len(times))
    return fit, [jnp.array([1.0, 0.5, 1.8, 0.1, 0.5]), times, values]


@program(third_party=True, x64=True)
def kepler_orbits(inputs):
    """Kepler's equation by Newton's method, differentiated through the root."""
    import jax
    import jax.numpy as jnp
    import optimistix

    def anomaly(eccentricity, mean):
        solver = optimistix.Newton(rtol=1e-9, atol=1e-9)
        return optimistix.root_find(lambda x, _: x - eccentricity * jnp.sin(x) - mean, solver, mean).value

    count = inputs.size(10_000)
    orbits = [inputs.uniform(count, high=0.7, dtype="float64"), inputs.uniform(count, high=6.28, dtype="float64")]
    return jax.vmap(jax.value_and_grad(anomaly)), orbits


@program(third_party=True)
def rosenbrock_starts(inputs):
    import jax
    import optimistix

    def rosenbrock(x, _):
        return (100 * (x[1:] - x[:-1] ** 2) ** 2 + (1 - x[:-1]) ** 2).sum()

    def minimise(start):
        return optimistix.minimise(rosenbrock, optimistix.BFGS(1e-4, 1e-4), start, max_steps=32, throw=False).value

    return jax.vmap(minimise), [inputs.uniform(inputs.size(256), inputs.size(16))]
