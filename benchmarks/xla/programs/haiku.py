"""Haiku: neural networks."""

from . import program
from ._training import training_step


@program(third_party=True, benchmark=True)
def lstm_training(inputs):
    import haiku as hk
    import optax

    @hk.without_apply_rng
    @hk.transform
    def loss(series):
        core = hk.LSTM(inputs.size(128))
        outputs, _ = hk.dynamic_unroll(core, series[:-1], core.initial_state(series.shape[1]))
        return ((hk.Linear(1)(outputs) - series[1:]) ** 2).mean()

    series = inputs.normal(65, inputs.size(32), 1)
    return training_step(loss.apply, optax.adam(1e-3), loss.init(inputs.key(), series), series)


@program(third_party=True)
def separable_convolutions(inputs):
    import haiku as hk
    import jax

    @hk.without_apply_rng
    @hk.transform
    def block(x):
        y = jax.nn.hard_swish(hk.InstanceNorm(True, True)(hk.Conv2D(2 * x.shape[-1], 1)(x)))
        y = jax.nn.relu6(hk.DepthwiseConv2D(1, 3)(y))
        return hk.max_pool(x + hk.Conv2D(x.shape[-1], 1)(y), (2, 2, 1), (2, 2, 1), "SAME")

    x = inputs.normal(2, inputs.size(56), inputs.size(56), inputs.size(24))
    return block.apply, [block.init(inputs.key(), x), x]


@program(third_party=True)
def quantiser_training(inputs):
    """A vector-quantised autoencoder with dropout."""
    import haiku as hk
    import optax

    @hk.transform
    def loss(x):
        code = hk.nets.MLP([inputs.size(256), 32])(x, dropout_rate=0.1, rng=hk.next_rng_key())
        quantised = hk.nets.VectorQuantizer(32, inputs.size(256), 0.25)(code, is_training=True)
        return ((hk.Linear(x.shape[1])(quantised["quantize"]) - x) ** 2).mean() + quantised["loss"]

    x = inputs.normal(inputs.size(512), 96)
    return training_step(loss.apply, optax.rmsprop(1e-3), loss.init(inputs.key(), x), inputs.key(), x)
