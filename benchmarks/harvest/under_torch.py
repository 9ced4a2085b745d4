"""Traces a function into the graph that the PyTorch backend would be given."""

import os

import torch
import torch._inductor.lowering  # its decompositions use this without importing it
from libraries import TORCH as LIBRARIES
from torch._dispatch.python import enable_python_dispatcher
from torch._inductor import config
from torch._inductor.decomposition import select_decomp_table
from torch._inductor.fx_passes.joint_graph import joint_graph_passes
from torch._inductor.virtualized import V
from torch._subclasses import FakeTensorMode
from torch.fx.experimental.proxy_tensor import make_fx
from torch.fx.experimental.symbolic_shapes import ShapeEnv
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from fusecost.compilers.inductor.timing.lowering import run_passes
from fusecost.readers.torch.fx import read_fx

__all__ = ["LIBRARIES", "first_array", "graph_of", "probe"]

os.environ["KERAS_BACKEND"] = "torch"
torch.set_num_threads(1)
torch.distributions.Distribution.set_default_validate_args(False)
_FAKE = FakeTensorMode(shape_env=ShapeEnv(), allow_non_fake_inputs=True, static_shapes=True)


class _Counting(TorchDispatchMode):
    ops = largest = 0

    def __torch_dispatch__(self, op, types, args=(), kwargs=None):
        result = op(*args, **(kwargs or {}))
        self.ops += not op.is_view
        self.largest = max(self.largest, result.numel() if isinstance(result, torch.Tensor) else 0)
        return result


def first_array(result):
    return _arrays_in(result)[0]


def probe(function, arrays, manner) -> tuple[int, int]:
    """How many ops it runs, and the elements of its largest value."""
    inputs = _inputs(arrays, manner)
    with torch.no_grad(), _Counting() as counting:
        first_array(function(*inputs))
    return counting.ops, counting.largest


def graph_of(function, arrays, manner):
    """It runs on real values first, so that a check of those is traced as it came out."""

    def run(*inputs):
        floats = [each.requires_grad_() for each in inputs if manner.is_gradient and each.is_floating_point()]
        with torch.set_grad_enabled(manner.is_gradient):
            results = _arrays_in(function(*inputs))
            if manner.is_gradient:
                results = torch.autograd.grad(results[0].square().sum(), floats, allow_unused=True)
        return _arrays_in(results)

    inputs, graphs = _inputs(arrays, manner), []
    with enable_python_dispatcher():
        plain = make_fx(run, _error_on_data_dependent_ops=False)(*inputs)
        plain.graph.eliminate_dead_code()
        plain.recompile()
        fakes = [_FAKE.from_tensor(each.detach()) for each in inputs]
        with _FAKE, torch.no_grad():
            module = make_fx(torch.func.functionalize(plain), select_decomp_table())(*fakes)
    module.graph.eliminate_dead_code()
    keeping = config.patch(post_grad_custom_post_pass=lambda graph: graphs.append(read_fx(graph, "")))
    with V.set_fake_mode(_FAKE), keeping, torch.no_grad():
        joint_graph_passes(module)
        run_passes(module)
    return graphs[0]


def _arrays_in(result):
    return [each for each in tree_leaves(result) if isinstance(each, torch.Tensor)]


def _inputs(arrays, manner):
    inputs = []
    for shape, below in arrays:
        values = torch.randint(below, shape) if below else torch.rand(shape) * 0.9 + 0.05
        values = values if below else values.to(getattr(torch, manner.dtype))
        is_permuted = manner.is_rearranged and len(shape) == 4 and shape[1] < shape[3]
        inputs.append(values.contiguous(memory_format=torch.channels_last) if is_permuted else values)
    return inputs
