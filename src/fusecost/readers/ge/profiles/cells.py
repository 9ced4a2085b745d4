"""Makes a graph of one op from a row of an Ascend table, for kernels that are known only by their type and tensors."""

from typing import NamedTuple

from fusecost.graph.build import build_graph
from fusecost.graph.dataflow import dataflow_of
from fusecost.graph.dtypes import canonical_dtype
from fusecost.graph.layouts import canonical_format
from fusecost.graph.types import Graph, Node, Tensor
from fusecost.readers.ge.dump import MAX_RANK
from fusecost.readers.timings.dropped import VIEWS_ALONE
from fusecost.support.errors import InputError, show

_NO_INFORMATION = ("N/A", "#N/A")


class Cells(NamedTuple):
    """A kernel's type and tensors, as an Ascend table writes them."""

    type: str
    input_shapes: str
    input_data_types: str
    input_formats: str
    output_shapes: str
    output_data_types: str
    output_formats: str

    def graph(self) -> Graph:
        """Raises InputError, with the reason to drop the row."""
        inputs, outputs = _tensors(*self[1:4]), _tensors(*self[4:])
        if not any(outputs):
            raise InputError("the shapes of its outputs were not recorded")
        sides = {"input": inputs, "output": outputs}
        names = [tuple(f"{side}{at}" if t else "" for at, t in enumerate(tensors)) for side, tensors in sides.items()]
        tensors = {name: tensor for name, tensor in zip(names[0] + names[1], inputs + outputs) if tensor}
        node = Node(self.type, self.type, names[0], names[1], dialect="ge")
        graph = build_graph(self.type, tensors, [node], list(filter(None, node.outputs)), compiled_for="ascend")
        if not dataflow_of(graph).nodes:
            raise InputError(VIEWS_ALONE)
        if not any(tensor and tensor.numel for tensor in outputs):
            raise InputError("it has no elements to work on")
        return graph

    def outputs(self) -> list[Tensor]:
        """Those that were recorded, and can be read."""
        try:
            return list(filter(None, _tensors(*self[4:])))
        except InputError:
            return []


def _tensors(shapes: str, dtypes: str, formats: str) -> list[Tensor | None]:
    if shapes.strip('" ').upper() in _NO_INFORMATION or not (shapes.strip('" ') or dtypes):
        return []
    columns = [[item.strip('"\t ') for item in cell.split(";")] for cell in (shapes, dtypes, formats)]
    if formats.upper() in ("", *_NO_INFORMATION):
        columns[2] = ["ND"] * len(columns[0])
    if len(set(map(len, columns))) > 1:
        raise InputError("its cells of shapes, dtypes and formats do not line up")
    return [_tensor(*items) for items in zip(*columns)]


def _tensor(shape: str, dtype: str, format_: str) -> Tensor | None:
    sizes = [size.strip() for size in shape.split(",")] if shape else []
    if len(sizes) > MAX_RANK or not all(size.isdecimal() and len(size) < 19 for size in sizes):
        raise InputError("a cell of shapes holds something other than sizes")
    if dtype.upper().endswith("UNDEFINED") or canonical_format(format_) == "NULL":
        return None
    if (known := canonical_dtype(dtype)) is None:
        raise InputError(f"it has the unknown dtype {show(dtype)}")
    return Tensor(tuple(map(int, sizes)), known, format=canonical_format(format_))
