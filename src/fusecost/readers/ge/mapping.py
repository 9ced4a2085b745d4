"""Restates a compiled graph's originals as the ops of another graph: one built with fusion off, or the float model."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

from fusecost.graph.dataflow import dataflow_of
from fusecost.graph.trans_ops import is_trans_op
from fusecost.graph.types import Graph
from fusecost.readers.ge.relations import COMPILER_MADE, CompiledOp, FusionGroup, Origin, grouped, in_execution_order


def holders(groups: Iterable[FusionGroup]) -> dict[str, list[CompiledOp]]:
    """By the name of each original, the ops that stand for it, in the order in which they run."""
    found: dict[str, list[CompiledOp]] = {}
    for op in in_execution_order(groups):
        for original in filter(None, dict.fromkeys(op.originals)):
            found.setdefault(original, []).append(op)
    return found


def onto_unfused(fused: list[FusionGroup], unfused: list[FusionGroup]) -> tuple[list[FusionGroup], list[str]]:
    """Every op of the fused graph is kept. Also returns the originals that the unfused graph lacks."""
    held = holders(unfused)
    group_of = {op.name: group for group in unfused for op in group.ops}

    def moved(origin: Origin) -> Origin:
        if origin.name not in held:
            return origin
        holder = held[origin.name][-1]
        ports = (at for op in group_of[holder.name].ops for at, its in enumerate(op.outputs) if its[:2] == origin[:2])
        return origin._replace(name=holder.name, port=next(ports, origin.port))

    def translated(op: CompiledOp) -> CompiledOp:
        names = tuple(dict.fromkeys(held[name][-1].name for name in op.originals if name in held))
        return replace(op, originals=names or COMPILER_MADE, outputs=tuple(map(moved, op.outputs)))

    ops = [op for group in fused for op in group.ops]
    unknown = dict.fromkeys(name for op in ops for name in op.originals if name and name not in held)
    return grouped(map(translated, ops)), list(unknown)


def through_quantization(compiled: list[FusionGroup], rules: list[FusionGroup]) -> list[FusionGroup]:
    """`rules` is the quantiser's graph: its ops are the quantised model's, and their originals the float model's."""
    by_name = {op.name: (op, group) for group in rules for op in group.ops}

    def moved(origin: Origin) -> Sequence[Origin]:
        if origin.name not in by_name:
            return ()
        op, group = by_name[origin.name]
        if origin.port is None:
            found = [each for member in group.ops for each in member.outputs]
        else:
            found = [op.outputs[origin.port] if 0 <= origin.port < len(op.outputs) else Origin("", None)]
        kept = {"format": origin.format, "shape": origin.shape} if origin.format else {}
        return [each._replace(**kept, dtype=origin.dtype) for each in found]  # type: ignore[arg-type]

    def translated(op: CompiledOp) -> CompiledOp:
        members = [member for name in op.originals if name in by_name for member in by_name[name][1].ops]
        names = tuple(dict.fromkeys(name for member in members for name in member.originals))
        outputs = tuple(each for origin in op.outputs for each in moved(origin))
        return replace(op, originals=names or op.originals, outputs=outputs or op.outputs, l1_number="")

    return grouped(translated(op) for group in compiled for op in group.ops)


class NodeFinder:
    """Finds the nodes of a graph that stand for some of the framework's ops."""

    def __init__(self, graph: Graph, its_groups: Iterable[FusionGroup] = ()) -> None:
        self._flow, self._held = dataflow_of(graph), holders(its_groups)

    def of_op(self, op: CompiledOp, group: FusionGroup) -> tuple[int, ...]:
        """One of several kernels for an original is only its namesake, if the graph has those kernels too."""
        is_namesake = len(group.ops) > 1 and not op.l1_number and op.name in self._flow.number
        return (self._flow.number[op.name],) if is_namesake and len(op.originals) == 1 else self.numbers(op.originals)

    def numbers(self, originals: Sequence[str]) -> tuple[int, ...]:
        """Constants and ops that were folded away have no node. Trans ops between the others went with them."""
        names = [op.name for name in originals for op in self._held.get(name, ())]
        names += [name for name in originals if name not in self._held]
        found = {self._flow.number[name] for name in names if name in self._flow.number}
        for number in list(found) if len(found) > 1 else ():
            for tensor in self._flow.reads[number]:
                found.update(self._trans_ops_back_to(found, tensor))
        return tuple(sorted(found))

    def _trans_ops_back_to(self, members: set[int], tensor: str) -> list[int]:
        chain, flow = [], self._flow
        while (writer := flow.writer.get(tensor)) is not None and writer not in members:
            if not is_trans_op(flow.nodes[writer]) or not flow.reads[writer]:
                return []
            chain.append(writer)
            tensor = flow.reads[writer][0]
        return [] if writer is None else chain


def compilers_partition(fused: list[FusionGroup], graph: Graph, its_groups: list[FusionGroup]) -> list[list[str]]:
    """What the compiler fused, as groups of an unfused graph's nodes. Each op of an L1 group is a kernel."""
    finder, flow = NodeFinder(graph, its_groups), dataflow_of(graph)
    found = dict.fromkeys(finder.of_op(op, group) for group in fused for op in group.ops)
    return [flow.names(numbers) for numbers in found if numbers]
