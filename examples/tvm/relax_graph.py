"""A Relax function as fusecost's graph JSON."""

import numpy as np
import tvm
from call_json import call_to_json
from op_names import named
from tvm import relax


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
