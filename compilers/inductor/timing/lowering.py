"""Inductor's code for a graph, without its graph passes and without building anything."""

import torch
from torch._inductor import config
from torch._inductor.debug import DebugContext
from torch._inductor.graph import GraphLowering
from torch._inductor.virtualized import V
from torch._subclasses import FakeTensorMode
from torch.fx.experimental.symbolic_shapes import ShapeEnv

from fusecost.compilers.inductor.timing.runnable import trace
from fusecost.graph.types import Graph

_SHAPES = ShapeEnv()
_FAKE = FakeTensorMode(shape_env=_SHAPES, allow_non_fake_inputs=True, static_shapes=True)


def generate(graph: Graph, device: str) -> str:
    """The source of a Python module whose `call` takes a list of the graph's inputs."""
    module = trace(graph, device, _FAKE)
    inputs = [node.meta["val"] for node in module.graph.find_nodes(op="placeholder")]
    # A convolution keeps the layout that the graph gives it, or its time would include copies to another.
    settings = {"size_asserts": False, "benchmark_harness": False, "layout_optimization": False}
    with config.patch(settings), torch.no_grad(), V.set_fake_mode(_FAKE), V.set_debug_handler(DebugContext()):
        lowering = GraphLowering(module, inputs, shape_env=_SHAPES, is_inference=True)
        with V.set_graph_handler(lowering), V.set_extern_kernel_nodes([]):
            lowering.run(*inputs)
            return str(lowering.codegen()[0].value)
