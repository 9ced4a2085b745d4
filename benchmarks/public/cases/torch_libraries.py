"""Calls into unmodified PyTorch libraries."""

import torch
from torch import distributions

from . import Case, listing_in
from .inputs import torch_inputs

CASES: dict[str, Case] = {}
case = listing_in(CASES, torch_inputs)


@case("kornia: enhance.adjust_hue")
def hue_shift(inputs):
    from kornia.enhance import adjust_hue

    return lambda images: adjust_hue(images, 0.7), (inputs.uniform(2, 3, 224, 224),)


@case("kornia: color.rgb_to_lab")
def lab_colours(inputs):
    from kornia.color import rgb_to_lab

    return rgb_to_lab, (inputs.uniform(2, 3, 224, 224),)


@case("kornia: geometry.depth_to_normals")
def surface_normals(inputs):
    from kornia.geometry import depth_to_normals

    camera = torch.tensor([[[300.0, 0, 160], [0, 300, 120], [0, 0, 1]]])
    depth = inputs.uniform(1, 1, 240, 320, low=1, high=5)
    return depth_to_normals, (depth, camera)


@case("kornia: geometry.sampson_epipolar_distance")
def epipolar_errors(inputs):
    from kornia.geometry import sampson_epipolar_distance

    arguments = (inputs.normal(64, 2000, 2), inputs.normal(64, 2000, 2), inputs.normal(64, 3, 3))
    return sampson_epipolar_distance, arguments


@case("roma: rotvec_to_unitquat, quat_product, unitquat_to_rotmat")
def composed_rotations(inputs):
    import roma

    def compose(first, second):
        product = roma.quat_product(roma.rotvec_to_unitquat(first), roma.rotvec_to_unitquat(second))
        return roma.unitquat_to_rotmat(product)

    return compose, (inputs.normal(30_000, 3), inputs.normal(30_000, 3))


@case("pytorch-msssim: ssim")
def structural_similarity(inputs):
    from pytorch_msssim import ssim

    arguments = (inputs.uniform(1, 3, 192, 192), inputs.uniform(1, 3, 192, 192))
    return lambda images, references: ssim(images, references, data_range=1.0), arguments


@case("torchdiffeq: rk4_alt_step_func")
def lorenz_step(inputs):
    # `odeint` branches on the values of its times, so only its step is one graph.
    from torchdiffeq._impl.rk_common import rk4_alt_step_func

    def slope(time, states, perturb=None):
        x, y, z = states.unbind(-1)
        return torch.stack([10 * (y - x), x * (28 - z) - y, x * y - 8 / 3 * z], -1)

    def advance(states):
        return states + rk4_alt_step_func(slope, 0.0, 0.01, 0.01, states)

    return advance, (inputs.normal(50_000, 3),)


@case("torch.distributions: MixtureSameFamily of StudentT")
def mixture_density(inputs):
    def log_density(points, logits, freedoms, centres, scales):
        # Validation branches on values, which breaks the graph.
        shares = distributions.Categorical(logits=logits, validate_args=False)
        coordinates = distributions.StudentT(freedoms, centres, scales, validate_args=False)
        components = distributions.Independent(coordinates, 1, validate_args=False)
        return distributions.MixtureSameFamily(shares, components, validate_args=False).log_prob(points)

    freedoms = inputs.uniform(16, 12, low=2, high=9)
    scales = inputs.uniform(16, 12, low=0.5, high=2)
    return log_density, (inputs.normal(2000, 12), inputs.normal(16), freedoms, inputs.normal(16, 12), scales)
