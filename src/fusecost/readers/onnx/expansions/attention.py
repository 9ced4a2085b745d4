"""Attention, however its heads are packed and its cache is kept.

Queries, keys and values are first seen as [batch, heads, length, width].
"""

from functools import partial
from typing import NamedTuple

from fusecost.graph.ops.dialect import Expansion
from fusecost.graph.ops.emitter import Emitter, Results, Value
from fusecost.graph.types import Tensor
from fusecost.readers.onnx.expansions.parts import count, number, piece, plus, ranked
from fusecost.readers.onnx.expansions.products import scaled_product


class _Sequence(NamedTuple):
    """Keys or values: those of this call, and the cache of earlier ones."""

    new: Value
    past: Value | None
    length: int  # that is attended to
    kept: int  # the length of the cache that is handed on


def _sequence(new: Value, past: Value | None, total: int | None = None) -> _Sequence:
    """Where the total length is stated, the cache may be a larger buffer that is filled in place."""
    cached = past.shape[2] if past else 0
    length = total or cached + new.shape[2]
    return _Sequence(new, past, length, max(length, cached))


def _heads(emit: Emitter, x: Value, heads: int) -> Value:
    if len(x.shape) == 4:
        return x
    batch, length, width = x.shape
    return emit("permute", emit.view(x, (batch, length, heads, width // heads)), order=(0, 2, 1, 3))


def _unpacked(emit: Emitter, x: Value, widths: tuple[int, ...]) -> list[Value]:
    starts = [sum(widths[:index]) for index in range(len(widths))]
    return [piece(emit, x, 2, start, start + width) for start, width in zip(starts, widths)]


def _cache(emit: Emitter, position: int) -> Value | None:
    return ranked(emit, position, 4) if emit.call.has_input(position) else None


def _attend(emit: Emitter, query: Value, keys: _Sequence, values: _Sequence, *masks_at: int) -> Value:
    """Reads the cache where it lies: joining it to the new keys is work only if that result is wanted."""
    batch, heads, length, width = query.shape
    window = max(number(emit, "local_window_size", -1), number(emit, "left_window_size", -1))
    attended = min(keys.length, window + length) if window >= 0 else keys.length
    cached = [
        piece(emit, each.past, 2, 0, max(attended - each.new.shape[2], 0)) for each in (keys, values) if each.past
    ]
    value_width = values.new.shape[3]
    result = Tensor((batch, heads, length, value_width), query.tensor.dtype)
    operands = (query, keys.new, values.new, *cached, *map(emit.optional, masks_at))
    return emit.giving(
        result, "attention", *operands, product=(batch * heads, length, attended, (width + value_width) // 2)
    )


def _joined(result: Value) -> Value:
    batch, heads, length, width = result.shape
    return result.seen_as((batch, length, heads * width))


def _present(emit: Emitter, sequence: _Sequence) -> Value:
    new, past = sequence.new, sequence.past
    if past:
        new = emit.cast(new, past.tensor.dtype)
        if past.shape[2] + new.shape[2] == sequence.kept:
            return emit("concat", past, new, axis=2)
        if past.shape[2] == sequence.kept:
            return emit("slice_scatter", past, new)
    if new.shape[2] == sequence.kept:
        return emit("copy", new)
    return emit("pad", new, axes=(2,), pads=(sequence.kept - new.shape[2], 0))


def _scores(emit: Emitter, query: Value, keys: _Sequence) -> Value:
    batch, heads, length, width = query.shape
    result = Tensor((batch, heads, length, keys.length), query.tensor.dtype)
    return emit.giving(result, "matmul", query, keys.new, product=(batch * heads, length, keys.length, width))


def _all_results(emit: Emitter, result: Value, query: Value, keys: _Sequence, values: _Sequence) -> Results:
    return [result, _present(emit, keys), _present(emit, values), _scores(emit, query, keys)]


def _standard(emit: Emitter) -> Results:
    if "num_heads" in emit.call.node.attrs:  # graph JSON may spell ONNX Runtime's op without its domain
        return _projecting(emit)
    query, key, value = (ranked(emit, position, 3, 4) for position in range(3))
    is_split = len(query.shape) == 4
    query = _heads(emit, query, count(emit, "q_num_heads", 1))
    key, value = (_heads(emit, each, count(emit, "kv_num_heads", 1)) for each in (key, value))
    keys, values = _sequence(key, _cache(emit, 4)), _sequence(value, _cache(emit, 5))
    result = _attend(emit, query, keys, values, 3)
    return _all_results(emit, result if is_split else _joined(result), query, keys, values)


def _multi_head(emit: Emitter, bias_at: int, masks_at: tuple[int, ...], past_at: int) -> Results:
    heads = count(emit, "num_heads")
    given = [ranked(emit, position, 3, 4, 5) for position in range(3) if position == 0 or emit.call.has_input(position)]
    if len(given[-1].shape) == 5:  # [batch, length, heads, 2 or 3, width]
        packed = emit("permute", given.pop(), order=(3, 0, 2, 1, 4))
        given += [emit("select", packed, axis=0, index=index) for index in range(min(packed.shape[0], 3))]
    elif len(given) == 1 and len(given[0].shape) == 3:
        given = _unpacked(emit, given[0], (given[0].shape[2] // 3,) * 3)
    if len(given) != 3 or any(len(each.shape) == 5 for each in given):
        raise emit.call.error("its inputs do not hold a query, a key and a value")
    if bias := emit.optional(bias_at):
        given = [_biased(emit, each, bias) for each in given]
    query, key, value = (_heads(emit, each, heads) for each in given)
    past_key, past_value = _cache(emit, past_at), _cache(emit, past_at + 1)
    total = past_key.shape[2] if past_key and emit.call.has_input(past_at + 2) else None
    keys, values = _sequence(key, past_key, total), _sequence(value, past_value, total)
    return _all_results(emit, _joined(_attend(emit, query, keys, values, *masks_at)), query, keys, values)


def _biased(emit: Emitter, x: Value, bias: Value) -> Value:
    return emit("add", x, piece(emit, bias, 0, 0, x.shape[2])) if len(x.shape) == 3 else x


def _grouped(emit: Emitter) -> Results:
    heads, shared = count(emit, "num_heads"), count(emit, "kv_num_heads")
    if emit.call.has_input(1):
        query, key, value = (ranked(emit, position, 3) for position in range(3))
    else:
        packed = ranked(emit, 0, 3)
        width = packed.shape[2] // (heads + 2 * shared)
        query, key, value = _unpacked(emit, packed, (heads * width, shared * width, shared * width))
    query, key, value = _heads(emit, query, heads), _heads(emit, key, shared), _heads(emit, value, shared)
    if number(emit, "do_rotary", 0):
        query, key = emit("rotary", query), emit("rotary", key)
    total = max(number(emit, "total_sequence_length", 0), 0)
    keys, values = _sequence(key, _cache(emit, 3), total), _sequence(value, _cache(emit, 4), total)
    return _all_results(emit, _joined(_attend(emit, query, keys, values, 10)), query, keys, values)


def _projecting(emit: Emitter) -> Results:
    """It makes its own queries, keys and values, with one matrix of weights."""
    projected = emit("matmul", ranked(emit, 0, 3), ranked(emit, 1, 2))
    return _attend_to_projection(emit, projected, masks_at=(3, 5), past_at=4)


def _projecting_integers(emit: Emitter) -> Results:
    projected = scaled_product(emit, ranked(emit, 0, 3), ranked(emit, 1, 2), emit.input(3), emit.input(4))
    return _attend_to_projection(emit, projected, masks_at=(5,), past_at=8)


def _attend_to_projection(emit: Emitter, projected: Value, masks_at: tuple[int, ...], past_at: int) -> Results:
    """The cache is one tensor, of keys and then values."""
    widths = emit.call.attribute_integers("qkv_hidden_sizes", default=(projected.shape[-1] // 3,) * 3)
    if len(widths) != 3 or len(projected.shape) != 3:
        raise emit.call.error("it needs three 'qkv_hidden_sizes', and a bias of rank 1")
    pieces = _unpacked(emit, plus(emit, projected, emit.optional(2)), widths)
    query, key, value = (_heads(emit, each, count(emit, "num_heads")) for each in pieces)
    if number(emit, "do_rotary", 0):
        query, key = emit("rotary", query), emit("rotary", key)
    past_key = past_value = total = None
    if emit.call.has_input(past_at):
        past_key, past_value = (emit("select", ranked(emit, past_at, 5), axis=0, index=index) for index in (0, 1))
        total = past_key.shape[2] if number(emit, "past_present_share_buffer", 0) else None
    keys, values = _sequence(key, past_key, total), _sequence(value, past_value, total)
    result = _joined(_attend(emit, query, keys, values, *masks_at))
    if key.shape != value.shape:
        return [result]
    return [result, emit("stack", _present(emit, keys), _present(emit, values), axis=0)]


EXPANSIONS = {
    "Attention": Expansion("attention", _standard),
    "com.microsoft.Attention": Expansion("attention", _projecting),
    "QAttention": Expansion("attention", _projecting_integers),
    "GroupQueryAttention": Expansion("attention", _grouped),
    "MultiHeadAttention": Expansion("attention", partial(_multi_head, bias_at=3, masks_at=(4, 5), past_at=6)),
    "DecoderMaskedMultiHeadAttention": Expansion(
        "attention", partial(_multi_head, bias_at=10, masks_at=(3, 4), past_at=5)
    ),
}
