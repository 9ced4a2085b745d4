"""e3nn: networks that are equivariant under rotation."""

from . import program


@program(third_party=True, benchmark=True)
def equivariant_convolution(inputs):
    """Messages are tensor products of the senders' features with the edges' spherical harmonics."""
    import e3nn_jax as e3nn

    def convolve(features, positions, senders, receivers):
        features = e3nn.IrrepsArray("16x0e + 8x1o", features)
        edges = e3nn.IrrepsArray("1o", positions[receivers] - positions[senders])
        harmonics = e3nn.spherical_harmonics([1, 2], edges, normalize=True)
        messages = e3nn.concatenate([features[senders], e3nn.tensor_product(features[senders], harmonics)]).regroup()
        return e3nn.scatter_sum(messages, dst=receivers, output_size=len(positions)).array

    atoms, edges = inputs.size(256), inputs.size(4096)
    ends = [inputs.integers(edges, below=atoms) for _ in range(2)]
    return convolve, [inputs.normal(atoms, 40), inputs.normal(atoms, 3), *ends]


@program(third_party=True)
def edge_embedding_gradient(inputs):
    import e3nn_jax as e3nn
    import jax
    import jax.numpy as jnp

    def energy(vectors, weights):
        lengths = jnp.linalg.norm(vectors, axis=-1)
        radial = e3nn.bessel(lengths, 8, x_max=5.0) * e3nn.soft_envelope(lengths, 5.0)[:, None]
        angular = e3nn.spherical_harmonics([0, 1, 2, 3], e3nn.IrrepsArray("1o", vectors), normalize=True)
        return ((radial @ weights) * angular.array).sum()

    return jax.grad(energy), [inputs.normal(inputs.size(10_000), 3), inputs.normal(8, 16)]


@program(third_party=True)
def gated_tensor_square(inputs):
    import e3nn_jax as e3nn

    def layer(features):
        gated = e3nn.gate(e3nn.IrrepsArray("10x0e + 4x1o + 2x2e", features))
        return e3nn.norm(e3nn.tensor_square(gated)).array

    return layer, [inputs.normal(inputs.size(2000), 32)]
