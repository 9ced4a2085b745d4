"""NumPyro: probabilistic models."""

from . import program


def _potential_and_gradient(model):
    """What each leapfrog step of a sampler evaluates."""
    import jax
    from numpyro.infer.util import potential_energy

    return jax.value_and_grad(lambda parameters, *data: potential_energy(model, data, {}, parameters))


@program(third_party=True, study=True)
def mixture(inputs):
    import jax.numpy as jnp
    import numpyro
    import numpyro.distributions as dist

    def model(data):
        weights = numpyro.sample("weights", dist.Dirichlet(jnp.ones(8)))
        centres = numpyro.sample("centres", dist.Normal(jnp.zeros(8), 5))
        spreads = numpyro.sample("spreads", dist.LogNormal(jnp.zeros(8), 1))
        components = dist.StudentT(4.0, centres, spreads)
        numpyro.sample("data", dist.MixtureSameFamily(dist.Categorical(weights), components), obs=data)

    parameters = {"weights": inputs.normal(7), "centres": inputs.normal(8), "spreads": inputs.normal(8)}
    return _potential_and_gradient(model), [parameters, inputs.normal(inputs.size(30000))]


@program(third_party=True, benchmark=True)
def hierarchical_svi(inputs):
    """Ten steps of variational inference on a regression with an intercept and a slope for each group."""
    import jax
    import numpyro
    import numpyro.distributions as dist
    from numpyro.infer import SVI, Trace_ELBO, autoguide

    groups = inputs.size(176)

    def model(group, x, y):
        means = numpyro.sample("means", dist.Normal(0, 5).expand([2]))
        spreads = numpyro.sample("spreads", dist.HalfNormal(3).expand([2]))
        noise = numpyro.sample("noise", dist.HalfNormal(3))
        with numpyro.plate("groups", groups):
            intercepts = numpyro.sample("intercepts", dist.Normal(means[0], spreads[0]))
            slopes = numpyro.sample("slopes", dist.Normal(means[1], spreads[1]))
        with numpyro.plate("rows", len(y)):
            numpyro.sample("y", dist.Normal(intercepts[group] + slopes[group] * x, noise), obs=y)

    svi = SVI(model, autoguide.AutoDiagonalNormal(model), numpyro.optim.Adam(0.01), Trace_ELBO())

    def fit(state, *data):
        state, losses = jax.lax.scan(lambda state, _: svi.update(state, *data), state, length=10)
        return svi.get_params(state), losses

    rows = inputs.size(10_000)
    data = [inputs.integers(rows, below=groups), inputs.normal(rows), inputs.normal(rows)]
    return fit, [svi.init(inputs.key(), *data), *data]


@program(third_party=True)
def stochastic_volatility(inputs):
    """The potential's gradient in 16 chains."""
    import jax
    import jax.numpy as jnp
    import numpyro
    import numpyro.distributions as dist

    def model(returns):
        step = numpyro.sample("step", dist.Exponential(50.0))
        volatility = numpyro.sample("volatility", dist.GaussianRandomWalk(step, len(returns)))
        freedom = numpyro.sample("freedom", dist.Exponential(0.1))
        numpyro.sample("returns", dist.StudentT(freedom, 0.0, jnp.exp(volatility)), obs=returns)

    days = inputs.size(2500)
    parameters = {"step": inputs.normal(16), "volatility": inputs.normal(16, days), "freedom": inputs.normal(16)}
    return jax.vmap(_potential_and_gradient(model), (0, None)), [parameters, inputs.normal(days)]


@program(third_party=True, x64=True)
def count_regression(inputs):
    import jax.numpy as jnp
    import numpyro
    import numpyro.distributions as dist

    def model(x, counts):
        weights = numpyro.sample("weights", dist.Laplace(jnp.zeros(12), 1))
        shape = numpyro.sample("shape", dist.Gamma(2.0, 0.5))
        gate = numpyro.sample("gate", dist.Beta(1.0, 3.0))
        likelihood = dist.ZeroInflatedNegativeBinomial2(jnp.exp(x @ weights), shape, gate=gate)
        numpyro.sample("counts", likelihood, obs=counts)

    rows = inputs.size(20_000)
    parameters = {"weights": inputs.normal(12, dtype="float64") / 4, "shape": jnp.ones(()), "gate": jnp.zeros(())}
    data = [inputs.normal(rows, 12, dtype="float64"), inputs.integers(rows, below=9)]
    return _potential_and_gradient(model), [parameters, *data]


@program(third_party=True)
def prior_predictive(inputs):
    """Answers drawn from an item-response model."""
    import numpyro
    import numpyro.distributions as dist
    from numpyro.infer import Predictive

    def model():
        ability = numpyro.sample("ability", dist.Normal().expand([inputs.size(100), 1]))
        difficulty = numpyro.sample("difficulty", dist.Cauchy().expand([inputs.size(30)]))
        sharpness = numpyro.sample("sharpness", dist.TruncatedNormal(1.0, 0.5, low=0.0).expand(difficulty.shape))
        numpyro.sample("answers", dist.Bernoulli(logits=sharpness * (ability - difficulty)))

    return Predictive(model, num_samples=100, parallel=True), [inputs.key()]
