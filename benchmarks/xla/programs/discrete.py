"""Hand-written code on integers and bits."""

from . import program


@program()
def ising_sweep(inputs):
    import jax
    import jax.numpy as jnp

    def sweep(keys, spins):
        colours = jnp.indices(spins.shape).sum(0) % 2
        for colour, key in enumerate(keys):
            field = sum(jnp.roll(spins, shift, axis) for shift in (1, -1) for axis in (0, 1))
            is_accepted = jax.random.uniform(key, spins.shape) < jnp.exp(-0.88 * spins * field)
            spins = jnp.where(is_accepted & (colours == colour), -spins, spins)
        return spins

    side = inputs.size(256, multiple_of=2)
    return sweep, [inputs.keys(2), 2 * inputs.integers(side, side, below=2, dtype="int8") - 1]


@program()
def game_of_life(inputs):
    import jax
    import jax.numpy as jnp

    side = inputs.size(500)

    def generation(_, board):
        padded = jnp.pad(board, 1)
        living = sum(padded[row : row + side, column : column + side] for row in range(3) for column in range(3))
        return ((living == 3) | ((living == 4) & (board == 1))).astype(board.dtype)

    board = inputs.integers(side, side, below=2, dtype="uint8")
    return lambda board: jax.lax.fori_loop(0, 8, generation, board), [board]


@program()
def min_hash(inputs):
    """Signatures of documents, and the bits in which each pair of them differs."""
    import jax

    def compare(tokens, seeds):
        hashes = tokens[..., None] ^ seeds
        for multiplier in (0x7FEB352D, 0x31848BAB):
            hashes = (hashes ^ (hashes >> 15)) * multiplier
        signatures = hashes.min(1)
        return jax.lax.population_count(signatures[:, None] ^ signatures).sum(-1)

    tokens = inputs.integers(inputs.size(128), inputs.size(200), below=50_000, dtype="uint32")
    return compare, [tokens, inputs.integers(32, below=2**31, dtype="uint32")]
