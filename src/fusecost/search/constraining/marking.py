"""The compiler's groups under marks, and the cuts that bring them within a caller's limits."""

from typing import NamedTuple

from fusecost.graph.changes.kinds import Edit, MarkKind, StoringKind
from fusecost.graph.changes.plan import OwnPlan
from fusecost.graph.dataflow import Group, inlined_into
from fusecost.graph.types import Mark, Marks
from fusecost.search.constraining.limits import CallerLimits
from fusecost.search.task import Task

MAX_ROUNDS = 4  # the compiler fuses anew around each cut


class Amended(NamedTuple):
    groups: list[Group]  # the compiler's, under the marks
    marks: dict[str, Mark]


class Amender:
    def __init__(self, task: Task, limits: CallerLimits, plan: OwnPlan) -> None:
        """It changes the plan."""
        self._task, self._flow, self._limits, self._plan = task, task.flow, limits, plan
        plan.make_all(plan.edits_to({}))
        cuts = [kind for kind in plan.kinds if isinstance(kind, MarkKind) and kind.name == "cut"]
        self._markable = {
            number
            for kind in cuts
            for number in range(len(task.flow.nodes))
            if (tensor := plan.result(number))
            and kind.offers(plan, number, tensor)
            and kind.touched(plan, Edit(kind, number))
        }

    def markable_result(self, number: int) -> str | None:
        """None if no mark may be put on the node, or if one would part it from a node that it is forced to."""
        is_forced = not set(self._task.forced.get(number, ())).isdisjoint(self._flow.consumers[number])
        return self._plan.result(number) if number in self._markable and not is_forced else None

    def may_keep(self, tensor: str, mark: Mark) -> bool:
        """A mark that stores nothing, on a kernel of one node, parts no nodes."""
        number = self._flow.writer[tensor]
        stores = any([kind.name == mark and isinstance(kind, StoringKind) for kind in self._plan.kinds])
        is_alone = len(self._task.graph.fused.get(self._flow.nodes[number].name, ())) == 1
        return (is_alone and not stores) or self.markable_result(number) is not None

    def within_limits(self, marks: Marks) -> Amended:
        """With these marks, and more, as near to the limits as marks can come."""
        amended = self._under(marks)
        for _ in range(MAX_ROUNDS):
            cuts = {tensor for tensor in self._cuts(amended.groups) if amended.marks.get(tensor) != "cut"}
            if not cuts or self._task.budget.is_late():
                break
            amended = self._under(amended.marks | dict.fromkeys(sorted(cuts), "cut"))
        return amended

    def _under(self, marks: Marks) -> Amended:
        self._plan.make_all(self._plan.edits_to(marks))
        return Amended(self._plan.groups(), self._plan.marks)

    def _cuts(self, groups: list[Group]) -> list[str]:
        cut = self._last_repeated(groups)
        for group in groups:
            if not self._limits.allow(group):
                self._cut_up(group, cut)
        return list(filter(None, map(self.markable_result, cut)))

    def _last_repeated(self, groups: list[Group]) -> set[int]:
        """Those of the wrongly repeated nodes whose readers are not in the same groups. The others then follow."""
        repeated, holders = self._limits.wrongly_repeated(groups), dict[int, set[int]]()
        for place, group in enumerate(groups):
            for number in repeated.intersection(group.nodes):
                holders.setdefault(number, set()).add(place)
        consumers = self._flow.consumers
        return {n for n in repeated if not any([holders.get(reader) == holders[n] for reader in consumers[n]])}

    def _cut_up(self, group: Group, cut: set[int]) -> None:
        """From the inputs on: where a node may not inline all that it needs, the smallest of its operands are cut."""
        flow, inside = self._flow, set(group.nodes)
        boundary = {producer for number in inside for producer in flow.producers[number]} - inside
        boundary |= cut & inside

        def is_allowed(number: int, also_cut: set[int]) -> bool:
            nodes = tuple(sorted(inlined_into(flow, [number], boundary | also_cut)))
            return self._limits.allow(Group(nodes, frozenset(filter(None, flow.nodes[number].outputs))))

        for number in group.nodes:
            if self._task.budget.is_late():
                return
            if is_allowed(number, set()):
                continue
            results = {n: self.markable_result(n) for n in flow.producers[number] if n not in boundary}
            sizes = {n: self._task.graph.tensors[result].numel for n, result in results.items() if result}
            enough = ({n} for n in sorted(sizes, key=sizes.__getitem__) if is_allowed(number, {n}))
            chosen = next(enough, set(sizes))
            cut |= chosen
            boundary |= chosen
