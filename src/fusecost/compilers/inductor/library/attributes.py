"""How a graph of ours says that one call of ATen could replace some of its nodes."""

from collections.abc import Mapping, Sequence

from fusecost.graph.types import Graph, Node
from fusecost.support.json_text import parse_json

# Attributes of a node whose first result one call of ATen could compute.
CALL = "library_call"  # the op and its other arguments, as text
# For each operand, which input to take at each step back from the node. Names would differ between repeated layers.
PATHS = "library_operands"
UNLIKE_AT_INFINITY = frozenset(  # eager PyTorch and Inductor disagree where an input is not finite
    {"upsample_linear1d", "upsample_bilinear2d", "upsample_bicubic2d", "grid_sampler_2d", "native_layer_norm"}
)


def called_op(node: Node) -> str:
    """ATen's name for the op that could compute the node's result, or "" if there is none."""
    return str(parse_json(node.attrs[CALL])[0]).partition(".")[0] if CALL in node.attrs else ""


def operands_of(node: Node, writers: Mapping[str, Node]) -> list[str] | None:
    """None if the graph is a part that lacks some of the nodes on the way."""
    operands = []
    for first, *others in node.attrs[PATHS]:
        tensor = node.inputs[first]
        for position in others:
            if tensor not in writers:
                return None
            tensor = writers[tensor].inputs[position]
        operands.append(tensor)
    return operands


def paths_to(operands: Sequence[str], node: Node, writers: Mapping[str, Node]) -> dict[str, list[int]]:
    """To each tensor that the node is computed from, back to the operands."""
    paths: dict[str, list[int]] = {}
    pending = [(node, list[int]())]
    for reader, path in pending:  # grows as it goes
        for position, tensor in enumerate(reader.inputs):
            if tensor and tensor not in paths:
                paths[tensor] = [*path, position]
                if tensor in writers and tensor not in operands:
                    pending.append((writers[tensor], paths[tensor]))
    return paths


def writers_in(graph: Graph) -> dict[str, Node]:
    return {tensor: node for node in graph.nodes for tensor in node.outputs if tensor}
