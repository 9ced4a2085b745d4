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
