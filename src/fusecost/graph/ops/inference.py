"""Rules that give an op's results (shape, dtype, format) from its inputs and attributes."""

from dataclasses import replace
from functools import lru_cache
from math import ceil, isfinite

from fusecost.graph.dtypes import is_floating, promote
from fusecost.graph.layouts import dense_strides, memory_order
from fusecost.graph.ops import geometry
from fusecost.graph.ops.call import Call, LookupRule, Rule, ViewRule
from fusecost.graph.ops.kinds import View
from fusecost.graph.ops.views import permute
from fusecost.graph.types import Shape, Tensor, row_major
from fusecost.support.errors import show

_PERMUTED_FORMATS: dict[tuple[str, Shape], str] = {("NCHW", (0, 2, 3, 1)): "NHWC", ("NHWC", (0, 3, 1, 2)): "NCHW"}


def _like(source: Tensor, shape: Shape, dtype: str | None = None) -> Tensor:
    return Tensor(shape, dtype or source.dtype, format=source.format if len(shape) == len(source.shape) else "ND")


@lru_cache(maxsize=4096)
def _strides_like(tensor: Tensor) -> Shape | None:
    """The strides of a new tensor whose axes lie in memory in the order of this one's."""
    if tensor.strides is None or 0 in tensor.strides:
        return None
    return dense_strides(tensor.shape, memory_order(tensor))


def declared(call: Call) -> list[Tensor]:
    raise call.undetermined("its op is unknown, or its outputs cannot be inferred; list them in `tensors`")


def same(call: Call) -> list[Tensor]:
    source = call.input()
    return [Tensor(source.shape, source.dtype, _strides_like(source), source.format)]


def with_second(dtype: str) -> Rule:
    """A result like the input, and another of that shape, such as a mask."""
    return lambda call: [*same(call), Tensor(call.input().shape, dtype)]


def pointwise(call: Call) -> list[Tensor]:
    operands = call.operands
    shape = geometry.broadcast_shapes(call, (tensor.shape for tensor in operands))
    # As in PyTorch, a scalar widens the result only from integer to floating.
    dtype = promote([tensor.dtype for tensor in operands if tensor.shape] or [tensor.dtype for tensor in operands])
    if not is_floating(dtype):
        floating_scalars = [tensor.dtype for tensor in operands if is_floating(tensor.dtype)]
        dtype = promote(floating_scalars or ["float32" if call.get("has_fraction") else dtype])
    strides = next((_strides_like(tensor) for tensor in operands if tensor.shape == shape), None)
    return [Tensor(shape, dtype, strides, next((tensor.format for tensor in operands if tensor.format != "ND"), "ND"))]


def floating(call: Call) -> list[Tensor]:
    [result] = pointwise(call)
    if not is_floating(result.dtype) and call.get("promotes_to_float"):
        return [replace(result, dtype="float32")]
    return [result]


def predicate(call: Call) -> list[Tensor]:
    return [replace(pointwise(call)[0], dtype="bool")]


def indices(call: Call) -> list[Tensor]:
    return [replace(same(call)[0], dtype="int64")]


def cast(call: Call) -> list[Tensor]:
    return [replace(same(call)[0], dtype=call.dtype(call.input(1).dtype if len(call.inputs) > 1 else None))]


def fill(call: Call) -> list[Tensor]:
    if call.has_input(0) and call.get("is_like_input"):
        model = call.input()
        return [Tensor(call.integers("shape", model.shape), call.dtype(model.dtype))]
    return [Tensor(call.integers("shape"), call.dtype("float32"))]


def iota(call: Call) -> list[Tensor]:
    if call.get("length") is not None:
        return [Tensor((call.integer("length"),), call.dtype("int64"))]
    bounds = (call.get("start") or 0, call.get("end"), call.get("step") or 1)
    if not all(isinstance(bound, int | float) and abs(bound) < 2**63 for bound in bounds):
        return declared(call)
    count = (bounds[1] - bounds[0]) / bounds[2]
    dtype = "int64" if all(isinstance(bound, int) for bound in bounds) else "float32"
    return [Tensor((max(ceil(count), 0),), call.dtype(dtype))] if isfinite(count) else declared(call)


def viewed(rule: ViewRule) -> Rule:
    def infer(call: Call) -> list[Tensor]:
        source = call.input()
        if call.get("keeps_strides"):
            return [Tensor(view.shape, source.dtype, _shared_strides(call, view)) for view in rule(call)]
        order = call.integers("order", ()) if rule is permute else ()
        format_ = _PERMUTED_FORMATS.get((source.format, order), "ND")
        return [Tensor(view.shape, source.dtype, format=format_) for view in rule(call)]

    return infer


def _shared_strides(call: Call, view: View) -> Shape | None:
    """The view keeps its input's order in memory, and so does what is computed from it."""
    if any(call.outputs) or tuple(size for size, _ in view.axes) != view.shape:
        return None
    source = call.input()
    actual = {
        logical: stride
        for size, logical, stride in zip(source.shape, row_major(source.shape), source.strides or ())
        if size > 1
    }
    return tuple(actual.get(stride, stride) for _, stride in view.axes)


def looked_up(rule: LookupRule) -> Rule:
    return lambda call: [_like(call.input(), rule(call).shape(call.input().shape))]


def joined(call: Call) -> list[Tensor]:
    """The pieces of a concatenation. Those of shape [0] are skipped, whatever the rank of the rest."""
    return [tensor for tensor in call.operands if tensor.shape != (0,)] or call.operands


def concat(call: Call) -> list[Tensor]:
    pieces = joined(call)
    first = pieces[0].shape
    axis = call.axis(len(first))
    if not first or len({(len(t.shape), t.shape[:axis], t.shape[axis + 1 :]) for t in pieces}) > 1:
        raise call.error(f"cannot join shapes {show([list(t.shape) for t in pieces])} along axis {axis}")
    shape = (*first[:axis], sum(tensor.shape[axis] for tensor in pieces), *first[axis + 1 :])
    return [_like(pieces[0], shape, promote(tensor.dtype for tensor in pieces))]


def stack(call: Call) -> list[Tensor]:
    source = call.input()
    axis = call.axis(len(source.shape) + 1, default=0)
    return [Tensor((*source.shape[:axis], len(call.operands), *source.shape[axis:]), source.dtype)]


def pad(call: Call) -> list[Tensor]:
    source = call.input()
    shape = list(source.shape)
    pads = call.integers("pads")
    axes = call.integers("axes", default=tuple(range(len(pads) // 2)))
    if len(pads) != 2 * len(axes) or len(axes) > len(shape):
        raise call.error(f"padding {show(list(pads))} does not fit rank {len(shape)}")
    for axis, before, after in zip(axes, pads, pads[len(axes) :]):
        shape[call.wrap(axis, len(shape))] += before + after
    return [_like(source, tuple(shape))]


def reduce(call: Call) -> list[Tensor]:
    return [Tensor(geometry.reduced_shape(call, call.get("keeps_axes")), call.dtype(call.input().dtype))]


def accumulated(rule: Rule) -> Rule:
    def infer(call: Call) -> list[Tensor]:
        [result] = rule(call)
        widens = call.get("widens_integers") and not is_floating(result.dtype)
        return [replace(result, dtype=call.dtype("int64" if widens else result.dtype))]

    return infer


def reduce_to(*dtypes: str | None) -> Rule:
    """A reduction with these results; None stands for the input's dtype."""
    return lambda call: [replace(result, dtype=dtype or result.dtype) for result in reduce(call) for dtype in dtypes]


def pool(call: Call) -> list[Tensor]:
    source, window = call.input(), geometry.window(call)
    rank = len(window.kernel)
    shape = source.shape[:-rank] + window.positions(call, source.shape[-rank:])
    return [_like(source, shape), _like(source, shape, call.get("index_dtype") or "int64")]


def second_input(call: Call) -> list[Tensor]:
    return [_like(call.input(), call.input(1).shape)]


def normalized_axes(call: Call) -> Shape:
    rank = len(call.input(min_rank=1).shape)
    count = len(call.integers("normalized_shape", default=()))
    first = call.wrap(-count if count else call.integer("axis", default=-1), rank)
    return tuple(range(first, rank))


def layer_norm(call: Call) -> list[Tensor]:
    shape, axes = call.input().shape, normalized_axes(call)
    statistic = Tensor(shape[: axes[0]] + (1,) * len(axes), "float32")
    return [*same(call), statistic, statistic]


def skip_norm(call: Call) -> list[Tensor]:
    """A layer norm whose last result is the sum that it normalised."""
    return layer_norm(call) + same(call)


def matrices(call: Call) -> tuple[Shape, Shape]:
    """The two factors of a matrix product, after any transposition."""
    first, second = call.integers("factors", (0, 1))
    left, right = call.input(first, min_rank=1).shape, call.input(second, min_rank=1).shape
    if call.get("transposes_left"):
        left = left[:-2] + left[:-3:-1]
    if call.get("transposes_right"):
        right = right[:-2] + right[:-3:-1]
    return left, right


def matmul(call: Call) -> list[Tensor]:
    left, right = matrices(call)
    if left[-1] != right[-2:][0]:
        raise call.error(f"cannot multiply shapes {show(list(left))} and {show(list(right))}")
    shape = geometry.broadcast_shapes(call, (left[:-2], right[:-2])) + left[-2:-1] + right[1:][-1:]
    return [Tensor(shape, call.dtype(call.input().dtype))]


def convolution(call: Call) -> list[Tensor]:
    source, weights = call.input(min_rank=3), call.input(1, min_rank=3).shape
    if call.get("is_transposed") or source.format == "NHWC":
        return declared(call)
    positions = geometry.window(call, weights[2:]).positions(call, source.shape[2:])
    return [_like(source, (source.shape[0], weights[0], *positions))]


def attention(call: Call) -> list[Tensor]:
    query, value = call.input(min_rank=2), call.input(2, min_rank=2)
    width = value.shape[-1] if len(query.shape) == 4 else query.shape[-1]
    result = Tensor((*query.shape[:-1], width), query.dtype)
    return [result, Tensor(query.shape[:-1], "float32")] if call.get("gives_logsumexp") else [result]


def diagonal(call: Call) -> list[Tensor]:
    source, offset = call.input(), call.integer("offset", default=0)
    *others, rows, columns = (source.shape[axis] for axis in geometry.diagonal_order(call))
    length = min(rows + min(offset, 0), columns - max(offset, 0))
    return [Tensor((*others, max(length, 0)), source.dtype)]


def masked_index(call: Call) -> list[Tensor]:
    """Its inputs are the data, a mask, and then the indices."""
    source = call.input()
    lookup = geometry.index(replace(call, inputs=[source, *call.inputs[2:]]))
    return [Tensor(lookup.shape(source.shape), source.dtype)]


def positions(call: Call) -> list[Tensor]:
    """Of the values of one input among the sorted ones of the other."""
    sought = 1 - call.integer("searched_input")
    return [Tensor(call.input(sought).shape if call.has_input(sought) else (), "int64")]


def halved(call: Call) -> list[Tensor]:
    source = call.input(min_rank=1)
    axis = call.axis(len(source.shape))
    return [Tensor((*source.shape[:axis], source.shape[axis] // 2, *source.shape[axis + 1 :]), source.dtype)]


def softmax_statistics(call: Call) -> list[Tensor]:
    return 2 * [Tensor(geometry.reduced_shape(call, keeps_axes=True), call.input().dtype)]


def each_of_first_list(call: Call) -> list[Tensor]:
    return [same(replace(call, inputs=[call.input(position)]))[0] for position in range(len(call.node.outputs))]
