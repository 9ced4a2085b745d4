"""An ONNX file as the runtime sees it, and which of its nodes each kernel of a run is."""

from collections import Counter
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from fusecost.graph.types import Graph, Shape
from fusecost.readers.loading import read_file
from fusecost.readers.onnx import parsing
from fusecost.readers.onnx.runtime.optimised import is_saved_by_runtime
from fusecost.readers.onnx.runtime.sessions import SessionRun
from fusecost.readers.source import Dims
from fusecost.support.errors import InputError


class FileNode(NamedTuple):
    name: str  # "" if it has none
    op: str
    inputs: tuple[str, ...]  # these two without absent tensors, as a profile lists them
    outputs: tuple[str, ...]


class OnnxFile:
    def __init__(self, path: Path) -> None:
        self.path = path
        self._source = read_file(path)
        try:
            model = parsing.from_binary(path.read_bytes())
        except InputError:
            raise InputError(f"{path} is not a binary ONNX model, as ONNX Runtime's profiles need") from None
        self.nodes = [
            FileNode(node.name, node.op_type, tuple(filter(None, node.input)), tuple(filter(None, node.output)))
            for node in model.graph.node
            if node.op_type != "Constant"  # which the runtime makes a weight
        ]
        self._is_saved_by_runtime = is_saved_by_runtime(model)
        self._weights = {tensor.name for tensor in model.graph.initializer}
        # By input, the symbol of each axis if it is open.
        self._symbols = {
            info.name: [size.dim_param for size in info.type.tensor_type.shape.dim]
            for info in model.graph.input
            if info.name not in self._weights
        }
        self._outputs = {info.name for info in model.graph.output}
        self._graphs: dict[frozenset[tuple[str, int]], Graph] = {}

    def has_interface_of(self, original: "OnnxFile") -> bool:
        """Up to IR version 3 weights are inputs too, and the runtime still lists those that it has folded away."""
        inputs = self._symbols.keys() - original._weights
        return inputs == original._symbols.keys() and self._outputs == original._outputs

    def graph(self, dims: Dims) -> Graph:
        """One object for each size, so that the timings of several profiles are of one graph."""
        key = frozenset(dims.items())
        if key not in self._graphs:
            try:
                self._graphs[key] = self._source.bind(dims)
            except InputError as error:
                raise InputError(f"{self.path}: {error}") from None
        return self._graphs[key]

    def dims(self, input_shapes: Mapping[str, Shape]) -> dict[str, int]:
        """What its symbols are for these inputs."""
        found = {}
        for name, shape in input_shapes.items():
            found[f"{name}:rank"] = len(shape)
            symbols = self._symbols.get(name) or [""] * len(shape)
            found |= {symbol or f"{name}:{axis}": size for axis, (symbol, size) in enumerate(zip(symbols, shape))}
        unranked = tuple(symbol.removesuffix("rank") for symbol in self._source.symbols if symbol.endswith(":rank"))
        return {key: size for key, size in found.items() if key in self._source.symbols or key.startswith(unranked)}

    def input_shapes(self, run: SessionRun, nodes: Mapping[str, FileNode]) -> dict[str, Shape]:
        """Of the model's inputs, as the kernels that read them recorded it."""
        shapes: dict[str, Shape] = {}
        for kernel in run:
            read = nodes[kernel.name].inputs if kernel.name in nodes else ()
            sure = read if len(read) == len(kernel.inputs) else read[:1]  # packed weights leave gaps after the first
            shapes |= {name: seen.shape for name, seen in zip(sure, kernel.inputs) if name in self._symbols}
        return shapes

    def is_all_of(self, run: SessionRun) -> bool:
        """Whether the run's kernels are its nodes, no more and no fewer."""
        return Counter(self._outline(run)) == Counter((node.name, node.op) for node in self.nodes)

    def nodes_of(self, run: SessionRun) -> dict[str, FileNode]:
        """By the name of each kernel that is surely one of them."""
        outline = self._outline(run)
        if self._is_saved_by_runtime and outline == [(node.name, node.op) for node in self.nodes]:
            return {kernel.name: node for kernel, node in zip(run, self.nodes)}  # it saves them in the order they run
        # A profile calls a node with no name OP_INDEX. Saving a model changes the indices, and loading one does not.
        by_name = {(node.name or f"{node.op}_{index}", node.op): node for index, node in enumerate(self.nodes)}
        found = {kernel.name: by_name[kernel.name, kernel.op] for kernel in run if (kernel.name, kernel.op) in by_name}
        if self._is_saved_by_runtime and len(found) < len(run):
            return {name: node for name, node in found.items() if node.name}
        return found

    def _outline(self, run: SessionRun) -> list[tuple[str, str]]:
        """The name and op that each kernel would have in the file."""
        names = {node.name for node in self.nodes}
        outline = []
        for kernel in run:
            is_unnamed = kernel.name not in names and kernel.name.removeprefix(f"{kernel.op}_").isdigit()
            outline.append(("" if is_unnamed else kernel.name, kernel.op))
        return outline
