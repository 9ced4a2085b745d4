"""Hand-written pricing and risk."""

from . import program


@program(x64=True, study=True)
def option_paths(inputs):
    """An Asian option's Monte Carlo price and delta. The paths are float32 although x64 is on."""
    import jax
    import jax.numpy as jnp

    shape = (inputs.size(4096), inputs.size(64))

    def price(key, spot):
        returns = 0.0002 + 0.01 * jax.random.normal(key, shape, jnp.float32)
        paths = spot * jnp.exp(jnp.cumsum(returns, 1))
        return jnp.maximum(paths.mean(1) - 1, 0).mean()

    return jax.value_and_grad(price, 1), [inputs.key(), jnp.float32(1.0)]
