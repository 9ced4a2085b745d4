"""A value is computed once, but may share a loop with its readers."""

from fusecost.compilers.inductor.changes.realizing import Realizing
from fusecost.graph.changes.kernels import Kernels


class Store(Realizing):
    name = "store"
    action = "Compute {} once"
    meaning = "it is computed once, and may still share a loop with its readers"

    def offers(self, plan: Kernels, node: int, tensor: str) -> bool:
        """It differs from a cut only if there are several readers that the value could share a loop with."""
        is_open = tensor in plan.marks or not plan.is_stored(tensor)
        return is_open and len(plan.flow.consumers[node]) > 1 and super().offers(plan, node, tensor)
