"""Writes a graph of HLO's ops as HLO text, with a loop fusion for each of its outputs."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from math import prod
from typing import NamedTuple

from fusecost.compilers.xla.library_fusions import LIBRARY_CONFIG, LOOP, is_widened
from fusecost.graph.dataflow import dataflow_of
from fusecost.graph.layouts import memory_order
from fusecost.graph.ops.kinds import Form
from fusecost.graph.types import BY_LIBRARY, IN_LIBRARY, IN_WHOLE, Graph, Node, Tensor
from fusecost.readers.hlo.attributes import attributes_text
from fusecost.readers.hlo.dialect import FOLDS, IN_PLACE, PREFIX
from fusecost.readers.hlo.shapes import shape_text
from fusecost.support.errors import InputError, show
from fusecost.support.json_text import json_bytes

_OUR_ATTRIBUTES = (IN_PLACE, "exponent", BY_LIBRARY, IN_LIBRARY, IN_WHOLE)
_LITERAL = re.compile(r"[\w.+\-(), ]+")
# A fold of values with their positions keeps the greater value, as argmax does.
_WITH_POSITIONS = """  a = {0} parameter(0)
  i = {1} parameter(1)
  b = {0} parameter(2)
  j = {1} parameter(3)
  keeps = pred[] compare(a, b), direction=GE
  value = {0} select(keeps, a, b)
  position = {1} select(keeps, i, j)
  ROOT both = ({0}, {1}) tuple(value, position)"""


class Input(NamedTuple):
    tensor: Tensor  # flat, whatever shape the kernel reads it in
    is_overwritten: bool


class Written(NamedTuple):
    computations: list[str]  # as lines of text
    lines: list[str]  # that call them
    kernels: list[str]  # the names of the instructions that do


def split_config(parts: int, sizes: Sequence[int]) -> str:
    """The backend config of a loop fusion that is shared out in at most so many parts. It is empty for one part.

    `sizes` are its result's, outermost in memory first. One of XLA's emitters takes only the product of the counts.
    The other cuts each dimension by its own count, and aborts if that is more than the dimension's size.
    """
    ways = [[1] * uncut + _counts(parts, sizes[uncut:]) for uncut in range(len(sizes))]
    counts = max(ways, key=prod, default=[])
    if prod(counts) <= 1:
        return ""
    return json_bytes({"outer_dimension_partitions": list(map(str, counts))}).decode()


def _counts(parts: int, sizes: Sequence[int]) -> list[int]:
    counts = []
    for size in sizes:
        if parts > 1:
            counts.append(max(min(size, parts), 1))
            parts //= counts[-1]
    return counts


class KernelWriter:
    """Its names all start with `prefix`. `parts` says by output how far each kernel is shared out."""

    def __init__(self, graph: Graph, parts: Mapping[str, int], prefix: str) -> None:
        flow = dataflow_of(graph)
        for node, op in zip(flow.nodes, flow.ops):
            if not node.op.startswith(PREFIX) or op.form is Form.LIBRARY or node.bodies:
                raise InputError(f"only the ops of XLA's loop fusions can be timed, not {show(node.op)}")
        self._graph, self._parts, self._prefix = graph, parts, prefix
        self._writer = {name: node for node in graph.nodes for name in node.outputs}
        self._names = {name: f"{prefix}v{number}" for number, name in enumerate(graph.tensors)}
        self._roots = {node.name: node for node in graph.nodes if not set(node.outputs).isdisjoint(graph.outputs)}
        self._outputs = [name for root in self._roots.values() for name in root.outputs]
        overwritten = {self._base(root) for root in self._roots.values() if root.attrs.get(IN_PLACE)}
        read = dict.fromkeys(name for node in graph.nodes for name in node.inputs)
        self._inputs = [name for name in read if name not in self._writer and not self._literal(name)]
        self._computations: list[str] = []
        self.inputs = [Input(_flat(graph.tensors[name]), name in overwritten) for name in self._inputs]

    def write(self, arrays: Sequence[str]) -> Written:
        """Given the instructions that hold its inputs."""
        self._computations = []
        lines = [
            f"  {self._names[name]} = {self._shape([name])} bitcast({array})"
            for name, array in zip(self._inputs, arrays)
        ]
        for root in self._roots.values():
            lines += self._kernel(root)
        return Written(self._computations, lines, list(map(self._name_of, self._roots.values())))

    def _base(self, update: Node) -> str:
        name = update.inputs[0]
        while name in self._writer:
            name = self._writer[name].inputs[0]
            if name in self._outputs:
                raise InputError("an update in place of another kernel's result cannot be timed")
        return name

    def _literal(self, name: str) -> str:
        value = self._graph.tensors[name].value
        return value if _LITERAL.fullmatch(value) else ""

    def _kernel(self, root: Node) -> list[str]:
        """Adds its computation, and returns the lines that call it."""
        needed, nodes = dict.fromkeys(root.inputs), [root]
        for node in reversed(self._graph.nodes):
            if not needed.keys().isdisjoint(node.outputs) and node.name not in self._roots:
                nodes.append(node)
                needed.update(dict.fromkeys(node.inputs))
        made = {name for node in nodes for name in node.outputs}
        operands = [name for name in needed if name not in made and not self._literal(name)]
        lines = [f"  {self._names[name]} = {self._shape([name])} parameter({at})" for at, name in enumerate(operands)]
        for name in filter(self._literal, needed):
            lines.append(f"  {self._names[name]} = {self._shape([name])} constant({self._literal(name)})")
        is_library = BY_LIBRARY in root.attrs and self._graph.marks.get(root.outputs[0]) != LOOP
        for node in reversed(nodes):
            is_wide = is_widened(self._graph, node) and not is_library
            before, call = self._wide_sum(node) if is_wide else ([], self._call(node))
            lines += before + self._instruction(node, call, is_root=node is root)
        called = f"{self._names[root.outputs[0]]}_kernel"
        self._computations += [f"{called} {{", *lines, "}"]
        result = self._graph.tensors[root.outputs[0]]
        sizes = [result.shape[axis] for axis in memory_order(result)]
        kind = "kCustom" if is_library else "kLoop"
        config = LIBRARY_CONFIG if is_library else split_config(self._parts.get(root.outputs[0], 1), sizes)
        stated = f", backend_config={config}" if config else ""
        return self._instruction(root, f"fusion({self._listed(operands)}), kind={kind}, calls={called}{stated}")

    def _wide_sum(self, node: Node) -> tuple[list[str], str]:
        """As `looping` makes it: the lines that take the sum in float64, and the call that rounds it."""
        name, tensors = self._names[node.outputs[0]], self._graph.tensors
        terms, start, total = (shape_text(replace(tensors[n], dtype="float64")) for n in (*node.inputs, *node.outputs))
        attrs = {"dimensions": node.attrs["dimensions"], "to_apply": self._fold(["float64"], "add")}
        return [
            f"  {name}_terms = {terms} convert({self._names[node.inputs[0]]})",
            f"  {name}_start = {start} convert({self._names[node.inputs[1]]})",
            f"  {name}_total = {total} reduce({name}_terms, {name}_start){attributes_text(attrs)}",
        ], f"convert({name}_total)"

    def _instruction(self, node: Node, call: str, is_root: bool = False) -> list[str]:
        start = "  ROOT" if is_root else " "
        if len(node.outputs) == 1:
            return [f"{start} {self._names[node.outputs[0]]} = {self._shape(node.outputs)} {call}"]
        whole = self._name_of(node)
        members = [
            f"  {self._names[name]} = {self._shape([name])} get-tuple-element({whole}), index={place}"
            for place, name in enumerate(node.outputs)
        ]
        return [f"{start} {whole} = {self._shape(node.outputs)} {call}", *([] if is_root else members)]

    def _name_of(self, node: Node) -> str:
        return self._names[node.outputs[0]] + ("_all" if len(node.outputs) > 1 else "")

    def _call(self, node: Node) -> str:
        opcode, _, folding = node.op.removeprefix(PREFIX).partition(".")
        attrs = {name: value for name, value in node.attrs.items() if name not in _OUR_ATTRIBUTES}
        if opcode in FOLDS:
            attrs["to_apply"] = self._fold([self._graph.tensors[name].dtype for name in node.outputs], folding or "add")
        is_only_written_out = opcode == "copy" and self._shape(node.inputs) == self._shape(node.outputs)
        if is_only_written_out and node.inputs[0] in self._writer:
            opcode = "bitcast"
        return f"{opcode}({self._listed(node.inputs)}){attributes_text(attrs)}"

    def _fold(self, dtypes: Sequence[str], opcode: str) -> str:
        scalars = [shape_text(Tensor((), dtype)) for dtype in dtypes]
        if len(scalars) > 2:
            raise InputError("a fold of over two tensors cannot be timed")
        plain = f"  a = {{0}} parameter(0)\n  b = {{0}} parameter(1)\n  ROOT c = {{0}} {opcode}(a, b)"
        name = f"{self._prefix}fold{len(self._computations)}"
        self._computations += [f"{name} {{", (plain if len(scalars) == 1 else _WITH_POSITIONS).format(*scalars), "}"]
        return name

    def _shape(self, names: Sequence[str]) -> str:
        shapes = [shape_text(self._graph.tensors[name]) for name in names]
        return shapes[0] if len(shapes) == 1 else f"({', '.join(shapes)})"

    def _listed(self, names: Sequence[str]) -> str:
        return ", ".join(map(self._names.__getitem__, names))


def _flat(tensor: Tensor) -> Tensor:
    return Tensor((tensor.numel,), tensor.dtype)
