"""Optimizer steps, losses, and matmul, convolution and attention with epilogues, at random shapes."""

import torch
from torch.nn import functional as F

WIDTHS = (24, 64, 96, 128, 192, 256, 384, 512, 768, 1000, 1024, 2048)


def optimizer(rng, new_input, dtype):
    shape = [rng.choice(WIDTHS[:-2]), rng.choice((1, 9, *WIDTHS[:-2]))]
    weight, gradient = new_input(shape, dtype), new_input(shape, dtype).float()
    mean, square = new_input(shape, torch.float32), new_input(shape, torch.float32)
    if rng.random() < 0.3:
        gradient = gradient * (1 / (gradient.norm() + 1e-6)).clamp(max=1)
    step = new_input([], torch.float32) + 1
    mean, square = mean.lerp(gradient, 0.1), square * 0.999 + gradient * gradient * 0.001
    adam = mean / (1 - 0.9**step) / ((square / (1 - 0.999**step)).sqrt() + 1e-8)
    factored = square.mean(0, keepdim=True).rsqrt() * square.mean(1, keepdim=True).rsqrt()
    update, *state = rng.choice(
        [
            (adam, mean, square, step),
            (adam * weight.norm() / adam.norm(), mean, square, step),  # LAMB
            (gradient + 0.9 * mean, mean),  # Nesterov
            (gradient / (square.sqrt() + 1e-8), square),  # RMSprop
            (mean.sign(), mean),  # Lion
            (gradient * factored, square),  # Adafactor
        ]
    )
    return [(weight * 0.99 - 1e-3 * update).to(dtype), *state]


def loss(rng, new_input, dtype):
    classes = rng.choice([2, 10, 21, 80, 100, 1000, 4096, 32000])
    shape = [max(int(2 ** rng.uniform(13, 20)) // classes, 1), classes]
    x, target = new_input(shape, dtype, requires_grad=True), new_input(shape, dtype)
    value = rng.choice(
        [
            lambda: F.cross_entropy(x, new_input(shape[:1], torch.int64), label_smoothing=rng.choice([0, 0.1])),
            lambda: F.binary_cross_entropy_with_logits(x, target),
            lambda: F.huber_loss(x, target),
            lambda: F.mse_loss(x.tanh(), target),
            lambda: F.kl_div((x / 2).log_softmax(1), (target / 2).softmax(1), reduction="batchmean"),
            lambda: ((1 - x.sigmoid()) ** 2 * -F.logsigmoid(x) * target).mean(),  # focal
            lambda: (1 - F.cosine_similarity(x, target)).mean(),
            lambda: ((x.sigmoid() * target).sum(0) / (x.sigmoid() + target).sum(0)).mean(),  # dice
        ]
    )()
    return [value, *(torch.autograd.grad(value, x) if rng.random() < 0.6 else ())]


def _epilogue(rng, new_input, x):
    x = rng.choice([F.relu, F.gelu, F.silu, lambda x: x * 0.125])(x)
    return [x + new_input(x.shape, x.dtype) if rng.random() < 0.4 else x]


def _most_products(dtype):
    return 2**28 if dtype is torch.float32 else 2**23  # a CPU may have to emulate half precision


def matmul(rng, new_input, dtype):
    batch = [rng.choice([2, 8, 12, 32])] if rng.random() < 0.3 else []
    depth, columns = (rng.choice((32, 49, 64, 128, 197, 256) if batch else WIDTHS) for _ in range(2))
    rows = min(rng.choice([1, 8, 49, 64, 128, 197, 512, 3136]), max(_most_products(dtype) // depth // columns, 1))
    left, right = (
        new_input([*batch, b, a], dtype).mT if rng.random() < chance else new_input([*batch, a, b], dtype)
        for a, b, chance in ((rows, depth, 0.2), (depth, columns, 0.6))
    )
    has_bias = not batch and rng.random() < 0.5
    return _epilogue(
        rng, new_input, torch.addmm(new_input([columns], dtype), left, right) if has_bias else left @ right
    )


def convolution(rng, new_input, dtype):
    is_depthwise, is_channels_last = rng.random() < 0.25, rng.random() < 0.5
    inputs = rng.choice([3, 16, 32, 48, 64, 128, 256, 512])
    outputs = inputs if is_depthwise else rng.choice([16, 32, 64, 96, 128, 256, 512])
    kernel, stride = rng.choice([3, 5, 7] if is_depthwise else [1, 1, 3, 3, 3, 7]), rng.choice([1, 1, 2])
    filters = [outputs, 1 if is_depthwise else inputs, kernel, kernel]
    room = _most_products(dtype) / torch.Size(filters).numel() * stride**2
    side = rng.choice([side for side in (7, 14, 28, 56, 112) if side**2 <= min(room, 2**20 / inputs)] or [4])
    batch = rng.choice([batch for batch in (1, 2, 8) if batch * side**2 <= min(room, 2**20 / inputs)] or [1])
    x = new_input([batch, inputs, side, side], dtype, channels_last=is_channels_last, requires_grad=True)
    weight = new_input(filters, dtype, channels_last=is_channels_last, requires_grad=True)
    y = F.conv2d(x, weight, None, stride, kernel // 2, groups=inputs if is_depthwise else 1)
    if rng.random() < 0.25:
        by_input, by_weight = torch.autograd.grad(y, [x, weight], new_input(y.shape, dtype))
        return [*_epilogue(rng, new_input, by_input), by_weight]
    return _epilogue(rng, new_input, y)


def attention(rng, new_input, dtype):
    keys, width = rng.choice([49, 64, 128, 197, 256, 512]), rng.choice([32, 64, 128])
    queries = rng.choice([1, keys, keys, keys])
    heads = min(rng.choice([2, 4, 8, 12, 32]), max(_most_products(dtype) // (2 * queries * keys * width), 1))
    query, key, value = (new_input([1, heads, length, width], dtype) for length in (queries, keys, keys))
    return _epilogue(rng, new_input, F.scaled_dot_product_attention(query, key, value))


OPERATORS = (optimizer, loss, matmul, convolution, attention)
