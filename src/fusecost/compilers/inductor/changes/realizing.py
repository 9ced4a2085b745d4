"""What a cut and a store share: Inductor computes the value once, where it would inline it into every reader."""

from collections.abc import Sequence, Set
from typing import Any

from fusecost.compilers.inductor.changes.library import is_replaced, with_whole_calls
from fusecost.graph.changes.kernels import Kernels
from fusecost.graph.changes.kinds import Edit, StoringKind
from fusecost.graph.dataflow import Dataflow, Group, inlined_into
from fusecost.graph.ops.kinds import Form
from fusecost.graph.types import Tensor

SMALL_KERNEL_NODES = 128  # up to this, the model is asked about every value
MAX_CONTEXT_NODES = 64
MOST_INLINED_PIECES = 8
# Marking what Inductor may turn into an update in place would hide that from it.
_UNMARKABLE = (Form.INSERT, Form.VIEW, Form.FILL)


class Realizing(StoringKind):
    is_hint = True

    def offers(self, plan: Kernels, node: int, tensor: str) -> bool:
        flow = plan.flow
        is_fixed = node in flow.library_calls or node in flow.unrepeatable or flow.ops[node].form in _UNMARKABLE
        is_read = tensor in flow.readers and plan.graph.tensors[tensor].numel > 0
        return is_read and not is_fixed and not is_replaced(plan, node)

    def might_matter(self, plan: Kernels, edit: Edit) -> bool:
        """Where Inductor would inline a value again is not guessed, so only a timing can undo a mark."""
        if edit.undoes or _is_only_a_piece(plan.flow, edit.node):
            return False
        is_small = all([len(plan.at[place].nodes) <= SMALL_KERNEL_NODES for place in plan.holders[edit.node]])
        return is_small or super().might_matter(plan, edit)

    def applied(self, plan: Kernels, kernels: list[Group], edits: Sequence[Edit]) -> list[Group] | None:
        """A guess, which keeps Inductor's other decisions as they are. The first kernel to need the value stores it."""
        kernels = list(kernels)
        for edit in edits:
            home, *others = [at for at, kernel in enumerate(kernels) if edit.node in kernel.nodes]
            kernels[home] = self.with_mark(plan, kernels[home], edit)
            if others:
                writes = (kernels[home].writes or frozenset()) | {plan.result(edit.node) or ""}
                kernels[home] = kernels[home]._replace(writes=writes)
            for at in others:
                kernels[at] = _loading(plan.flow, kernels[at], edit.node)
        return kernels

    def context(self, plan: Kernels, places: Set[int]) -> Set[int]:
        """Inductor may lay a value out anew, to suit its writer and its readers together."""
        flow, found = plan.flow, set[int]()
        for kernel in map(plan.at.__getitem__, places):
            for name in flow.writer.keys() & {*flow.loads(kernel), *flow.stores(kernel)}:
                if name not in flow.results and _is_permuted(plan.graph.tensors[name]):
                    found |= plan.holders[flow.writer[name]] | plan.loaders[name]
        found = {place for place in found if flow.library_calls.isdisjoint(plan.at[place].nodes)}
        is_small = sum(len(plan.at[place].nodes) for place in found) <= MAX_CONTEXT_NODES
        return with_whole_calls(plan, places | found if is_small else places)

    def enforce(self, nodes: Sequence[Any]) -> None:
        """On those nodes of an FX graph that have the mark."""
        from fusecost.compilers.inductor.markers import put_markers  # it imports PyTorch

        put_markers(nodes, self.name)


def _loading(flow: Dataflow, kernel: Group, node: int) -> Group:
    """The kernel once it loads this node's result instead of computing it."""
    outside = {producer for each in kernel.nodes for producer in flow.producers[each]}.difference(kernel.nodes)
    roots = {flow.writer[tensor] for tensor, _ in kernel.marks} or {kernel.nodes[-1]}
    return kernel._replace(nodes=tuple(sorted(inlined_into(flow, roots, outside | {node}))))


def _is_only_a_piece(flow: Dataflow, node: int) -> bool:
    """Of long concatenations. Inductor stores such a value anyway."""
    readers = flow.consumers[node]
    return all(
        [flow.ops[at].form is Form.CONCAT and len(flow.nodes[at].inputs) > MOST_INLINED_PIECES for at in readers]
    )


def _is_permuted(tensor: Tensor) -> bool:
    strides = [stride for size, stride in zip(tensor.shape, tensor.strides or ()) if size > 1]
    return strides != sorted(strides, reverse=True)
