"""PyTorch cases whose gains fusecost was known to miss, so they are no blind test."""

import os
import runpy
from pathlib import Path
from unittest import mock

import torch
from torch.nn import functional as F

from . import Case, Unavailable, listing_in
from .inputs import torch_inputs

CASES: dict[str, Case] = {}
case = listing_in(CASES, torch_inputs)

OCEAN_CELLS = 2**17


@case("pytorch/pytorch#93498", is_blind=False)
def smooth_gate(inputs):
    def gate(x):
        return F.softplus(x).tanh() * x

    return gate, (inputs.normal(1_000_000),)


@case("pytorch/pytorch#190757", is_blind=False)
def heads_last_softmax(inputs):
    def attend(scores, bias, mask):
        return (scores.permute(0, 3, 1, 2) * 0.2 + bias + mask[:, None]).softmax(-1)

    return attend, (inputs.normal(64, 64, 64, 4), inputs.normal(4, 64, 64), inputs.normal(64, 64, 64))


@case("pytorch/pytorch#130953", is_blind=False)
def shared_bias(inputs):
    def attend(table, padding, *layers):
        position = torch.arange(padding.shape[-1])
        offset = position[None] - position[:, None]
        distance = offset.abs()
        far = (8 + (distance.float().clamp_min(1) / 8).log() / 2.7726 * 8).long().clamp_max(15)
        bucket = (offset > 0).long() * 16 + torch.where(distance < 8, distance, far)
        bias = F.embedding(bucket, table).permute(2, 0, 1) + (1 - padding) * -1e9
        return tuple((scores + bias).softmax(-1) for scores in layers)

    layers = [inputs.normal(8, 192, 192) for _ in range(6)]
    return attend, (inputs.normal(32, 8), torch.ones(192), *layers)


@case("pyhpc-benchmarks: isoneutral_diffusion_pre", is_blind=False, mutates_arguments=True)
def ocean_mixing(_):
    return _ocean_kernel("isoneutral_mixing", "isoneutral_pytorch", "isoneutral_diffusion_pre")


@case("pyhpc-benchmarks: integrate_tke", is_blind=False, mutates_arguments=True)
def ocean_turbulence(_):
    return _ocean_kernel("turbulent_kinetic_energy", "tke_pytorch", "integrate_tke")


def _ocean_kernel(package, module, function):
    if not os.environ.get("PYHPC"):
        raise Unavailable("PYHPC does not name a copy of pyhpc-benchmarks")
    # Run by path: that writes no bytecode, and their `benchmarks` package cannot clash with our folder.
    folder = Path(os.environ["PYHPC"], "benchmarks", package)
    generate_inputs = runpy.run_path(str(folder / "__init__.py"))["generate_inputs"]
    # Without TorchScript, so that an eager call is really eager.
    with mock.patch("torch.jit.script", lambda plain: plain):
        kernel = runpy.run_path(str(folder / f"{module}.py"))[function]
    return kernel, tuple(torch.tensor(array) for array in generate_inputs(OCEAN_CELLS))
