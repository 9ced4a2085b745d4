"""What a caller has asked of the compiler's groups. Its own rules and the search's usual limits do not bind those."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

from fusecost.graph.dataflow import Group
from fusecost.search.task import Task

_UNBINDING = {"strategy", "confidence", "budget_steps", "budget_seconds"}


class CallerLimits:
    def __init__(self, task: Task) -> None:
        options, target = task.options, task.model.target
        if target is not None and options.rules == target.compiler.rules_name:
            options = replace(options, rules=None)
        self.are_set = not _UNBINDING.issuperset(options.changed())
        self._recompute = options.recompute
        self._legality = task.legality
        if self.are_set and options.rules is None:
            self._legality = task.legality_without_rules()
        self._forced_with: dict[int, set[int]] = {}
        for nodes in self._legality.forced:
            for number in nodes:
                self._forced_with.setdefault(number, set()).update(nodes)

    def allow(self, group: Group) -> bool:
        return not self._legality.refusal(group)

    def wrongly_repeated(self, groups: Sequence[Group]) -> set[int]:
        """The nodes that are in several groups, but must be in one."""
        counts = Counter(number for group in groups for number in group.nodes)
        repeated = {number for number, count in counts.items() if count > 1}
        return repeated.intersection(self._forced_with) if self._recompute else repeated

    def are_met_by(self, groups: Sequence[Group]) -> bool:
        """Apart from the cap on memory. It may be a part of a plan."""
        if not all(map(self.allow, groups)) or self.wrongly_repeated(groups):
            return False
        return all(map(self._keeps_forced_together, groups))

    def _keeps_forced_together(self, group: Group) -> bool:
        return all([self._forced_with[n].issubset(group.nodes) for n in group.nodes if n in self._forced_with])
