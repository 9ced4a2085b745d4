"""XLA's ops, which are spelled `hlo.OPCODE`.

A fold also names what it folds with, as in `hlo.reduce.add`, and a custom call its target: `hlo.custom-call.TopK`.
"""

from collections.abc import Callable
from typing import Any

from fusecost.graph.ops.call import Call
from fusecost.graph.ops.dialect import Dialect
from fusecost.graph.types import Shape
from fusecost.readers.hlo import work

PREFIX = "hlo."
VIEWS = "broadcast bitcast reshape slice transpose"
FOLDS = ("reduce", "reduce-window")
IN_PLACE = "in_place"  # an attribute of our own, on an update that overwrites its first input
LIBRARY_NAME = "__ynn_fusion"  # in the backend config of a fusion that YNNPACK runs
UPDATES = ("dynamic-update-slice", "scatter")

_BOUNDARIES = "while while.start conditional conditional.start opt-barrier add-dependency after-all"
_COLLECTIVES = (
    "all-gather all-reduce all-to-all ragged-all-to-all reduce-scatter collective-broadcast collective-permute "
    "collective-reduce"
)
# The custom calls that we know, by how their targets start. The first that fits counts.
_TARGETS = {
    "dot": ("__cublas$gemm", "__cublas$lt$matmul", "__onednn$matmul"),
    "convolution": ("__cudnn$conv", "__onednn$convolution"),
    "topk": ("TopK", "ApproxTopK", "PartialReduce", "__gpu$TopK", "__cub$DeviceRadixSort", "xla.gpu.ext.cub_sort"),
    "cholesky": (
        *("lapack_", "blas_", "cusolver_", "cublas_", "hipsolver_", "hipblas_", "__cusolver$", "__cublas$triangular"),
        *("Cholesky", "Eigh", "LuDecomposition", "Qr", "ProductOfElementaryHouseholderReflectors"),
    ),
}

_OPS = {
    "add": "add",
    "sub": "subtract",
    "mul": "multiply mulhi",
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
    "copy": "copy real imag complex bitcast-convert set-dimension-size dynamic-reshape",
    "cast": "convert stochastic-convert",
    "div": "divide remainder.by-power-of-two",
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
    "atan": "atan atan2 asin acos",
    "pow": "power",
    "special": "cbrt asinh acosh atanh map",
    "iota": "iota",
    "fill": "get-dimension-size partition-id replica-id rng-get-and-update-state",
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
    "cumsum": "scan",
    "batch_norm": "batch-norm-inference",
    "layer_norm": "batch-norm-training batch-norm-grad",
    "matmul": "dot ragged-dot scaled-dot",
    "convolution": "convolution",
    "scatter": "scatter select-and-scatter",
    "sort": "sort topk",
    "fourier": "fft",
    "random": "rng rng-bit-generator",
    "linear_algebra": "cholesky triangular-solve",
    "transfer": f"{_COLLECTIVES} send send-done recv recv-done infeed outfeed",
    "control_flow": f"fusion {_BOUNDARIES}",
}


def _names_in(spelling: str) -> tuple[str, ...]:
    if not spelling.startswith(PREFIX):
        return ()
    name = spelling.removeprefix(PREFIX)
    opcode, _, detail = name.partition(".")
    return name, like_opcode(detail) if opcode == "custom-call" else opcode


def like_opcode(target: str) -> str:
    """The opcode whose work a custom call does."""
    return next((opcode for opcode, starts in _TARGETS.items() if target.startswith(starts)), "custom-call")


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
    defaults={
        "matmul": {"product": work.dot_product},
        "convolution": {"product": work.convolution_product, "is_depthwise": work.is_depthwise},
        "fourier": {"operations": work.fft_operations},
        "sort": {"operations": work.sort_operations},
        "linear_algebra": {"operations": work.linear_algebra_operations},
        "transfer": {"operations": work.elements},
    },
    implied={"dynamic-slice": {"starts": _zeros, "ends": _result_shape}, _BOUNDARIES: {"is_boundary": True}},
)
