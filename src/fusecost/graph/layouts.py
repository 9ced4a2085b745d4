"""How a tensor lies in memory: the order of its axes, and Ascend's tiled formats with their padding."""

from collections.abc import Sequence
from math import prod

from fusecost.graph.types import PLAIN_FORMATS, Shape, Tensor, row_major

TILE = 16
# For each letter of an origin format, the device axes that it becomes.
_DEVICE_AXES = {
    "NC1HWC0": {"N": (0,), "C": (1, 4), "H": (2,), "W": (3,)},
    "NDC1HWC0": {"N": (0,), "D": (1,), "C": (2, 5), "H": (3,), "W": (4,)},
}


def memory_order(tensor: Tensor) -> Shape:
    """Its axes, the outermost in memory first."""
    strides = tensor.strides or row_major(tensor.shape)
    return tuple(sorted(range(len(strides)), key=lambda axis: -strides[axis]))


def dense_strides(shape: Shape, order: Sequence[int]) -> Shape:
    """Of a tensor whose axes lie in this order, the outermost first."""
    strides = dict(zip(order, row_major(tuple(shape[axis] for axis in order))))
    return tuple(strides[axis] for axis in range(len(shape)))


def canonical_format(spelling: str) -> str:
    """Without a prefix or a sub-format, as in `FORMAT_NC1HWC0:1`."""
    name = spelling.strip().upper().removeprefix("FORMAT_").partition(":")[0]
    return "ND" if name in ("", "DEFAULTFORMAT") else name


def lettered(tensor: Tensor) -> dict[str, int]:
    """The sizes of a plain tensor by the letters of its format; empty unless those name its axes."""
    names = "NCHW" if tensor.format == "ND" else tensor.format
    return dict(zip(names, tensor.shape)) if names in PLAIN_FORMATS and len(names) == len(tensor.shape) else {}


def device_axes(tensor: Tensor, origin_axes: Shape) -> Shape:
    """Empty if it cannot be told."""
    if tensor.format in PLAIN_FORMATS:
        return origin_axes
    origin, rank = tensor.origin, len(tensor.shape)
    if origin is None or not all(-len(origin.shape) <= axis < len(origin.shape) for axis in origin_axes):
        return ()
    count = len(origin.shape)
    if tensor.format == "FRACTAL_NZ" and rank == count + 2:
        table = [*((axis,) for axis in range(count - 2)), (rank - 3, rank - 2), (rank - 4, rank - 1)]
    else:
        table = [_DEVICE_AXES.get(tensor.format, {}).get(letter, ()) for letter in lettered(origin)]
    found = [axis for named in origin_axes for axis in table[named]] if len(table) == count else []
    return tuple(sorted(found)) if max(found, default=rank) < rank else ()


def tiled_shape(origin: Tensor, format_: str, block: int = TILE) -> Shape | None:
    """`block` is the length of the device shape's last axis. None for a format that we cannot lay out."""
    if format_ == "FRACTAL_NZ":
        *batch, rows, columns = (1,) * (2 - len(origin.shape)) + origin.shape
        return (*batch, -(-columns // block), -(-rows // TILE), TILE, block)
    if not (sizes := lettered(origin)) or not sizes.keys() >= {*"NCHW"}:
        return None
    blocks, spatial = -(-sizes["C"] // block), [sizes[letter] for letter in "DHW" if letter in sizes]
    if format_ in _DEVICE_AXES:
        return (sizes["N"], *spatial[:-2], blocks, *spatial[-2:], block)
    if format_.startswith("FRACTAL_Z"):
        return blocks * prod(spatial), -(-sizes["N"] // TILE), TILE, block
    return tuple(sizes[letter] for letter in format_) if sorted(format_) == sorted(sizes) else None


def as_fractal_nz(shape: Shape) -> Shape | None:
    """A plain operand as it broadcasts against FRACTAL_NZ; None unless its last two lengths are 1 or whole tiles."""
    *batch, rows, columns = (1,) * (2 - len(shape)) + shape
    if any(length != 1 and length % TILE for length in (rows, columns)):
        return None
    return (*batch, -(-columns // TILE), -(-rows // TILE), min(rows, TILE), min(columns, TILE))


def from_fractal_nz(shape: Shape) -> Shape:
    *batch, column_tiles, row_tiles, rows, columns = shape
    return (*batch, row_tiles * rows, column_tiles * columns)
