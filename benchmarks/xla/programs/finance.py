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


@program(x64=True)
def black_scholes_greeks(inputs):
    import jax
    import jax.numpy as jnp
    from jax.scipy.stats import norm

    def price(spot, volatility, years):
        spread = volatility * jnp.sqrt(years)
        upper = (jnp.log(spot) + 0.03 * years) / spread + spread / 2
        return spot * norm.cdf(upper) - jnp.exp(-0.03 * years) * norm.cdf(upper - spread)

    options = [inputs.uniform(inputs.size(100_000), low=0.2, high=1.5, dtype="float64") for _ in range(3)]
    return jax.vmap(jax.value_and_grad(price, (0, 1, 2))), options


@program()
def american_puts(inputs):
    """Backward induction on a binomial tree, for many strikes."""
    import jax
    import jax.numpy as jnp

    levels = inputs.size(128)

    def price(strike):
        def payoff(level):
            return jnp.maximum(strike - jnp.exp(0.02 * (2 * jnp.arange(levels + 1) - level)), 0)

        def step_back(done, values):
            held = 0.4999 * (values[:-1] + values[1:])
            return values.at[:-1].set(jnp.maximum(held, payoff(levels - 1 - done)[:-1]))

        return jax.lax.fori_loop(0, levels, step_back, payoff(levels))[0]

    return jax.vmap(price), [inputs.uniform(inputs.size(256), low=0.8, high=1.2)]
