"""Splits kernels that a compiler has already fused, by storing a value that they compute inside themselves.

pad --> exp --> add     A cut after `pad` gives it a kernel of its own, which both of these kernels then load.
   \\--> mul
"""

from collections.abc import Collection, Iterable, Sequence, Set

from fusecost.graph.changes.kernels import Kernels
from fusecost.graph.changes.kinds import Edit, StoringKind
from fusecost.graph.dataflow import Dataflow, Group, inlined_into
from fusecost.graph.ops.kinds import Form
from fusecost.graph.types import Mark

LEAST_ELEMENTS = 64  # of a stored value
# A new kernel takes about as long to compile as any other. It must save this share of the mean kernel's time.
SHARE_OF_MEAN_KERNEL = 0.1
_UPDATES = ("slice_scatter", "select_scatter", "scatter")


class Split(StoringKind):
    name = "cut"
    meaning = "it is computed once, in a kernel of its own, and its readers load it"
    gains_together = True  # a loop stays slow until the last of several obstacles is gone
    least_kernel_us = 5.0

    def offers(self, plan: Kernels, node: int, tensor: str) -> bool:
        return not plan.is_stored(tensor) and may_store(plan.flow, node)

    def edits(self, plan: Kernels, node: int) -> Iterable[Edit]:
        tensor = plan.result(node)
        return super().edits(plan, node) if tensor and plan.graph.tensors[tensor].numel >= LEAST_ELEMENTS else []

    def touched(self, plan: Kernels, edit: Edit) -> Set[int]:
        """Any other kernel goes on computing the value for itself. A split is undone everywhere or not at all."""
        if not edit.undoes:
            return set(filter(plan.is_plain, plan.holders[edit.node]))
        places = plan.holders[edit.node] | plan.loaders[plan.result(edit.node) or ""]
        return places if all(map(plan.is_plain, places)) else set()

    def applied(self, plan: Kernels, kernels: list[Group], edits: Sequence[Edit]) -> list[Group] | None:
        flow, places = plan.flow, set[int]().union(*[self.touched(plan, edit) for edit in edits])
        touched = {plan.at[place].nodes for place in places}
        plain = [kernel for kernel in kernels if kernel.nodes in touched]
        others = [kernel for kernel in kernels if kernel.nodes not in touched]
        if len(plain) < len(touched):  # an edit of another kind has regrouped them
            return None
        inside = set[int]().union(*[kernel.nodes for kernel in plain])
        roots = {kernel.nodes[-1] for kernel in plain} ^ {edit.node for edit in edits}
        boundary = roots.union(set[int]().union(*map(flow.feeders.__getitem__, inside)) - inside)
        marks = frozenset[tuple[str, Mark]]().union(*[kernel.marks for kernel in plain])
        marks ^= {(flow.nodes[edit.node].outputs[0], self.name) for edit in edits}
        by_node = {flow.writer[tensor]: frozenset([(tensor, mark)]) for tensor, mark in marks}
        after = {root: kernel_of(flow, root, boundary) for root in sorted(roots)}
        return others + [kernel._replace(marks=by_node.get(root, frozenset())) for root, kernel in after.items()]

    def toll_us(self, mean_kernel_us: float) -> float:
        return SHARE_OF_MEAN_KERNEL * mean_kernel_us


class UnmarkedSplit(Split):
    """For a compiler that is given the kernels themselves. Without marks, they can be regrouped again."""

    def edits(self, plan: Kernels, node: int) -> Iterable[Edit]:
        tensor = plan.result(node)
        is_large = tensor is not None and plan.graph.tensors[tensor].numel >= LEAST_ELEMENTS
        return [Edit(self, node)] if tensor and is_large and self.offers(plan, node, tensor) else []

    def applied(self, plan: Kernels, kernels: list[Group], edits: Sequence[Edit]) -> list[Group] | None:
        after = super().applied(plan, kernels, edits)
        return after and [kernel._replace(marks=frozenset()) for kernel in after]


def kernel_of(flow: Dataflow, root: int, stored: Collection[int]) -> Group:
    return Group(tuple(sorted(inlined_into(flow, [root], stored))), frozenset(flow.nodes[root].outputs))


def may_store(flow: Dataflow, number: int) -> bool:
    """An update, or what one goes into, might turn into an update in place once it is stored."""
    if flow.ops[number].name in _UPDATES or flow.ops[number].form is Form.FILL:
        return False
    for reader in flow.consumers[number]:
        is_base = flow.ops[reader].name in _UPDATES and flow.writer.get(flow.reads[reader][0]) == number
        if is_base or (flow.ops[reader].name == "copy" and _leads_to_update(flow, reader)):
            return False
    while flow.ops[number].name == "copy" and flow.producers[number]:
        number = flow.producers[number][0]
    return flow.ops[number].name not in _UPDATES


def _leads_to_update(flow: Dataflow, copy: int) -> bool:
    pending = [copy]
    for number in pending:  # grows as it goes
        pending += [reader for reader in flow.consumers[number] if flow.ops[reader].name == "copy"]
    return any(flow.ops[reader].name in _UPDATES for number in pending for reader in flow.consumers[number])
