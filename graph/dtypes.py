"""Element types: their sizes, their spellings, and how they combine."""

from collections.abc import Iterable

ITEM_BYTES: dict[str, float] = {
    "bool": 1,
    "int4": 0.5,
    "uint4": 0.5,
    "int8": 1,
    "uint8": 1,
    "int16": 2,
    "uint16": 2,
    "int32": 4,
    "uint32": 4,
    "int64": 8,
    "uint64": 8,
    "float4": 0.5,
    "float8": 1,
    "float16": 2,
    "bfloat16": 2,
    "float32": 4,
    "float64": 8,
    "complex64": 8,
    "complex128": 16,
}
HALF = frozenset({"float16", "bfloat16"})

_ALIASES = {
    **{name: name for name in ITEM_BYTES},
    **dict.fromkeys(("float", "fp32", "f32"), "float32"),
    **dict.fromkeys(("half", "fp16", "f16"), "float16"),
    **dict.fromkeys(("double", "fp64", "f64"), "float64"),
    **dict.fromkeys(("float8_e4m3fn", "float8_e4m3fnuz", "float8_e5m2", "float8_e5m2fnuz", "float8_e8m0fnu"), "float8"),
    "float4_e2m1fn_x2": "float8",  # two values packed into each one-byte element
    "bf16": "bfloat16",
    "long": "int64",
}
# The numbers of onnx.TensorProto.DataType, which Cast's `to` holds.
ONNX_DTYPES = {
    **dict(enumerate(("float32", "uint8", "int8", "uint16", "int16", "int32", "int64"), start=1)),
    **dict(enumerate(("bool", "float16", "float64", "uint32", "uint64", "complex64", "complex128"), start=9)),
    **dict(enumerate(("bfloat16", "float8", "float8", "float8", "float8", "uint4", "int4", "float4"), start=16)),
    24: "float8",
}
_PROMOTION_RANK = {name: rank for rank, name in enumerate(ITEM_BYTES)}


def canonical_dtype(spelling: str) -> str | None:
    """Our name for a dtype as PyTorch, GE or MindSpore spells it, or None if there is no such dtype."""
    name = spelling.strip().lower().removeprefix("torch.").removeprefix("dt_").removeprefix("number_type_")
    return _ALIASES.get(name)


def is_floating(dtype: str) -> bool:
    return "float" in dtype or "complex" in dtype


def promote(dtypes: Iterable[str]) -> str:
    distinct = set(dtypes)
    if distinct >= HALF:
        distinct.add("float32")
    return max(distinct, key=_PROMOTION_RANK.__getitem__)
