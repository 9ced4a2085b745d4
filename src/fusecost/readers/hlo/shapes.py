"""HLO's shapes, such as `f32[8,3]{0,1}`, as tensors and back."""

from functools import lru_cache

from fusecost.graph.build import MAX_RANK
from fusecost.graph.layouts import dense_strides, memory_order
from fusecost.graph.types import Tensor
from fusecost.readers.hlo.syntax import COMMENT, pattern
from fusecost.support.errors import GraphError, show

# An array, or a tuple of such.
Shaped = Tensor | tuple["Shaped", ...]

_DTYPES = {
    "pred": "bool",
    **{f"s{bits}": f"int{bits}" for bits in (2, 4, 8, 16, 32, 64)},
    **{f"u{bits}": f"uint{bits}" for bits in (2, 4, 8, 16, 32, 64)},
    **{f"f{bits}": f"float{bits}" for bits in (16, 32, 64)},
    "bf16": "bfloat16",
    "c64": "complex64",
    "c128": "complex128",
    "f8e4m3fn": "float8",
}
_SPELLINGS = {ours: theirs for theirs, ours in _DTYPES.items()}
_OTHER_DTYPES = {"f8e": "float8", "f6e": "float6", "f4e": "float4", "s1": "int2", "u1": "uint2"}  # by their start
NOT_DATA = Tensor((0,), "bool")  # a token, or an opaque handle
_PART = pattern(rf"(\w++)\[([^\]]*+)\](?:\s*+\{{([\d,\s]*+)(?::[^}}]*+)?\}})?|[()]|(?:[\s,]|{COMMENT})++|(.)")
_NUMBERS = pattern(r"\s*+(?:\d{1,19}+\s*+(?:,\s*+\d{1,19}+\s*+)*+)?")


@lru_cache(maxsize=4096)
def parse_shape(text: str) -> Shaped:
    open_tuples: list[list[Shaped]] = [[]]
    for part in _PART.finditer(text):
        if part[0] == "(":
            open_tuples.append([])
        elif part[1]:
            open_tuples[-1].append(_array(part[1], part[2], part[3] or "", part[0]))
        elif part[0] == ")" and len(open_tuples) > 1:
            members = tuple(open_tuples.pop())
            open_tuples[-1].append(members)
        elif part[0] == ")" or part[4]:
            raise GraphError(f"{show(text)} is not a shape")
    if len(open_tuples) != 1 or len(open_tuples[0]) != 1:
        raise GraphError(f"{show(text)} is not a shape")
    return open_tuples[0][0]


def _array(element: str, sizes: str, layout: str, text: str) -> Tensor:
    if element in ("token", "opaque"):
        return NOT_DATA
    dtype = _DTYPES.get(element) or _OTHER_DTYPES.get(element[:3])
    if dtype is None:
        raise GraphError(f"the shape {show(text)} has an unknown type")
    if "?" in sizes:
        raise GraphError(f"the shape {show(text)} has an open size; bring the StableHLO, in which that size can be set")
    shape = tuple(_numbers(sizes.replace("<=", ""), text))  # a dynamic size counts as its bound
    minor_first = _numbers(layout, text) or list(reversed(range(len(shape))))
    if sorted(minor_first) != list(range(len(shape))):
        raise GraphError(f"the shape {show(text)} has a layout that does not list each axis once")
    moving = [axis for axis in minor_first if shape[axis] > 1]
    if moving == sorted(moving, reverse=True):
        return Tensor(shape, dtype)
    return Tensor(shape, dtype, dense_strides(shape, minor_first[::-1]))


def _numbers(listed: str, text: str) -> list[int]:
    if not _NUMBERS.fullmatch(listed) or listed.count(",") >= MAX_RANK:
        raise GraphError(f"the shape {show(text)} must list whole numbers, and at most {MAX_RANK}")
    return list(map(int, listed.replace(",", " ").split()))


def shape_text(tensor: Tensor) -> str:
    if tensor.dtype not in _SPELLINGS:
        raise GraphError(f"HLO has no one type for {tensor.dtype}")
    sizes, layout = (",".join(map(str, numbers)) for numbers in (tensor.shape, reversed(memory_order(tensor))))
    return f"{_SPELLINGS[tensor.dtype]}[{sizes}]{{{layout}}}" if sizes else f"{_SPELLINGS[tensor.dtype]}[]"
