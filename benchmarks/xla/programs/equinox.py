"""Equinox: neural networks."""

from . import program


def _over_batch(forward, layers, x):
    """The gradient of the mean square of `forward(layers, example)` over a batch."""
    import equinox as eqx
    import jax

    parameters, structure = eqx.partition(layers, eqx.is_inexact_array)

    def loss(parameters, x):
        layers = eqx.combine(parameters, structure)
        return (jax.vmap(lambda example: forward(layers, example))(x) ** 2).mean()

    return jax.grad(loss), [parameters, x]


@program(third_party=True)
def rotary_attention_gradient(inputs):
    import equinox as eqx
    import jax

    head = inputs.size(32, multiple_of=2)

    def forward(layers, x):
        norm, attention = layers
        rotate = jax.vmap(eqx.nn.RotaryPositionalEmbedding(head), in_axes=1, out_axes=1)
        y = jax.vmap(norm)(x)
        return x + attention(
            y, y, y, process_heads=lambda queries, keys, values: (rotate(queries), rotate(keys), values)
        )

    layers = [eqx.nn.RMSNorm(4 * head), eqx.nn.MultiheadAttention(4, 4 * head, key=inputs.key())]
    return _over_batch(forward, layers, inputs.normal(4, inputs.size(96), 4 * head))


@program(third_party=True)
def unet_gradient(inputs):
    import equinox as eqx
    import jax
    import jax.numpy as jnp

    def forward(layers, x):
        down, norm, up, out = layers
        skip = jax.nn.mish(norm(down(x)))
        return out(jnp.concatenate([up(eqx.nn.MaxPool2d(2, 2)(skip)), skip]))

    channels, side = inputs.size(16, multiple_of=4), inputs.size(48, multiple_of=2)
    layers = [
        eqx.nn.Conv2d(3, channels, 3, padding=1, padding_mode="REFLECT", key=inputs.key()),
        eqx.nn.GroupNorm(4, channels),
        eqx.nn.ConvTranspose2d(channels, channels, 2, stride=2, key=inputs.key()),
        eqx.nn.Conv2d(2 * channels, 3, 1, key=inputs.key()),
    ]
    return _over_batch(forward, layers, inputs.normal(4, 3, side, side))


@program(third_party=True)
def physics_informed_gradient(inputs):
    """A network's residual in Poisson's equation, which takes second derivatives."""
    import equinox as eqx
    import jax
    import jax.numpy as jnp

    def residual(network, point):
        return jnp.trace(jax.hessian(network)(point)) + jnp.sin(jnp.pi * point).prod()

    network = eqx.nn.MLP(2, "scalar", inputs.size(48), depth=2, activation=jnp.tanh, key=inputs.key())
    return _over_batch(residual, network, inputs.uniform(inputs.size(1024), 2))
