"""A scorer's estimates, as the cost of a climb."""

from collections.abc import Sequence
from itertools import islice, takewhile
from math import fsum, inf

from fusecost.graph.changes.kinds import Edit, MarkKind
from fusecost.graph.changes.plan import Change, OwnPlan
from fusecost.model.scorer import Estimate
from fusecost.search.climbing.climber import FAILED, Verdict
from fusecost.search.task import Task

LEAST_SHARE = 0.03  # of its kernels' time, that an edit must save. Where it is close, the compiler's own choice stands
_BATCH = 128  # changes, between readings of the clock


class Predicted:
    def __init__(
        self, task: Task, plan: OwnPlan, mean_kernel_us: float, confidence: float | None, is_bold: bool = False
    ) -> None:
        """With no `confidence` any predicted gain wins, on any kernel. A bold cost needs no timings to back it."""
        self._task, self._plan, self._confidence, self._is_bold = task, plan, confidence, is_bold
        self._estimate = task.caches[-1].estimate
        self._tolls = {kind: kind.toll_us(mean_kernel_us) for kind in plan.kinds}
        self._times: dict[int, float] = {}  # by place; 0 for a kernel that is not worth a look

    def places(self) -> list[int]:
        plan, toll_us = self._plan, min(self._tolls.values(), default=inf)
        least_us = min([kind.least_kernel_us for kind in plan.kinds], default=inf)
        new = [place for place in plan.at if place not in self._times]
        for place, estimate in zip(new, self._estimate([plan.at[place] for place in new])):
            is_slow = estimate.time_us >= max(toll_us, least_us * plan.flow.runs_of(plan.at[place].nodes))
            is_open = self._confidence is None or (is_slow and (self._is_bold or estimate.is_backed))
            self._times[place] = estimate.time_us if is_open else 0
        return sorted(filter(self._times.__getitem__, plan.at), key=lambda place: -self._times[place])

    def looks_at(self, edit: Edit) -> bool:
        return edit.kind.might_matter(self._plan, edit)

    def is_spent(self) -> bool:
        return self._task.budget.is_over()

    def recall(self, change: Change) -> Verdict | None:
        return self.judge([change])[0]

    def judge(self, changes: Sequence[Change]) -> list[Verdict | None]:
        verdicts: list[Verdict | None] = []
        affordable = takewhile(lambda each: self._task.budget.take(len(each.after)) == len(each.after), changes)
        while batch := list(islice(affordable, _BATCH)):
            estimates = iter(self._estimate([kernel for each in batch for kernel in each.before + each.after]))
            for each in batch:
                before, after = list(islice(estimates, len(each.before))), list(islice(estimates, len(each.after)))
                verdicts.append(self._verdict(each, before, after) if self._is_allowed(each) else FAILED)
        return verdicts + [None] * (len(changes) - len(verdicts))

    def _verdict(self, change: Change, before: list[Estimate], after: list[Estimate]) -> Verdict:
        before_us, after_us = fsum([each.time_us for each in before]), fsum([each.time_us for each in after])
        toll_us = fsum([-self._tolls[edit.kind] if edit.undoes else self._tolls[edit.kind] for edit in change.edits])
        gain_us = before_us - after_us - toll_us - LEAST_SHARE * (before_us if toll_us >= 0 else -after_us)
        if gain_us <= 0 or self._confidence is None or self._is_bold:
            return Verdict(gain_us, wins=gain_us > 0)
        is_sure = self._task.model.gain_curve.p_gain(before_us, after_us) >= self._confidence
        return Verdict(gain_us, wins=is_sure and all([estimate.is_backed for estimate in before + after]))

    def _is_allowed(self, change: Change) -> bool:
        """Under marks the compiler makes its own groups. Any others are held to the rules."""
        is_marking = all([isinstance(edit.kind, MarkKind) for edit in change.edits])
        return is_marking or all(map(self._task.allows, change.after))
