"""Makes Inductor follow marks, through its own extension points.

Inductor fuses twice. Lowering inlines a value into its readers unless it is realized, so each mark puts a marker op
after its value, whose lowering realizes it and emits nothing. The scheduler then merges the loops of realized values,
so a cut also vetoes any merge of the value with a reader.

A cut on an update of a slice is different: the update is made in place. docs/torch-safety.md says why all this is safe.
"""

from collections.abc import Mapping
from contextlib import AbstractContextManager
from math import inf
from time import monotonic
from typing import Any

from torch import fx
from torch._inductor.virtualized import V

from fusecost.compilers.inductor import hazards
from fusecost.compilers.inductor.changes import KINDS
from fusecost.compilers.inductor.markers import CUTS
from fusecost.graph.types import Mark
from fusecost.readers.torch.fx import tensor_name


def apply_marks(graph: fx.Graph, marks: Mapping[str, Mark]) -> None:
    """Tensors are named as `read_fx` names them."""
    graph.output_node().meta[CUTS] = set()
    marked = {node: marks.get(tensor_name(node)) for node in graph.nodes}
    for kind in reversed(KINDS):  # cuts come last, since an update in place must see all of its readers
        kind.enforce([node for node in graph.nodes if marked.get(node) == kind.name])


class _Choices:
    """Whatever made Inductor's choices before, with our vetoes. The scheduler asks often, so it keeps the time too."""

    def __init__(self, usual: Any, seconds: float) -> None:
        self._usual, self._deadline = usual, monotonic() + seconds

    def __getattr__(self, name: str) -> Any:
        return getattr(self._usual, name)

    def can_fuse(self, scheduler: Any, first: Any, second: Any, *rest: Any, **named: Any) -> bool:
        if monotonic() > self._deadline:
            raise TimeoutError("it takes too long to compile")
        if (cuts := V.graph.graph.output_node().meta.get(CUTS)) is not None:
            if hazards.would_forget_a_write(scheduler, first, second):
                return False
            for writer, other in ((first, second), (second, first)):
                if _reads_a_cut(other, writer, cuts) or hazards.would_race(scheduler, writer, other):
                    return False
        return bool(self._usual.can_fuse(scheduler, first, second, *rest, **named))


def _reads_a_cut(reader: Any, writer: Any, cuts: set[str]) -> bool:
    return any(read.name in cuts and read.name in writer.get_buffer_names() for read in reader.read_writes.reads)


def enforcing_cuts(seconds: float = inf) -> AbstractContextManager[None]:
    """Lowering and scheduling of a marked graph must run inside this. It holds for this thread only."""
    context: AbstractContextManager[None] = V.set_choices_handler(_Choices(V.choices, seconds))
    return context
