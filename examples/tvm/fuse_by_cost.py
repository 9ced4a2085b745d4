"""A Relax pass in the place of FuseOps, which gets its groups from `fusecost serve`."""

import json
from urllib.request import Request, urlopen

import tvm
from relax_graph import Traced, emit_kernel, emit_node
from tvm import relax


def fuse_by_cost(url, **options):
    """It runs before LegalizeOps, while calls still name their ops."""

    @tvm.transform.module_pass(opt_level=0, name="FuseByCost")
    def fuse(module, _):
        traced = Traced(module["main"])
        body = json.dumps({"graph": traced.graph, "options": options}).encode()
        with urlopen(Request(f"{url}/v1/plan", body, {"Content-Type": "application/json"}), timeout=60) as answer:
            return with_groups(module, traced, json.load(answer)["groups"])

    return fuse


def with_groups(module, traced, groups):
    values = dict(traced.inputs)
    builder = relax.BlockBuilder(module)
    with builder.function("planned", module["main"].params):
        with builder.dataflow():
            for group in groups:
                members = {*group["nodes"], *group["recomputed"]}
                calls = [
                    (node, traced.calls[node["name"]]) for node in traced.graph["nodes"] if node["name"] in members
                ]
                if len(calls) == 1:
                    emit_node(builder, *calls[0], values)
                else:
                    emit_kernel(builder, calls, group["inputs"], group["outputs"], values)
            result = builder.emit_output(_nested(traced.result, values))
        builder.emit_func_output(result)
    planned = builder.get()
    planned["main"] = planned["planned"].with_attr("global_symbol", "main")
    del planned["planned"]
    return planned


def _nested(names, values):
    return values[names] if isinstance(names, str) else relax.Tuple([_nested(each, values) for each in names])


def fuse_ops():
    """TVM's own choice."""
    passes = relax.transform
    return tvm.transform.Sequential([passes.LegalizeOps(), passes.AnnotateTIROpPattern(), passes.FuseOps(2)])
