"""An op that writes over its first input must wait for the nodes that read the old value."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace

from fusecost.graph.ops.dialect import is_free_view, meaning_of
from fusecost.graph.types import Node


def overwrites(node: Node) -> bool:
    return bool(node.inputs and meaning_of(node.op, node.dialect).implied["overwrites"])


def with_overwrites_ordered(sorted_nodes: Sequence[Node]) -> list[Node]:
    """Adds control edges. They all point forwards in the order, so they close no cycle."""
    read = {tensor for node in sorted_nodes for tensor in node.inputs}
    awaited = {name for node in sorted_nodes for name in node.after}

    def is_epilogue(node: Node) -> bool:
        """As the copies that hand a functional graph's results back to its inputs, wherever the file lists them."""
        is_copy = overwrites(node) and meaning_of(node.op, node.dialect).op.name == "copy"
        return is_copy and read.isdisjoint(node.outputs) and node.name not in awaited

    return after_readers(sorted(sorted_nodes, key=is_epilogue), overwrites)


def after_readers(nodes: Iterable[Node], is_overwriting: Callable[[Node], bool]) -> list[Node]:
    """Each node that overwrites its first input waits for those before it that read the old value."""
    memory: dict[str, str] = {}  # of each free view, the tensor that it shares
    readers: dict[str, list[str]] = {}  # since each was last overwritten
    ordered = []
    for node in nodes:
        sources = [memory.get(tensor, tensor) for tensor in node.inputs]
        if is_free_view(node) and sources:
            memory.update(dict.fromkeys(node.outputs, sources[0]))
            ordered.append(node)
            continue
        if sources and is_overwriting(node):
            node = replace(node, after=tuple(dict.fromkeys([*node.after, *readers.pop(sources[0], ())])))
        for tensor in filter(None, dict.fromkeys(sources)):
            readers.setdefault(tensor, []).append(node.name)
        ordered.append(node)
    return ordered
