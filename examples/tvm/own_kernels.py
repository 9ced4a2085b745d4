"""What TVM's own pass would fuse."""

import tvm
from relax_kernels import with_groups
from tvm import relax


def fuse_ops():
    passes = relax.transform
    return tvm.transform.Sequential([passes.LegalizeOps(), passes.AnnotateTIROpPattern(), passes.FuseOps(2)])


def own_kernels(module, traced):
    """The nodes of each of its kernels, for the graph's `fused`."""
    nodes = traced.graph["nodes"]
    apart = with_groups(module, traced, [{"nodes": [node["name"]], "recomputed": []} for node in nodes])
    tagger = _Tagger(relax.transform.LegalizeOps()(apart), {node["outputs"][0]: node["name"] for node in nodes})
    fused = fuse_ops()(tagger.tagged())
    kernels = {node["name"]: [node["name"]] for node in nodes}
    for function in fused.functions.values():
        if "Primitive" in function.attrs:
            callees = [fused[binding.value.args[0]] for binding in _calls(function)]
            names = [str(callee.attrs["node"]) for callee in callees if "node" in callee.attrs]
            kernels[names[-1]] = [kernels.pop(name)[0] for name in names]
    return kernels


def _calls(function):
    bindings = (binding for block in function.body.blocks for binding in block.bindings)
    return [each for each in bindings if getattr(each.value, "op", None) == tvm.ir.Op.get("relax.call_tir")]


@relax.expr_functor.mutator
class _Tagger(relax.PyExprMutator):
    """Has each node call a function of its own that bears its name, which is then found in FuseOps's kernels."""

    def __init__(self, module, writers):
        super().__init__(module)
        self._module = module
        self._nodes = {binding.value: writers.get(binding.var.name) for binding in _calls(module["main"])}

    def tagged(self):
        self.builder_.update_func(self._module.get_global_var("main"), self.visit_expr(self._module["main"]))
        return self.builder_.get()

    def visit_call_(self, call):
        node, call = self._nodes.get(call), self.visit_expr_post_order(call)
        if node is None:
            return call
        callee = self.builder_.add_func(self._module[call.args[0]].with_attr("node", node), node)
        return relax.Call(call.op, [callee, *call.args[1:]], call.attrs, call.ty_args)
