"""Small functions of kinds that are suspected to fuse badly. Their mean says nothing about typical code."""

import torch
from torch.nn import functional as F


def case(families, function, *shapes):
    """A shape makes a float32 input; a function makes any other."""
    return families, lambda: (function, [shape() if callable(shape) else torch.randn(shape) for shape in shapes])


def rotary(x, angles):
    low, high = x.chunk(2, -1)
    return x * angles.cos() + torch.cat([-high, low], -1) * angles.sin()


def three_readers(x, a, b):
    shared = F.gelu(x).sin()
    return shared.sum(0), (shared * a).sum(1), shared.t() + b


def both_axes(x, y):
    product = (x * y).erf()
    return product.sum(0), product.sum(1)


def stencil(x):
    smooth = x.atan()
    return smooth[:-2, 1:-1] + smooth[2:, 1:-1] + smooth[1:-1, :-2] + smooth[1:-1, 2:]


def channels_last():
    return torch.randn(4, 64, 56, 56).contiguous(memory_format=torch.channels_last)


IMAGE, MATRIX = (4, 32, 56, 56), (1024, 768)

PATTERNS = {
    "rotary": case("rotary", rotary, (1, 32, 256, 64), (256, 64)),
    "gelu_broadcast": case("broadcast broadcast_program", lambda x, b: x * F.gelu(b), MATRIX, (768,)),
    "exp_broadcast": case("broadcast broadcast_program", lambda x, b: x * b.exp(), MATRIX, (1024, 1)),
    "rsqrt_broadcast": case(
        "broadcast channel_norm broadcast_program", lambda x, v: x * (v.abs() + 1).rsqrt() / 3, MATRIX, (1024, 1)
    ),
    "transposed_read": case("transposed transposed_program", lambda x, y: x.erf().t() + y, MATRIX, MATRIX[::-1]),
    "strided_slice": case("scatter sliced_program", lambda x: F.gelu(x[:, ::2] + x[:, 1::2]).sin(), MATRIX),
    "concatenate": case(
        "cat_norm cat_pool joined_program", lambda x, y: torch.cat([x.sin(), y * 2], 1).relu(), MATRIX, MATRIX
    ),
    "constant_pad": case("pool padded_program", lambda x: F.pad(F.gelu(x), (1, 1, 1, 1)) + 1, IMAGE),
    "reflect_pad": case("pool padded_program", lambda x: F.pad(F.gelu(x), (1, 1, 1, 1), mode="reflect"), IMAGE),
    "upsample_nearest": case("unet resampled_program", lambda x: F.interpolate(F.gelu(x), scale_factor=2), IMAGE),
    "upsample_bilinear": case(
        "unet resampled_program", lambda x: F.interpolate(F.gelu(x), scale_factor=2, mode="bilinear"), IMAGE
    ),
    "gather": case(
        "lookup gathered_program", lambda x, ids: F.gelu(x)[ids], (256, 256), lambda: torch.randint(256, (4096,))
    ),
    "max_pool": case("pool cat_pool pooled_program", lambda x: F.max_pool2d(F.gelu(x), 3, 2, 1), IMAGE),
    "average_pool": case("pool cat_pool pooled_program", lambda x: F.avg_pool2d(F.silu(x), 3, 1, 1), channels_last),
    "three_readers": case("sibling transposed transposed_program", three_readers, MATRIX, MATRIX, MATRIX[::-1]),
    "gelu_layer_norm": case("cat_norm normalized_program", lambda x: F.layer_norm(F.gelu(x), (768,)), MATRIX),
    "mixed_dtypes": case("", lambda x, y: (x.bfloat16() * 2).float() + y.half(), MATRIX, MATRIX),
    "stencil": case("stencil sliced_program", stencil, MATRIX),
    "both_axes": case("row_col norm_backward reduced_program", both_axes, MATRIX, MATRIX),
    "masked_softmax": case(
        "long_softmax normalized_program",
        lambda x, m: (x / 8).masked_fill(m > 0, -1e9).softmax(-1),
        (12, 256, 256),
        (256, 256),
    ),
}
