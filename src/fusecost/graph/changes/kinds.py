"""What a kind of change is. A compiler lists its own as `change_kinds`."""

from collections.abc import Iterable, Sequence, Set
from typing import NamedTuple

from fusecost.graph.changes.kernels import Kernels
from fusecost.graph.dataflow import Dataflow, Group
from fusecost.graph.ops.kinds import Category, Form
from fusecost.graph.types import MARKS

UNDOING = "inline"  # the name of an edit that takes a mark away


class Edit(NamedTuple):
    """One use of a kind of change."""

    kind: "ChangeKind"
    node: int
    joins: int | None = None  # a node of the kernel that it goes to, for kinds that join kernels
    undoes: bool = False

    @property
    def name(self) -> str:
        return UNDOING if self.undoes else self.kind.name


class ChangeKind:
    name: str
    is_hint = False  # the compiler takes it before it fuses, so it cannot apply to a graph that is already fused
    # Whether one edit seldom gains alone. The search then also makes all that might matter, and undoes them one by one.
    gains_together = False
    is_priced = True  # whether the model sees what it does. If not, tuning hopes for a gain until timings say otherwise
    may_close_cycle = False  # then the plan checks each change as it is made
    least_kernel_us = 0.0  # for one run; the model is not asked about a faster kernel

    def edits(self, plan: Kernels, node: int) -> Iterable[Edit]:
        """Those that the compiler could enforce, for all inputs. Profit plays no part."""
        raise NotImplementedError

    def op_name(self, flow: Dataflow, node: int) -> str:
        """Of the op that an edit of this node is about."""
        return flow.ops[node].name

    def tensor_of(self, plan: Kernels, node: int) -> str | None:
        """The result that an edit of this node is made on."""
        return plan.result(node)

    def touched(self, plan: Kernels, edit: Edit) -> Set[int]:
        """The places of the kernels that it changes."""
        raise NotImplementedError

    def applied(self, plan: Kernels, kernels: list[Group], edits: Sequence[Edit]) -> list[Group] | None:
        """What these kernels become. They include all that the edits touch. None if the edits do not go together."""
        raise NotImplementedError

    def might_matter(self, plan: Kernels, edit: Edit) -> bool:
        """False spares the model an edit in which it could see no gain. Measuring still tries it."""
        return True

    def toll_us(self, mean_kernel_us: float) -> float:
        """The least that an edit must save."""
        return 1.0

    def context(self, plan: Kernels, places: Set[int]) -> Set[int]:
        """Other kernels that must be built with these, for a timing to tell what the change does."""
        return set()


class MarkKind(ChangeKind):
    """A kind that leaves its name on a tensor, as a mark for the compiler to follow. A mark can be undone."""

    action = "Mark {}"  # as a page names an edit, with a place for the node's name
    meaning = "the compiler follows this mark"  # what then holds of that node, as a clause

    def __init_subclass__(cls) -> None:
        if "name" in vars(cls) and cls.name not in MARKS:
            MARKS.append(cls.name)

    def offers(self, plan: Kernels, node: int, tensor: str) -> bool:
        """Whether this result of the node may get the mark."""
        raise NotImplementedError

    def edits(self, plan: Kernels, node: int) -> Iterable[Edit]:
        if (tensor := self.tensor_of(plan, node)) is None:
            return []
        if plan.marks.get(tensor) == self.name:
            return [Edit(self, node, undoes=True)]
        return [Edit(self, node)] if self.offers(plan, node, tensor) else []

    def touched(self, plan: Kernels, edit: Edit) -> Set[int]:
        return plan.holders[edit.node]

    def applied(self, plan: Kernels, kernels: list[Group], edits: Sequence[Edit]) -> list[Group] | None:
        """Here the kernels keep their nodes, and only their marks change."""
        for edit in edits:
            kernels = [self.with_mark(plan, each, edit) if edit.node in each.nodes else each for each in kernels]
        return kernels

    def with_mark(self, plan: Kernels, kernel: Group, edit: Edit) -> Group:
        tensor = self.tensor_of(plan, edit.node) or ""
        others = frozenset([pair for pair in kernel.marks if pair[0] != tensor])
        return kernel._replace(marks=others if edit.undoes else others | {(tensor, self.name)})


class StoringKind(MarkKind):
    """A mark that has a value computed once and stored, where the compiler would inline it into its readers."""

    action = "Store {}"

    def touched(self, plan: Kernels, edit: Edit) -> Set[int]:
        """A marked value may go back into the kernels that load it, unless a library runs those."""
        if (tensor := plan.result(edit.node)) not in plan.marks:
            return plan.holders[edit.node]
        library = plan.flow.library_calls
        return plan.holders[edit.node] | {at for at in plan.loaders[tensor] if library.isdisjoint(plan.at[at].nodes)}

    def might_matter(self, plan: Kernels, edit: Edit) -> bool:
        """Storing changes nothing but the traffic where one cheap op feeds one other, element by element."""
        flow, readers = plan.flow, plan.flow.consumers[edit.node]
        if edit.undoes or len(readers) != 1 or plan.result(edit.node) not in flow.nodes[readers[0]].inputs:
            return True  # in the last case, it is read through a view
        ops = flow.ops[edit.node], flow.ops[readers[0]]
        return any([op.form is not Form.POINTWISE or op.category is Category.COMPLEX for op in ops])
