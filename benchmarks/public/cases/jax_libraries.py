"""Calls into unmodified JAX libraries, none of which `benchmarks/xla/programs` calls directly."""

import jax
import jax.numpy as jnp

from . import Case, listing_in
from .inputs import jax_inputs

CASES: dict[str, Case] = {}
case = listing_in(CASES, jax_inputs)


@case("jaxley: channels.HH")
def neuron_gates(inputs):
    """A step of the Hodgkin-Huxley gates in many compartments, and the current through them."""
    from jaxley.channels import HH

    channel = HH()

    def step(voltages, *gates):
        states = dict(zip(channel.channel_states, gates))
        states = channel.update_states(states, 0.025, voltages, channel.channel_params)
        return states, channel.compute_current(states, voltages, channel.channel_params)

    gates = [inputs.uniform(200_000) for _ in channel.channel_states]
    return step, (inputs.uniform(200_000, low=-80, high=30), *gates)


@case("jaxoplanet: core.limb_dark.light_curve", x64=True)
def transit_light_curve(inputs):
    from jaxoplanet.core.limb_dark import light_curve

    darkening = jnp.array([0.4, 0.25])
    separations = inputs.uniform(10_000, high=1.3)
    radius = jnp.array(0.1)
    return light_curve, (darkening, separations, radius)


@case("dynamax: hidden_markov_model.hmm_smoother")
def regime_smoothing(inputs):
    from dynamax.hidden_markov_model import hmm_smoother

    def smooth(initial, transitions, log_likelihoods):
        return hmm_smoother(initial, transitions, log_likelihoods).smoothed_probs

    initial = jax.nn.softmax(inputs.normal(16))
    transitions = jax.nn.softmax(inputs.normal(16, 16))
    return jax.vmap(smooth, (None, None, 0)), (initial, transitions, inputs.normal(32, 200, 16))


@case("tensorflow-probability: math.owens_t, math.lambertw")
def rare_special_functions(inputs):
    from tensorflow_probability.substrates import jax as tfp

    def evaluate(x, y):
        return tfp.math.owens_t(x, y), tfp.math.lambertw(y)

    return evaluate, (inputs.normal(5000), inputs.uniform(5000, high=3))


@case("tensorflow-probability: stats.windowed_variance, stats.auto_correlation")
def series_statistics(inputs):
    from tensorflow_probability.substrates import jax as tfp

    def summarise(series):
        return tfp.stats.windowed_variance(series), tfp.stats.auto_correlation(series, axis=0, max_lags=64)

    return summarise, (inputs.normal(2000, 32),)


@case("jaxopt: ProximalGradient with prox_group_lasso")
def sparse_regression(inputs):
    import jaxopt

    def squared_error(weights, features, targets):
        return jnp.square(features @ weights - targets).mean()

    def shrink_rows(weights, penalty, scaling):
        return jax.vmap(jaxopt.prox.prox_group_lasso, (0, None, None))(weights, penalty, scaling)

    solver = jaxopt.ProximalGradient(squared_error, shrink_rows, stepsize=0.5, maxiter=20, tol=0)

    def fit(start, features, targets):
        return solver.run(start, 0.01, features, targets).params

    return fit, (0.1 * inputs.normal(512, 64), inputs.normal(48, 512), inputs.normal(48, 64))


@case("lineax: BiCGStab", x64=True)
def convection_solve(inputs):
    import lineax

    def solve(source, wind):
        def transport(field):
            padded = jnp.pad(field, 1)
            neighbours = padded[:-2, 1:-1] + padded[2:, 1:-1] + padded[1:-1, :-2] + padded[1:-1, 2:]
            return 5 * field - neighbours + wind * (field - padded[:-2, 1:-1])

        operator = lineax.FunctionLinearOperator(transport, jax.ShapeDtypeStruct(source.shape, source.dtype))
        return lineax.linear_solve(operator, source, lineax.BiCGStab(rtol=1e-6, atol=1e-6), throw=False).value

    return solve, (inputs.normal(128, 128), inputs.uniform(128, 128))


@case("jaxkd: build_tree, query_neighbors")
def nearest_neighbours(inputs):
    import jaxkd

    def search(points, queries):
        return jaxkd.query_neighbors(jaxkd.build_tree(points), queries, k=4)

    return search, (inputs.normal(1024, 3), inputs.normal(256, 3))
