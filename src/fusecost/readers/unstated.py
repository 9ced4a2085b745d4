"""The dialect of a graph that states none. It follows ONNX, but for nodes that show themselves to be a vendor's."""

from dataclasses import replace

from fusecost.graph.ops.call import Call, Rule
from fusecost.graph.ops.inference import declared
from fusecost.readers.mindspore import inference as mindspore
from fusecost.readers.onnx.dialect import ONNX

_VENDOR_ATTRIBUTES = frozenset({"num_split", "ksize", "pad_mode", "data_format"})


def _rule(call: Call) -> Rule | None:
    if mindspore.shows_mindspore(call) and not call.meaning.is_expanded:
        return mindspore.rule_for(call)
    if call.node.op == "Conv2D":  # GE and MindSpore both have it, and lay its weights out differently
        return declared
    return ONNX.rule(call)


def _forgives(call: Call) -> bool:
    is_onnxs = call.node.op.lower() in ONNX.name_by_lower_case and _VENDOR_ATTRIBUTES.isdisjoint(call.node.attrs)
    return ONNX.forgives(call) if is_onnxs or call.meaning.is_expanded else call.has_input(0)


UNSTATED = replace(ONNX, name="", rule=_rule, forgives=_forgives)
