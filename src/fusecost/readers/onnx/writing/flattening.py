"""The file's own nodes in one list, under the names that a plan has for them.

Our graph is for one set of sizes, but the written model must be right for all. So what the reader folded is still here,
and an If gives way to its branch only if no input can change its condition.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import onnx

from fusecost.readers.onnx.functions import key_of, local_functions
from fusecost.readers.onnx.nodes import captured_tensors
from fusecost.readers.onnx.scope import Scope, stated_sizes
from fusecost.readers.onnx.source import OnnxSource
from fusecost.readers.onnx.walking import Visit
from fusecost.readers.source import Dims

FIRST_IR_WITH_DEFAULTS = 4  # from then on, a caller may override an initializer that is listed as an input


class FlatStep(NamedTuple):
    name: str
    proto: onnx.NodeProto
    reads: tuple[str, ...]  # with what its bodies capture
    writes: tuple[str, ...]
    inner: tuple[str, ...] = ()  # of an If that stays whole: the nodes that our graph has in its place

    @property
    def reads_only_shape(self) -> bool:
        return self.proto.op_type in ("Shape", "Size") and self.proto.domain in ("", "ai.onnx")


def step_of(name: str, proto: onnx.NodeProto, inner: tuple[str, ...] = ()) -> FlatStep:
    reads = dict.fromkeys((*proto.input, *captured_tensors(proto)))
    return FlatStep(name, proto, tuple(filter(None, reads)), tuple(filter(None, proto.output)), inner)


@dataclass
class FlatModel:
    scope: Scope
    node_names: set[str]  # all that our graph knows, the folded ones too
    varying: set[str]  # tensors whose shapes, or the values that we folded, may differ from run to run
    steps: list[FlatStep] = field(default_factory=list)  # producers first
    stand_ins: list[onnx.GraphProto] = field(default_factory=list)  # inlined, and they may have initializers
    opsets: list[onnx.OperatorSetIdProto] = field(default_factory=list)  # of the inlined functions
    warnings: list[str] = field(default_factory=list)


def flatten(source: OnnxSource, dims: Dims) -> FlatModel:
    walker, visits = source.walk(dims)
    flat = FlatModel(walker.scope, set(walker.names), walker.scope.guessed | set(_varying_inputs(source.model)))
    functions = local_functions(source.model)

    def add(visits: Sequence[Visit]) -> None:
        for visit in visits:
            function = functions.get(key_of(visit.proto))
            if visit.stand_in is not None and (function or visit.proto.input[0] not in flat.varying):
                flat.stand_ins.append(visit.stand_in)
                flat.opsets += function.opset_import if function else ()
                add(visit.inner)
                continue
            step = step_of(visit.name, visit.proto, tuple(_names(visit.inner)))
            flat.steps.append(step)
            if not flat.varying.isdisjoint(step.reads):
                flat.varying.update(step.writes)

    add(visits)
    return flat


def _names(visits: Sequence[Visit]) -> Iterator[str]:
    for visit in visits:
        yield visit.name
        yield from _names(visit.inner)


def _varying_inputs(model: onnx.ModelProto) -> Iterator[str]:
    weights = {tensor.name for tensor in model.graph.initializer}
    for info in model.graph.input:
        if info.name in weights:
            if model.ir_version >= FIRST_IR_WITH_DEFAULTS:
                yield info.name
        elif not info.type.tensor_type.HasField("shape") or str in map(type, stated_sizes(info.type.tensor_type)):
            yield info.name
