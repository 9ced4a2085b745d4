"""Calls into unmodified PyTorch libraries, from fields that reduce over short axes or resample."""

import torch

from . import Case, listing_in
from .inputs import torch_inputs

CASES: dict[str, Case] = {}
case = listing_in(CASES, torch_inputs)


@case("kornia: geometry.warp_perspective")
def perspective_warp(inputs):
    from kornia.geometry import warp_perspective

    homographies = torch.eye(3) + inputs.normal(2, 3, 3) * torch.tensor([[0.1, 0.1, 5], [0.1, 0.1, 5], [1e-4, 1e-4, 0]])
    return lambda *given: warp_perspective(*given, (224, 224)), (inputs.uniform(2, 3, 256, 256), homographies)


@case("kornia: geometry.pyrdown, pyrup")
def laplacian_level(inputs):
    from kornia.geometry import pyrdown, pyrup

    return lambda images: images - pyrup(pyrdown(images)), (inputs.uniform(2, 3, 224, 224),)


@case("kornia: geometry.spatial_soft_argmax2d")
def heatmap_peaks(inputs):
    from kornia.geometry import spatial_soft_argmax2d

    return spatial_soft_argmax2d, (inputs.normal(16, 17, 64, 48),)


@case("geomloss: SamplesLoss, laplacian")
def cloud_discrepancy(inputs):
    from geomloss import SamplesLoss

    return SamplesLoss("laplacian", blur=0.5, backend="tensorized"), (inputs.normal(700, 3), inputs.normal(600, 3))


@case("pytorch-kinematics: quaternion_apply, quaternion_multiply")
def moved_points(inputs):
    from pytorch_kinematics import quaternion_apply, quaternion_multiply

    def move(first, second, points):
        return quaternion_apply(quaternion_multiply(first, second), points)

    return move, (inputs.normal(40_000, 4), inputs.normal(40_000, 4), inputs.normal(40_000, 3))


@case("tad-mctc: ncoord.cn_d3")
def coordination_numbers(inputs):
    from tad_mctc.io.structure import Structure
    from tad_mctc.ncoord import cn_d3

    def count(elements, positions):
        return cn_d3(Structure(numbers=elements, positions=positions))

    return count, (1 + inputs.integers(600, below=18), inputs.uniform(600, 3, high=30))


@case("torch-kmeans: LpDistance")
def nearest_centres(inputs):
    from torch_kmeans import LpDistance

    distance = LpDistance()

    def assign(points, centres):
        return distance.pairwise_distance(points[:, :, None], centres[:, None]).argmin(-1)

    return assign, (inputs.normal(4, 8000, 3), inputs.normal(4, 16, 3))
