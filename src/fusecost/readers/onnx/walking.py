"""Goes through an ONNX graph in order, and keeps the nodes that do work."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import onnx

from fusecost.graph.build import build_graph, sort_nodes
from fusecost.graph.types import ASSUMED_SHAPES, Graph, Node, Tensor
from fusecost.readers.onnx import sequences
from fusecost.readers.onnx.folding import fold
from fusecost.readers.onnx.functions import MAX_DEPTH, Functions, inlined_branch, instance, key_of
from fusecost.readers.onnx.nodes import (
    branches,
    captured_tensors,
    defined_names,
    error_at,
    node_name,
    op_name,
    padded_channels,
    plain_attributes,
    with_attributes,
    with_nested,
)
from fusecost.readers.onnx.originals import original_of
from fusecost.readers.onnx.scope import NOT_A_NUMBER, Scope, opsets_of
from fusecost.support.errors import GraphError, show

BodyReading = Callable[["Walker", onnx.NodeProto, Node], Node]  # of a node that runs a body, which it walks in turn


@dataclass
class Walk:
    """What the walkers of one model share."""

    functions: Functions
    find_reading: Callable[[Scope, onnx.NodeProto, Node], BodyReading | None]
    calls: int = 0  # of local functions
    followed_nodes: int = 0  # in loops that were followed trip by trip


class Visit(NamedTuple):
    """A node of the file, under the name that our graph has for it."""

    name: str
    proto: onnx.NodeProto
    stand_in: onnx.GraphProto | None = None  # the function's nodes or the branch that took its place,
    inner: Sequence["Visit"] = ()  # and the visits of those


class Walker:
    def __init__(self, scope: Scope, shared: Walk, depth: int = 0) -> None:
        self.scope, self.shared, self._depth = scope, shared, depth
        self.names: dict[str, None] = {}  # of every node that it has met, in order
        self._nodes: list[Node] = []
        self._inlined: dict[str, list[str]] = {}
        self._parameters: dict[str, tuple[str, ...]] = {}
        self._protos: dict[str, onnx.NodeProto] = {}  # of the nodes that do work
        self._opsets = dict(scope.opsets)  # with those of the functions that were inlined
        self._tensor_names: set[str] = set()

    def nested(self, captured: Iterable[str]) -> "Walker":
        """For a body, which sees these of our tensors."""
        scope = Scope(self.scope.opsets, self.scope.dims)
        for name in captured:
            scope.adopt(name, self.scope, name)
        return Walker(scope, self.shared, self._depth)

    def walk(self, graph: onnx.GraphProto) -> list[Visit]:
        if self._depth > MAX_DEPTH:
            raise GraphError(f"functions and bodies are nested deeper than {MAX_DEPTH} levels")
        self._depth += 1
        self.scope.enter(graph)
        self._tensor_names |= defined_names(graph)
        outlines = [self._outline(proto) for proto in graph.node]
        protos = {outline.name: proto for outline, proto in zip(outlines, graph.node)}
        channels = padded_channels(graph)
        visits = []
        for outline in sort_nodes(outlines, self.scope.names, [info.name for info in graph.output]):
            proto = protos[outline.name]
            if outline.op.endswith(".ReorderInput") and outline.outputs and outline.outputs[0] in channels:
                outline = replace(outline, attrs={"channels": channels[outline.outputs[0]]})
            attrs = {**plain_attributes(proto, outline.name), **outline.attrs}
            visits.append(self._visit(proto, replace(outline, attrs=attrs)))
        self._depth -= 1
        return visits

    def graph(self, name: str, outputs: Sequence[str], inputs: Sequence[str] = (), is_whole: bool = False) -> Graph:
        """What was computed only for its shape is no longer needed."""
        needed, kept = set(outputs), []
        for node in reversed(self._nodes):
            if not needed.isdisjoint(node.outputs):
                needed.update(filter(None, node.inputs))
                kept.append(node)
        needed.update(*(node.outputs for node in kept))
        needed.update(each for each in inputs if self.scope.tensors[each].dtype != NOT_A_NUMBER)
        tensors = {each: self._numeric(each) for each in self.scope.tensors if each in needed}
        nodes = sort_nodes(kept[::-1], tensors, outputs)
        if not is_whole:
            return build_graph(name, tensors, nodes, outputs)
        working = {node.name for node in kept}
        folded = [each for each in self.names if each not in working]
        inlined = {call: tuple(filter(working.__contains__, names)) for call, names in self._inlined.items()}
        graph = build_graph(name, tensors, nodes, outputs, self.scope.warnings, folded=folded, inlined=inlined)
        parameters = {each: names for each, names in self._parameters.items() if each in working}
        original = original_of([(node, self._protos[node.name]) for node in nodes], self.scope, self._opsets)
        return replace(graph, parameters=parameters, original=original)

    def _numeric(self, name: str) -> Tensor:
        if (tensor := self.scope.tensors[name]).dtype == NOT_A_NUMBER:
            number = self.scope.element_types[name]
            kind = "holds strings" if number == onnx.TensorProto.STRING else f"has ONNX element type {number}"
            raise GraphError(f"tensor {show(name)} {kind}, and only work on numbers can be costed")
        return tensor

    def _outline(self, proto: onnx.NodeProto) -> Node:
        """ONNX lets nodes go without a name or share one."""
        name = node_name(proto)
        while name in self.names:
            name += f":{len(self.names)}"
        self.names[name] = None
        return Node(name, op_name(proto), (*proto.input, *dict.fromkeys(captured_tensors(proto))), tuple(proto.output))

    def _visit(self, proto: onnx.NodeProto, outline: Node) -> Visit:
        if key_of(proto) in self.shared.functions:
            return self._inline_call(proto, outline)
        if outline.op == "If" and proto.input and self.scope.integer(proto.input[0]) is not None:
            return self._inline_branch(proto, outline)
        node = self._work_of(proto, outline)
        if extra := [name for name in outline.outputs if name and name not in self.scope.names]:
            raise error_at(outline, f"its op gives nothing for the output {show(extra[0])}")
        if node is not None:
            if not self.scope.guessed.isdisjoint(node.outputs):
                node = replace(node, attrs={**node.attrs, ASSUMED_SHAPES: True})
            self._nodes.append(node)
            self._protos[node.name] = proto
        return Visit(outline.name, proto)

    def _work_of(self, proto: onnx.NodeProto, outline: Node) -> Node | None:
        """None for a node that is folded away."""
        if read := sequences.reading_of(self.scope, outline):
            return read(self.scope, outline)
        if enclose := self.shared.find_reading(self.scope, proto, outline):
            node = enclose(self, proto, outline)
            is_constant = all(self.scope.tensors[name].constant for name in node.outputs if name)
            return None if is_constant else node
        node = with_attributes(outline, proto, self.scope)
        if parameters := [name for name in proto.input if name in self.scope.values and name not in node.inputs]:
            self._parameters[node.name] = tuple(parameters)
        return None if fold(self.scope, proto, node) else node

    def _inline_call(self, proto: onnx.NodeProto, outline: Node) -> Visit:
        function, first, opsets = self.shared.functions[key_of(proto)], len(self._nodes), self.scope.opsets
        self.shared.calls += 1
        suffix = f"__{self.shared.calls}"
        while any(name + suffix in self._tensor_names for inner in function.node for name in inner.output):
            suffix += "_"
        self.scope.opsets = opsets | opsets_of(function.opset_import)
        self._opsets = self.scope.opsets | self._opsets
        stand_in = instance(function, proto, suffix)
        inner = self.walk(stand_in)
        self.scope.opsets = opsets
        self._inlined[outline.name] = [node.name for node in self._nodes[first:]]
        return Visit(outline.name, proto, stand_in, inner)

    def _inline_branch(self, proto: onnx.NodeProto, outline: Node) -> Visit:
        both = branches(proto, outline)
        taken, other = both if self.scope.integer(proto.input[0]) else both[::-1]
        stand_in = inlined_branch(taken, proto, self._tensor_names)
        inner = self.walk(stand_in)
        self.names.update(dict.fromkeys(dropped.name for dropped in with_nested(other.node) if dropped.name))
        self.scope.pass_on_guess(proto.input[:1], self.scope.flat(proto.output))
        return Visit(outline.name, proto, stand_in, inner)
