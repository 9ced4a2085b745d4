"""Ops that only pick and rearrange elements. Each rule says where its results lie in a row-major input."""

from collections.abc import Iterable, Sequence
from math import prod

from fusecost.graph.ops.call import Call
from fusecost.graph.ops.kinds import View
from fusecost.graph.types import Shape, row_major
from fusecost.support.errors import show


def _strided(shape: Iterable[int], strides: Iterable[int], offset: int = 0) -> View:
    shape = tuple(shape)
    return View(shape, tuple(zip(shape, strides)), offset)


def _reshaped(call: Call, shape: Sequence[int]) -> list[View]:
    source = call.input()
    if min(shape, default=0) < 0 or prod(shape) != source.numel:
        raise call.error(f"cannot reshape {show(list(source.shape))} to {show(list(shape))}")
    return [View(tuple(shape), ((source.numel, 1),))]


def same(call: Call) -> list[View]:
    return _reshaped(call, call.input().shape)


def reshape(call: Call) -> list[View]:
    if any(call.outputs) and call.get("exact_shape") is None:
        return _reshaped(call, call.result.shape)
    source, shape = call.input(), list(call.integers("shape"))
    if not call.get("allows_zero"):
        shape = [source.shape[i] if size == 0 and i < len(source.shape) else size for i, size in enumerate(shape)]
    if shape.count(-1) == 1:
        shape[shape.index(-1)] = source.numel // (-prod(shape) or 1)
    return _reshaped(call, shape)


def flatten(call: Call) -> list[View]:
    shape = call.input().shape
    if any(call.outputs):
        return reshape(call)
    if call.get("last_axis") is None:  # into a matrix
        axis = call.integer("axis", default=1)
        return _reshaped(call, (prod(shape[:axis]), prod(shape[axis:])))
    first = call.axis(len(shape))
    end = call.wrap(call.integer("last_axis"), len(shape)) + 1
    return _reshaped(call, (*shape[:first], prod(shape[first:end]), *shape[end:]))


def squeeze(call: Call) -> list[View]:
    shape = call.input().shape
    if any(call.outputs):
        return reshape(call)
    call.require_known(1, "axes")
    named = call.integers("axes", default=tuple(range(len(shape))))
    axes = {call.wrap(axis, len(shape)) for axis in named}
    return _reshaped(call, [size for axis, size in enumerate(shape) if size != 1 or axis not in axes])


def unsqueeze(call: Call) -> list[View]:
    if any(call.outputs):
        return reshape(call)
    shape, axes = list(call.input().shape), call.integers("axes")
    for axis in sorted(call.wrap(axis, len(shape) + len(axes)) for axis in axes):
        shape.insert(axis, 1)
    return _reshaped(call, shape)


def permute(call: Call) -> list[View]:
    shape = call.input().shape
    rank, strides = len(shape), row_major(shape)
    order = [call.wrap(axis, rank) for axis in call.integers("order")]
    if sorted(order) != list(range(rank)):
        raise call.error(f"{show(order)} is not a permutation of {rank} axes")
    return [_strided((shape[axis] for axis in order), (strides[axis] for axis in order))]


def broadcast_strides(shape: Shape, target: Shape) -> Shape | None:
    """The strides at which `target` walks a row-major `shape`, or None if that does not broadcast to it."""
    extra = len(target) - len(shape)
    if any(size != 1 for size in shape[: max(-extra, 0)]):
        return None
    shape = (1,) * extra + shape[max(-extra, 0) :]
    if any(size not in (1, wanted) for size, wanted in zip(shape, target)):
        return None
    return tuple(0 if size == 1 else stride for size, stride in zip(shape, row_major(shape)))


def expand(call: Call) -> list[View]:
    shape = call.input().shape
    if axes := call.integers("axes", default=()):  # where its own lie among the result's
        placed = dict(zip(axes, shape))
        shape = tuple(placed.get(axis, 1) for axis in range(len(call.integers("shape"))))
    if any(call.outputs):
        target = call.result.shape
    else:
        sizes = call.integers("shape")
        padded = zip((1,) * (len(sizes) - len(shape)) + shape, (1,) * (len(shape) - len(sizes)) + sizes)
        target = tuple(have if wanted in (-1, 1) else wanted for have, wanted in padded)
    if (strides := broadcast_strides(shape, target)) is None:
        raise call.error(f"cannot broadcast {show(list(shape))} to {show(list(target))}")
    return [_strided(target, strides)]


def tile(call: Call) -> list[View]:
    shape, repeats = call.input().shape, call.integers("repeats")
    shape, repeats = (1,) * (len(repeats) - len(shape)) + shape, (1,) * (len(shape) - len(repeats)) + repeats
    axes = [axis for times, own in zip(repeats, zip(shape, row_major(shape))) for axis in ((times, 0), own)]
    return [View(tuple(size * times for size, times in zip(shape, repeats)), tuple(axes))]


def slice_(call: Call) -> list[View]:
    shape, strides, offset = list(call.input().shape), list(row_major(call.input().shape)), 0
    if call.get("has_masks"):
        raise call.undetermined("a slice with masks needs its output in `tensors`")
    starts, ends = call.integers("starts"), call.integers("ends")
    axes = call.integers("axes", default=tuple(range(len(starts))))
    steps = call.integers("steps", default=(1,) * len(axes))
    if not len(axes) == len(starts) == len(ends) == len(steps) or 0 in steps or (axes and not shape):
        raise call.error("each sliced axis needs a start, an end and a step other than 0")
    for named, start, end, step in zip(axes, starts, ends, steps):
        axis = call.wrap(named, len(shape))
        taken = range(shape[axis])[start:end:step]
        offset += min(taken[0], taken[-1]) * strides[axis] if taken else 0
        shape[axis] = len(taken)
        strides[axis] *= abs(step)  # backwards touches the same memory as forwards
    return [_strided(shape, strides, offset)]


def _without_axis(shape: Shape, axis: int, indices: Iterable[int]) -> list[View]:
    strides = row_major(shape)
    rest, rest_strides = shape[:axis] + shape[axis + 1 :], strides[:axis] + strides[axis + 1 :]
    return [_strided(rest, rest_strides, index * strides[axis]) for index in indices]


def select(call: Call) -> list[View]:
    shape = call.input(min_rank=1).shape
    axis, index = call.axis(len(shape)), call.integer("index")
    if not -shape[axis] <= index < shape[axis]:
        raise call.error(f"index {index} is out of range for size {shape[axis]}")
    return _without_axis(shape, axis, [index % shape[axis]])


def unbind(call: Call) -> list[View]:
    shape = call.input(min_rank=1).shape
    axis = call.axis(len(shape), default=0)
    return _without_axis(shape, axis, range(min(shape[axis], len(call.outputs))))


def split(call: Call) -> list[View]:
    shape = call.input(min_rank=1).shape
    axis, strides = call.axis(len(shape), default=0), row_major(shape)
    sizes = call.integers("split_sizes", default=())
    declared = [tensor.shape for tensor in call.outputs if tensor and len(tensor.shape) == len(shape)]
    if not sizes and len(declared) == len(call.outputs):
        sizes = tuple(piece[axis] for piece in declared)
    if not sizes:
        call.require_known(1, "split_sizes")
        count = len(call.outputs)
        each = call.integer("split_size", default=-(-shape[axis] // max(count, 1)))
        sizes = tuple(max(0, min(each, shape[axis] - each * piece)) for piece in range(count))
    if sum(sizes) != shape[axis] or min(sizes, default=0) < 0:
        raise call.error(f"cannot split size {shape[axis]} into {show(list(sizes))}")
    pieces, start = [], 0
    for size in sizes:
        pieces.append(_strided((*shape[:axis], size, *shape[axis + 1 :]), strides, start * strides[axis]))
        start += size
    return pieces


def unfold(call: Call) -> list[View]:
    shape = list(call.input(min_rank=1).shape)
    axis, size, step = call.axis(len(shape)), call.integer("unfolded_size"), call.integer("step")
    if not 0 <= size <= shape[axis] or step < 1:
        raise call.error(f"cannot take windows of {size} by {step} from size {shape[axis]}")
    strides = list(row_major(tuple(shape)))
    strides.append(strides[axis])
    shape[axis] = (shape[axis] - size) // step + 1
    strides[axis] *= step
    return [_strided((*shape, size), strides)]


def _blocks(call: Call, split_shape: Shape, order: Shape, shape: Shape) -> list[View]:
    _reshaped(call, split_shape)
    strides = row_major(split_shape)
    return [View(shape, tuple((split_shape[axis], strides[axis]) for axis in order))]


def depth_to_space(call: Call) -> list[View]:
    *batch, channels, height, width = call.input(min_rank=3).shape
    block = max(call.integer("block"), 1)
    depth = channels // block**2
    shape = (*batch, depth, height * block, width * block)
    if call.get("is_depth_first"):
        return _blocks(call, (prod(batch), depth, block, block, height, width), (0, 1, 4, 2, 5, 3), shape)
    return _blocks(call, (prod(batch), block, block, depth, height, width), (0, 3, 4, 1, 5, 2), shape)


def space_to_depth(call: Call) -> list[View]:
    *batch, channels, height, width = call.input(min_rank=3).shape
    block = max(call.integer("block"), 1)
    split_shape = (prod(batch), channels, height // block, block, width // block, block)
    order = (0, 1, 3, 5, 2, 4) if call.get("is_depth_first") else (0, 3, 5, 1, 2, 4)
    return _blocks(call, split_shape, order, (*batch, channels * block**2, height // block, width // block))


def declared(call: Call) -> list[View]:
    """Stands in where the arguments are not known: the declared results, read from the input's leading corner."""
    source, views = call.input().shape, []
    for tensor in call.outputs:
        shape = (tensor or call.result).shape
        strides = broadcast_strides(source, shape) or row_major(source if len(source) == len(shape) else shape)
        views.append(_strided(shape, strides))
    return views
