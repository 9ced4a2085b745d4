"""MindSpore's ops. A declared result that breaks their rules is kept, with a warning."""

from fusecost.graph.ops.call import Call
from fusecost.graph.ops.dialect import Dialect
from fusecost.graph.types import Shape
from fusecost.readers.mindspore.inference import rule_for
from fusecost.readers.onnx.dialect import ONNX

# Besides these, it has ONNX's names and GE's, as any dialect does.
_OPS = {
    "add": "TensorAdd",
    "relu": "ReLU",
    "copy": "Assign InplaceAssign",
    "cast": "CReal CImag Complex",
    "atan": "ACos",
    "slice": "UnPadAkg",
    "unbind": "Unstack",
    "stack": "Stack",
    "pad": "PadAkg",
    "take_elements": "GatherD",
    "resize": "ResizeNearestNeighbor",
    "any": "ElemAny",
    "argmax": "Argmax Argmin",
    "gelu": "GeLU FastGeLU",
    "silu": "SiLU",
    "elu": "SeLU",
    "leaky_relu": "PReLU",
    "clamp": "ReLU6",
    "hardsigmoid": "HSigmoid",
    "hardswish": "HSwish",
    "scatter": "TensorScatterAdd",
    "random": "StandardNormal UniformReal",
}


def _pads(call: Call) -> Shape | None:
    if call.node.attrs.get("head") is None:
        return None
    return call.attribute_integers("head") + call.attribute_integers("tail")


MINDSPORE = Dialect(
    name="mindspore",
    mixes=True,
    ops=_OPS,
    attributes={
        "axis": ("axis",),
        "axes": ("axis",),
        "keeps_axes": ("keep_dims",),
        "layout": ("data_format", "format"),
        "shape": ("shape",),
        "order": ("perm",),
        "repeats": ("multiples",),
        "pads": (_pads,),
        "padding_mode": ("pad_mode",),
    },
    conventions={**ONNX.conventions, "has_device_shapes": True, "fixes_dtype": lambda call: bool(rule_for(call))},
    defaults=ONNX.defaults,
    implied={
        "Assign InplaceAssign": {"unread_input": 0},
        "Complex": {"unread_input": -1},
        "FastGeLU": {"approximation": "tanh"},
    },
    rule=rule_for,
    trusts=lambda call: False,
    forgives=lambda call: True,
)
