"""Flax: neural networks, and their training steps with Optax."""

from . import program
from ._training import training_step


def _transformer_block(inputs):
    import flax.linen as nn

    width = inputs.size(256, multiple_of=8)

    class Block(nn.Module):
        @nn.compact
        def __call__(self, x):
            attention = nn.MultiHeadDotProductAttention(num_heads=8)
            x = x + attention(nn.LayerNorm()(x), mask=nn.make_causal_mask(x[..., 0]))
            return x + nn.Dense(width)(nn.gelu(nn.Dense(4 * width)(nn.LayerNorm()(x))))

    x = inputs.normal(4, inputs.size(128), width)
    return Block(), Block().init(inputs.key(), x), x


@program(third_party=True, study=True)
def transformer(inputs):
    block, parameters, x = _transformer_block(inputs)
    return block.apply, [parameters, x]


@program(third_party=True, study=True)
def transformer_training(inputs):
    import optax

    block, parameters, x = _transformer_block(inputs)
    optimiser = optax.chain(optax.clip_by_global_norm(1.0), optax.adamw(1e-3))
    return training_step(lambda parameters, x: (block.apply(parameters, x) ** 2).mean(), optimiser, parameters, x)


@program(third_party=True, study=True)
def convnet(inputs):
    """A residual block with squeeze and excitation, then upsampling."""
    import flax.linen as nn
    import jax

    side = inputs.size(32)
    channels = inputs.size(32, multiple_of=8)

    class Block(nn.Module):
        @nn.compact
        def __call__(self, x):
            y = nn.Conv(channels, (3, 3))(nn.silu(nn.GroupNorm(8)(x)))
            y = y * nn.sigmoid(nn.Dense(channels)(y.mean((1, 2), keepdims=True)))
            return jax.image.resize(x + y, (4, 2 * side, 2 * side, channels), "nearest")

    x = inputs.normal(4, side, side, channels)
    return Block().apply, [Block().init(inputs.key(), x), x]


@program(third_party=True)
def residual_training(inputs):
    import flax.linen as nn
    import optax

    channels = inputs.size(32)

    class Net(nn.Module):
        @nn.compact
        def __call__(self, x):
            x = nn.relu(nn.BatchNorm(use_running_average=False)(nn.Conv(channels, (3, 3))(x)))
            x = nn.avg_pool(x, (2, 2), (2, 2))
            x = nn.relu(x + nn.BatchNorm(use_running_average=False)(nn.Conv(channels, (3, 3))(x)))
            return nn.Dense(10)(x.mean((1, 2)))

    images = inputs.normal(8, inputs.size(32), inputs.size(32), 3)
    variables = Net().init(inputs.key(), images)

    def loss(parameters, images, labels):
        logits, _ = Net().apply(variables | {"params": parameters}, images, mutable="batch_stats")
        return optax.softmax_cross_entropy_with_integer_labels(logits, labels).mean()

    return training_step(loss, optax.sgd(0.1, 0.9), variables["params"], images, inputs.integers(8, below=10))


@program(third_party=True)
def language_model_bfloat16(inputs):
    import flax.linen as nn

    width = inputs.size(192, multiple_of=4)

    class Net(nn.Module):
        @nn.compact
        def __call__(self, tokens):
            embedding = nn.Embed(1000, width, dtype="bfloat16")
            x = embedding(tokens)
            x = x + nn.MultiHeadDotProductAttention(4, dtype="bfloat16")(nn.RMSNorm(dtype="bfloat16")(x))
            x = x + nn.glu(nn.Dense(2 * width, dtype="bfloat16")(nn.RMSNorm(dtype="bfloat16")(x)))
            return nn.log_softmax(embedding.attend(x))

    tokens = inputs.integers(4, inputs.size(96), below=1000)
    return Net().apply, [Net().init(inputs.key(), tokens), tokens]


@program(third_party=True)
def autoencoder_training(inputs):
    """A variational autoencoder."""
    import flax.linen as nn
    import jax
    import jax.numpy as jnp
    import optax

    class Loss(nn.Module):
        @nn.compact
        def __call__(self, x, key):
            mean, log_variance = jnp.split(nn.Dense(40)(nn.relu(nn.Dense(inputs.size(400))(x))), 2, -1)
            code = mean + jnp.exp(log_variance / 2) * jax.random.normal(key, mean.shape)
            logits = nn.Dense(x.shape[1])(nn.relu(nn.Dense(inputs.size(400))(code)))
            divergence = (mean**2 + jnp.exp(log_variance) - 1 - log_variance).sum(1) / 2
            return (optax.sigmoid_binary_cross_entropy(logits, x).sum(1) + divergence).mean()

    batch = [inputs.uniform(inputs.size(128), 784), inputs.key()]
    return training_step(Loss().apply, optax.adam(1e-3), Loss().init(inputs.key(), *batch), *batch)
