"""Which elements a broadcast, reduction, window or lookup combines. Inference and the featurizer both ask."""

from collections.abc import Iterable
from math import isqrt, prod
from typing import NamedTuple

from fusecost.graph.layouts import device_axes, lettered
from fusecost.graph.ops.call import Call
from fusecost.graph.ops.kinds import Lookup
from fusecost.graph.types import Shape
from fusecost.support.errors import show


def broadcast_shapes(call: Call, shapes: Iterable[Shape]) -> Shape:
    distinct = list(dict.fromkeys(shapes))
    if len(distinct) == 1:
        return distinct[0]
    result = [1] * max(map(len, distinct), default=0)
    for shape in distinct:
        for axis, size in enumerate(shape, start=len(result) - len(shape)):
            if result[axis] == 1:
                result[axis] = size
            elif size not in (1, result[axis]):
                raise call.error(f"shapes {show([list(shape) for shape in distinct])} do not broadcast")
    return tuple(result)


def named_axes(call: Call) -> Shape:
    """Axes of input 0 as it lies in memory; () if they cannot be told."""
    axes = call.integers("axes", default=())
    return device_axes(call.input(), axes) if call.get("names_origin_axes") else axes


def reduced_axes(call: Call) -> Shape:
    shape = call.input().shape
    rank = len(shape)
    if call.get("reduces_space"):
        return tuple(range(2, rank))
    if named := named_axes(call):
        return tuple(sorted({call.wrap(axis, rank) for axis in named}))[:rank]
    if not any(call.outputs):
        call.require_known(1, "axes")
    if call.get("reduces_only_named") and not call.has_input(1):
        return ()
    if not any(call.outputs) or call.result.numel == 1:
        return tuple(range(rank))
    if call.get("has_device_shapes") and len(result := call.result.shape) == rank:
        return tuple(axis for axis in range(rank) if result[axis] != shape[axis])
    # The axes came as a tensor, whose values we do not have: line the declared result up with the input.
    kept, axes = [size for size in reversed(call.result.shape) if size != 1], []
    for axis, size in enumerate(shape):
        if kept and kept[-1] == size:
            kept.pop()
        else:
            axes.append(axis)
    return tuple(axes)


def reduced_shape(call: Call, keeps_axes: bool) -> Shape:
    shape, axes = call.input().shape, reduced_axes(call)
    return tuple(1 if axis in axes else size for axis, size in enumerate(shape) if keeps_axes or axis not in axes)


def diagonal_order(call: Call) -> Shape:
    """The input's axes, with the two of the diagonal last."""
    rank = len(call.input(min_rank=2).shape)
    pair = tuple(call.wrap(axis, rank) for axis in call.integers("diagonal_axes"))
    if len(set(pair)) != 2 or len(pair) != 2:
        raise call.error("a diagonal needs two different axes")
    return (*(axis for axis in range(rank) if axis not in pair), *pair)


class Window(NamedTuple):
    """A window sliding over the last axes of a tensor."""

    kernel: Shape
    stride: Shape
    dilation: Shape
    padding: Shape  # both ends together
    ceil_mode: bool
    is_same: bool = False  # it is padded as much as keeps the size, whatever `padding` says
    leading: Shape = ()  # the padding before each axis, where that may not be half

    def positions(self, call: Call, lengths: Shape) -> Shape:
        if self.is_same:
            return tuple(-(-length // stride) for length, stride in zip(lengths, self.stride))
        result = []
        leading = self.leading or tuple(padding // 2 for padding in self.padding)
        for length, before, kernel, stride, dilation, padding in zip(lengths, leading, *self[:4]):
            room = length + padding - (kernel - 1) * dilation - 1
            count = (room + (stride - 1) * self.ceil_mode) // stride + 1
            if count < 1:
                raise call.error(f"a window of {kernel} does not fit in size {length}")
            starts_in_padding = self.ceil_mode and (count - 1) * stride >= length + before
            result.append(count - starts_in_padding)
        return tuple(result)


def window(call: Call, kernel: Shape | None = None) -> Window:
    """The window of a pooling op, or of a convolution whose weights give `kernel`."""
    is_pool = kernel is None
    if kernel is None:
        kernel = call.integers("kernel")
        if len(kernel) == 1:
            kernel *= call.integer("window_rank", default=1)
    rank = len(kernel)

    def per_axis(default: Shape, parameter: str) -> Shape:
        values = call.integers(parameter, default=()) or default
        return values * rank if len(values) == 1 else values[-rank:]

    pads = call.integers("pads", default=())
    result = Window(
        kernel,
        per_axis(kernel if is_pool and call.get("strides_by_window") else (1,), "stride"),
        per_axis((1,), "dilation"),
        tuple(map(sum, zip(pads, pads[rank:]))) if pads else tuple(2 * pad for pad in per_axis((0,), "padding")),
        bool(call.get("ceil_mode")),
        str(call.get("padding_mode")).upper().startswith("SAME"),
        pads[:rank],
    )
    if not 0 < rank <= len(call.input().shape) or any(len(part) != rank for part in result[:4]):
        raise call.error(f"its window's attributes do not fit an input of rank {len(call.input().shape)}")
    if min(*kernel, *result.stride, *result.dilation) < 1 or prod(kernel) > 2**62:
        raise call.error("its window's size, stride and dilation must be positive")
    return result


def planar_window(call: Call, kernel: Shape, stride: Shape, dilation: Shape, pads: Shape) -> Window:
    """One on height and width, whose `pads` are top, bottom, left and right."""
    has_lengths = len(kernel) == len(stride) == len(dilation) == 2 and len(pads) == 4
    if not has_lengths or min(*kernel, *stride, *dilation) < 1:
        raise call.error("it needs 4 pads, and a positive size, stride and dilation of its window on 2 axes")
    return Window(kernel, stride, dilation, (sum(pads[:2]), sum(pads[2:])), bool(call.get("ceil_mode")))


def convolution_kernel(call: Call) -> Shape | None:
    """The height and width of a convolution's window. A fused op may keep them only in its weights' shape."""
    if stated := call.integers("kernel", default=()):
        return stated
    if not call.has_input(1):
        return None
    source, weights = call.input(), call.input(1)
    if (sizes := lettered(weights.origin or weights)).keys() >= {"H", "W"}:
        return sizes["H"], sizes["W"]
    if weights.format == "FRACTAL_Z" and weights.shape and source.format == "NC1HWC0" and len(source.shape) == 5:
        side = isqrt(weights.shape[0] // max(source.shape[1], 1))  # its first axis is blocks of channels by window
        return (side, side) if side * side * source.shape[1] == weights.shape[0] else None
    return None


def take(call: Call) -> Lookup:
    """Whole slices along one axis, as in an embedding."""
    rank = len(call.input(min_rank=1).shape)
    call.require_known(2, "axis")
    axis = call.axis(rank, default=0)
    return Lookup(tuple(range(axis)), call.input(1).shape, tuple(range(axis + 1, rank)))


def take_elements(call: Call) -> Lookup:
    return Lookup((), call.input(1).shape, ())


def take_nd(call: Call) -> Lookup:
    batch, indices = call.integer("batch_axes", default=0), call.input(1, min_rank=1).shape
    return Lookup((), indices[:-1], tuple(range(max(batch, 0) + indices[-1], len(call.input().shape))))


def take_slices(call: Call) -> Lookup:
    """A block at each position. Its last axes are walked as the source's, as far as they are whole."""
    source, shape, sizes = call.input().shape, call.result.shape, call.integers("slice_sizes")
    whole = 0
    for have, taken, given in zip(reversed(source), reversed(sizes), reversed(shape)):
        if not have == taken == given:
            break
        whole += 1
    return Lookup((), shape[: len(shape) - whole], tuple(range(len(source) - whole, len(source))))


def index(call: Call) -> Lookup:
    """NumPy's indexing by tensors: the axes found stay in place if the indexed ones are adjacent, else go first."""
    rank = len(call.input().shape)
    indexed = {axis: tensor for axis, tensor in enumerate(call.inputs[1:]) if tensor}
    if not indexed or max(indexed) >= rank:
        raise call.error(f"needs 1 to {rank} index tensors")
    if any(tensor.dtype == "bool" for tensor in indexed.values()):
        return remap(call)
    found = broadcast_shapes(call, (tensor.shape for tensor in indexed.values()))
    first = min(indexed) if max(indexed) - min(indexed) < len(indexed) else 0
    return Lookup(tuple(range(first)), found, tuple(axis for axis in range(first, rank) if axis not in indexed))


def remap(call: Call) -> Lookup:
    """A resize, mirrored pad or the like, told from its shapes: the axes that change are looked up."""
    source, shape = call.input().shape, call.result.shape
    changed = [axis for axis, (have, want) in enumerate(zip(source, shape)) if have != want]
    if len(source) != len(shape) or not changed:
        return Lookup((), shape, ())
    method = str(call.get("interpolation")).lower()
    taps = (4 if "cubic" in method else 2 if "linear" in method else 1) ** min(len(changed), 3)
    first, end = changed[0], changed[-1] + 1
    return Lookup(tuple(range(first)), shape[first:end], tuple(range(end, len(shape))), taps)


def reorder(call: Call) -> Lookup:
    """A flip or a roll."""
    shape = call.input().shape
    axes = [call.wrap(axis, len(shape)) for axis in call.integers("axes", default=())] or [0, len(shape)]
    first, end = min(axes), max(axes) + 1
    return Lookup(tuple(range(first)), shape[first:end], tuple(range(end, len(shape))))
