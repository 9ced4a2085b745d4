"""Our own versions of functions that Inductor was reported to compile into slow code."""

import torch
from torch.nn import functional as F

from . import Case, listing_in
from .inputs import torch_inputs

CASES: dict[str, Case] = {}
case = listing_in(CASES, torch_inputs)


@case("pytorch/pytorch#110611")
def recalibrated_odds(inputs):
    """The four functions that the report found slower than eager, in one formula."""

    def recalibrate(probabilities, temperatures):
        log_odds = probabilities.logit() / temperatures
        return log_odds.sigmoid().log(), log_odds.tanh()

    return recalibrate, (inputs.uniform(512, 1000, low=0.01, high=0.99), inputs.uniform(1000, low=0.5, high=2))


@case("pytorch/pytorch#104248")
def bicubic_bytes(inputs):
    def resize(image):
        return F.interpolate(image, size=(256, 256), mode="bicubic")

    return resize, (inputs.integers(1, 3, 345, 456, below=256, dtype="uint8"),)


@case("pytorch/pytorch#104709")
def affine_sampling(inputs):
    def warp(images, transforms):
        grid = F.affine_grid(transforms, images.shape, align_corners=False)
        return F.grid_sample(images, grid, align_corners=False)

    transforms = torch.eye(2, 3) + 0.2 * inputs.normal(2, 2, 3)
    return warp, (inputs.uniform(2, 3, 172, 228), transforms)


@case("pytorch/pytorch#106466")
def histogram_overlaps(inputs):
    def overlap(queries, references):
        return torch.minimum(queries[:, :, None], references[:, None]).sum(-1)

    return overlap, (inputs.uniform(6, 183, 192), inputs.uniform(6, 183, 192))


@case("pytorch/pytorch#189488")
def upsampling_block(inputs):
    """The report is of a GPU."""

    def decode(features, kernel, scale, shift):
        enlarged = F.interpolate(features, scale_factor=2.0)
        mixed = F.conv2d(enlarged, kernel, padding=1)
        return F.silu(F.group_norm(mixed, 8, scale, shift)) + 0.01 * mixed

    kernel = 0.1 * inputs.normal(32, 32, 3, 3)
    return decode, (inputs.normal(2, 32, 40, 40), kernel, inputs.normal(32), inputs.normal(32))


@case("pytorch/pytorch#121782")
def neighbour_aggregation(inputs):
    """A graph convolution's gather and scatter, which the pull request found slow where they are not vectorized."""

    def aggregate(features, senders, receivers):
        degrees = torch.ones(len(features)).scatter_add(0, receivers, torch.ones(len(receivers)))
        scales = degrees.rsqrt()
        messages = features[senders] * (scales[senders] * scales[receivers])[:, None]
        targets = receivers[:, None].expand_as(messages)
        return torch.zeros_like(features).scatter_add(0, targets, messages).relu()

    nodes = 4000
    senders = inputs.integers(30_000, below=nodes)
    receivers = inputs.integers(30_000, below=nodes)
    return aggregate, (inputs.normal(nodes, 32), senders, receivers)


@case("pytorch/pytorch#181441")
def residual_chain(inputs):
    """Each normalisation may add up the whole residual stream again."""

    def run_layers(stream, *weights):
        for weight in weights:
            stream = stream + F.rms_norm(stream, stream.shape[-1:]) @ weight
        return F.rms_norm(stream, stream.shape[-1:])

    weights = [0.1 * inputs.normal(64, 64) for _ in range(6)]
    return run_layers, (inputs.normal(4096, 64), *weights)
