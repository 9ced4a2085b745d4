"""Refuses an instruction whose shape does not follow from its operands and attributes, as XLA's verifier would."""

from collections.abc import Callable, Mapping
from math import prod
from typing import Any

from fusecost.graph.ops.kinds import Form
from fusecost.graph.types import Shape, Tensor
from fusecost.readers.hlo.dialect import HLO
from fusecost.readers.hlo.shapes import Shaped

Attributes = Mapping[str, Any]

_BINARY = (
    "add subtract multiply mulhi divide remainder power atan2 maximum minimum compare complex and or xor shift-left "
    "shift-right-logical shift-right-arithmetic stochastic-convert"
)
_ANY_OPERANDS = ("map", "bitcast-convert", "set-dimension-size", "dynamic-reshape")
_POINTWISE = {name for name, op in HLO.op_by_name.items() if op.form is Form.POINTWISE}.difference(_ANY_OPERANDS)
_OPERANDS = {
    **dict.fromkeys(_POINTWISE, 1),
    **dict.fromkeys(("bitcast", "bitcast-convert", "broadcast", "reshape", "reverse", "slice", "transpose"), 1),
    **dict.fromkeys(("get-tuple-element", "while", "fft", "topk", "cholesky", "opt-barrier", "domain"), 1),
    **dict.fromkeys((*_BINARY.split(), "pad", "gather", "triangular-solve", "add-dependency"), 2),
    **dict.fromkeys(("select", "clamp", "fma", "select-and-scatter"), 3),
    "iota": 0,
}
_LEAST_OPERANDS = {
    **dict.fromkeys(("concatenate", "dynamic-slice", "sort", "conditional"), 1),
    **dict.fromkeys(("dot", "convolution", "dynamic-update-slice", "reduce", "reduce-window"), 2),
    "scatter": 3,
}
_NEEDED_LISTS = {
    **dict.fromkeys(("broadcast", "transpose", "concatenate", "reduce", "reverse", "sort"), "dimensions"),
    **{"slice": "slice", "pad": "padding", "gather": "slice_sizes", "fft": "fft_length"},
}


def sizes_of(shaped: Shaped) -> Any:
    """Its shapes, in its own nesting."""
    return shaped.shape if isinstance(shaped, Tensor) else list(map(sizes_of, shaped))


def fault_of(opcode: str, result: Shaped, operands: list[Shaped], attributes: Attributes) -> str | None:
    count = len(operands)
    if count != _OPERANDS.get(opcode, count) or count < _LEAST_OPERANDS.get(opcode, 0):
        return f"has the wrong number of operands for {opcode}: {count}"
    if opcode in _NEEDED_LISTS and not isinstance(attributes.get(_NEEDED_LISTS[opcode]), list):
        return f"needs a list of numbers as its attribute {_NEEDED_LISTS[opcode]!r}"
    try:
        fits = _fits(opcode, result, operands, attributes)
    except (LookupError, TypeError, ValueError, ZeroDivisionError):  # an attribute does not suit the operands' rank
        fits = False
    return None if fits else "has a shape that does not follow from its operands and attributes"


def _fits(opcode: str, result: Shaped, operands: list[Shaped], attributes: Attributes) -> bool:
    if opcode == "tuple":
        return bool(sizes_of(result) == sizes_of(tuple(operands)))
    if opcode == "get-tuple-element":
        whole, index = operands[0], attributes["index"]
        return not isinstance(whole, Tensor) and index >= 0 and sizes_of(whole[index]) == sizes_of(result)
    if opcode in ("while", "copy", "opt-barrier", "domain"):
        return bool(sizes_of(operands[0]) == sizes_of(result))
    if opcode not in _POINTWISE and opcode not in _RULES:
        return True
    if opcode in ("reduce", "reduce-window", "scatter", "sort") and not isinstance(result, Tensor):
        result = result[0]
    shapes = [operand.shape for operand in operands if isinstance(operand, Tensor)]
    if not isinstance(result, Tensor) or len(shapes) < len(operands):
        return False
    return _RULES.get(opcode, _pointwise)(result.shape, shapes, attributes)


def _pointwise(result: Shape, operands: list[Shape], attributes: Attributes) -> bool:
    return result in operands and all([shape in (result, ()) for shape in operands])


def _broadcast(result: Shape, operands: list[Shape], attributes: Attributes) -> bool:
    axes = attributes["dimensions"]
    is_listed = len(set(axes)) == len(axes) == len(operands[0]) and min(axes, default=0) >= 0
    return is_listed and all([size in (1, result[axis]) for axis, size in zip(axes, operands[0])])


def _transpose(result: Shape, operands: list[Shape], attributes: Attributes) -> bool:
    order = attributes["dimensions"]
    return sorted(order) == list(range(len(operands[0]))) and result == tuple([operands[0][axis] for axis in order])


def _slice(result: Shape, operands: list[Shape], attributes: Attributes) -> bool:
    ranges = list(zip(attributes["slice"], operands[0], strict=True))
    is_inside = all([end <= size for (_, end, _), size in ranges])
    return is_inside and result == tuple([-((start - end) // step) for (start, end, step), _ in ranges])


def _pad(result: Shape, operands: list[Shape], attributes: Attributes) -> bool:
    axes = zip(attributes["padding"], operands[0], strict=True)
    return result == tuple([low + size + high + sum(gap) * max(size - 1, 0) for (low, high, *gap), size in axes])


def _concatenate(result: Shape, operands: list[Shape], attributes: Attributes) -> bool:
    [axis] = attributes["dimensions"]
    others = {_without(shape, [axis]) for shape in (result, *operands)}
    return len(others) == 1 and result[axis] == sum([shape[axis] for shape in operands])


def _dot(result: Shape, operands: list[Shape], attributes: Attributes) -> bool:
    sides = []
    for side, shape in zip(("lhs", "rhs"), operands):
        batch, contracted = (attributes.get(f"{side}_{kind}_dims", []) for kind in ("batch", "contracting"))
        sides.append(([shape[axis] for axis in batch], _without(shape, batch + contracted)))
    (batches, rows), (_, columns) = sides
    return result == (*batches, *rows, *columns)


def _convolution(result: Shape, operands: list[Shape], attributes: Attributes) -> bool:
    labels = str(attributes["dim_labels"]).replace("->", "_").split("_")
    _, weights, output = (
        dict(zip(letters, shape, strict=True)) for letters, shape in zip(labels, (*operands[:2], result), strict=True)
    )
    return "i" in weights and weights["o"] == output["f"]


def _reduce_window(result: Shape, operands: list[Shape], attributes: Attributes) -> bool:
    window = attributes.get("window", {})
    return all([len(axes) == len(result) for axes in (operands[0], window.get("size", ()), *window.values())])


def _without(shape: Shape, axes: list[int]) -> Shape:
    if not set(axes) <= set(range(len(shape))):
        raise IndexError
    return tuple([size for axis, size in enumerate(shape) if axis not in axes])


def _like_first(result: Shape, operands: list[Shape], attributes: Attributes) -> bool:
    return result == operands[0]


def _along_axes(result: Shape, operands: list[Shape], attributes: Attributes) -> bool:
    return result == operands[0] and set(attributes["dimensions"]) <= set(range(len(result)))


_RULES: dict[str, Callable[[Shape, list[Shape], Attributes], bool]] = {
    "broadcast": _broadcast,
    "transpose": _transpose,
    "slice": _slice,
    "pad": _pad,
    "concatenate": _concatenate,
    "dot": _dot,
    "convolution": _convolution,
    "reduce-window": _reduce_window,
    "reshape": lambda result, operands, attributes: prod(result) == prod(operands[0]),
    "reduce": lambda result, operands, attributes: result == _without(operands[0], attributes["dimensions"]),
    "dynamic-slice": lambda result, operands, attributes: len(result) == len(operands[0]),
    "gather": lambda result, operands, attributes: len(attributes["slice_sizes"]) == len(operands[0]),
    "bitcast": lambda result, operands, attributes: True,
    **dict.fromkeys(("dynamic-update-slice", "scatter", "select-and-scatter"), _like_first),
    **dict.fromkeys(("reverse", "sort"), _along_axes),
}
