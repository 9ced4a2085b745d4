"""ATen, PyTorch's ops."""

from fusecost.graph.ops.call import Call, Rule
from fusecost.graph.ops.dialect import Dialect
from fusecost.graph.ops.inference import with_second
from fusecost.graph.types import Shape
from fusecost.readers.torch import names

_NAMESPACES = ("aten", "prims", "rngprims", "quantized_decomposed")
_PREFIXES = ("torch.ops.", *(namespace + mark for namespace in _NAMESPACES for mark in (".", "::")))


def aten_path(spelling: str) -> str:
    """As `namespace.name.overload`, however an ATen op is spelled."""
    return spelling.removeprefix("torch.ops.").replace("::", ".")


def _names_in(spelling: str) -> tuple[str, ...]:
    if not spelling.startswith(_PREFIXES):
        return ()
    namespace, _, with_overload = aten_path(spelling).partition(".")
    name = with_overload.partition(".")[0]
    if not name:
        return (namespace,)
    return with_overload, name, f"{namespace}.{name}"


def _dtype(call: Call) -> str | None:
    dtype = call.node.attrs.get("dtype")
    return dtype if isinstance(dtype, str) else None


def _has_fraction(call: Call) -> bool:
    """A float that is not finite comes as a string."""
    scalars = (call.node.attrs.get(name) for name in ("other", "exponent", "self"))
    return isinstance(next((scalar for scalar in scalars if scalar is not None), None), float | str)


def _swapped_axes(call: Call) -> Shape | None:
    if call.node.attrs.get("dim0") is None or not call.input().shape:
        return None
    order = list(range(len(call.input().shape)))
    swapped = call.attribute_integers("dim0") + call.attribute_integers("dim1")
    if len(swapped) != 2:
        raise call.error("its attributes 'dim0' and 'dim1' must each be one integer")
    first, second = (call.wrap(axis, len(order)) for axis in swapped)
    order[first], order[second] = second, first
    return tuple(order)


def _reversed_axes(call: Call) -> Shape:
    return tuple(reversed(range(len(call.input().shape))))


def _pads(call: Call) -> Shape:
    """ATen gives the two ends of the last axis, then those of the one before it, and so on."""
    pairs = call.attribute_integers("pad", "padding")
    return pairs[::2] + pairs[1::2]


def _padded_axes(call: Call) -> Shape:
    return tuple(-1 - back for back in range(len(_pads(call)) // 2))


def _diagonal_axes(call: Call) -> Shape | None:
    if "dim1" not in call.node.attrs and "dim2" not in call.node.attrs:
        return None
    return call.attribute_integers("dim1", default=(0,)) + call.attribute_integers("dim2", default=(1,))


_RULES = {
    "cummax": with_second("int64"),
    "cummin": with_second("int64"),
    "frexp": with_second("int32"),
    "native_dropout": with_second("bool"),
}


def _rule(call: Call) -> Rule | None:
    return _RULES.get(call.meaning.short_names[-1].rpartition(".")[2])


ATEN = Dialect(
    name="aten",
    mixes=True,
    ops=names.OPS,
    names_in=_names_in,
    free_views=(
        "view _unsafe_view reshape permute expand slice select squeeze unsqueeze alias detach t transpose split"
        " split_with_sizes unbind unfold"
    ),
    rule=_rule,
    attributes={
        "axis": ("dim", "dimension", "start_dim"),
        "last_axis": ("end_dim",),
        "axes": ("dim", "dims", "broadcast_dimensions"),
        "diagonal_axes": (_diagonal_axes,),
        "offset": ("offset",),
        "keeps_axes": ("keepdim",),
        "normalized_shape": ("normalized_shape",),
        "dtype": (_dtype,),
        "shape": ("size", "shape"),
        "exact_shape": ("size",),
        "order": (_swapped_axes, "dims"),
        "repeats": ("repeats", "dims"),
        "starts": ("start",),
        "ends": ("end",),
        "steps": ("step",),
        "index": ("index",),
        "split_sizes": ("split_sizes",),
        "split_size": ("split_size",),
        "unfolded_size": ("size",),
        "block": ("upscale_factor", "downscale_factor"),
        "length": ("length",),
        "start": ("start",),
        "end": ("end",),
        "step": ("step",),
        "kernel": ("kernel_size",),
        "stride": ("stride",),
        "dilation": ("dilation",),
        "padding": ("padding",),
        "ceil_mode": ("ceil_mode",),
        "is_transposed": ("transposed",),
        "exponent": ("exponent",),
        "approximation": ("approximate",),
        "least": ("min", "min_val"),
        "most": ("max", "max_val"),
        "groups": ("num_groups", "group"),
        "norm_order": ("ord",),
        "is_training": ("train",),
    },
    conventions={
        "has_fraction": _has_fraction,
        "promotes_to_float": lambda call: not call.node.attrs.get("rounding_mode"),
        "widens_integers": True,
        "keeps_strides": True,
        "allows_zero": True,
        "is_like_input": True,
        "is_depth_first": True,
        "strides_by_window": True,
        "has_filters_first": True,
        "gives_logsumexp": True,
    },
    defaults={
        "concat": {"axis": 0},
        "glu": {"axis": -1},
        "diagonal": {"diagonal_axes": (0, 1)},
        "diagonal_scatter": {"diagonal_axes": (0, 1)},
        "flatten": {"axis": 0, "last_axis": -1},
        "slice": {"axes": 0, "starts": 0, "ends": 2**63 - 1},
        "pad": {"pads": _pads, "axes": _padded_axes},
        "mirror_pad": {"pads": _pads, "axes": _padded_axes},
        "convolution_backward": {"gradient_of": "both"},
    },
    implied={
        "t transpose": {"order": _reversed_axes},
        "copy copy_ _foreach_copy _foreach_copy_": {"unread_input": 0},
        names.IN_PLACE: {"overwrites": True},
        **{name: {"applies": op} for name, op in names.FOREACH.items()},
        "expand_as": {"shape": lambda call: call.input(1).shape},
        "inductor_lookup_seed": {"axis": 0},
        "inductor_seed inductor_seeds": {"makes_seeds": True},
        "inductor_random": {"is_normal": lambda call: call.node.attrs.get("mode") == "randn"},
        "randn randn_like normal": {"is_normal": True},
        "inductor_random inductor_randint": {"is_like_input": False},
        "bernoulli native_dropout": {"reads_its_input": True},
        "index_put index_put_ _unsafe_index_put _unsafe_index_put_": {"indexes_by_place": True},
        "searchsorted": {"searched_input": 0},
        "bucketize": {"searched_input": 1},
        "xor_sum": {"widens_integers": False},
        "scalar_tensor": {"shape": ()},
        "addmm baddbmm": {"factors": (1, 2)},
        "linear": {"transposes_right": True},
        "conv_transpose1d conv_transpose2d": {"is_transposed": True},
        "upsample_bilinear2d": {"interpolation": "linear"},
        "upsample_bicubic2d": {"interpolation": "cubic"},
        "_low_memory_max_pool_with_offsets _low_memory_max_pool2d_with_offsets": {"index_dtype": "int8"},
        "avg_pool2d max_pool2d max_pool2d_with_indices": {"window_rank": 2},
        "avg_pool2d_backward max_pool2d_with_indices_backward": {"window_rank": 2},
        "avg_pool3d avg_pool3d_backward max_pool3d max_pool3d_with_indices": {"window_rank": 3},
    },
)
