"""Runs the Expansion that a dialect gives for one of its ops."""

from collections.abc import Iterable
from itertools import takewhile

from fusecost.graph.ops.call import Call
from fusecost.graph.ops.dialect import dialect_of
from fusecost.graph.ops.emitter import Emitter, Results
from fusecost.graph.types import Tensor


def expanded_results(call: Call) -> list[Tensor]:
    """The inference rule of every such op."""
    values = takewhile(bool, _run(Emitter(call)))
    return [Tensor(value.shape, value.tensor.dtype) for value in values if value]


def expand(call: Call, wanted: Iterable[str]) -> list[Call]:
    """The parts that lead to these outputs."""
    emit = Emitter(call)
    needed, parts = set(wanted), []
    for part in reversed(emit.finish(_run(emit))):
        if not needed.isdisjoint(part.node.outputs):
            needed.update(part.node.inputs)
            parts.append(part)
    return parts[::-1]


def _run(emit: Emitter) -> Results:
    expansion = dialect_of(emit.call.meaning).expansion(emit.call.node.op)
    assert expansion
    return expansion.emit(emit)
