"""What is profiled and what is judged, as Relax modules. The lists were fixed before any plan was timed."""

import random
import sys
from functools import partial
from pathlib import Path

import numpy as np
import onnx
import torch
from huggingface_hub import hf_hub_download
from onnx import numpy_helper
from torch.fx.experimental.proxy_tensor import make_fx
from tvm.relax.frontend.onnx import from_onnx
from tvm.relax.frontend.torch import from_exported_program

ROOT = Path(__file__).parents[2]
sys.path += [str(ROOT / folder) for folder in ("benchmarks/public", "benchmarks/workloads", "examples/tvm")]

ZOO = Path(onnx.__file__).parent / "backend/test/data/light"
SHAPES_PER_FAMILY = 5


def zoo_model(name):
    """ONNX ships these without weights, so they get random ones."""
    model, rng = onnx.load(ZOO / f"light_{name}.onnx"), np.random.default_rng(0)
    shapes = {tensor.name: numpy_helper.to_array(tensor) for tensor in model.graph.initializer}
    for node in [node for node in model.graph.node if node.op_type == "ConstantOfShape"]:
        shape = shapes[node.input[0]]
        weights = rng.normal(0, np.prod(shape[1:]) ** -0.5, shape) if len(shape) > 1 else rng.uniform(0.5, 1, shape)
        model.graph.initializer.append(numpy_helper.from_array(weights.astype(np.float32), node.output[0]))
        model.graph.node.remove(node)
    return from_onnx(model), None


def hub_model(repository, file, shape):
    model = onnx.load(hf_hub_download(repository, f"onnx/{file}.onnx"))
    for each in model.graph.input:
        for dimension, size in zip(each.type.tensor_type.shape.dim, shape):
            dimension.dim_value = size
    return from_onnx(model), None


class _Module(torch.nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, *inputs):
        return self.function(*inputs)


def from_torch(function, inputs):
    with torch.no_grad():
        return from_exported_program(torch.export.export(_Module(function), tuple(inputs)))


def public_program(case):
    function, inputs = case.build()
    return from_torch(function, inputs), [tensor.numpy() for tensor in inputs]


def workload(make, seed):
    inputs = []

    def new_input(shape, dtype, **_):
        inputs.append(torch.ones(shape, dtype=dtype))
        return inputs[-1]

    def replay(*given):
        waiting = iter(given)
        return make(random.Random(seed), lambda *_, **__: next(waiting), torch.float32)

    make(random.Random(seed), new_input, torch.float32)
    traced = make_fx(torch.func.functionalize(replay), tracing_mode="fake")(*inputs)
    return from_torch(traced, inputs), None


def network(family):
    from architectures import architecture

    module, x = architecture(family, random.Random(family), torch.float32)
    return from_torch(make_fx(lambda x: module.eval()(x)[0])(x), [x]), None


def profiled():
    """Our own workloads, and networks of other families than those that are judged."""
    from architectures import IMAGE, TEXT
    from fields import FIELDS
    from numerics import NUMERICS
    from operators import OPERATORS
    from programs import KINDS, program

    makers = {make.__name__: make for make in (*FIELDS, *NUMERICS, *OPERATORS)}
    makers |= {f"{kind}_program": partial(program, kind) for kind in KINDS}
    cases = {
        f"{family}.{number}": partial(workload, make, f"{family}{number}")
        for family, make in makers.items()
        for number in range(SHAPES_PER_FAMILY)
    }
    cases |= {name: partial(zoo_model, name) for name in ("resnet50", "inception_v2")}
    return cases | {family: partial(network, family) for family in (*TEXT, *IMAGE)}


def models():
    return {
        "minilm": partial(hub_model, "Xenova/all-MiniLM-L6-v2", "model", (1, 128)),
        "whisper_encoder": partial(hub_model, "Xenova/whisper-tiny", "encoder_model", (1, 80, 3000)),
        "squeezenet": partial(zoo_model, "squeezenet"),
        "shufflenet": partial(zoo_model, "shufflenet"),
    }


def programs():
    """All the public PyTorch cases that need no files; those that TVM cannot import are reported."""
    from cases.torch_cases import CASES

    return {name: partial(public_program, case) for name, case in CASES.items() if not case.mutates_arguments}


def judged():
    return models() | programs()


def imported(cases):
    from relax_graph import simplified

    for name, make in cases.items():
        try:
            module, inputs = make()
            module = simplified(module)
        except Exception as error:
            print(f"{name}: TVM cannot import it: {repr(error)[:100]}", file=sys.stderr)
            continue
        yield name, module, inputs
