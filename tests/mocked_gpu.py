"""Has Inductor write Triton code on a machine without a GPU. Tensors are fake, and only the device's facts are made up.

`pretend` cannot be undone, so these functions run in a process of their own.
"""

import re
import sys
from contextlib import suppress
from importlib import import_module
from types import SimpleNamespace
from unittest import mock

import torch
from helpers import ROOT, shipped_documents
from torch._dynamo import lookup_backend
from torch._guards import TracingContext, tracing
from torch._inductor.graph import GraphLowering
from torch._subclasses import FakeTensorMode
from torch.fx.experimental.proxy_tensor import make_fx
from torch.fx.experimental.symbolic_shapes import ShapeEnv

import fusecost
from fusecost.compilers.inductor.timing.lowering import generate
from fusecost.graph.dataflow import dataflow_of
from fusecost.graph.subgraph import extract
from fusecost.readers.graph_json import graph_to_json
from fusecost.readers.torch.fx import read_fx

H200 = SimpleNamespace(
    name="NVIDIA H200",
    uuid="mocked",
    gcnArchName="",
    major=9,
    minor=0,
    warp_size=32,
    multi_processor_count=132,
    max_threads_per_block=1024,
    max_threads_per_multi_processor=2048,
    regs_per_multiprocessor=65536,
    shared_memory_per_block=48 << 10,
    shared_memory_per_block_optin=227 << 10,
    shared_memory_per_multiprocessor=228 << 10,
    L2_cache_size=60 << 20,
    total_memory=140 << 30,
)


def pretend():
    interface = "torch._dynamo.device_interface.CudaInterface"
    answers = {
        "torch.cuda._lazy_init": None,
        "torch.cuda.current_device": 0,
        "torch.cuda.get_device_properties": H200,
        "torch.cuda.get_device_name": H200.name,
        "torch.cuda.get_device_capability": (H200.major, H200.minor),
        f"{interface}.current_device": 0,
        f"{interface}.get_device_properties": H200,
        f"{interface}.get_compute_capability": 10 * H200.major + H200.minor,
        f"{interface}.Worker.current_device": 0,
        f"{interface}.Worker.get_device_properties": H200,
        "torch.utils._triton.triton_hash_with_backend": "mocked",
        "torch._inductor.scheduler.has_triton": True,
    }
    for name, answer in answers.items():
        mock.patch(name, staticmethod(lambda *_, answer=answer, **__: answer)).start()


def kernels(source):
    return re.findall(r"async_compile\.triton\('\w+', '''(.*?)'''", source, re.DOTALL)


class _WrittenError(BaseException):
    """Ends a compile where it would load its code."""


def compiled(function, shapes, backend):
    """The code that a backend writes for float32 inputs, the graph that its pass leaves, and what fusecost logs."""
    sources, graphs = [], []

    def keep(lowering):
        graphs.append(read_fx(lowering.graph, "post_grad"))
        sources.append(lowering.codegen()[0].value)
        raise _WrittenError

    with FakeTensorMode(shape_env=ShapeEnv(), static_shapes=True) as mode:
        inputs = [torch.empty(shape, device="cuda") for shape in shapes]
    with (
        mock.patch.object(GraphLowering, "compile_to_module", keep),
        mock.patch("fusecost.support.warning._log") as log,
        torch._inductor.config.patch(force_disable_caches=True),
        tracing(TracingContext(mode)),
        suppress(_WrittenError),
    ):
        lookup_backend(backend)(make_fx(function)(*inputs), inputs)
    warnings = [call.args[1] for call in log.log.call_args_list]
    return SimpleNamespace(source=sources[0], graph=graph_to_json(graphs[0]), warnings=warnings)


def softmax(x):
    return x.softmax(-1)


def dropout(x):
    return torch.native_dropout(x.sin(), 0.1, True)[0] + x


def costly_broadcast(x, b):
    return x * b.atan().erf().tan().atan().sin().erf().tan().atan()


def candidate(document):
    """The code that the profiler would time."""
    return generate(fusecost.load_graph(document), "cuda")


def suite_attention():
    """The code for one of each kind of attention in the H200's suite: forward or backward, by mask and dtype."""
    sources = {}
    for document in shipped_documents("inductor-h200"):
        for node in document["nodes"]:
            if "attention" in node["op"]:
                kind = node["op"], len(node["inputs"]), document["tensors"][node["inputs"][0]]["dtype"]
                if kind not in sources:
                    graph = fusecost.load_graph(document)
                    sources[kind] = generate(extract(graph, [dataflow_of(graph).number[node["name"]]]), "cuda")
    return list(sources.values())


def untimed_kinds():
    """The first graphs that the GPU command would time, but for attention: PyTorch asks the driver for that op."""
    sys.path.append(str(ROOT / "benchmarks" / "gpu"))
    kinds = import_module("kinds")
    graphs = [kinds.as_the_backend_sees_it(kind, number, "cuda") for kind in kinds.KINDS[:-1] for number in range(3)]
    return [(graph_to_json(graph), generate(graph, "cuda")) for graph in graphs]
