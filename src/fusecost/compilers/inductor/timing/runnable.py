"""Traces a graph into the fx graph that Inductor would be given."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, fx
from torch._inductor.decomposition import select_decomp_table
from torch._subclasses import FakeTensorMode
from torch.fx.experimental.proxy_tensor import make_fx

from fusecost.compilers.inductor.changes.library import Library
from fusecost.compilers.inductor.library.attributes import CALL, operands_of, writers_in
from fusecost.compilers.inductor.library.calls import LIBRARY_CALL
from fusecost.compilers.inductor.markers import marked
from fusecost.compilers.inductor.timing.aten_calls import run_aten
from fusecost.compilers.inductor.timing.inputs import dtype_of, empty_like, index_limits, input_names
from fusecost.compilers.inductor.timing.other_calls import run_other
from fusecost.graph.ops.call import Call
from fusecost.graph.ops.dialect import call_of, op_of
from fusecost.graph.ops.table import OPS
from fusecost.graph.overwrites import overwrites
from fusecost.graph.types import Graph
from fusecost.readers.torch.dialect import ATEN


def trace(graph: Graph, device: str, fake_mode: FakeTensorMode) -> fx.GraphModule:
    names = input_names(graph)

    def run(*inputs: Tensor) -> tuple[Tensor, ...]:
        values = _evaluate(graph, dict(zip(names, inputs)), device)
        return tuple(values[name] for name in graph.outputs)

    # Inductor's passes take a graph that mutates nothing, but for copies into its inputs at the end.
    function: Callable[..., Any] = torch.func.functionalize(run) if any(map(overwrites, graph.nodes)) else run
    with fake_mode, torch.no_grad():
        module = make_fx(function, select_decomp_table())(*[empty_like(graph.tensors[name], device) for name in names])
        module.graph.eliminate_dead_code()
    return module


def _evaluate(graph: Graph, inputs: dict[str, Any], device: str) -> dict[str, Any]:
    values, indices = dict(inputs), index_limits(graph)
    for name, tensor in graph.tensors.items():
        if tensor.is_immediate:
            value = 0 if name in indices else 2  # its true value is not known
            values[name] = torch.full(tensor.shape, value, dtype=dtype_of(tensor), device=device)
    for node in graph.nodes:
        call, operands = call_of(node, graph.tensors), [values.get(name) for name in node.inputs]
        if node.bodies:
            result = _run_function(call, operands, device)
        elif call.meaning.dialect == ATEN.name:
            result = run_aten(call, operands, device)
        else:
            result = run_other(call, operands, device)
        results = result if isinstance(result, list | tuple) else [result]
        values.update((name, value) for name, value in zip(node.outputs, results) if name)
        for name in graph.marks.keys() & node.outputs:
            is_call = graph.marks[name] == Library.name
            values[name] = _library_call(graph, call, values) if is_call else marked(values[name], graph.marks[name])
    return values


def _library_call(graph: Graph, call: Call, values: dict[str, Any]) -> Any:
    """The nodes that it replaces are then dead."""
    if CALL not in call.node.attrs or not (operands := operands_of(call.node, writers_in(graph))):
        raise call.error("it has the mark 'library', but the graph does not say which call would replace it")
    return LIBRARY_CALL([values[name] for name in operands], call.node.attrs[CALL])


def _run_function(call: Call, operands: list[Any], device: str) -> list[Any]:
    body = call.node.bodies[0]
    inputs = {name: value for name, value in zip(body.inputs, operands) if name}
    if op_of(call.node) is OPS["control_flow"] or not inputs.keys() >= set(input_names(body.graph)):
        raise call.error("the profiler cannot run a loop, a branch, or a function that has constants of its own")
    values = _evaluate(body.graph, inputs, device)
    return [values.get(name) for name in body.outputs]
