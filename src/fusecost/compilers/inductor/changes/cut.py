"""A value is written to memory, and is never in one loop with its readers."""

from collections.abc import Iterable, Sequence
from typing import Any

from fusecost.compilers.inductor.changes.realizing import Realizing
from fusecost.graph.changes.kernels import Kernels
from fusecost.graph.changes.kinds import Edit


class Cut(Realizing):
    name = "cut"
    meaning = "it is written to memory, and is never in one loop with its readers"

    def edits(self, plan: Kernels, node: int) -> Iterable[Edit]:
        """It would change nothing where no reader shares a kernel with the value."""
        is_read_inside = any([plan.holders[node] & plan.holders[reader] for reader in plan.flow.consumers[node]])
        return [edit for edit in super().edits(plan, node) if edit.undoes or is_read_inside]

    def enforce(self, nodes: Sequence[Any]) -> None:
        """On an update of a slice, it has the update made in place."""
        from fusecost.compilers.inductor import in_place  # it imports PyTorch

        updates = list(filter(in_place.is_possible, nodes))
        super().enforce(nodes)
        in_place.rewrite(updates)
