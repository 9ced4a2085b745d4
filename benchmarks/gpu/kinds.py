"""Times the kinds of work that the shipped GPU timings lack: online softmax, dropout, scatter, matmul and attention."""

import argparse
import random
from collections.abc import Callable, Iterator
from itertools import product

import torch
from timing_step import run_step
from torch._inductor import config
from torch._inductor.decomposition import select_decomp_table
from torch._inductor.virtualized import V
from torch._subclasses import FakeTensorMode
from torch.fx.experimental.proxy_tensor import make_fx
from torch.nn import functional as F

from fusecost.compilers.inductor.timing.lowering import run_passes
from fusecost.graph.types import Graph
from fusecost.measure import campaign
from fusecost.measure.choosing.by_model import ByModel
from fusecost.measure.runner import Runner
from fusecost.model.shipped import default_model
from fusecost.model.storage import load_model
from fusecost.readers.torch.fx import read_fx
from fusecost.support.errors import InputError

SHAPES_PER_KIND = 80
DAY_SECONDS = 86_400  # it ends when the candidates do, or when it is told to
DTYPES = (torch.float32, torch.bfloat16, torch.bfloat16, torch.float16)
WIDTHS = (64, 128, 197, 256, 512, 768, 1024, 2048, 3072, 4096, 8192)

Tensors = list[torch.Tensor]
Case = tuple[Callable[..., torch.Tensor], Tensors]


def matrix(rng: random.Random, dtype: torch.dtype, widths: tuple[int, ...] = WIDTHS) -> torch.Tensor:
    width = rng.choice(widths)
    return torch.empty(max(int(2 ** rng.uniform(14, 26)) // width, 1), width, dtype=dtype)


def softmax(rng: random.Random, dtype: torch.dtype) -> Case:
    x = matrix(rng, dtype, (*WIDTHS, 32000, 50257))
    function = rng.choice(
        [
            lambda x, y: (x * 0.125).softmax(-1) * y,
            lambda x, y: (x + y[:1]).float().softmax(-1).to(dtype),
            lambda x, y: x.masked_fill(y > 1, -torch.inf).softmax(-1),
            lambda x, y: (x.log_softmax(-1) * y).sum(-1),
            lambda x, y: (x.tanh() + y).softmax(0),
        ]
    )
    return function, [x, torch.empty_like(x)]


def dropout(rng: random.Random, dtype: torch.dtype) -> Case:
    def dropped(x: torch.Tensor) -> torch.Tensor:
        return torch.native_dropout(x, 0.1, True)[0]

    x = matrix(rng, dtype)
    function = rng.choice(
        [
            lambda x, y: F.layer_norm(dropped(x) + y, x.shape[1:]),
            lambda x, y: dropped(F.gelu(x + y[:1])),
            lambda x, y: dropped((x + y).softmax(-1)),
            lambda x, y: x + y.exp() * torch.randn_like(x),
            lambda x, y: x * (torch.rand_like(x[:, :1]) > 0.1) + y,
        ]
    )
    return function, [x, torch.empty_like(x)]


def scatter(rng: random.Random, dtype: torch.dtype) -> Case:
    x = matrix(rng, dtype)
    rows = max(len(x) * rng.choice([1, 4, 16, 64]) // 32, 1)
    base, ids = x.new_empty(rows, x.shape[1]), torch.empty(len(x), dtype=torch.int64)
    function = rng.choice(
        [
            lambda base, x, ids: base.index_put([ids], x.relu(), accumulate=True),
            lambda base, x, ids: (base * 0.5).index_put([ids], x * x),
            lambda base, x, ids: base.scatter_add(0, ids[:, None].expand(x.shape), x.exp()).sqrt(),
            lambda base, x, ids: torch.ops.aten.embedding_dense_backward(x * 2, ids, rows, -1, False),
            lambda base, x, ids: torch.zeros_like(base).index_add(0, ids, base[ids] * x),
        ]
    )
    return function, [base, x, ids]


def matmul(rng: random.Random, dtype: torch.dtype) -> Case:
    activation = rng.choice([F.relu, F.gelu, F.silu])
    if rng.random() < 0.3:
        batch, (rows, depth, columns) = rng.choice([8, 32, 128]), rng.choices(WIDTHS[:7], k=3)
        shapes = [(batch, rows, depth), (batch, depth, columns)]
        return lambda a, b: activation(a @ b), [torch.empty(shape, dtype=dtype) for shape in shapes]
    rows, (depth, columns) = rng.choice([1, 8, 32, *WIDTHS]), rng.choices(WIDTHS, k=2)
    shapes = [(rows, depth), (columns, depth), (columns,)]
    return lambda a, b, bias: activation(F.linear(a, b, bias)), [torch.empty(shape, dtype=dtype) for shape in shapes]


def attention(rng: random.Random, dtype: torch.dtype) -> Case:
    """PyTorch picks the op for the device, as it does for a user."""
    keys, heads = rng.choice(WIDTHS[:-2]), (rng.choice([1, 4, 16]), rng.choice([8, 12, 32]))
    queries, width = rng.choice([1, keys, keys, keys]), rng.choice([32, 64, 128])
    is_causal = queries == keys and rng.random() < 0.5
    inputs = [torch.empty(*heads, length, width, dtype=dtype) for length in (queries, keys, keys)]
    return lambda q, k, v: F.scaled_dot_product_attention(q, k, v, is_causal=is_causal) * q, inputs


KINDS = (softmax, dropout, scatter, matmul, attention)


def as_the_backend_sees_it(kind: Callable[[random.Random, torch.dtype], Case], number: int, device: str) -> Graph:
    name, seen = f"{kind.__name__}.{number}", []
    rng = random.Random(name)
    with FakeTensorMode(allow_non_fake_inputs=True) as mode, V.set_fake_mode(mode), torch.no_grad():
        with torch.device(device):
            function, inputs = kind(rng, rng.choice(DTYPES))
        module = make_fx(lambda *inputs: (function(*inputs),), select_decomp_table())(*inputs)
        module.graph.eliminate_dead_code()
        with config.patch(post_grad_custom_post_pass=lambda graph: seen.append(read_fx(graph, name))):
            run_passes(module)
    return seen[0]


def graphs(device: str) -> Iterator[Graph]:
    for number, kind in product(range(SHAPES_PER_KIND), KINDS):
        yield as_the_backend_sees_it(kind, number, device)


def main(args: argparse.Namespace, runners: list[Runner]) -> None:
    model, stops = load_model(default_model(args.device)), not args.keep_going
    chooser = ByModel(graphs(args.device), args.compiler, model)
    failures = campaign.profile(
        chooser, runners, args.folder, campaign.Limits(DAY_SECONDS, stops_at_failure=stops)
    ).failures
    for why, count in failures.most_common():
        print(f"{count} candidates failed: {why}")
    if failures and stops:
        raise InputError("stopped at the first candidate that failed")


if __name__ == "__main__":
    run_step(main, __doc__)
