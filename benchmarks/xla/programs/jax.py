"""JAX's own libraries: jax.image, jax.scipy, jax.nn and jax.random."""

from . import program


@program(benchmark=True)
def image_preprocessing(inputs):
    """Bytes to a resized, standardised batch."""
    import jax

    side = inputs.size(224)

    def prepare(images):
        return jax.nn.standardize(jax.image.resize(images / 255, (4, side, side, 3), "bilinear"), axis=(1, 2))

    return prepare, [inputs.integers(4, inputs.size(375), inputs.size(500), 3, below=256, dtype="uint8")]


@program()
def spectrogram(inputs):
    import jax.numpy as jnp
    from jax.scipy import signal

    def analyse(audio):
        _, _, frames = signal.stft(audio, nperseg=400, noverlap=240)
        return jnp.log1p(abs(frames)), jnp.unwrap(jnp.angle(frames)), signal.welch(audio)[1]

    return analyse, [inputs.normal(inputs.size(8), inputs.size(16_000))]


@program()
def cosine_transform_coding(inputs):
    import jax.numpy as jnp
    from jax.scipy import fft

    def round_trip(images):
        return fft.idctn(jnp.round(8 * fft.dctn(images, axes=(1, 2), norm="ortho")) / 8, axes=(1, 2), norm="ortho")

    return round_trip, [inputs.uniform(3, inputs.size(240), inputs.size(320))]


@program()
def special_functions(inputs):
    from jax.scipy import special, stats

    def evaluate(x, share):
        return special.i0e(x) * special.digamma(x), stats.beta.logpdf(share, x, 2.0), special.ndtri(share)

    count = inputs.size(100_000)
    return evaluate, [inputs.uniform(count, low=0.5, high=9), inputs.uniform(count, low=0.01, high=0.99)]


@program()
def volume_registration_gradient(inputs):
    import jax
    import jax.numpy as jnp
    from jax.scipy.ndimage import map_coordinates

    def mismatch(shifts, moving, fixed):
        warped = map_coordinates(moving, list(jnp.indices(moving.shape) + shifts), order=1, mode="nearest")
        return ((warped - fixed) ** 2).mean() + sum((slope**2).mean() for slope in jnp.gradient(shifts[0]))

    shape = (inputs.size(40),) * 3
    return jax.grad(mismatch), [inputs.normal(3, *shape), inputs.normal(*shape), inputs.normal(*shape)]


@program()
def rotations(inputs):
    from jax.scipy.spatial.transform import Rotation

    def compose(angles, vectors):
        rotation = Rotation.from_euler("xyz", angles) * Rotation.from_rotvec(vectors)
        return rotation.apply(vectors), rotation.inv().as_rotvec()

    return compose, [inputs.normal(inputs.size(10_000), 3) for _ in range(2)]


@program()
def random_draws(inputs):
    import jax

    def draw(keys, logits):
        return (
            jax.random.categorical(keys[0], logits),
            jax.random.gamma(keys[1], jax.nn.softplus(logits[0])),
            jax.random.randint(keys[2], logits.shape, 0, 1000),
            jax.random.permutation(keys[3], logits),
        )

    return draw, [inputs.keys(4), inputs.normal(inputs.size(128), inputs.size(1000))]


@program()
def grouped_attention_bfloat16(inputs):
    import jax

    def loss(queries, keys, values):
        return jax.nn.dot_product_attention(queries, keys, values, is_causal=True).var()

    tokens = inputs.size(160)
    return jax.grad(loss, (0, 1, 2)), [inputs.normal(2, tokens, heads, 64, dtype="bfloat16") for heads in (8, 2, 2)]


@program(x64=True)
def poisson_conjugate_gradients(inputs):
    import jax.numpy as jnp
    from jax.scipy.sparse.linalg import cg

    def negative_laplacian(field):
        padded = jnp.pad(field, 1)
        return 4 * field - padded[:-2, 1:-1] - padded[2:, 1:-1] - padded[1:-1, :-2] - padded[1:-1, 2:]

    side = inputs.size(200)
    return lambda source: cg(negative_laplacian, source, maxiter=20)[0], [inputs.normal(side, side, dtype="float64")]
