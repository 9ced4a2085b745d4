"""A Relax function as fusecost's graph JSON, and its nodes as Relax again."""

import numpy as np
import tvm
from call_json import call_from_json, call_to_json
from op_names import named
from tvm import relax

# TVM builds a constant scalar into the code of these ops. For any other it must be an argument.
TAKE_SCALARS = {"Add", "Sub", "Mul", "Div", "Pow", "Mod", "Max", "Min"}
TAKE_SCALARS |= {"Equal", "Less", "LessOrEqual", "Greater", "GreaterOrEqual"}


@relax.expr_functor.mutator
class _RangesAsConstants(relax.PyExprMutator):
    """TVM does the same later, but a kernel cannot hold a constant."""

    def visit_call_(self, call):
        if call.op.name != "relax.arange":
            return self.visit_expr_post_order(call)
        dtype = str(call.ty.dtype)
        return relax.const(np.arange(*(argument.value for argument in call.args), dtype=dtype), dtype)


def simplified(module):
    """Both the graphs that are profiled and those that are planned go through this."""
    module["main"] = _RangesAsConstants().visit_expr(module["main"])
    passes = relax.transform
    steps = [passes.DecomposeOpsForInference(), passes.CanonicalizeBindings(), passes.FoldConstant()]
    steps += [passes.EliminateCommonSubexpr(), passes.CanonicalizeBindings(), passes.DeadCodeElimination()]
    return tvm.transform.Sequential(steps)(module)


class Traced:
    """A function with static shapes and no control flow. Each of its calls is a node."""

    def __init__(self, function, name="main"):
        self.graph = {"version": 1, "name": name, "tensors": {}, "nodes": []}
        self.inputs = {}  # by tensor, a parameter or a constant
        self.calls = {}  # by node
        self._names = {}  # by variable or constant, its tensor's name, or a list for a tuple
        for parameter in function.params:
            self._add_input(parameter)
        for block in function.body.blocks:
            for binding in block.bindings:
                trace = self._add_node if isinstance(binding.value, relax.Call) else self._name_of
                self._names[binding.var] = trace(binding.value)
        self.result = self._name_of(function.body.body)
        self.graph["outputs"] = flat(self.result)

    def _name_of(self, value):
        if isinstance(value, relax.Tuple):
            return [self._name_of(field) for field in value.fields]
        if isinstance(value, relax.TupleGetItem):
            return self._name_of(value.tuple_value)[value.index]
        if not isinstance(value.ty, relax.TensorType | relax.TupleType):
            return []  # a shape or a number
        if value not in self._names:
            self._add_input(value)
        return self._names[value]

    def _add_input(self, value):
        name = self._names[value] = self._add_tensors(value.ty)
        self.inputs[name] = value
        if isinstance(value, tvm.ir.Constant):
            self.graph["tensors"][name]["constant"] = True
            if value.ty.ndim == 0:
                self.graph["tensors"][name]["value"] = str(value.value.numpy().item())

    def _add_tensors(self, kind):
        if isinstance(kind, relax.TupleType):
            return [self._add_tensors(field) for field in kind.fields]
        name = f"t{len(self.graph['tensors'])}"
        self.graph["tensors"][name] = {"shape": [int(size) for size in kind.shape], "dtype": str(kind.dtype)}
        return name

    def _add_node(self, call):
        inputs = flat([self._name_of(argument) for argument in call.args])
        outputs = self._add_tensors(call.ty)
        op, attrs = named(call)
        name = f"{op}_{len(self.calls)}"
        self.calls[name] = call
        # fusecost hands attributes that it does not know on to the runner.
        attrs["relax"] = call_to_json(call)
        self.graph["nodes"].append({"name": name, "op": op, "inputs": inputs, "outputs": flat(outputs), "attrs": attrs})
        return outputs


def flat(names):
    return [names] if isinstance(names, str) else [name for each in names for name in flat(each)]


def _with_tensors(call, tensors):
    def replaced(argument):
        if isinstance(argument, relax.Tuple):
            return relax.Tuple([replaced(field) for field in argument.fields])
        if isinstance(argument.ty, relax.TupleType) and argument.ty.fields:
            return relax.Tuple([next(tensors) for _ in argument.ty.fields])
        return next(tensors) if isinstance(argument.ty, relax.TensorType) else argument

    return relax.Call(call.op, [replaced(argument) for argument in call.args], call.attrs, call.ty_args)


def bind(builder, names, result, values):
    result = builder.emit(result)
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
