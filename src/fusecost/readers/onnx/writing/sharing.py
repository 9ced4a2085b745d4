"""Keeps a model within ONNX's limit on functions, by letting groups that compute the same call one function."""

from collections.abc import Collection
from copy import copy

import onnx

from fusecost.readers.onnx.functions import rename_tensors
from fusecost.readers.onnx.nodes import subgraphs
from fusecost.support.errors import InputError
from fusecost.support.json_text import json_text, parse_json

MAX_FUNCTIONS = 10_000  # ONNX's checker refuses a model with more
_MEMBERS = "fusecost nodes: "  # opens the doc string of a call that shares its function; a JSON list of names follows


def within_function_limit(model: onnx.ModelProto, domain: str, kernels: Collection[str]) -> None:
    """In place. Each kernel is a function of that domain, which one node of the main graph calls."""
    if len(model.functions) <= MAX_FUNCTIONS:
        return
    calls = {call.op_type: call for call in model.graph.node if call.domain == domain and call.op_type in kernels}
    kept, shared = [], dict[bytes, onnx.FunctionProto]()
    for function in model.functions:
        if function.domain != domain or function.name not in calls or any(map(subgraphs, function.node)):
            kept.append(copy(function))
            continue
        anonymous, call = _anonymous(function), calls[function.name]
        first = shared.setdefault(anonymous.SerializeToString(deterministic=True), anonymous)
        first.name = first.name or function.name
        call.op_type = first.name
        call.doc_string = _MEMBERS + json_text([node.name for node in function.node])
    if (count := len(kept) + len(shared)) > MAX_FUNCTIONS:
        raise InputError(
            f"the plan needs {count:,} different functions, and ONNX allows {MAX_FUNCTIONS:,}; --json gives the groups"
        )
    del model.functions[:]
    model.functions.extend([*shared.values(), *kept])


def members_of(call: onnx.NodeProto) -> list[str] | None:
    """The nodes that a call of a shared function stands for. None for any other node."""
    if not call.doc_string.startswith(_MEMBERS):
        return None
    names = parse_json(call.doc_string.removeprefix(_MEMBERS))
    return list(map(str, names)) if isinstance(names, list) else None


def _anonymous(function: onnx.FunctionProto) -> onnx.FunctionProto:
    """Without its names, or the types that it recorded: a function takes operands of any type and shape."""
    tensors = [*function.input, *(tensor for node in function.node for tensor in node.output if tensor)]
    names = {tensor: f"t{number}" for number, tensor in enumerate(tensors)}
    holder = onnx.GraphProto(node=function.node)
    rename_tensors(holder, names)
    for number, node in enumerate(holder.node):
        node.name = f"shared_{number}"
        node.ClearField("doc_string")
        node.ClearField("metadata_props")
    inputs, outputs = ([names[tensor] for tensor in ends] for ends in (function.input, function.output))
    return onnx.helper.make_function(function.domain, "", inputs, outputs, holder.node, function.opset_import)
