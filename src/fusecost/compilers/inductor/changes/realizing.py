"""What a cut and a store share: Inductor computes the value once, where it would inline it into every reader."""

from collections.abc import Sequence, Set
from typing import Any

from fusecost.graph.changes.kernels import Kernels
from fusecost.graph.changes.kinds import Edit, StoringKind
from fusecost.graph.dataflow import Dataflow, Group, inlined_into
from fusecost.graph.ops.kinds import Form
from fusecost.graph.types import Tensor

SMALL_KERNEL_NODES = 128  # up to this, the model is asked about every value
MAX_CONTEXT_NODES = 64
# Marking what Inductor may turn into an update in place would hide that from it.
_UNMARKABLE = (Form.INSERT, Form.VIEW, Form.FILL)


class Realizing(StoringKind):
    is_hint = True

    def offers(self, plan: Kernels, node: int, tensor: str) -> bool:
        flow = plan.flow
        is_fixed = node in flow.library_calls or node in flow.unrepeatable or flow.ops[node].form in _UNMARKABLE
        return not is_fixed and plan.graph.tensors[tensor].numel > 0

    def might_matter(self, plan: Kernels, edit: Edit) -> bool:
        is_small = all([len(plan.at[place].nodes) <= SMALL_KERNEL_NODES for place in plan.holders[edit.node]])
        return is_small or super().might_matter(plan, edit)

    def applied(self, plan: Kernels, kernels: list[Group], edits: Sequence[Edit]) -> list[Group] | None:
        """A guess, which keeps Inductor's other decisions as they are."""
        for edit in edits:
            home, *others = [kernel for kernel in kernels if edit.node in kernel.nodes]
            rest, tensor = [kernel for kernel in kernels if edit.node not in kernel.nodes], plan.result(edit.node) or ""
            home = self.with_mark(plan, home, edit)
            if edit.undoes:
                kernels = _inlined(plan, home, rest, tensor)
            elif others:
                home = home._replace(writes=(home.writes or frozenset()) | {tensor})
                kernels = [home, *(_loading(plan.flow, other, {edit.node}) for other in others), *rest]
            else:
                kernels = [home, *rest]
        return kernels

    def context(self, plan: Kernels, places: Set[int]) -> Set[int]:
        """Inductor may lay a value out anew, to suit its writer and its readers together."""
        flow, found = plan.flow, set[int]()
        for kernel in map(plan.at.__getitem__, places):
            for name in flow.writer.keys() & {*flow.loads(kernel), *flow.stores(kernel)}:
                if name not in flow.results and _is_permuted(plan.graph.tensors[name]):
                    found |= plan.holders[flow.writer[name]] | plan.loaders[name]
        found = {place for place in found if flow.library_calls.isdisjoint(plan.at[place].nodes)}
        return found if sum(len(plan.at[place].nodes) for place in found) <= MAX_CONTEXT_NODES else set()

    def enforce(self, nodes: Sequence[Any]) -> None:
        """On those nodes of an FX graph that have the mark."""
        from fusecost.compilers.inductor.markers import put_markers  # it imports PyTorch

        put_markers(nodes, self.name)


def _loading(flow: Dataflow, kernel: Group, loaded: set[int]) -> Group:
    """The kernel once it no longer computes these nodes."""
    roots = {flow.writer[tensor] for tensor, _ in kernel.marks} or {kernel.nodes[-1]}
    return kernel._replace(nodes=tuple(sorted(inlined_into(flow, roots, _outside(flow, kernel) | loaded))))


def _inlined(plan: Kernels, home: Group, others: list[Group], tensor: str) -> list[Group]:
    """The kernels once those that load the tensor compute it for themselves."""
    flow, writes = plan.flow, home.writes or frozenset()
    is_called = any([not flow.library_calls.isdisjoint(plan.at[at].nodes) for at in plan.loaders[tensor]])
    if tensor not in writes or tensor in flow.results or is_called:
        return [home, *others]
    copied = inlined_into(flow, [flow.writer[tensor]], _outside(flow, home) | {flow.writer[t] for t in writes})
    after = [
        each._replace(nodes=tuple(sorted(copied.union(each.nodes)))) if tensor in flow.loads(each) else each
        for each in others
    ]
    return [_loading(flow, home._replace(writes=writes - {tensor}), set()), *after] if len(writes) > 1 else after


def _outside(flow: Dataflow, kernel: Group) -> set[int]:
    return {producer for node in kernel.nodes for producer in flow.producers[node]}.difference(kernel.nodes)


def _is_permuted(tensor: Tensor) -> bool:
    strides = [stride for size, stride in zip(tensor.shape, tensor.strides or ()) if size > 1]
    return strides != sorted(strides, reverse=True)
