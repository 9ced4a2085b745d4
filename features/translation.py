"""Makes the Step for one primitive call: its iterations, its work, and how it reads each input."""

from collections.abc import Callable, Collection
from functools import lru_cache
from itertools import accumulate
from math import prod
from typing import NamedTuple

from fusecost.features.access import ABSENT, INDIRECT, Access, identity, strided
from fusecost.features.products import library_work
from fusecost.features.steps import Step
from fusecost.graph.dtypes import ITEM_BYTES, is_floating
from fusecost.graph.ops import geometry, views
from fusecost.graph.ops.call import Call, Op, UndeterminedError
from fusecost.graph.ops.kinds import Form, Work
from fusecost.graph.ops.table import OPS
from fusecost.graph.types import Shape, row_major

# Reductions and pooling windows up to these sizes become pointwise steps. The sizes are those that PyTorch unrolls.
MAX_UNROLLED_REDUCTION = 7
MAX_UNROLLED_WINDOW = 25
_MULTIPLIED_POWERS = range(1, 32)
_WIDE = {dtype for dtype, size in ITEM_BYTES.items() if size == 8}


def view_accesses(op: Op, call: Call) -> list[Access]:
    try:
        found = op.view(call) if op.view else []
    except UndeterminedError:
        found = views.declared(call)
    return [strided(view.axes, view.offset) for view in found]


def translate(op: Op, call: Call) -> Step:
    """Raises UndeterminedError if the call lacks an attribute that its loop depends on."""
    step = _new_step(op, call)
    _TRANSLATIONS[op.form](step, call)
    return step


def approximate(op: Op, call: Call) -> Step:
    """Knows only sizes: one pass over the result that reads each input about once."""
    step = _new_step(op, call)
    for position, tensor in enumerate(call.inputs):
        if tensor:
            access = _broadcast(tensor.shape, call.result.shape) if tensor.numel < step.size else None
            copies = max(tensor.numel // step.size, 1)
            step.reads.append((position, access or identity(step.size, copies)))
    return step


def _new_step(op: Op, call: Call) -> Step:
    return Step(op, call.result.numel or 1, op.work, op.cost, [])


@lru_cache(maxsize=256)
def _broadcast(shape: Shape, target: Shape) -> Access | None:
    if shape == target:
        return identity(prod(shape))
    strides = views.broadcast_strides(shape, target)
    return None if strides is None else strided(zip(target, strides))


def _pointwise(step: Step, call: Call) -> None:
    result, whole = call.result, identity(step.size)
    unread = call.get("unread_input") if len(call.inputs) > 1 else -1
    if unread is None and step.op.name == "cast":
        unread = 1  # it only gives the dtype
    step.is_wide = result.dtype in _WIDE
    for position, tensor in enumerate(call.inputs):
        if tensor is None:
            continue
        step.is_wide |= tensor.dtype in _WIDE
        if position != unread:
            is_alike = tensor is result or tensor.numel == step.size
            if (access := whole if is_alike else _broadcast(tensor.shape, result.shape)) is None:
                raise call.undetermined("its inputs do not broadcast")
            step.reads.append((position, access))
    exponent = call.get("exponent") if step.op.name == "pow" else None
    if exponent is not None and exponent in _MULTIPLIED_POWERS:
        step.op, step.work = OPS["square"], Work.SIMPLE
        step.cost = int(exponent).bit_length() + int(exponent) % 2 - 1
    elif exponent in (0.5, -0.5):
        step.op = OPS["sqrt" if exponent == 0.5 else "rsqrt"]
        step.work, step.cost = step.op.work, step.op.cost
    elif step.op.name in ("add", "maximum", "minimum"):
        step.cost *= max(len(step.reads) - 1, 1)
    if not is_floating(result.dtype) and step.work is Work.SIMPLE:
        step.work = Work.INDEX


def _fill(step: Step, call: Call) -> None:
    """Its inputs, if any, only give it a shape."""


def _concat(step: Step, call: Call) -> None:
    shape = call.result.shape
    pieces = [(position, t.shape) for position, t in enumerate(call.inputs) if t and t.numel]
    if call.get("has_device_shapes") and pieces and shape:  # its axis may be an operand, or an axis of the origin shape
        pieces = [(position, piece) for position, piece in pieces if len(piece) == len(shape)] or pieces
        axis = next((axis for axis, sizes in enumerate(zip(pieces[0][1], shape)) if len(set(sizes)) > 1), 0)
    else:
        axis = call.axis(len(shape))
    if any(len(piece) != len(shape) for _, piece in pieces):
        raise call.undetermined("its inputs differ in rank")
    starts = accumulate((piece[axis] for _, piece in pieces), initial=0)
    placed = []
    for (position, piece), start in zip(pieces, starts):
        step.reads.append((position, _embedded(piece, shape, start * row_major(piece)[axis])))
        place = strided(zip(piece, row_major(shape)), start * row_major(shape)[axis])
        placed.append(((position, identity(prod(piece))), place))
    step.pieces = tuple(placed)
    step.cost = max(len(pieces) - 1, 0)
    step.guard = _guard(shape, [axis]) if len(pieces) > 1 else ABSENT


def _guard(shape: Shape, tested_axes: Collection[int]) -> Access:
    return strided((size, int(axis in tested_axes)) for axis, size in enumerate(shape))


def _embedded(shape: Shape, within: Shape, start: int) -> Access:
    """A loop over a larger tensor reads this one under a mask."""
    return strided(zip(within, row_major(shape)), -start, masked=shape != within)


def _insert(step: Step, call: Call) -> None:
    shape, position = call.result.shape, int(step.op.name != "pad")
    source = call.input(position).shape
    if position:
        step.reads.append((0, identity(step.size)))
    if step.op.name == "select_scatter":
        axis = call.axis(len(shape))
        source = (*source[:axis], 1, *source[axis:])
        access = _broadcast(source, shape)
    else:
        access = _embedded(source, shape, 0)
    if access is None or len(source) != len(shape):
        raise call.undetermined("what it inserts does not fit its result")
    step.reads.append((position, access))
    step.guard = _guard(shape, [axis for axis, size in enumerate(shape) if size != source[axis]])


def _lookup(step: Step, call: Call) -> None:
    lookup = step.op.lookup(call) if step.op.lookup else geometry.remap(call)
    source = call.input().shape
    strides = row_major(source)
    before, after = ([(source[axis], strides[axis]) for axis in axes] for axes in (lookup.before, lookup.after))
    axes = [*before, (prod(lookup.found), INDIRECT), *after]
    step.reads.append((0, strided(axes, copies=lookup.taps)))
    step.copies = lookup.taps
    if step.op.lookup in (geometry.remap, geometry.reorder):
        return
    if step.op.lookup is geometry.take_slices:
        step.reads.append((1, _positions_of_slices(step, call)))
        return
    for position, indices in enumerate(call.inputs[1:], start=1):
        if indices:
            walk = views.broadcast_strides(indices.shape, lookup.found) or row_major(lookup.found)
            axes = [*((size, 0) for size, _ in before), *zip(lookup.found, walk), *((size, 0) for size, _ in after)]
            step.reads.append((position, strided(axes)))


def _positions_of_slices(step: Step, call: Call) -> Access:
    """Each block has a position of one or more numbers."""
    block = max(prod(call.integers("slice_sizes")), 1)
    blocks = max(step.size // block, 1)
    numbers = max(call.input(1).numel // blocks, 1)
    return strided([(blocks, numbers), (block, 0)], copies=numbers)


class _Folding(NamedTuple):
    extent: int
    to_result: Access  # absent if it is unrolled
    read: Access


def _folding(axes: list[tuple[int, int, bool]], unrolled: bool, masked: bool = False) -> _Folding:
    """Of a loop over (size, stride in input 0, whether it is folded) axes."""
    extent = max(prod([size for size, _, folded in axes if folded]), 1)
    walked = [(size, stride) for size, stride, folded in axes if not (folded and unrolled)]
    if unrolled:
        return _Folding(extent, ABSENT, strided(walked, 0, extent, masked))
    kept = row_major(tuple([1 if folded else size for size, _, folded in axes]))
    to_result = strided([(size, 0 if folded else stride) for (size, _, folded), stride in zip(axes, kept)])
    return _Folding(extent, to_result, strided(walked, 0, 1, masked))


def _fold(step: Step, folding: _Folding) -> None:
    step.extent, step.to_result = folding.extent, folding.to_result
    if folding.to_result is ABSENT:
        step.copies = step.extent
    else:
        step.size *= step.extent
    step.reads.append((0, folding.read))


def _reduce(step: Step, call: Call) -> None:
    _fold(step, _reducing(call.input().shape, frozenset(geometry.reduced_axes(call)), step.size > 1))


@lru_cache(maxsize=256)
def _reducing(shape: Shape, reduced: frozenset[int], has_rows: bool) -> _Folding:
    extent = prod([shape[axis] for axis in reduced])
    axes = [(size, stride, axis in reduced) for axis, (size, stride) in enumerate(zip(shape, row_major(shape)))]
    return _folding(axes, unrolled=extent <= 1 or (extent <= MAX_UNROLLED_REDUCTION and has_rows))


def _scan(step: Step, call: Call) -> None:
    shape = call.input().shape
    axis = call.axis(len(shape), default=-1)
    step.size = max(step.size // max(prod(shape[axis : axis + 1]), 1), 1)
    _fold(step, _folding([(*walk, at == axis) for at, walk in enumerate(zip(shape, row_major(shape)))], unrolled=False))


def _window_of(step: Step, call: Call, large: Shape, small: Shape) -> geometry.Window:
    if len(large) != len(small):
        raise call.undetermined("its input and output differ in rank")
    if call.get("kernel") is not None:
        return geometry.window(call)
    ratios = tuple(max(-(-have // max(want, 1)), 1) for have, want in zip(large, small))
    return geometry.Window(ratios, ratios, (1,) * len(ratios), (0,) * len(ratios), False)


def _window(step: Step, call: Call) -> None:
    source, shape = call.input().shape, call.result.shape
    window, strides = _window_of(step, call, source, shape), row_major(source)
    first = len(shape) - len(window.kernel)
    axes = [(size, stride * hop, False) for size, stride, hop in zip(shape, strides, (1,) * first + window.stride)]
    axes += [(size, stride * gap, True) for size, stride, gap in zip(window.kernel, strides[first:], window.dilation)]
    unrolled, padded = prod(window.kernel) <= MAX_UNROLLED_WINDOW, any(window.padding) or window.ceil_mode
    _fold(step, _folding(axes, unrolled, padded))
    step.guard = _guard(shape, range(first, len(shape))) if padded and unrolled else ABSENT


def _spread(step: Step, call: Call) -> None:
    source, shape = call.input().shape, call.result.shape
    window = _window_of(step, call, shape, source)
    copies = prod(-(-kernel // stride) for kernel, stride in zip(window.kernel, window.stride))
    walk = [
        (size, stride if size == have else INDIRECT) for size, have, stride in zip(shape, source, row_major(source))
    ]
    step.copies, step.work = copies, Work.INDEX
    step.guard = _guard(shape, range(len(shape) - len(window.kernel), len(shape)))
    step.reads.append((0, strided(walk, copies=copies, masked=True)))


def _library(step: Step, call: Call) -> None:
    step.reads = [(position, identity(tensor.numel)) for position, tensor in enumerate(call.inputs) if tensor]
    step.product, step.operations = library_work(step.op, call)


_TRANSLATIONS: dict[Form, Callable[[Step, Call], None]] = {
    Form.POINTWISE: _pointwise,
    Form.FILL: _fill,
    Form.CONCAT: _concat,
    Form.INSERT: _insert,
    Form.LOOKUP: _lookup,
    Form.REDUCE: _reduce,
    Form.SCAN: _scan,
    Form.WINDOW: _window,
    Form.SPREAD: _spread,
    Form.LIBRARY: _library,
}
