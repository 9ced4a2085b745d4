"""Loops that a compiler may generate where the op table has a call into a library, or a copy of a whole tensor."""

from dataclasses import replace
from math import prod
from typing import NamedTuple

from fusecost.features.access import INDIRECT, Access, identity, strided
from fusecost.features.steps import Step
from fusecost.graph.dataflow import Dataflow
from fusecost.graph.dtypes import is_floating
from fusecost.graph.ops import geometry
from fusecost.graph.ops.call import Call, Op
from fusecost.graph.ops.dialect import op_of
from fusecost.graph.ops.kinds import Form, Work
from fusecost.graph.ops.table import UPDATES
from fusecost.graph.overwrites import overwrites
from fusecost.graph.types import row_major

# Per element, in additions: ten rounds of Philox; and for a normal, two of those draws and their transform.
UNIFORM_COST, NORMAL_COST = 100, 300


class GeneratedLoop(NamedTuple):
    form: Form
    step: Step


def copied_back(flow: Dataflow) -> dict[int, int]:
    """By node, the updates that are then copied over the tensor that they updated, each with that copy.

    Such a pair is how a functional graph says that the update is made in place.
    """
    pairs = {}
    for number in flow.controlled:
        copy = flow.nodes[number]
        if overwrites(copy) and op_of(copy).name == "copy" and copy.inputs[1:2] and copy.inputs[1] in flow.writer:
            update = flow.writer[copy.inputs[1]]
            if flow.ops[update].name in UPDATES and flow.nodes[update].inputs[:1] == copy.inputs[:1]:
                pairs[update] = number
    return pairs


def generated_loop(op: Op, call: Call, is_in_place: bool) -> GeneratedLoop | None:
    """None where the op's usual step stands."""
    if not any([tensor and tensor.numel for tensor in call.outputs[:1]]):
        return None
    if op.name == "random" and not call.get("makes_seeds"):
        return GeneratedLoop(Form.POINTWISE, _draws(op, call))
    if op.name == "allocate":
        return GeneratedLoop(Form.FILL, Step(op, call.result.numel, op.work, 0))
    if op.name == "scatter":
        return _scatter(op, call, is_in_place or overwrites(call.node) or bool(call.get("updates_in_place")))
    return _update_in_place(op, call) if is_in_place else None


def _draws(op: Op, call: Call) -> Step:
    step = Step(op, call.result.numel, Work.SIMPLE, NORMAL_COST if call.get("is_normal") else UNIFORM_COST)
    for position, tensor in enumerate(call.inputs):
        only_gives_shape = position == 0 and call.get("is_like_input") and not call.get("reads_its_input")
        if tensor and tensor.numel and not only_gives_shape:
            step.reads.append((position, _repeated(tensor.numel, step.size)))
    return step


def _repeated(count: int, size: int, each: int = 1) -> Access:
    """A loop of `size` goes over `count` elements again and again, and stays on each for a while."""
    if size % (count * each):
        return identity(size)
    return strided([(size // (count * each), 0), (count, 1), (each, 0)])


def _scatter(op: Op, call: Call, is_in_place: bool) -> GeneratedLoop | None:
    """One loop over the updates, after one that copies what they go into. That is the first input, if it fits."""
    has_base = call.input().shape == call.result.shape
    others = [
        (at, tensor) for at, tensor in enumerate(call.inputs) if tensor and (at >= len(call.outputs) or not has_base)
    ]
    if not others or not all([tensor.numel for _, tensor in others]):
        return None
    updates = others[-1][0] if has_base and len(others) > 1 else 0
    indices = [tensor for at, tensor in others if at != updates and not is_floating(tensor.dtype)]
    if call.get("indexes_by_place"):
        if any([tensor.dtype == "bool" for tensor in indices]):  # how many it selects is not known
            return None
        lookup, shape = geometry.index(replace(call, inputs=call.inputs[:-1])), call.result.shape
        size, run = prod(lookup.shape(shape)), prod(shape[axis] for axis in lookup.after)
    else:
        size = max(tensor.numel for _, tensor in others)
        run = max(size // max([tensor.numel for tensor in indices], default=1), 1)
    step = Step(op, size, Work.INDEX, 2, to_result=strided([(size // run, INDIRECT), (run, 1)]))
    step.reads = [(at, _repeated(tensor.numel, size, 1 if at == updates else run)) for at, tensor in others]
    if not is_in_place:
        whole = identity(call.result.numel)
        # With no base the result is cleared, which is costed as a copy of one element into all of it.
        source = (0, whole if has_base else strided([(call.result.numel, 0)]))
        step.pieces = ((source, whole),)
    return GeneratedLoop(Form.SCATTER, step)


def _update_in_place(op: Op, call: Call) -> GeneratedLoop | None:
    source, strides = call.input(1), list(row_major(call.result.shape))
    if op.name == "select_scatter":
        del strides[call.axis(len(call.input(min_rank=1).shape))]
    if len(strides) != len(source.shape) or not source.numel:
        return None
    place = strided(zip(source.shape, strides))
    return GeneratedLoop(
        Form.SCATTER, Step(op, source.numel, Work.SIMPLE, 0, [(1, identity(source.numel))], to_result=place)
    )
