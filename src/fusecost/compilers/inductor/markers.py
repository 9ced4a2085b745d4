"""An op that stands after a marked value. Its lowering realizes the value, and emits nothing."""

import operator
from collections.abc import Iterable
from typing import Any

import torch
from torch import fx
from torch._inductor import ir
from torch._inductor.lowering import to_dtype
from torch._inductor.virtualized import V
from torch._ops import OpOverload

from fusecost.compilers.inductor.fx_ops import define_op
from fusecost.compilers.inductor.roundings import HALVES
from fusecost.graph.types import Mark

CUTS = "fusecost_cut_buffers"  # kept on a marked graph's output node, so that it ends with the compile


def _lower_mark(value: Any, cut: bool) -> Any:
    if not isinstance(value, ir.TensorBox):
        return value
    dtype = value.get_dtype()
    if dtype not in HALVES:
        return _stored(value, cut)
    if not isinstance(getattr(value.data, "data", None), ir.Pointwise):
        return value  # Inductor has stored it already, and a cut would have its readers load the rounded copy
    # Inside a loop, Inductor keeps such a value in float32, and a conversion to its own dtype does not round it.
    return to_dtype(_stored(to_dtype(value, torch.float32), cut), dtype)


def _stored(value: Any, cut: bool) -> Any:
    value.realize()
    if cut and (buffer := value.maybe_get_name()):
        V.graph.graph.output_node().meta.setdefault(CUTS, set()).add(buffer)
    return value


_MARK = define_op("mark(Tensor value, bool cut) -> Tensor", _lower_mark, lambda value, cut: value.clone())


def marked(value: torch.Tensor, mark: Mark) -> Any:
    """For a function that is being traced."""
    return value if mark == "inline" else _MARK(value, mark == "cut")


def put_markers(nodes: Iterable[fx.Node], mark: Mark) -> None:
    """A mark that could be unsafe is ignored, whoever planned it."""
    for node in filter(_has_memory_of_its_own, nodes):
        _put_marker(node, mark)


def _has_memory_of_its_own(node: Any) -> bool:
    """Inductor takes a marker for a new tensor, so it would lose sight of a view, or of an update in place."""
    op = (node.args[0] if node.target is operator.getitem else node).target
    if not isinstance(op, OpOverload) or not isinstance(node.meta.get("val"), torch.Tensor):
        return False
    is_view = op is torch.ops.aten._unsafe_view.default or any(result.alias_info for result in op._schema.returns)
    return not is_view and "scatter" not in op.name() and "index_put" not in op.name()


def _put_marker(node: fx.Node, mark: Mark) -> None:
    readers = list(node.users)
    with node.graph.inserting_after(node):
        marker = node.graph.call_function(_MARK, (node, mark == "cut"))
    marker.meta["val"] = node.meta["val"]
    for reader in readers:
        reader.replace_input_with(node, marker)
