"""Runs our nodes as PyTorch ops, and traces a graph into the fx graph that Inductor would be given."""

from collections.abc import Callable
from functools import reduce
from typing import Any, cast

import torch
from torch import Tensor, fx
from torch._inductor.decomposition import select_decomp_table
from torch._subclasses import FakeTensorMode
from torch.fx.experimental.proxy_tensor import make_fx
from torch.nn import functional

from fusecost.graph import types
from fusecost.graph.ops import geometry
from fusecost.graph.ops.call import Call
from fusecost.graph.ops.dialect import call_of
from fusecost.graph.ops.inference import normalized_axes
from fusecost.graph.ops.kinds import Form
from fusecost.graph.types import Graph
from fusecost.readers.torch.dialect import ATEN, aten_path

Runner = Callable[..., Any]  # of a Call, then its inputs


def input_names(graph: Graph) -> list[str]:
    made = {name for node in graph.nodes for name in node.outputs}
    return [name for name in graph.tensors if name not in made and not graph.tensors[name].is_immediate]


def make_input(graph: Graph, name: str, device: str) -> Tensor:
    """Floats from 0.1 to 2 keep every op off its slow paths. Integers are 0, unless they are known to index rows."""
    tensor = graph.tensors[name]
    strides = tensor.strides or types.row_major(tensor.shape)
    readers = [call_of(node, graph.tensors) for node in graph.nodes if name in node.inputs]
    dtype, values = _dtype(tensor), torch.rand(tensor.extent, device=device)
    if dtype.is_floating_point or dtype is torch.bool:
        values = values > 0.3 if dtype is torch.bool else values * 1.9 + 0.1
    elif all(call.meaning.op.name == "take" and call.node.inputs[0] != name for call in readers):
        values *= min((c.input().shape[c.axis(len(c.input().shape), default=0)] - 1 for c in readers), default=0)
    return values.to(dtype).as_strided(tensor.shape, strides)


def trace(graph: Graph, device: str, fake_mode: FakeTensorMode) -> fx.GraphModule:
    names = input_names(graph)

    def run(*inputs: Tensor) -> tuple[Tensor, ...]:
        values: dict[str, Any] = dict(zip(names, inputs))
        for name, tensor in graph.tensors.items():
            if tensor.is_immediate:
                values[name] = torch.full(tensor.shape, 2, dtype=_dtype(tensor), device=device)
        for node in graph.nodes:
            call, arguments = call_of(node, graph.tensors), [values.get(name) for name in node.inputs]
            result = _run_aten(call, arguments, device) if call.meaning.dialect is ATEN else _run_other(call, arguments)
            values.update(zip(filter(None, node.outputs), _present(node, result)))
        return tuple(values[name] for name in graph.outputs)

    def fake(name: str) -> Tensor:
        tensor = graph.tensors[name]
        strides = tensor.strides or types.row_major(tensor.shape)
        return torch.empty_strided(tensor.shape, strides, dtype=_dtype(tensor), device=device)

    with fake_mode, torch.no_grad():
        module = make_fx(run, select_decomp_table())(*map(fake, names))
        module.graph.eliminate_dead_code()
        for node, name in zip(cast(list[fx.Node], module.graph.output_node().args[0]), graph.outputs):
            node.meta["val"] = fake(name)  # Inductor writes an output with the strides that it finds here
    return module


def _present(node: types.Node, result: Any) -> list[Tensor]:
    results = result if isinstance(result, list | tuple) else [result]
    return [value for name, value in zip(node.outputs, results) if name]


def _dtype(tensor: types.Tensor) -> torch.dtype:
    dtype: torch.dtype = getattr(torch, tensor.dtype)
    return dtype


def _run_aten(call: Call, inputs: list[Any], device: str) -> Any:
    if call.meaning.op.name == "reshape":  # strides can differ here from those that a view was traced with
        return inputs[0].reshape(call.result.shape)
    namespace, name, *overload = aten_path(call.node.op).split(".")
    packet = getattr(getattr(torch.ops, namespace), name)
    if not overload:
        return packet(*inputs, **call.node.attrs)
    target = getattr(packet, overload[0])
    arguments: dict[str, Any] = {}
    for argument in target._schema.arguments:
        kind, value = str(argument.type), call.node.attrs.get(argument.name)
        if argument.name == "device":
            arguments["device"] = torch.device(device)
        elif argument.name in call.node.attrs:
            is_named = argument.name in ("dtype", "memory_format") and value is not None
            is_number = isinstance(value, str) and "str" not in kind
            arguments[argument.name] = (
                getattr(torch, str(value)) if is_named else float(str(value)) if is_number else value
            )
        elif "Tensor" in kind and inputs:
            arguments[argument.name], inputs = (inputs, []) if "List" in kind else (inputs[0], inputs[1:])
        elif kind.startswith("Optional") and not argument.has_default_value():
            arguments[argument.name] = None
    leading = []
    for argument in target._schema.arguments:
        if argument.kwarg_only or argument.name not in arguments:
            break
        leading.append(arguments.pop(argument.name))
    return target(*leading, **arguments)


def _run_other(call: Call, inputs: list[Any]) -> Any:
    op = call.meaning.op
    runner = _BY_OP.get(op.name) or _BY_FORM.get(op.form)
    if runner is None:
        raise call.error("the profiler cannot run this op")
    result = runner(call, *inputs)
    return result.reshape(call.result.shape).to(_dtype(call.result)) if isinstance(result, Tensor) else result


def _pointwise(call: Call, *inputs: Tensor) -> Any:
    op, name = call.meaning.op, call.node.op.lower().removeprefix("logical")
    function = getattr(torch, _TORCH_NAMES.get(name) or (name if ATEN.op_by_name.get(name) is op else op.name))
    if op.name == "pow" and len(inputs) == 1:
        return function(inputs[0], call.get("exponent"))
    return reduce(function, inputs) if op.name in ("add", "maximum", "minimum") else function(*inputs)


def _reduction(call: Call, x: Tensor, *_: Tensor) -> Any:
    name = call.meaning.op.name
    return getattr(torch, "amax" if name == "extremum" else name)(x, geometry.reduced_axes(call))


def _slice(call: Call, x: Tensor) -> Tensor:
    starts, ends = call.integers("starts"), call.integers("ends")
    steps = call.integers("steps", default=(1,) * len(starts))
    for axis, start, end, step in zip(call.integers("axes", default=tuple(range(len(starts)))), starts, ends, steps):
        x = torch.ops.aten.slice(x, axis, start, end, step)
    return x


def _pool(function: Runner) -> Runner:
    def run(call: Call, x: Tensor) -> Any:
        window = geometry.window(call)
        return function(
            x, window.kernel, window.stride, [pad // 2 for pad in window.padding], ceil_mode=window.ceil_mode
        )

    return run


def _normalized_shape(call: Call) -> list[int]:
    return [call.input().shape[axis] for axis in normalized_axes(call)]


def _take(call: Call, x: Tensor, ids: Tensor) -> Tensor:
    is_constant = call.input(1).is_immediate  # its true value is not known, and 0 is always in range
    return x.index_select(call.axis(x.ndim, default=0), ids.flatten() * (not is_constant))


def _split(call: Call, x: Tensor) -> Any:
    axis = call.axis(x.ndim, default=0)
    return torch.split(x, [tensor.shape[axis] for tensor in call.outputs if tensor], axis)


_TORCH_NAMES = {"equal": "eq", "notequal": "ne", "less": "lt", "greater": "gt", "mod": "remainder"}
_TORCH_NAMES |= {"lessorequal": "le", "lessequal": "le", "greaterorequal": "ge", "greaterequal": "ge"}
_TORCH_NAMES |= {name: f"logical_{name}" for name in ("and", "or", "xor", "not")}
_BY_FORM: dict[Form, Runner] = {Form.POINTWISE: _pointwise, Form.REDUCE: _reduction}
_BY_OP: dict[str, Runner] = {
    "permute": lambda call, x, *_: x.permute(call.integers("order", default=tuple(reversed(range(x.ndim))))),
    "expand": lambda call, x, *_: x.expand(call.result.shape),
    "slice": _slice,
    "split": _split,
    "concat": lambda call, *pieces: torch.cat(pieces, call.axis(pieces[0].ndim)),
    "take": _take,
    "max_pool": _pool(functional.max_pool2d),
    "avg_pool": _pool(functional.avg_pool2d),
    "softmax": lambda call, x, *_: x.softmax(call.integer("axes", default=-1)),
    "log_softmax": lambda call, x, *_: x.log_softmax(call.integer("axes", default=-1)),
    "layer_norm": lambda call, x, *affine: functional.layer_norm(x, _normalized_shape(call), *affine),
    "rms_norm": lambda call, x, *affine: functional.rms_norm(x, _normalized_shape(call), *affine),
    "batch_norm": lambda call, x, *rest: functional.batch_norm(x, *rest[2:], *rest[:2]),  # statistics go first
    "gelu": lambda call, x, *_: functional.gelu(x, approximate=call.get("approximation") or "none"),
    "clamp": lambda call, x, *_: x.clamp(call.get("least"), call.get("most")),
    "silu": lambda call, x, *_: functional.silu(x),
    "leaky_relu": lambda call, x, *_: functional.leaky_relu(x),
    "hardsigmoid": lambda call, x, *_: functional.hardsigmoid(x),
    "hardswish": lambda call, x, *_: functional.hardswish(x),
}
# Every result is reshaped and cast anyway.
_BY_OP |= dict.fromkeys(("identity", "reshape", "flatten", "squeeze", "unsqueeze", "cast"), lambda call, x, *_: x)
