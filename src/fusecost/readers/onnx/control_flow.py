"""Nodes that run a body: Ifs, Loops, Scans, and the ops that ONNX defines by a function. Each stays one node."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np
import onnx

from fusecost.graph.ops.dialect import call_of, meaning_of
from fusecost.graph.types import Body, Node, Shape
from fusecost.readers.onnx.dialect import ONNX
from fusecost.readers.onnx.functions import defining_function, instance
from fusecost.readers.onnx.nodes import branches, error_at, schema_of, subgraph_named
from fusecost.readers.onnx.scope import Scope, opsets_of
from fusecost.readers.onnx.walking import BodyReading, Walker
from fusecost.support.errors import GraphError, show

MAX_FOLLOWED_NODES = 10_000  # in all of a model's loops that have to be followed trip by trip
_NO_LIMIT = 2**31 - 1  # exporters write a limit of at least this for a loop that has none


def reading_of(scope: Scope, proto: onnx.NodeProto, outline: Node) -> BodyReading | None:
    if outline.op in _READINGS:
        return _READINGS[outline.op]
    if outline.op in ONNX.op_by_name or meaning_of(outline.op).is_expanded or not (schema := schema_of(scope, proto)):
        return None
    function = defining_function(scope, proto, schema)
    return partial(_function, function=function) if function else None


def _captured(proto: onnx.NodeProto, outline: Node) -> tuple[str, ...]:
    return outline.inputs[len(proto.input) :]


class _Run(NamedTuple):
    """One walk through a body, with its names for the node's inputs and outputs."""

    walker: Walker
    inputs: Sequence[str]
    outputs: Sequence[str]
    condition: str = ""  # of a Loop's next trip

    @property
    def scope(self) -> Scope:
        return self.walker.scope


def _with_bodies(scope: Scope, outline: Node, runs: Sequence[_Run], trips: int = 1) -> Node:
    bodies = []
    for run in runs:
        scope.warnings += run.scope.warnings
        results = run.scope.flat(filter(None, (*run.outputs, run.condition)))
        graph = run.walker.graph(outline.name, list(dict.fromkeys(results)))
        inputs = _paired(scope, outline.inputs, run.scope, run.inputs)
        outputs = _paired(scope, outline.outputs, run.scope, run.outputs)
        bodies.append(Body(graph, tuple(name if name in graph.tensors else "" for name in inputs), outputs, trips))
    return replace(
        outline,
        inputs=tuple(scope.flat(outline.inputs)),
        outputs=tuple(scope.flat(outline.outputs)),
        bodies=tuple(bodies),
    )


def _paired(outer: Scope, names: Sequence[str], inner: Scope, its_names: Sequence[str]) -> tuple[str, ...]:
    """A name in the body for each tensor of the node. A sequence may have another length inside."""
    paired = []
    for name, its_name in zip(names, its_names):
        count = len(outer.flat([name]))
        paired += (inner.flat([its_name]) + [""] * count)[:count]
    return tuple(paired)


def _function(walker: Walker, proto: onnx.NodeProto, outline: Node, function: onnx.FunctionProto) -> Node:
    inner = walker.nested(filter(None, outline.inputs))
    inner.scope.opsets = inner.scope.opsets | opsets_of(function.opset_import)
    try:
        inner.walk(instance(function, proto, f"/{outline.name}"))
    except GraphError as error:
        raise error_at(outline, f"in ONNX's definition of it, {error}") from None
    if inner.scope.warnings and not any(name in inner.scope.sequences for name in proto.output):
        _assume_outputs(walker.scope, inner.scope, proto)
    else:
        for name in filter(None, proto.output):
            walker.scope.adopt(name, inner.scope, name)
    return _with_bodies(walker.scope, outline, [_Run(inner, outline.inputs, outline.outputs)])


def _assume_outputs(scope: Scope, inner: Scope, proto: onnx.NodeProto) -> None:
    """Guesses inside a definition are about tensors that the user has never seen, so its results are asked about."""
    warned = len(scope.warnings)
    for name in filter(None, proto.output):
        shape = inner.tensors[name].shape
        recorded = scope.sizes(scope.recorded_type(name))
        if name in inner.guessed:
            shape = scope.assume(name, recorded, shape)
        scope.declare(name, shape, inner.element_types[name])
    inner.warnings.clear()
    if len(scope.warnings) == warned:
        result = proto.output[0]
        scope.warn("guessed_work", f"the work that gives {show(result)} depends on values, and is a guess", result)


def _if(walker: Walker, proto: onnx.NodeProto, outline: Node) -> Node:
    """A branch that does not suit these shapes is never the one that runs."""
    runs, errors = [], []
    for branch in branches(proto, outline):
        inner = walker.nested(_captured(proto, outline))
        try:
            inner.walk(branch)
        except GraphError as error:
            errors.append(error)
            continue
        inputs = ("",) * len(proto.input) + _captured(proto, outline)
        runs.append(_Run(inner, inputs, [info.name for info in branch.output]))
    if not runs:
        raise errors[0]
    for cause in errors:
        message = f"a branch of {show(outline.name)} is left out, since {cause}"
        walker.scope.warn("branch_left_out", message, outline.name)
    for position, name in enumerate(proto.output):
        if name:
            _adopt_either(walker.scope, name, [(run.scope, run.outputs[position]) for run in runs])
    return _with_bodies(walker.scope, outline, runs)


def _shapes(scope: Scope, name: str) -> list[Shape]:
    return [scope.tensors[item].shape for item in scope.flat([name])]


def _adopt_either(scope: Scope, name: str, choices: list[tuple[Scope, str]]) -> None:
    """The larger result, where the branches differ."""
    source, its_name = max(
        choices, key=lambda choice: sum(1 + np.prod(shape, dtype=float) for shape in _shapes(*choice))
    )
    scope.adopt(name, source, its_name, with_value=False)
    first, last = _shapes(*choices[0]), _shapes(*choices[-1])
    if first == last:
        return
    if name in scope.sequences or len(first) != len(last):
        scope.warn("branches_differ", f"the branches give {show(name)} different shapes; assumed the larger", name)
        scope.guessed.update((name, *scope.flat([name])))
        return
    known = [one if one == other else None for one, other in zip(*first, *last)]
    shape = scope.assume(name, known if len(first[0]) == len(last[0]) else None, scope.tensors[name].shape)
    scope.declare(name, shape, scope.element_types[name])


class _Loop:
    """One walk through its body is enough if every trip is alike and their number is a constant.

    Otherwise it is followed trip by trip, with the values of its constants, and the middle trip stands for them all.
    """

    def __init__(self, walker: Walker, proto: onnx.NodeProto, outline: Node) -> None:
        self._walker, self._scope, self._outline = walker, walker.scope, outline
        if len(proto.input) < 2 or not all(proto.input[2:]) or not any(proto.output):
            raise error_at(outline, "it needs a trip count and a condition, which may be '', and an output")
        self._limit, self._condition, *self._initial = proto.input
        self._captured = _captured(proto, outline)
        self._body = subgraph_named(
            proto, outline, "body", len(proto.input), 1 + max(len(proto.output), len(self._initial))
        )
        self._key = f"{next(filter(None, proto.output))}:trips"
        self._followed: list[_Run] = []

    def read(self) -> Node:
        initial = [(self._scope, name) for name in self._initial]
        any_trip = self._trip(initial, None)
        carried = zip(initial, any_trip.outputs)
        is_steady = all(_shapes(*before) == _shapes(any_trip.scope, after) for before, after in carried)
        is_steady &= not any_trip.scope.warnings
        trips, is_sure = self._count_trips(any_trip, is_steady)
        last = self._followed[-1] if self._followed else any_trip
        is_followed = len(self._followed) == trips
        if not is_followed and not is_steady:
            message = (
                f"only {len(self._followed):,} of the {trips:,} trips of {show(self._outline.name)} were followed, "
                "and the shapes that it gives are those of the last of them"
            )
            self._scope.warn("trips_not_followed", message, self._outline.name)
        for position, (name, its_name) in enumerate(zip(self._outline.outputs, last.outputs)):
            if not name:
                continue
            if position >= len(initial):
                _declare_gathered(self._scope, name, last.scope, its_name, trips, 0)
            else:
                source = (last.scope, its_name) if trips else initial[position]
                self._scope.adopt(name, *source, with_value=is_followed and is_sure)
            if (not is_sure and position >= len(initial)) or not (is_steady or (is_followed and is_sure)):
                self._scope.guessed.update((name, *self._scope.flat([name])))
        typical = any_trip if is_steady or not self._followed else self._followed[len(self._followed) // 2]
        self._scope.warnings += last.scope.warnings
        return _with_bodies(self._scope, self._outline, [typical], trips)

    def _count_trips(self, any_trip: _Run, is_steady: bool) -> tuple[int, bool]:
        """And whether that is certain. Follows as many trips as it takes to learn that, and the last shapes."""
        limit = self._scope.integer(self._limit)
        trips = None if limit is None or limit >= _NO_LIMIT else max(limit, 0)
        starts = self._scope.integer(self._condition) if self._condition else 1
        if starts == 0:
            return 0, True
        never_stops = not self._condition or bool(any_trip.scope.integer(any_trip.condition))
        is_sure = starts is not None and (limit is not None or not self._limit)
        if is_sure and not never_stops:
            trips, is_sure = self._follow_until_it_stops(trips)
        if not is_sure or trips is None:
            likely, is_sure = trips or len(self._followed) or 1, False
            what = f"the number of trips of {show(self._outline.name)}"
            trips = self._scope.assume_count("assumed_trips", what, self._outline.name, likely, self._key)
            del self._followed[trips:]
        while not is_steady and len(self._followed) < trips and self._follow():
            pass
        return trips, is_sure

    def _follow_until_it_stops(self, most: int | None) -> tuple[int | None, bool]:
        while len(self._followed) != most:
            if not self._follow():
                return most, False
            last = self._followed[-1]
            goes_on = last.scope.integer(last.condition)
            if goes_on is None:
                return most, len(self._followed) == most
            if not goes_on:
                return len(self._followed), True
        return most, True

    def _follow(self) -> bool:
        """One more trip, if the model's allowance is not spent."""
        shared = self._walker.shared
        if shared.followed_nodes >= MAX_FOLLOWED_NODES:
            return False
        carried = [(self._scope, name) for name in self._initial]
        if self._followed:
            carried = [(self._followed[-1].scope, name) for name in self._followed[-1].outputs[: len(carried)]]
        trip = self._trip(carried, len(self._followed))
        self._followed.append(trip)
        shared.followed_nodes += 1 + len(trip.walker.names) + len(trip.scope.tensors) // 50
        return True

    def _trip(self, carried: list[tuple[Scope, str]], index: int | None) -> _Run:
        """With no index, it is any trip: nothing is known of what it is handed but the shapes."""
        inner = self._walker.nested(self._captured)
        counter, condition, *states = (info.name for info in self._body.input)
        inner.scope.declare_value(condition, True)
        if index is None:
            inner.scope.declare(counter, (), onnx.TensorProto.INT64)
        else:
            inner.scope.declare_value(counter, np.int64(index))
        for name, source in zip(states, carried):
            inner.scope.adopt(name, *source, with_value=index is not None)
        inner.walk(self._body)
        goes_on, *outputs = (info.name for info in self._body.output)
        return _Run(inner, ("", "", *states, *self._captured), outputs, goes_on)


def _declare_gathered(scope: Scope, name: str, inner: Scope, its_name: str, trips: int, axis: int) -> None:
    """An output that holds a value from every trip."""
    if its_name not in inner.tensors:
        raise GraphError(f"{show(name)} gathers {show(its_name)} from every trip, and that is not a tensor")
    shape = inner.tensors[its_name].shape
    axis %= len(shape) + 1
    scope.declare(name, (*shape[:axis], trips, *shape[axis:]), inner.element_types[its_name])
    if its_name in inner.guessed:
        scope.guessed.add(name)


def _scan(walker: Walker, proto: onnx.NodeProto, outline: Node) -> Node:
    """In opset 8 it has the sequences' lengths as its first input, and a batch axis on all else."""
    scope, call = walker.scope, call_of(outline, walker.scope.tensors)
    is_batched = scope.opsets.get("", 9) < 9
    first = 1 if is_batched else 0
    positions = range(first, len(proto.input))
    body = subgraph_named(proto, outline, "body", len(positions), len(proto.output))
    scanned = sum(call.attribute_integers("num_scan_inputs"))
    if not 0 < scanned <= len(positions):
        raise call.error(f"it cannot scan {scanned} of its {len(positions)} inputs")
    states, inner = len(positions) - scanned, walker.nested(_captured(proto, outline))
    input_axes = (*call.attribute_integers("scan_input_axes", default=()), *(0,) * scanned)
    batch, trips = call.input(first, min_rank=first).shape[:first], 0
    for index, (position, info) in enumerate(zip(positions, body.input)):
        shape = call.input(position, min_rank=first + (index >= states)).shape[first:]
        if index >= states:
            axis = call.wrap(input_axes[index - states], len(shape))
            trips, shape = shape[axis], shape[:axis] + shape[axis + 1 :]
        inner.scope.adopt(info.name, scope, proto.input[position])
        inner.scope.declare(info.name, shape, scope.element_types[proto.input[position]])
    inner.walk(body)
    output_axes = (*call.attribute_integers("scan_output_axes", default=()), *(0,) * len(proto.output))
    for index, (name, info) in enumerate(zip(proto.output, body.output)):
        if name and index < states:
            scope.adopt(name, scope, proto.input[first + index], with_value=False)
        elif name:
            _declare_gathered(scope, name, inner.scope, info.name, trips, output_axes[index - states])
            scope.declare(name, batch + scope.tensors[name].shape, scope.element_types[name])
    inputs = ("",) * first + tuple(info.name for info in body.input) + _captured(proto, outline)
    run = _Run(inner, inputs, [info.name for info in body.output])
    return _with_bodies(scope, outline, [run], trips * (batch[0] if batch else 1))


_READINGS: dict[str, BodyReading] = {
    "If": _if,
    "Loop": lambda walker, proto, outline: _Loop(walker, proto, outline).read(),
    "Scan": _scan,
}
