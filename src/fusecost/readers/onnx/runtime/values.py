"""Which tensors of a graph hold one value. The runtime computes it once, and removes nodes that do nothing."""

from collections import defaultdict

from fusecost.graph.types import Graph, Node

_COPIES = ("Identity", "Dropout")
_COPIES_IF_ALIKE = ("Cast", "CastLike", "Expand", "Reshape", "Flatten", "Concat", "Pad", "Tile")


def data_inputs(graph: Graph, node: Node) -> list[str]:
    return [name for name in node.inputs if name and not graph.tensors[name].constant]


class Values:
    def __init__(self, graph: Graph) -> None:
        self._copied: dict[str, str] = {}  # by the output of a node that does nothing, the tensor behind it
        self._first: dict[str, str] = {}  # by tensor, the first that has its value
        self._readers: dict[str, list[Node]] = defaultdict(list)
        computed: dict[str, Node] = {}
        for node in graph.nodes:
            if _does_nothing(graph, node):
                self._copied[node.outputs[0]] = self.behind(node.inputs[0])
                continue
            inputs = [self.first(name) for name in node.inputs]
            earlier = computed.setdefault(repr((node.op, sorted(node.attrs.items()), inputs, len(node.outputs))), node)
            if earlier is not node and not node.bodies:
                self._first |= {ours: theirs for ours, theirs in zip(node.outputs, earlier.outputs) if ours and theirs}
                continue
            for name in dict.fromkeys(inputs):
                self._readers[name].append(node)

    def behind(self, tensor: str) -> str:
        """The tensor itself, unless it is a plain copy."""
        return self._copied.get(tensor, tensor)

    def first(self, tensor: str) -> str:
        """Equal for tensors of one value."""
        return self._first.get(self.behind(tensor), self.behind(tensor))

    def readers(self, tensor: str) -> list[Node]:
        """Those that do work on its value, without their repeats."""
        return self._readers.get(self.first(tensor), [])


def _does_nothing(graph: Graph, node: Node) -> bool:
    if node.op not in (*_COPIES, *_COPIES_IF_ALIKE) or data_inputs(graph, node) != list(node.inputs[:1]):
        return False
    source, result = graph.tensors[node.inputs[0]], graph.tensors.get(node.outputs[0])
    return result is not None and (source.shape, source.dtype) == (result.shape, result.dtype)
