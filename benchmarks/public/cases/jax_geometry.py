"""Calls into unmodified JAX libraries, from fields that reduce over short axes or resample."""

import jax
import jax.numpy as jnp

from . import Case, listing_in
from .inputs import jax_inputs

CASES: dict[str, Case] = {}
case = listing_in(CASES, jax_inputs)


@case("jax.scipy.stats: gaussian_kde")
def density_estimate(inputs):
    from jax.scipy.stats import gaussian_kde

    return lambda samples, points: gaussian_kde(samples)(points), (inputs.normal(2, 1000), inputs.normal(2, 900))


@case("jax.scipy.cluster: vq.vq")
def palette_assignment(inputs):
    from jax.scipy.cluster.vq import vq

    return vq, (inputs.uniform(40_000, 3), inputs.uniform(16, 3))


@case("tensorflow-probability: psd_kernels.MaternFiveHalves")
def matern_covariance(inputs):
    from tensorflow_probability.substrates import jax as tfp

    def covariance(first, second, length):
        return tfp.math.psd_kernels.MaternFiveHalves(length_scale=length).matrix(first, second)

    return covariance, (inputs.normal(700, 3), inputs.normal(600, 3), jnp.float32(0.8))


@case("differt: geometry.ray_intersect_triangle")
def ray_hits(inputs):
    from differt.geometry import ray_intersect_triangle

    def hits(origins, directions, triangles):
        return ray_intersect_triangle(origins[:, None], directions[:, None], triangles)

    return hits, (inputs.normal(600, 3), inputs.normal(600, 3), inputs.normal(200, 3, 3))


@case("mujoco-mjx: math.closest_segment_to_segment_points")
def capsule_contacts(inputs):
    from mujoco.mjx._src.math import closest_segment_to_segment_points

    return jax.vmap(closest_segment_to_segment_points), tuple(inputs.normal(30_000, 3) for _ in range(4))


@case("jaxpm: painting.cic_paint, cic_read")
def mesh_densities(inputs):
    from jaxpm.painting import cic_paint, cic_read

    def densities(positions):
        return cic_read(cic_paint(jnp.zeros((32, 32, 32)), positions), positions)

    return densities, (inputs.uniform(32, 32, 32, 3, high=32),)


@case("e3x: nn.basis")
def bond_basis(inputs):
    import e3x

    def expand(bonds):
        return e3x.nn.basis(bonds, max_degree=2, num=8, radial_fn=e3x.nn.reciprocal_bernstein)

    return expand, (inputs.normal(20_000, 3),)


@case("augmax: Rotate, Warp")
def warped_images(inputs):
    import augmax

    transform = augmax.Chain(augmax.Rotate(), augmax.Warp())

    def warp(seed, images):
        return jax.vmap(transform)(jax.random.split(jax.random.key(seed), len(images)), images)

    return warp, (jnp.uint32(0), inputs.uniform(4, 192, 192, 3))
