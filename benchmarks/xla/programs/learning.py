"""Hand-written machine learning."""

from . import program


@program(benchmark=True)
def k_means(inputs):
    """Lloyd's iterations, until the centres rest or for 10 rounds."""
    import jax
    import jax.numpy as jnp

    clusters = inputs.size(16)

    def cluster(points):
        def is_moving(state):
            rounds, _, moved = state
            return (rounds < 10) & (moved > 1e-4)

        def improve(state):
            rounds, centres, _ = state
            nearest = ((points[:, None] - centres) ** 2).sum(-1).argmin(1)
            counts = jnp.maximum(jnp.bincount(nearest, length=clusters), 1)
            means = jax.ops.segment_sum(points, nearest, clusters) / counts[:, None]
            return rounds + 1, means, abs(means - centres).max()

        return jax.lax.while_loop(is_moving, improve, (0, points[:clusters], jnp.inf))[1]

    return cluster, [inputs.normal(inputs.size(10_000), 16)]


@program(benchmark=True)
def cached_decoding(inputs):
    """Sixteen tokens of greedy decoding with one attention layer, whose cache is updated in place."""
    import jax
    import jax.numpy as jnp

    context, head = inputs.size(256), inputs.size(32)

    def decode(embedding, projection, cache, tokens):
        def step(state, position):
            cache, tokens = state
            x = embedding[tokens]
            projected = (jax.nn.standardize(x) @ projection).reshape(4, 3, 8, head)
            cache = cache.at[:, :, :, position].set(projected[:, 1:])
            scores = jnp.einsum("bhd,bhtd->bht", projected[:, 0], cache[:, 0]) / head**0.5
            weights = jax.nn.softmax(scores, where=jnp.arange(context) <= position)
            x = x + jnp.einsum("bht,bhtd->bhd", weights, cache[:, 1]).reshape(x.shape)
            tokens = (x @ embedding.T).argmax(-1)
            return (cache, tokens), tokens

        return jax.lax.scan(step, (cache, tokens), context // 2 + jnp.arange(16))

    weights = [inputs.normal(1000, 8 * head) / 16, inputs.normal(8 * head, 24 * head) / 16]
    return decode, [*weights, inputs.normal(4, 2, 8, context, head), inputs.integers(4, below=1000)]


@program()
def selective_scan(inputs):
    """A state-space layer, by a parallel prefix scan."""
    import jax
    import jax.numpy as jnp

    def combine(earlier, later):
        return earlier[0] * later[0], later[0] * earlier[1] + later[1]

    def layer(x, rates, write, read):
        step = jax.nn.softplus(x)[..., None]
        _, states = jax.lax.associative_scan(combine, (jnp.exp(-step * rates), step * write * x[..., None]))
        return (states * read).sum(-1) * jax.nn.silu(x)

    length, width = inputs.size(128), inputs.size(128)
    write, read = (inputs.normal(length, 1, 16) for _ in range(2))
    return layer, [inputs.normal(length, width), inputs.uniform(width, 16), write, read]


@program()
def box_overlaps(inputs):
    """Each anchor's best match by intersection over union."""
    import jax.numpy as jnp

    def corners(boxes):
        centre, extent = jnp.split(boxes, 2, -1)
        return centre - extent / 2, centre + extent / 2, extent.prod(-1)

    def match(anchors, boxes):
        anchor_low, anchor_high, anchor_area = corners(anchors[:, None])
        low, high, area = corners(boxes)
        shared = jnp.clip(jnp.minimum(anchor_high, high) - jnp.maximum(anchor_low, low), 0).prod(-1)
        overlap = shared / (anchor_area + area - shared)
        return overlap.max(1), boxes[overlap.argmax(1)] - anchors

    return match, [inputs.uniform(inputs.size(4000), 4), inputs.uniform(inputs.size(64), 4)]
