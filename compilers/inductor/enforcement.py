"""Makes Inductor follow marks, through its own extension points.

Inductor fuses twice. Lowering inlines a value into its readers unless it is realized, so each mark puts a marker op
after its value, whose lowering realizes it and emits nothing. The scheduler then merges the loops of realized values,
so a cut also vetoes any merge of the value with a reader.

A cut on an update of a slice is different: it has Inductor make the update in place, if Inductor can prove that safe.
"""

import operator
from collections.abc import Mapping
from contextlib import AbstractContextManager
from math import inf
from time import monotonic
from typing import Any

import torch
from torch import fx
from torch._inductor import ir
from torch._inductor.lowering import add_needs_realized_inputs, register_lowering
from torch._inductor.virtualized import V

from fusecost.graph.types import Mark

_CUTS = "fusecost_cut_buffers"  # kept on the graph's output node, so that it ends with the compile

_LIBRARY = torch.library.Library("fusecost", "DEF")
_LIBRARY.define("mark(Tensor value, bool cut) -> Tensor")
_LIBRARY.impl("mark", lambda value, cut: value.clone(), "CompositeExplicitAutograd")
# No value passes through this one, so it hides nothing from Inductor's analysis of what may be overwritten.
_LIBRARY.define("keep(Tensor value) -> ()")
_LIBRARY.impl("keep", lambda value: None, "CompositeExplicitAutograd")
_KEEP = fx.has_side_effect(torch.ops.fusecost.keep.default)
_UPDATES = (torch.ops.aten.slice_scatter.default, torch.ops.aten.select_scatter.default)


def _lower_mark(value: Any, cut: bool) -> Any:
    if isinstance(value, ir.TensorBox):
        value.realize()
        if cut and (buffer := value.maybe_get_name()):
            V.graph.graph.output_node().meta.setdefault(_CUTS, set()).add(buffer)
    return value


register_lowering(torch.ops.fusecost.mark.default, type_promotion_kind=None)(_lower_mark)
register_lowering(_KEEP, type_promotion_kind=None)(lambda value: None)
add_needs_realized_inputs(_KEEP)


def marked(value: torch.Tensor, mark: Mark) -> Any:
    """For a function that is being traced."""
    return value if mark == "inline" else torch.ops.fusecost.mark.default(value, mark == "cut")


def apply_marks(graph: fx.Graph, marks: Mapping[str, Mark]) -> None:
    """Tensors are named as `read_fx` names them."""
    for node in list(graph.nodes):
        is_item = node.target is operator.getitem
        mark = marks.get(f"{node.args[0]}:{node.args[1]}" if is_item else node.name, "inline")
        if mark == "cut" and node.target in _UPDATES:
            with graph.inserting_before(node):
                graph.call_function(_KEEP, (node.args[0],))
            with graph.inserting_after(node):
                graph.call_function(_KEEP, (node,))
        elif mark != "inline":
            readers = list(node.users)
            with graph.inserting_after(node):
                marker = graph.call_function(torch.ops.fusecost.mark.default, (node, mark == "cut"))
            marker.meta["val"] = node.meta["val"]
            for reader in readers:
                reader.replace_input_with(node, marker)


class _Choices:
    """Whatever made Inductor's choices before, with one veto. The scheduler asks it often, so it keeps the time too."""

    def __init__(self, usual: Any, seconds: float) -> None:
        self._usual, self._deadline = usual, monotonic() + seconds

    def __getattr__(self, name: str) -> Any:
        return getattr(self._usual, name)

    def can_fuse(self, scheduler: Any, first: Any, second: Any, *rest: Any, **named: Any) -> bool:
        if monotonic() > self._deadline:
            raise TimeoutError("it takes too long to compile")
        cuts = V.graph.graph.output_node().meta.get(_CUTS, ())
        for writer, reader in ((first, second), (second, first)):
            if any(read.name in cuts and read.name in writer.get_buffer_names() for read in reader.read_writes.reads):
                return False
        return bool(self._usual.can_fuse(scheduler, first, second, *rest, **named))


def enforcing_cuts(seconds: float = inf) -> AbstractContextManager[None]:
    """Lowering and scheduling of a marked graph must run inside this. It holds for this thread only."""
    context: AbstractContextManager[None] = V.set_choices_handler(_Choices(V.choices, seconds))
    return context
