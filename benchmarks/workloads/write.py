"""Writes the graphs behind the added workloads, for `fusecost profile`; see docs/data.md."""

import argparse
import json
import random
from functools import partial
from pathlib import Path

import torch
import torch._inductor.lowering  # its decompositions use this without importing it
from fields import FIELDS
from numerics import NUMERICS
from operators import OPERATORS
from programs import KINDS, program
from torch._dispatch.python import enable_python_dispatcher
from torch._dynamo.backends.common import aot_autograd
from torch._functorch.aot_autograd import make_boxed_func
from torch._functorch.partitioners import min_cut_rematerialization_partition
from torch._inductor.decomposition import select_decomp_table
from torch._subclasses import FakeTensorMode
from torch.fx.experimental.proxy_tensor import make_fx

from fusecost.readers.graph_json import graph_to_json
from fusecost.readers.torch.fx import read_fx

DTYPES = (torch.float32, torch.float32, torch.bfloat16, torch.float16)
NUMERICAL_DTYPES = (torch.float32, torch.float64)
SHAPES_PER_FAMILY = 50
NUMERICAL_SHAPES = 24
MORE_SHAPES = {"matmul": 250, "convolution": 300, "attention": 130}  # each has only one such op to time


def trace(make, seed, dtypes=DTYPES, updates_in_place=False):
    """Runs it once to learn its inputs, and then traces it."""
    inputs = []

    def new_input(shape, dtype, channels_last=False, requires_grad=False):
        layout = torch.channels_last if channels_last else torch.contiguous_format
        inputs.append(torch.empty(shape, dtype=dtype, memory_format=layout, requires_grad=requires_grad))
        return inputs[-1]

    def run(source):
        rng = random.Random(seed)
        return make(rng, source, rng.choice(dtypes))

    def replay(*given):
        waiting = iter(given)
        return run(lambda *_, **__: next(waiting))

    with FakeTensorMode(), enable_python_dispatcher():  # which decomposes upsampling, as torch.compile does
        run(new_input)
        module = make_fx(torch.func.functionalize(replay) if updates_in_place else replay, select_decomp_table())(
            *inputs
        )
    module.graph.eliminate_dead_code()
    return module.graph


def patterns():
    makers = {make.__name__: make for make in OPERATORS} | {f"{kind}_program": partial(program, kind) for kind in KINDS}
    for family, make in makers.items():
        for number in range(MORE_SHAPES.get(family, SHAPES_PER_FAMILY)):
            try:
                yield f"{family}.{number}", trace(make, f"{family}{number}")
            except (RuntimeError, ValueError, AssertionError):
                continue  # a random step did not fit its tensor


def numerical():
    for number in range(NUMERICAL_SHAPES):
        for make in (*FIELDS, *NUMERICS):
            name = f"{make.__name__}.{number}"
            yield name, trace(make, name, NUMERICAL_DTYPES, updates_in_place=True)


def architectures():
    from architectures import IMAGE, TEXT, architecture

    graphs = []

    def keep(module, _):
        graphs.append(module.graph)
        return make_boxed_func(module)

    backend = aot_autograd(
        fw_compiler=keep, decompositions=select_decomp_table(), partition_fn=min_cut_rematerialization_partition
    )
    for family in (*TEXT, *IMAGE):
        rng = random.Random(family)
        for training, dtype in ((True, torch.float32), (False, rng.choice(DTYPES[1:]))):
            module, x = architecture(family, rng, dtype)
            torch.compiler.reset()
            with torch.set_grad_enabled(training):
                output = torch.compile(module.train(training), backend=backend, dynamic=False)(x)[0]
                if training:
                    output.sum().backward()
            yield from ((f"{family}.{training:d}{number}", graph) for number, graph in enumerate(graphs))
            graphs.clear()


def main():
    suites = {suite.__name__: suite for suite in (patterns, numerical, architectures)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("suite", choices=suites)
    parser.add_argument("folder", type=Path)
    args = parser.parse_args()
    args.folder.mkdir(parents=True, exist_ok=True)
    for name, graph in suites[args.suite]():
        (args.folder / f"{name}.json").write_text(json.dumps(graph_to_json(read_fx(graph, name))))


if __name__ == "__main__":
    main()
