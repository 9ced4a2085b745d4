"""Groups of nodes as Relax again, each as one kernel."""

from graphlib import TopologicalSorter
from heapq import heappop, heappush

import numpy as np
import tvm
from call_json import call_from_json
from tvm import relax

# TVM builds a constant scalar into the code of these ops. For any other it must be an argument.
TAKE_SCALARS = {"Add", "Sub", "Mul", "Div", "Pow", "Mod", "Max", "Min"}
TAKE_SCALARS |= {"Equal", "Less", "LessOrEqual", "Greater", "GreaterOrEqual"}


def _with_tensors(call, tensors):
    def replaced(argument):
        if isinstance(argument, relax.Tuple):
            return relax.Tuple([replaced(field) for field in argument.fields])
        if isinstance(argument.ty, relax.TupleType) and argument.ty.fields:
            return relax.Tuple([next(tensors) for _ in argument.ty.fields])
        return next(tensors) if isinstance(argument.ty, relax.TensorType) else argument

    return relax.Call(call.op, [replaced(argument) for argument in call.args], call.attrs, call.ty_args)


def bind(builder, names, result, values):
    result = builder.emit(result, names[0])
    is_tuple = isinstance(result.ty, relax.TupleType)
    values.update({name: builder.emit(result[at]) if is_tuple else result for at, name in enumerate(names)})


def emit_node(builder, node, call, values):
    """`values` has an expression for each tensor so far, and gains the node's results."""
    bind(builder, node["outputs"], _with_tensors(call, (values[name] for name in node["inputs"])), values)


def emit_kernel(builder, calls, inputs, outputs, values):
    """Calls these (node, call) pairs as one primitive function, which FuseTIR makes into one kernel."""
    as_tensors = {name for node, _ in calls if node["op"] not in TAKE_SCALARS for name in node["inputs"]}
    scalars = {name: values[name] for name in inputs if _is_scalar(values[name]) and name not in as_tensors}
    parameters = {name: relax.Var(name, values[name].ty) for name in inputs if name not in scalars}
    inner, known = relax.BlockBuilder(), parameters | scalars
    with inner.function("kernel", list(parameters.values()), attrs={"Primitive": True}, private=True):
        with inner.dataflow():
            for node, call in calls:
                emit_node(inner, node, call, known)
            results = [known[name] for name in outputs]
            result = inner.emit_output(results[0] if len(results) == 1 else relax.Tuple(results))
        inner.emit_func_output(result)
    kernel = builder.add_func(inner.get()["kernel"], "kernel")
    bind(builder, outputs, relax.Call(kernel, [values[name] for name in parameters]), values)


def _is_scalar(value):
    return isinstance(value, tvm.ir.Constant) and value.ty.ndim == 0


def as_one_kernel(graph):
    """A module that runs a candidate."""
    made = {name for node in graph["nodes"] for name in node["outputs"]}
    values = {name: _stand_in(name, tensor) for name, tensor in graph["tensors"].items() if name not in made}
    calls = [(node, call_from_json(node["attrs"]["relax"])) for node in graph["nodes"]]
    builder = relax.BlockBuilder()
    with builder.function("main", [value for value in values.values() if isinstance(value, relax.Var)]):
        with builder.dataflow():
            emit_kernel(builder, calls, list(values), graph["outputs"], values)
            result = builder.emit_output(relax.Tuple([values[name] for name in graph["outputs"]]))
        builder.emit_func_output(result)
    return builder.get()


def _stand_in(name, tensor):
    if "value" in tensor:
        text = tensor["value"]
        number = text == "True" if tensor["dtype"] == "bool" else text
        return relax.const(np.array(number, tensor["dtype"]), tensor["dtype"])
    return relax.Var(name, relax.TensorType(tensor["shape"], tensor["dtype"]))


def with_main(module, parameters, emit_body):
    """The module with another `main`. `emit_body` takes a builder, and returns the result."""
    builder = relax.BlockBuilder(module)
    with builder.function("new_main", parameters):
        with builder.dataflow():
            result = builder.emit_output(emit_body(builder))
        builder.emit_func_output(result)
    changed = builder.get()
    changed["main"] = changed["new_main"].with_attr("global_symbol", "main")
    del changed["new_main"]
    return changed


def with_groups(module, traced, groups):
    def emit_groups(builder):
        values = dict(traced.inputs)
        for group in _in_source_order(groups, traced):
            members = {*group["nodes"], *group["recomputed"]}
            calls = [(node, traced.calls[node["name"]]) for node in traced.graph["nodes"] if node["name"] in members]
            if len(calls) == 1:
                emit_node(builder, *calls[0], values)
            else:
                emit_kernel(builder, calls, group["inputs"], group["outputs"], values)
        return _nested(traced.result, values)

    return with_main(module, module["main"].params, emit_groups)


def _in_source_order(groups, traced):
    """As far as they can run so. FuseOps keeps that order too, and a program's own is kind to the caches."""
    place = {name: at for at, name in enumerate(traced.calls)}
    writer = {name: at for at, group in enumerate(groups) for name in group["outputs"]}
    needs = {at: [writer[name] for name in group["inputs"] if name in writer] for at, group in enumerate(groups)}
    sorter, ready = TopologicalSorter(needs), []
    sorter.prepare()
    while sorter.is_active():
        for at in sorter.get_ready():
            heappush(ready, (max(place[name] for name in groups[at]["nodes"]), at))
        _, at = heappop(ready)
        yield groups[at]
        sorter.done(at)


def _nested(names, values):
    return values[names] if isinstance(names, str) else relax.Tuple([_nested(each, values) for each in names])
