"""Random programs over an image-like tensor. They reach combinations of ops that no architecture happens to have."""

import random

import torch
from torch.nn import functional as F

CHEAP = [
    torch.relu,
    torch.abs,
    torch.neg,
    torch.square,
    F.hardswish,
    F.leaky_relu,
    lambda x: x * 0.5 + 1,
    lambda x: x.clamp(-1, 1),
    lambda x: torch.where(x > 0.5, x, 0.1),
    lambda x: x.float() * 2,
]
COSTLY = [
    *(torch.exp, torch.log, torch.log1p, torch.sin, torch.cos, torch.tanh, torch.erf, torch.sigmoid, torch.atan),
    *(torch.sqrt, torch.rsqrt, torch.reciprocal, F.gelu, F.silu, F.softplus, F.mish, F.elu),
    lambda x: x**1.7,
    lambda x: x / 3,
    lambda x: F.gelu(x, approximate="tanh"),
]
BINARY = [torch.add, torch.mul, torch.sub, torch.div, torch.maximum, torch.add, torch.mul]


class Program:
    """Each method is one kind of step from a tensor of rank 4 to another."""

    def __init__(self, rng: random.Random, new_input) -> None:
        self.rng, self.new_input = rng, new_input

    def activate(self, x):
        return self.rng.choice([self.cheap, self.costly])(x)

    def cheap(self, x):
        return self.rng.choice(CHEAP)(x)

    def costly(self, x):
        return self.rng.choice(COSTLY)(x)

    def _combine(self, x, y):
        return self.rng.choice(BINARY)(x, y)

    def _axis(self, x):
        return self.rng.choice([axis for axis in (0, 1, 1, 2, 3, 3, 3) if x.shape[axis] > 1] or [3])

    def broadcast(self, x):
        other = self.new_input([size if self.rng.random() < 0.55 else 1 for size in x.shape], x.dtype)
        for _ in range(self.rng.randrange(3)):
            other = self.activate(other)
        return self._combine(x, other)

    def transposed(self, x):
        order = self.rng.choice([(0, 1, 3, 2), (0, 2, 1, 3), (0, 2, 3, 1), (0, 3, 1, 2)])
        x = x.permute(order)
        return x.contiguous() if self.rng.random() < 0.3 else self._combine(self.new_input(x.shape, x.dtype), x)

    def sliced(self, x):
        axis = self._axis(x)
        size = x.shape[axis] // 2
        spans = [(0, 2 * size, 2), (1, 2 * size, 2)], [(0, size), (size, 2 * size)], [(1, None), (0, -1)]
        low, high = (torch.ops.aten.slice(x, axis, *span) for span in self.rng.choice(spans))
        return self._combine(self.cheap(low), high)

    def joined(self, x):
        pieces = [x, *(self.activate(self.new_input(x.shape, x.dtype)) for _ in range(self.rng.randint(1, 3)))]
        if self.rng.random() < 0.25:
            return torch.stack(pieces[:2], -1).flatten(-2)
        return torch.cat(pieces, self._axis(x))

    def padded(self, x):
        mode = self.rng.choice(["constant", "constant", "reflect", "replicate"])
        return F.pad(x, self.rng.choice([(1, 1, 1, 1), (0, 1, 0, 1), (3, 3, 3, 3), (0, 0, 2, 2), (2, 0, 0, 0)]), mode)

    def resampled(self, x):
        return self.rng.choice(
            [
                lambda: F.interpolate(x, scale_factor=2),
                lambda: F.interpolate(x, scale_factor=self.rng.choice([0.5, 1.5, 2]), mode="bilinear"),
                lambda: F.pixel_shuffle(x, 2),
                lambda: x.repeat_interleave(2, self._axis(x)),
                lambda: x.flip(self._axis(x)),
                lambda: x.roll(3, self._axis(x)),
            ]
        )()

    def pooled(self, x):
        window = self.rng.choice([(2, 2, 0), (3, 2, 1), (3, 1, 1), (3, 2, 0), (5, 1, 2), (7, 7, 0)])
        return self.rng.choice([F.max_pool2d, F.avg_pool2d])(x, *window)

    def gathered(self, x):
        axis = self._axis(x)
        return x.index_select(axis, self.new_input([x.shape[axis] * self.rng.choice([1, 2, 4])], torch.int64))

    def normalized(self, x):
        axes = self.rng.choice([(3,), (3,), (1,), (2,), (2, 3), (0, 2, 3), (1, 2, 3)])
        return self.rng.choice(
            [
                lambda: x * (x.square().mean(axes, keepdim=True) + 1e-6).rsqrt(),
                lambda: (x - x.mean(axes, keepdim=True)) / x.std(axes, keepdim=True),
                lambda: x / x.norm(2, axes[:2], keepdim=True),
                lambda: x * self.costly(x.mean(axes, keepdim=True)),
                lambda: x.softmax(axes[-1]),
                lambda: x.log_softmax(axes[-1]),
                lambda: F.layer_norm(x, x.shape[3:]),
                lambda: F.group_norm(x, 4),
            ]
        )()

    def reduced(self, x):
        axis = self._axis(x)
        fold = self.rng.choice([torch.sum, torch.sum, torch.mean, torch.amax, torch.var, torch.argmax, torch.cumsum])
        return (fold(x, axis) if fold is torch.cumsum else fold(x, axis, keepdim=True)).to(x.dtype)


# A family is named after the step that it always has.
KINDS = (
    "broadcast",
    "transposed",
    "sliced",
    "joined",
    "padded",
    "resampled",
    "pooled",
    "gathered",
    "normalized",
    "reduced",
)


def program(kind: str, rng: random.Random, new_input, dtype: torch.dtype):
    """`new_input` makes an input of a shape and a dtype."""
    if rng.random() < 0.5:
        side = rng.choice([7, 14, 16, 28, 32, 56, 64, 112])
        shape = [1, rng.choice([4, 16, 24, 32, 64, 96, 128, 256]), side, side]
    else:
        shape = [1, rng.choice([1, 4, 8, 12]), rng.choice([8, 49, 64, 128, 197, 512]), rng.choice([16, 64, 80, 768])]
    shape[0] = max(int(2 ** rng.uniform(14, 20)) // (shape[1] * shape[2] * shape[3]), 1)
    x = new_input(shape, dtype, channels_last=rng.random() < 0.3)
    steps = Program(rng, new_input)
    kinds = [kind, *rng.choices(["broadcast", "normalized", kind], k=rng.randrange(3))]
    outputs = []
    for each in rng.sample(kinds, len(kinds)):
        for _ in range(rng.randint(0, 2)):
            x = steps.activate(x)
        if rng.random() < 0.2:
            outputs.append(rng.choice([steps.cheap, steps.reduced])(x))
        x = getattr(steps, each)(x)
    return [*outputs, steps.activate(x).to(dtype)]
