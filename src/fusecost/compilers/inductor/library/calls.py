"""The calls that may be left to ATen, and an op that stands for one. It is lowered as Inductor's own fallbacks are."""

from collections.abc import Mapping, Sequence
from math import isfinite
from typing import Any, NamedTuple

import torch
from torch._inductor import ir
from torch._inductor.lowering import fallback_handler
from torch._inductor.virtualized import V
from torch._prims_common import suggest_memory_format
from torch.utils import _pytree as pytree

from fusecost.compilers.inductor.fx_ops import define_op
from fusecost.support.json_text import json_text, parse_json

# None of these is random or overwrites anything, and none jumps where a coordinate is rounded another way.
# `acosh` and `gelu` are left out, since ATen and Inductor overflow at different numbers.
LOWERED = frozenset(  # they reach Inductor whole
    {
        *("pow", "exp", "exp2", "expm1", "log", "log2", "log10", "log1p", "sigmoid", "erf", "erfc", "erfinv", "lgamma"),
        *("sin", "cos", "tan", "asin", "acos", "atan", "atan2", "sinh", "cosh", "tanh", "asinh", "atanh"),
        *("avg_pool2d", "avg_pool3d", "_adaptive_avg_pool2d", "constant_pad_nd"),
    }
)
DECOMPOSED = frozenset(
    {
        *("upsample_linear1d", "upsample_bilinear2d", "upsample_bicubic2d", "grid_sampler_2d"),
        *("reflection_pad1d", "reflection_pad2d", "reflection_pad3d"),
        *("replication_pad1d", "replication_pad2d", "replication_pad3d"),
        *("_softmax", "_log_softmax", "native_layer_norm", "max_pool2d_with_indices", "max_pool3d_with_indices"),
        *("logit", "silu", "mish", "softplus", "elu"),
    }
)
_KEEP_CHANNELS_LAST = (LOWERED - {"avg_pool3d", "constant_pad_nd"}) | {
    *("upsample_bilinear2d", "upsample_bicubic2d", "max_pool2d_with_indices", "logit", "silu"),
}
# Inductor keeps half precision in float32 between ops, and ATen resizes bytes with other weights.
_DTYPES = (torch.float32, torch.float64)
_NEAREST = 1  # of grid sampling's modes
_INVERSE_ROOT = -0.5  # for which ATen calls `rsqrt`, which differs from `pow` at -0.0 and -inf
_SCALED_AXES = {"scales": -1, "scales_w": -1, "scales_h": -2}  # by the arguments of resizing


class AtenCall(NamedTuple):
    """Of an op with several results, it stands for the first."""

    op: Any
    operands: Sequence[str]  # the names of the arguments that are tensors
    constants: Mapping[str, Any]  # the others

    @classmethod
    def from_text(cls, text: str) -> "AtenCall":
        name, operands, constants = parse_json(text)
        packet, overload = name.split(".")
        if packet not in LOWERED | DECOMPOSED:
            raise ValueError(f"aten.{packet} is not an op that may be left to ATen")
        return cls(getattr(getattr(torch.ops.aten, packet), overload), operands, constants)

    @property
    def text(self) -> str:
        return json_text([self.op.__name__, self.operands, self.constants])

    def made_by(self, function: Any, operands: Sequence[Any]) -> Any:
        """`function` takes the op's arguments."""
        named, leading = {**self.constants, **dict(zip(self.operands, operands, strict=True))}, []
        for argument in self.op._schema.arguments:
            if argument.kwarg_only or argument.name not in named:
                break
            leading.append(named.pop(argument.name))
        return pytree.tree_leaves(function(*leading, **named))[0]


def call_of(op: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> tuple[AtenCall, list[Any]] | None:
    """With its operands, which are tensors or FX nodes. None unless all else is a constant, and the call is safe."""
    given = dict(zip((argument.name for argument in op._schema.arguments), args)) | dict(kwargs)
    constants = {name: value for name, value in given.items() if _is_constant(value)}
    operands = {name: value for name, value in given.items() if name not in constants}
    values: list[Any] = [
        each.meta.get("val") if isinstance(each, torch.fx.Node) else each for each in operands.values()
    ]
    if not values or not all(map(_is_plain_float, values)) or len({value.dtype for value in values}) > 1:
        return None
    if op.namespace != "aten" or op._schema.is_mutable or constants.get("interpolation_mode") == _NEAREST:
        return None
    if constants.get("exponent") == _INVERSE_ROOT or _scales_to_the_same_size(values[0], constants):
        return None
    return AtenCall(op, list(operands), constants), list(operands.values())


def _scales_to_the_same_size(image: torch.Tensor, constants: Mapping[str, Any]) -> bool:
    """ATen copies along such an axis, and Inductor interpolates by the scale."""
    scaled = [axis for name, axis in _SCALED_AXES.items() if constants.get(name) not in (None, 1)]
    return any(constants["output_size"][axis] == image.shape[axis] for axis in scaled)


def _is_constant(value: Any) -> bool:
    if isinstance(value, list | tuple):
        return all(map(_is_constant, value))
    return value is None or isinstance(value, int | str) or (isinstance(value, float) and isfinite(value))


def _is_plain_float(value: Any) -> bool:
    return isinstance(value, torch.Tensor) and value.dtype in _DTYPES and value.is_cpu and value.dim() > 0


def _run(operands: Sequence[torch.Tensor], text: str) -> Any:
    call = AtenCall.from_text(text)
    return call.made_by(call.op, operands)


def _lower(operands: Sequence[Any], text: str) -> Any:
    """Nothing is registered, so the same op is still fused everywhere else."""
    call = AtenCall.from_text(text)
    sources: Any = V.graph.current_node.args[0]
    stored = [_laid_out(operand, source.meta["val"], call.op) for operand, source in zip(operands, sources)]
    return call.made_by(fallback_handler(call.op, add_to_fallback_set=False), stored)


def _laid_out(operand: Any, example: torch.Tensor, op: Any) -> Any:
    """For other layouts, the strides that PyTorch predicts of a result may not be those that the kernel gives it."""
    keeps_layout = op.overloadpacket.__name__ in _KEEP_CHANNELS_LAST and op is not torch.ops.aten.pow.Scalar
    if keeps_layout and suggest_memory_format(example) is torch.channels_last:
        return ir.ExternKernel.require_channels_last(operand)
    return ir.ExternKernel.require_contiguous(operand)


LIBRARY_CALL = define_op("library(Tensor[] operands, str call) -> Tensor", _lower, _run)
