"""A fusion that XLA hands to its library becomes a loop, which can then be split like any other."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from fusecost.compilers.xla import lowering
from fusecost.compilers.xla.library_fusions import LOOP, fits_a_loop, is_whole, is_widened, may_flip_an_infinity
from fusecost.graph.changes.kernels import Kernels
from fusecost.graph.changes.kinds import Edit, MarkKind
from fusecost.graph.changes.splitting import SHARE_OF_MEAN_KERNEL, Split, kernel_of
from fusecost.graph.dataflow import dataflow_of
from fusecost.graph.types import BY_LIBRARY, Graph, Marks
from fusecost.readers.hlo.dialect import PREFIX


class LibraryToLoop(MarkKind):
    name = LOOP
    action = "Make a loop of {}"
    meaning = "XLA generates a loop for this fusion, where it would hand it to its library"
    gains_together = True  # with splits: a loop computes an inner reduction again wherever that is read
    least_kernel_us = Split.least_kernel_us

    def offers(self, plan: Kernels, node: int, tensor: str) -> bool:
        return _can_be_loop(plan.graph, tensor)

    def edits(self, plan: Kernels, node: int) -> Iterable[Edit]:
        """The library takes a fusion only whole."""
        if BY_LIBRARY not in plan.flow.nodes[node].attrs:
            return []
        is_split = not all([is_whole(plan, plan.at[place]) for place in plan.holders[node]])
        return [] if is_split else super().edits(plan, node)

    def toll_us(self, mean_kernel_us: float) -> float:
        return SHARE_OF_MEAN_KERNEL * mean_kernel_us

    def enforce(self, module: Any, graph: Graph, scopes: Mapping[str, Any], marks: Marks) -> None:
        """On a module's proto, which the graph was read from."""
        from fusecost.compilers.xla.looping import make_loops  # it imports protobuf

        flow, parts = dataflow_of(graph), {}
        boundary = {flow.writer[tensor] for tensor in (*marks, *flow.results)}
        for tensor in [tensor for tensor, mark in marks.items() if mark == self.name]:
            if not _can_be_loop(graph, tensor):
                raise ValueError(f"the plan makes a loop of {tensor}, which could change its result")
            parts[tensor] = lowering.parts(graph, kernel_of(flow, flow.writer[tensor], boundary))[tensor]
        wide = {node.outputs[0] for node in flow.nodes if is_widened(graph, node)}
        make_loops(module, scopes, parts, wide)


def _can_be_loop(graph: Graph, tensor: str) -> bool:
    flow = dataflow_of(graph)
    root = flow.nodes[flow.writer[tensor]]
    if BY_LIBRARY not in root.attrs:
        return False
    if root.bodies:  # as a file has it
        inside = root.bodies[0].graph
        return _are_alike(inside, range(len(dataflow_of(inside).nodes)), graph.compiler_version)
    return _are_alike(graph, flow.named(graph.fused.get(root.name, ())), graph.compiler_version)


def _are_alike(graph: Graph, members: Sequence[int], release: str) -> bool:
    flow = dataflow_of(graph)
    if not all([fits_a_loop(graph, flow.nodes[number], release) for number in members]):
        return False
    steps = [(flow.nodes[at].op.removeprefix(PREFIX), flow.reads[at], flow.nodes[at].outputs[0]) for at in members]
    return not may_flip_an_infinity([step for step in steps if step[1]])
