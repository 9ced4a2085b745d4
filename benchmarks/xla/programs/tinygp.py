"""tinygp: Gaussian processes."""

from . import program


@program(third_party=True, x64=True, benchmark=True)
def time_series_likelihood(inputs):
    """The likelihood and its gradient under a quasiseparable kernel, which the library solves by scans."""
    import jax
    import jax.numpy as jnp
    from tinygp import GaussianProcess
    from tinygp.kernels import quasisep

    def likelihood(logs, times, values):
        first, second, noise = jnp.exp(logs)
        kernel = quasisep.Matern32(scale=first) + quasisep.SHO(omega=second, quality=3.0)
        return GaussianProcess(kernel, times, diag=noise, assume_sorted=True).log_probability(values)

    count = inputs.size(2000)
    times = inputs.uniform(count, high=100, dtype="float64").sort()
    return jax.value_and_grad(likelihood), [jnp.zeros(3), times, inputs.normal(count, dtype="float64")]


@program(third_party=True, x64=True)
def seasonal_likelihood(inputs):
    import jax
    import jax.numpy as jnp
    from tinygp import GaussianProcess, kernels

    def likelihood(logs, times, values):
        trend, period, sharpness, wiggle = jnp.exp(logs)
        seasons = kernels.ExpSquared(trend) * kernels.ExpSineSquared(scale=period, gamma=sharpness)
        kernel = seasons + kernels.RationalQuadratic(scale=wiggle, alpha=1.5)
        return GaussianProcess(kernel, times, diag=0.1).log_probability(values)

    count = inputs.size(300)
    data = [inputs.uniform(count, high=20, dtype="float64"), inputs.normal(count, dtype="float64")]
    return jax.value_and_grad(likelihood), [jnp.zeros(4), *data]


@program(third_party=True)
def spatial_prediction(inputs):
    from tinygp import GaussianProcess, kernels

    def predict(sites, values, queries):
        process = GaussianProcess(kernels.Matern52(0.5, distance=kernels.L2Distance()), sites, diag=0.1)
        return process.predict(values, queries, return_var=True)

    count = inputs.size(256)
    return predict, [inputs.normal(count, 2), inputs.normal(count), inputs.normal(inputs.size(500), 2)]
