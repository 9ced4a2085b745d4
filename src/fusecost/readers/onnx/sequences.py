"""Sequences and optionals. A sequence is known as the tensors that it holds, so most of these ops do no work."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from fusecost.graph.ops.dialect import call_of
from fusecost.graph.types import Node
from fusecost.readers.onnx.nodes import error_at
from fusecost.readers.onnx.scope import Scope
from fusecost.support.errors import show

MAX_ITEMS = 65_536

_Reading = Callable[[Scope, Node], Node | None]  # describes the node's output, and gives what is left to run


def reading_of(scope: Scope, node: Node) -> _Reading | None:
    if not node.outputs or not node.outputs[0]:
        return None
    if node.op in ("Identity", "Optional", "OptionalGetElement") and _input(node, 0) in scope.sequences:
        return _pass_on
    return _empty_optional if node.op == "Optional" and not any(node.inputs) else _READINGS.get(node.op)


def _input(node: Node, position: int) -> str:
    return node.inputs[position] if position < len(node.inputs) else ""


def _items(scope: Scope, node: Node) -> list[str]:
    """An op that we do not know may have made the sequence. Its result is then taken as the only item."""
    if not (name := _input(node, 0)):
        raise error_at(node, "input 0 is missing")
    return scope.flat([name])


def _set(scope: Scope, node: Node, items: list[str]) -> None:
    _check_count(node, len(items))
    if not all(item in scope.tensors for item in items):
        raise error_at(node, "a sequence can hold only tensors")
    scope.sequences[node.outputs[0]] = tuple(items)
    scope.pass_on_guess(node.inputs, node.outputs[:1])


def _position(scope: Scope, node: Node, at: int, items: list[str], last: int) -> int:
    """Counted from the front. One that is left out is the last."""
    position = scope.integer(_input(node, at))
    if position is not None and -len(items) <= position <= last:
        return position + len(items) if position < 0 else position
    if last < 0 or (position is not None and scope.guessed.isdisjoint(node.inputs)):
        raise error_at(node, f"position {position or 0} is out of range for a sequence of {len(items)}")
    involved = [*items, *scope.flat(node.inputs[1:at])]
    if _input(node, at) and len({scope.tensors[item].shape for item in involved if item}) > 1:
        message = f"the position that {show(node.name)} takes is not known before it runs; assumed {last}"
        scope.warn("assumed_position", message, node.name)
        scope.guessed.add(node.outputs[0])
    return last


def _pass_on(scope: Scope, node: Node) -> None:
    _set(scope, node, _items(scope, node))
    if node.inputs[0] in scope.empty_optionals:
        scope.empty_optionals.add(node.outputs[0])


def _empty_optional(scope: Scope, node: Node) -> None:
    _set(scope, node, [])
    scope.empty_optionals.add(node.outputs[0])


def _set_constant(scope: Scope, node: Node, value: np.generic) -> None:
    scope.declare_value(node.outputs[0], value)
    scope.pass_on_guess(node.inputs, node.outputs[:1])


def _has_element(scope: Scope, node: Node) -> None:
    name = _input(node, 0)
    _set_constant(scope, node, np.bool_(name and name not in scope.empty_optionals))


def _insert(scope: Scope, node: Node) -> None:
    items = _items(scope, node)
    items.insert(_position(scope, node, 2, items, len(items)), _input(node, 1))
    _set(scope, node, items)


def _erase(scope: Scope, node: Node) -> None:
    items = _items(scope, node)
    del items[_position(scope, node, 1, items, len(items) - 1)]
    _set(scope, node, items)


def _at(scope: Scope, node: Node) -> Node | None:
    items = _items(scope, node)
    item = items[_position(scope, node, 1, items, len(items) - 1)]
    is_chosen = scope.integer(_input(node, 1)) is not None
    scope.adopt(node.outputs[0], scope, item, with_value=is_chosen)
    if scope.tensors[node.outputs[0]].constant:
        return None
    others = () if is_chosen else (*items, *scope.flat(node.inputs[1:]))
    return replace(node, inputs=tuple(dict.fromkeys((item, *others))))


def _split(scope: Scope, node: Node) -> Node | None:
    call = call_of(node, scope.tensors)
    source, split = call.input(min_rank=1), _input(node, 1)
    axis = call.axis(len(source.shape), default=0)
    sizes = _piece_sizes(scope, node, source.shape[axis])
    keeps_axis = bool(split) or node.attrs.get("keepdims", 1)
    items = scope.new_sequence(node.outputs[0], len(sizes))
    for item, size in zip(items, sizes):
        middle = (size,) if keeps_axis else ()
        shape = source.shape[:axis] + middle + source.shape[axis + 1 :]
        scope.declare(item, shape, scope.element_types[node.inputs[0]], source.constant)
    if not scope.guessed.isdisjoint(node.inputs) or (split and split not in scope.values):
        scope.guessed.update((node.outputs[0], *items))
    if source.constant or not items:
        return None
    return replace(node, inputs=node.inputs[:1], outputs=items, attrs={"axis": axis, "split": sizes})


def _piece_sizes(scope: Scope, node: Node, length: int) -> list[int]:
    split = _input(node, 1)
    value = scope.values.get(split) if split else np.array(1)
    if value is None:
        likely = scope.tensors[split].numel if split in scope.tensors else 1
        what = f"how {show(node.name)} splits its input, and so the number of even pieces,"
        count = scope.assume_count("assumed_length", what, node.name, likely, f"{node.outputs[0]}:length")
        _check_count(node, count)
        return [(length + index) // count for index in range(count)]
    if value.dtype.kind not in "iu" or value.ndim > 1 or (value.ndim == 0 and value < 1):
        raise error_at(node, "its 'split' must be one positive integer, or a list of sizes")
    if value.ndim == 1:
        return [int(size) for size in value]
    starts = range(0, length, int(value))
    _check_count(node, len(starts))
    return [min(int(value), length - start) for start in starts]


def _check_count(node: Node, count: int) -> None:
    if count > MAX_ITEMS:
        raise error_at(node, f"its sequence has over {MAX_ITEMS:,} items")


_READINGS: dict[str, _Reading] = {
    "SequenceEmpty": lambda scope, node: _set(scope, node, []),
    "SequenceConstruct": lambda scope, node: _set(scope, node, list(node.inputs)),
    "SequenceInsert": _insert,
    "SequenceErase": _erase,
    "SequenceLength": lambda scope, node: _set_constant(scope, node, np.int64(len(_items(scope, node)))),
    "SequenceAt": _at,
    "SplitToSequence": _split,
    "OptionalHasElement": _has_element,
}
