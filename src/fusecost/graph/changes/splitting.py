"""Splits kernels that a compiler has already fused, by storing a value that they compute inside themselves.

pad --> exp --> add     A cut after `pad` gives it a kernel of its own, which both of these kernels then load.
   \\--> mul
"""

from collections.abc import Collection, Sequence, Set
from weakref import WeakKeyDictionary

from fusecost.graph.changes.kernels import Kernels, under
from fusecost.graph.changes.kinds import Edit, StoringKind
from fusecost.graph.dataflow import Dataflow, Group, inlined_into
from fusecost.graph.ops.kinds import Form
from fusecost.graph.types import Mark

MAX_KERNEL_NODES = 2000
LEAST_ELEMENTS = 64  # of a stored value
# A new kernel takes about as long to compile as any other. It must save this share of the mean kernel's time.
SHARE_OF_MEAN_KERNEL = 0.1
_UPDATES = ("slice_scatter", "select_scatter", "scatter")

_IS_PLAIN: WeakKeyDictionary[Kernels, dict[int, bool]] = WeakKeyDictionary()  # by place


class Split(StoringKind):
    name = "cut"
    gains_together = True  # a loop stays slow until the last of several obstacles is gone
    least_kernel_us = 5.0

    def offers(self, plan: Kernels, node: int, tensor: str) -> bool:
        return not plan.is_stored(tensor) and may_store(plan.flow, node)

    def touched(self, plan: Kernels, edit: Edit) -> Set[int]:
        """Any other kernel goes on computing the value for itself."""
        places = super().touched(plan, edit)
        plain = {place for place in places if is_plain(plan, place)}
        return set() if edit.undoes and plain != places else plain

    def applied(self, plan: Kernels, kernels: list[Group], edits: Sequence[Edit]) -> list[Group] | None:
        flow, plain = plan.flow, [plan.at[at] for at in set[int]().union(*[self.touched(plan, e) for e in edits])]
        others = [kernel for kernel in kernels if kernel not in plain]
        if len(others) + len(plain) != len(kernels):  # an edit of another kind has come first
            return None
        inside = set[int]().union(*[kernel.nodes for kernel in plain])
        roots = {kernel.nodes[-1] for kernel in plain} ^ {edit.node for edit in edits}
        boundary = roots.union(set[int]().union(*map(flow.feeders.__getitem__, inside)) - inside)
        marks = frozenset[tuple[str, Mark]]().union(*[kernel.marks for kernel in plain])
        marks ^= {(flow.nodes[edit.node].outputs[0], self.name) for edit in edits}
        return others + [under(flow, kernel_of(flow, root, boundary), marks) for root in sorted(roots)]

    def might_matter(self, plan: Kernels, edit: Edit) -> bool:
        is_large = plan.graph.tensors[plan.flow.nodes[edit.node].outputs[0]].numel >= LEAST_ELEMENTS
        return is_large and super().might_matter(plan, edit)

    def toll_us(self, mean_kernel_us: float) -> float:
        return SHARE_OF_MEAN_KERNEL * mean_kernel_us


def kernel_of(flow: Dataflow, root: int, stored: Collection[int]) -> Group:
    return Group(tuple(sorted(inlined_into(flow, [root], stored))), frozenset(flow.nodes[root].outputs))


def is_plain(plan: Kernels, place: int) -> bool:
    """Whether the kernel stores the one result of its last node, and inlines just what that needs."""
    known = _IS_PLAIN.setdefault(plan, {})
    if place not in known:
        known[place] = _is_plain(plan, plan.at[place].nodes)
    return known[place]


def _is_plain(plan: Kernels, nodes: Sequence[int]) -> bool:
    flow, inside = plan.flow, set(nodes)
    if len(nodes) > MAX_KERNEL_NODES or not flow.library_calls.isdisjoint(nodes):
        return False
    *inlined, root = results = [flow.nodes[number].outputs for number in nodes]
    if any([len(its) != 1 for its in results]) or any([plan.is_stored(tensor) for [tensor] in inlined]):
        return False
    is_unread = any([inside.isdisjoint(flow.readers.get(tensor, ())) for [tensor] in inlined])
    return plan.is_stored(root[0]) and not is_unread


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
