"""Inductor's code for a graph, without building anything."""

from typing import cast

import torch
from torch import fx
from torch._inductor import config
from torch._inductor.debug import DebugContext
from torch._inductor.fx_passes.post_grad import post_grad_passes, view_to_reshape
from torch._inductor.fx_passes.replace_random import replace_random_passes
from torch._inductor.graph import GraphLowering
from torch._inductor.pattern_matcher import stable_topological_sort
from torch._inductor.virtualized import V
from torch._subclasses import FakeTensorMode
from torch.fx.experimental.symbolic_shapes import ShapeEnv

from fusecost.compilers.inductor.enforcement import enforcing_cuts
from fusecost.compilers.inductor.timing.inputs import empty_like
from fusecost.compilers.inductor.timing.runnable import trace
from fusecost.graph.ops.dialect import op_of
from fusecost.graph.types import Graph

_SHAPES = ShapeEnv()
_FAKE = FakeTensorMode(shape_env=_SHAPES, allow_non_fake_inputs=True, static_shapes=True)


def generate(graph: Graph, device: str) -> str:
    """The source of a Python module whose `call` takes a list of the graph's inputs."""
    module = trace(graph, device, _FAKE)
    inputs = [node.meta["val"] for node in module.graph.find_nodes(op="placeholder")]
    # A convolution keeps the layout that the graph gives it, or its time would include copies to another.
    settings: dict[str, object] = {"size_asserts": False, "benchmark_harness": False, "layout_optimization": False}
    # In a fork of a process that is compiling, they have run already.
    settings |= dict.fromkeys(("post_grad_custom_pre_pass", "post_grad_custom_post_pass"))
    if device == "cpu":
        settings["comprehensive_padding"] = False  # as torch.compile has it there
    with config.patch(settings), torch.no_grad(), V.set_fake_mode(_FAKE), V.set_debug_handler(DebugContext()):
        run_passes(module)
        _keep_output_strides(module, graph, device)
        lowering = GraphLowering(module, inputs, shape_env=_SHAPES, is_inference=True)
        with V.set_graph_handler(lowering), V.set_extern_kernel_nodes([]), enforcing_cuts():
            lowering.run(*inputs)
            return str(lowering.codegen()[0].value)


def run_passes(module: fx.GraphModule) -> None:
    """Those that decide which loops a user gets: random numbers made in the loop, online softmax, scatters in place.

    Inductor's earlier passes are left out. They swap whole patterns for other ops, and some choose by timing.
    """
    if replace_random_passes(module):
        stable_topological_sort(module.graph)
    view_to_reshape(module)
    post_grad_passes(module, is_inference=True)


def _keep_output_strides(module: fx.GraphModule, graph: Graph, device: str) -> None:
    """Inductor writes an output with the strides of its example value. Attention's are the device's to choose."""
    by_attention = {name for node in graph.nodes if "attention" in op_of(node).name for name in node.outputs}
    for node, name in zip(cast(list[fx.Node], module.graph.output_node().args[0]), graph.outputs):
        if node.op != "placeholder" and name not in by_attention:
            with _FAKE:
                node.meta["val"] = empty_like(graph.tensors[name], device)
