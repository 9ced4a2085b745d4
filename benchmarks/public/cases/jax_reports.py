"""Our own versions of functions that XLA was reported to compile into slow code."""

import itertools

import jax
import jax.numpy as jnp

from . import Case, listing_in
from .inputs import jax_inputs

CASES: dict[str, Case] = {}
case = listing_in(CASES, jax_inputs)


@case("jax-ml/jax#4134", x64=True)
def hydrostatic_forcing(inputs):
    """A running sum down each water column, written into one time level."""

    def force(density, tendencies, widths):
        pressure = density[..., 0].cumsum(-1)
        return tendencies.at[..., 0].set(-pressure / widths[:, None])

    shape = (64, 64, 50, 3)
    return force, (inputs.normal(*shape), inputs.normal(*shape), inputs.uniform(64, low=0.5))


@case("jax-ml/jax#37465")
def volume_roughness(inputs):
    """A regulariser from tomography: squared differences along each axis."""

    def roughness(volume):
        return sum(jnp.square(jnp.diff(volume, axis=axis)).sum() for axis in range(volume.ndim))

    return roughness, (inputs.normal(112, 112, 112),)


@case("jax-ml/jax#26021", x64=True)
def mass_matrices(inputs):
    """An unrolled chain of joints, then the inertia that their point masses give, for many poses."""

    def joint_transform(angle):
        cosine, sine = jnp.cos(angle), jnp.sin(angle)
        return jnp.array([[cosine, 0, sine, 0.3], [sine, 0, -cosine, 0], [0, 1, 0, 0.1], [0, 0, 0, 1]])

    def mass_matrix(angles, masses):
        frames = jnp.stack(list(itertools.accumulate(map(joint_transform, angles), jnp.matmul)))
        axes, origins = frames[:, :3, 2], frames[:, :3, 3]
        is_moved_by = jnp.tri(len(angles))[..., None]
        velocities = is_moved_by * jnp.cross(axes, origins[:, None] - origins)
        return jnp.einsum("b,bik,bjk->ij", masses, velocities, velocities)

    return jax.vmap(mass_matrix, (0, None)), (inputs.normal(512, 12), inputs.uniform(12, low=1, high=3))


@case("jax-ml/jax#9080")
def geometric_sandwich(inputs):
    """Two products of multivectors in three dimensions, unrolled over their nonzero terms."""
    blades = range(8)  # a bit for each basis vector

    def sign(left, right):
        swaps = sum((left >> shift & right).bit_count() for shift in (1, 2))
        return (-1) ** swaps

    def product(a, b):
        parts = [sum(sign(i, i ^ k) * a[:, i] * b[:, i ^ k] for i in blades) for k in blades]
        return jnp.stack(parts, -1)

    def sandwich(versors, values):
        reversal = jnp.array([sign(blade, blade) for blade in blades])
        return product(product(versors, values), versors * reversal)

    return sandwich, (inputs.normal(20_000, 8), inputs.normal(20_000, 8))


@case("openxla/xla#29620")
def phased_pair_sums(inputs):
    """Gathered pairs, turned by their difference in phase and summed. The report is of a GPU."""

    def correlate(signals, references, phases, first, second):
        turns = jnp.exp(1j * (phases[:, second] - phases[:, first]))
        return (signals[:, first] * references[:, second].conj() * turns).sum(0)

    fields = [inputs.normal(40, 100, 64) for _ in range(3)]
    return correlate, (*fields, inputs.integers(80, below=100), inputs.integers(80, below=100))


@case("jax-ml/jax#402")
def echo_states(inputs):
    """A recurrent network in a `fori_loop` that records every state."""

    def run(drive, input_weights, recurrent_weights):
        def step(time, states):
            previous = states[time]
            excitation = jnp.tanh(previous) @ recurrent_weights + drive[time] @ input_weights
            return states.at[time + 1].set(0.9 * previous + 0.1 * excitation)

        return jax.lax.fori_loop(0, len(drive), step, jnp.zeros((len(drive) + 1, len(recurrent_weights))))

    return run, (inputs.normal(1000, 4), inputs.normal(4, 128), 0.1 * inputs.normal(128, 128))


@case("sgkit-dev/sgkit#1266")
def allele_counts(inputs):
    """How often each allele occurs in each genotype call."""

    def count(calls):
        count_call = jax.vmap(jax.vmap(lambda call: jnp.bincount(call, length=4)))
        return count_call(calls).astype(jnp.uint8)

    return count, (inputs.integers(500, 400, 2, below=4, dtype="int8"),)
