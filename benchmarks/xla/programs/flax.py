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
