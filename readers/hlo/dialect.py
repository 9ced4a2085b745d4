"""XLA's ops, which are spelled `hlo.OPCODE`. A fold also names what it folds with, as in `hlo.reduce.add`."""

from collections.abc import Callable
from typing import Any

from fusecost.graph.ops.call import Call
from fusecost.graph.ops.dialect import Dialect
from fusecost.graph.types import Shape

PREFIX = "hlo."
VIEWS = "broadcast bitcast reshape slice transpose"
FOLDS = ("reduce", "reduce-window")
IN_PLACE = "in_place"  # an attribute of our own, on an update that overwrites its first input

_OPS = {
    "add": "add",
    "sub": "subtract",
    "mul": "multiply",
    "fma": "fma",
    "neg": "negate",
    "abs": "abs",
    "sign": "sign",
    "maximum": "maximum clamp",
    "minimum": "minimum",
    "round": "floor ceil round-nearest-even round-nearest-afz reduce-precision",
    "bitwise": "and or xor not shift-left shift-right-logical shift-right-arithmetic popcnt count-leading-zeros",
    "compare": "compare is-finite",
    "where": "select",
    "copy": "copy real imag complex bitcast-convert",
    "cast": "convert stochastic-convert",
    "div": "divide",
    "mod": "remainder",
    "sqrt": "sqrt",
    "rsqrt": "rsqrt",
    "exp": "exponential exponential-minus-one",
    "sigmoid": "logistic",
    "log": "log",
    "log1p": "log-plus-one",
    "sin": "sine",
    "cos": "cosine",
    "tan": "tan",
    "tanh": "tanh",
    "hyperbolic": "sinh cosh",
    "erf": "erf",
    "atan": "atan2 asin acos",
    "pow": "power",
    "special": "cbrt asinh acosh atanh",
    "iota": "iota",
    "expand": "broadcast",
    "reshape": "reshape bitcast",
    "permute": "transpose",
    "slice": "slice dynamic-slice",
    "reorder": "reverse",
    "concat": "concatenate",
    "pad": "pad",
    "slice_scatter": "dynamic-update-slice",
    "take_slices": "gather",
    "sum": "reduce.add",
    "prod": "reduce.multiply",
    "extremum": "reduce.maximum reduce.minimum",
    "any": "reduce.and reduce.or reduce.xor",
    "extremum_with_index": "reduce",
    "avg_pool": "reduce-window",
    "max_pool": "reduce-window.maximum reduce-window.minimum",
    "matmul": "dot",
    "convolution": "convolution",
    "scatter": "scatter",
    "sort": "sort topk",
    "fourier": "fft",
    "random": "rng rng-bit-generator",
}


def _names_in(spelling: str) -> tuple[str, ...]:
    if not spelling.startswith(PREFIX):
        return ()
    name = spelling.removeprefix(PREFIX)
    return name, name.partition(".")[0]


def _column(rows: Any, place: int, call: Call, name: str) -> Shape | None:
    """Of an attribute that has a list of numbers for each axis."""
    if rows is None:
        return None
    if not isinstance(rows, list) or not all([isinstance(row, list) and len(row) > place for row in rows]):
        raise call.error(f"attribute {name!r} must have a list of numbers for each axis")
    return tuple([row[place] for row in rows])


def _of_slice(place: int) -> Callable[[Call], Shape | None]:
    return lambda call: _column(call.node.attrs.get("slice"), place, call, "slice")


def _of_window(key: str, place: int = 0) -> Callable[[Call], Shape | None]:
    def read(call: Call) -> Shape | None:
        window = call.node.attrs.get("window")
        return _column(window.get(key), place, call, "window") if isinstance(window, dict) else None

    return read


def _window_pads(call: Call) -> Shape | None:
    before, after = _of_window("pad", 0)(call), _of_window("pad", 1)(call)
    return before + after if before and after else None


def _result_shape(call: Call) -> Shape:
    return call.result.shape


def _zeros(call: Call) -> Shape:
    return (0,) * len(call.result.shape)


HLO = Dialect(
    name="hlo",
    ops=_OPS,
    names_in=_names_in,
    free_views=VIEWS,
    trusts=lambda call: True,  # XLA declares every shape, and has checked it
    attributes={
        "axis": ("dimensions",),
        "axes": ("dimensions",),
        "order": ("dimensions",),
        "starts": (_of_slice(0),),
        "ends": (_of_slice(1),),
        "steps": (_of_slice(2),),
        "kernel": (_of_window("size"),),
        "stride": (_of_window("stride"),),
        "dilation": (_of_window("rhs_dilate"),),
        "pads": (_window_pads,),
        "slice_sizes": ("slice_sizes",),
        "exponent": ("exponent",),
        "updates_in_place": (IN_PLACE,),
    },
    conventions={"unread_input": -1, "shape": _result_shape, "reduces_only_named": True},
    implied={"dynamic-slice": {"starts": _zeros, "ends": _result_shape}},
)
