"""BlackJAX: Markov chain samplers."""

from . import program


def _logistic_posterior(x, labels):
    import jax

    def log_density(weights):
        logits = x @ weights
        return (labels * logits - jax.nn.softplus(logits)).sum() - (weights**2).sum() / 2

    return log_density


def _chain(sampler, key, start, draws):
    import jax

    def step(state, key):
        state, _ = sampler.step(key, state)
        return state, state.position

    return jax.lax.scan(step, sampler.init(start), jax.random.split(key, draws))[1]


@program(third_party=True, benchmark=True)
def nuts_logistic(inputs):
    import blackjax
    import jax.numpy as jnp

    def sample(key, x, labels):
        sampler = blackjax.nuts(_logistic_posterior(x, labels), step_size=0.02, inverse_mass_matrix=jnp.ones(25))
        return _chain(sampler, key, jnp.zeros(25), 50)

    rows = inputs.size(1000)
    return sample, [inputs.key(), inputs.normal(rows, 25), inputs.integers(rows, below=2)]


@program(third_party=True)
def hmc_funnel_chains(inputs):
    import blackjax
    import jax
    import jax.numpy as jnp
    from jax.scipy.stats import norm

    def funnel(x):
        return norm.logpdf(x[0], 0, 3) + norm.logpdf(x[1:], 0, jnp.exp(x[0] / 2)).sum()

    chains, dimensions = inputs.size(256), inputs.size(100)
    sampler = blackjax.hmc(funnel, 0.02, jnp.ones(dimensions), num_integration_steps=8)
    sample = jax.vmap(lambda key, start: _chain(sampler, key, start, 4))
    return sample, [inputs.keys(chains), inputs.normal(chains, dimensions)]


@program(third_party=True, x64=True)
def langevin_chains(inputs):
    import blackjax
    import jax

    def sample(key, start, x, labels):
        return _chain(blackjax.mala(_logistic_posterior(x, labels), 1e-3), key, start, 5)

    chains, rows = inputs.size(128), inputs.size(500)
    data = [inputs.normal(rows, 40, dtype="float64"), inputs.integers(rows, below=2)]
    starts = inputs.normal(chains, 40, dtype="float64")
    return jax.vmap(sample, (0, 0, None, None)), [inputs.keys(chains), starts, *data]
