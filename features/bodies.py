"""Writes the steps of a node that runs a body: a function, a branch or a loop.

A loop's steps are written once, with the arithmetic of all its trips. The kernel launches and the memory traffic of
the trips after the first are added as library calls that only read.
"""

from collections.abc import Sequence
from dataclasses import replace
from math import ceil
from typing import Protocol
from weakref import WeakKeyDictionary

from fusecost.features.access import identity, strided
from fusecost.features.steps import Step
from fusecost.graph.dataflow import dataflow_of
from fusecost.graph.dtypes import ITEM_BYTES
from fusecost.graph.ops.call import Call, Op
from fusecost.graph.ops.dialect import call_of, op_of
from fusecost.graph.ops.kinds import Compute, Form
from fusecost.graph.ops.table import OPS
from fusecost.graph.types import Body, Graph, Tensor

MAX_LAUNCHES = 4096  # that are counted for one loop; past that, each stands for the traffic of several
_MAX_LAUNCHES_IN_GRAPH = 2**17
_MAX_ELEMENTS = 2**48
_TRAFFIC, _OUTPUT = "\0traffic", "\0output"  # the NUL keeps these apart from the names in a body
_WORK: WeakKeyDictionary[Graph, int] = WeakKeyDictionary()


class StepWriter(Protocol):
    """What a body needs of the Encoder, which writes the nodes inside it as it does any others."""

    ids: dict[str, int]
    work: int
    repeats: int
    repeated_launches: int

    def __init__(self, graph: Graph) -> None: ...
    def define(self, name: str, tensor: Tensor) -> None: ...
    def write_call(self, op: Op, call: Call) -> None: ...
    def write_view(self, tensor: int, source: int, access: Sequence[int]) -> None: ...
    def write_step(self, step: Step, call: Call, outputs: Sequence[str]) -> None: ...


class BodyWriter:
    def __init__(self, encoder: StepWriter) -> None:
        self._encoder = encoder

    def write(self, call: Call) -> None:
        """Of several bodies, the one with the most work."""
        encoder, bodies = self._encoder, call.node.bodies
        body = max(bodies, key=self._work) if len(bodies) > 1 else bodies[0]
        outer_ids, outer_repeats = encoder.ids, encoder.repeats
        encoder.ids, encoder.repeats = {}, outer_repeats * body.trips
        self._bind(call, body, outer_ids)
        for node in body.graph.nodes:
            encoder.write_call(op_of(node), call_of(node, body.graph.tensors))
        encoder.repeats = outer_repeats
        self._write_other_outputs(call, body, outer_ids)
        if body.trips > 1:
            self._write_later_trips(call, body, outer_ids)
        encoder.ids = outer_ids

    def _work(self, body: Body) -> int:
        if body.graph not in _WORK:
            _WORK[body.graph] = type(self._encoder)(body.graph).work
        return _WORK[body.graph] * body.trips

    def _bind(self, call: Call, body: Body, outer_ids: dict[str, int]) -> None:
        """Where the body's tensor is one of the node's, or a slice of an input, the two share their memory."""
        encoder, tensors = self._encoder, body.graph.tensors
        for name, tensor in tensors.items():
            encoder.define(name, tensor)
        for outer, given, inner in zip(call.node.inputs, call.inputs, body.inputs):
            if given and inner and 0 < tensors[inner].numel <= given.numel:
                encoder.write_view(encoder.ids[inner], outer_ids[outer], identity(tensors[inner].numel))
        computed = set(dataflow_of(body.graph).writer)
        for outer, declared, inner in zip(call.node.outputs, call.outputs, body.outputs):
            if declared and inner in computed and tensors[inner].numel == declared.numel:
                encoder.ids[inner] = outer_ids[outer]
                computed.remove(inner)

    def _write_other_outputs(self, call: Call, body: Body, outer_ids: dict[str, int]) -> None:
        """Those that gather a value from every trip, or that the body only passes on."""
        encoder = self._encoder
        for outer, declared, inner in zip(call.node.outputs, call.outputs, body.outputs):
            if not declared or not declared.numel or encoder.ids.get(inner) == outer_ids[outer]:
                continue
            each = body.graph.tensors[inner].numel if inner else 0
            is_copy = each > 0 and declared.numel % each == 0
            op = OPS["copy" if is_copy else "fill"]
            step = Step(op, declared.numel, op.work, op.cost)
            if is_copy:
                step.reads.append((0, strided([(declared.numel // each, 0), (each, 1)])))
            encoder.ids[_OUTPUT] = outer_ids[outer]
            encoder.write_step(step, _reading(call, [inner]), (_OUTPUT,))

    def _write_later_trips(self, call: Call, body: Body, outer_ids: dict[str, int]) -> None:
        encoder, op = self._encoder, OPS["control_flow"]
        kernels, moved = _kernels_and_bytes(body.graph)
        later = (body.trips - 1) * encoder.repeats
        launches = max(min(kernels * later, MAX_LAUNCHES, _MAX_LAUNCHES_IN_GRAPH - encoder.repeated_launches), 1)
        encoder.repeated_launches += launches
        elements = min(ceil(moved * min(later, _MAX_ELEMENTS) / launches / 4) or 1, _MAX_ELEMENTS)
        encoder.define(_TRAFFIC, Tensor((elements,), "float32"))
        # The first also reads what a trip hands to the next, and all of each input that is taken slice by slice.
        sizes = {name: body.graph.tensors[name].numel for name in body.graph.outputs}
        for outer, given, inner in zip(call.node.inputs, call.inputs, body.inputs):
            if given and inner and body.graph.tensors[inner].numel < given.numel:
                encoder.ids[inner], sizes[inner] = outer_ids[outer], given.numel
        sizes = {name: size for name, size in sizes.items() if size} | {_TRAFFIC: elements}
        for reads in [sizes, *[{_TRAFFIC: elements}] * (launches - 1)]:
            step = Step(op, max(reads.values()), op.work, op.cost, list(enumerate(map(identity, reads.values()))))
            encoder.write_step(step, _reading(call, list(reads)), ())


def _reading(call: Call, names: list[str]) -> Call:
    return replace(call, node=replace(call.node, inputs=tuple(names)))


def _kernels_and_bytes(graph: Graph) -> tuple[int, float]:
    """Of one trip, with each node as a kernel of its own."""
    flow, kernels, moved = dataflow_of(graph), 0, 0.0
    for node, op, reads in zip(flow.nodes, flow.ops, flow.reads):
        if op.compute is Compute.RESHAPE:
            continue
        read, written = _bytes(graph, reads), _bytes(graph, node.outputs)
        kernels += 1
        moved += written + (min(read, written) if op.form in (Form.VIEW, Form.LOOKUP) else read)
    return kernels, moved


def _bytes(graph: Graph, names: tuple[str, ...]) -> float:
    return sum([graph.tensors[name].numel * ITEM_BYTES[graph.tensors[name].dtype] for name in names if name])
