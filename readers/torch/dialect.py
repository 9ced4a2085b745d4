"""ATen, PyTorch's ops. A name stands for all of its overloads, unless one is listed by itself."""

from fusecost.graph.ops.call import Call
from fusecost.graph.ops.dialect import Dialect
from fusecost.graph.types import Shape

_PREFIXES = ("aten.", "prims.", "aten::", "prims::", "torch.ops.")

_OPS = {
    "add": "add",
    "sub": "sub rsub",
    "mul": "mul",
    "fma": "fma addcmul lerp",
    "square": "square",
    "neg": "neg",
    "abs": "abs",
    "sign": "sign sgn",
    "relu": "relu",
    "maximum": "maximum max.other fmax clamp_min",
    "minimum": "minimum min.other fmin clamp_max",
    "round": "round floor ceil trunc",
    "bitwise": ("bitwise_and bitwise_or bitwise_xor bitwise_not bitwise_left_shift bitwise_right_shift __and__ __or__"),
    "logical": "logical_and logical_or logical_xor logical_not",
    "compare": "eq ne lt le gt ge isnan isinf isfinite signbit",
    "where": "where masked_fill",
    "copy": "clone contiguous copy lift_fresh_copy",
    "cast": "convert_element_type _to_copy to type_as",
    "div": "div true_divide addcdiv",
    "mod": "remainder fmod floor_divide",
    "pool_indices": "_low_memory_max_pool_offsets_to_indices",
    "reciprocal": "reciprocal",
    "sqrt": "sqrt",
    "rsqrt": "rsqrt",
    "exp": "exp exp2 expm1",
    "sigmoid": "sigmoid",
    "log": "log log2 log10",
    "log1p": "log1p",
    "sin": "sin",
    "cos": "cos",
    "tan": "tan",
    "tanh": "tanh",
    "hyperbolic": "sinh cosh asinh acosh atanh",
    "erf": "erf erfc",
    "atan": "atan atan2 asin acos",
    "pow": "pow",
    "special": "lgamma digamma erfinv xlogy hypot",
    "fill": "full zeros ones full_like zeros_like ones_like new_full new_zeros new_ones fill scalar_tensor",
    "iota": "iota arange",
    "identity": "alias detach",
    "reshape": "view _unsafe_view reshape",
    "flatten": "flatten",
    "squeeze": "squeeze",
    "unsqueeze": "unsqueeze",
    "permute": "permute t transpose",
    "depth_to_space": "pixel_shuffle",
    "space_to_depth": "pixel_unshuffle",
    "expand": "expand",
    "tile": "repeat tile",
    "slice": "slice",
    "select": "select",
    "split": "split split_with_sizes",
    "unbind": "unbind",
    "unfold": "unfold",
    "concat": "cat concat",
    "stack": "stack",
    "pad": "constant_pad_nd pad",
    "slice_scatter": "slice_scatter",
    "select_scatter": "select_scatter",
    "take": "embedding index_select",
    "take_elements": "gather",
    "index": "index _unsafe_index",
    "reorder": "flip roll",
    "mirror_pad": "reflection_pad1d reflection_pad2d replication_pad1d replication_pad2d",
    "resize": "upsample_nearest1d upsample_nearest2d upsample_bilinear2d upsample_bicubic2d",
    "sum": "sum",
    "mean": "mean",
    "prod": "prod",
    "extremum": "amax amin max min",
    "any": "any all",
    "argmax": "argmax argmin",
    "extremum_with_index": "max.dim min.dim",
    "var_mean": "var_mean var std std_mean",
    "cumsum": "cumsum cumprod",
    "avg_pool": "avg_pool1d avg_pool2d avg_pool3d",
    "max_pool": (
        "max_pool1d max_pool2d max_pool3d max_pool2d_with_indices max_pool3d_with_indices"
        " _low_memory_max_pool_with_offsets"
    ),
    "adaptive_pool": "_adaptive_avg_pool2d adaptive_avg_pool2d adaptive_max_pool2d",
    "pool_backward": "avg_pool2d_backward max_pool2d_with_indices_backward _adaptive_avg_pool2d_backward",
    "gelu": "gelu",
    "silu": "silu",
    "mish": "mish",
    "softplus": "softplus",
    "elu": "elu selu celu",
    "leaky_relu": "leaky_relu prelu _prelu_kernel",
    "threshold": "threshold threshold_backward",
    "clamp": "clamp clip hardtanh relu6",
    "hardsigmoid": "hardsigmoid",
    "hardswish": "hardswish",
    "dropout": "dropout",
    "triangle": "tril triu",
    "batch_norm": "batch_norm _native_batch_norm_legit_no_training",
    "one_hot": "one_hot",
    "softmax": "softmax _softmax _safe_softmax",
    "log_softmax": "log_softmax _log_softmax",
    "layer_norm": "layer_norm native_layer_norm",
    "rms_norm": "rms_norm _fused_rms_norm",
    "group_norm": "group_norm native_group_norm instance_norm",
    "norm": "linalg_vector_norm",
    "logsumexp": "logsumexp",
    "matmul": "mm bmm addmm baddbmm matmul linear mv dot _int_mm _scaled_mm",
    "einsum": "einsum",
    "recurrent": "lstm gru",
    "convolution": "convolution _convolution conv1d conv2d conv3d conv_transpose1d conv_transpose2d",
    "convolution_backward": "convolution_backward",
    "attention": (
        "scaled_dot_product_attention _scaled_dot_product_flash_attention"
        " _scaled_dot_product_flash_attention_for_cpu _scaled_dot_product_efficient_attention"
        " _scaled_dot_product_cudnn_attention"
    ),
    "attention_backward": (
        "_scaled_dot_product_flash_attention_backward"
        " _scaled_dot_product_flash_attention_for_cpu_backward"
        " _scaled_dot_product_efficient_attention_backward"
        " _scaled_dot_product_cudnn_attention_backward"
    ),
    "scatter": (
        "scatter scatter_add scatter_reduce index_put _unsafe_index_put index_add index_copy"
        " _unsafe_masked_index_put_accumulate embedding_dense_backward as_strided_scatter"
    ),
    "random": (
        "rand randn randint rand_like randn_like randint_like bernoulli native_dropout uniform normal"
        " inductor_random inductor_randint inductor_seeds inductor_lookup_seed"
    ),
    "sort": "sort argsort topk",
    "filter": "nonzero masked_select",
    "as_strided": "as_strided view.dtype",
    "allocate": "empty empty_like empty_strided empty_permuted new_empty new_empty_strided",
}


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


ATEN = Dialect(
    name="aten",
    ops=_OPS,
    names_in=_names_in,
    free_views="identity reshape squeeze unsqueeze permute expand slice select split unbind unfold",
    attributes={
        "axis": ("dim", "dimension", "start_dim"),
        "last_axis": ("end_dim",),
        "axes": ("dim", "dims"),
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
        "flatten": {"axis": 0, "last_axis": -1},
        "slice": {"axes": 0, "starts": 0, "ends": 2**63 - 1},
        "pad": {"pads": _pads, "axes": _padded_axes},
        "mirror_pad": {"pads": _pads, "axes": _padded_axes},
        "convolution_backward": {"gradient_of": "both"},
    },
    implied={
        "t transpose": {"order": _reversed_axes},
        "copy": {"unread_input": 0},
        "scalar_tensor": {"shape": ()},
        "addmm baddbmm": {"factors": (1, 2)},
        "linear": {"transposes_right": True},
        "conv_transpose1d conv_transpose2d": {"is_transposed": True},
        "upsample_bilinear2d": {"interpolation": "linear"},
        "upsample_bicubic2d": {"interpolation": "cubic"},
        "_low_memory_max_pool_with_offsets": {"index_dtype": "int8"},
        "avg_pool2d max_pool2d max_pool2d_with_indices": {"window_rank": 2},
        "avg_pool2d_backward max_pool2d_with_indices_backward": {"window_rank": 2},
        "avg_pool3d max_pool3d max_pool3d_with_indices": {"window_rank": 3},
    },
)
