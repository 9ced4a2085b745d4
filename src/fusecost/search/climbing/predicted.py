"""A scorer's estimates, as the cost of a climb."""

from collections.abc import Sequence
from itertools import islice, takewhile
from math import fsum, inf
from typing import NamedTuple

from fusecost.graph.changes.kinds import Edit, MarkKind
from fusecost.graph.changes.plan import Change, OwnPlan
from fusecost.model.scorer import Estimate, learned_p_gains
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
            verdicts += self._verdicts(batch)
        return verdicts + [None] * (len(changes) - len(verdicts))

    def _verdicts(self, changes: list[Change]) -> list[Verdict]:
        estimates = iter(self._estimate([kernel for each in changes for kernel in each.before + each.after]))
        priced = [
            _Priced(each, list(islice(estimates, len(each.before))), list(islice(estimates, len(each.after))))
            for each in changes
        ]
        gains = [self._gain_us(each) if self._is_allowed(each.change) else None for each in priced]
        winners = [each for each, gain_us in zip(priced, gains) if gain_us is not None and gain_us > 0]
        if self._confidence is not None and not self._is_bold:
            winners = [each for each in winners if each.is_backed]
            winners = [each for each, p_gain in zip(winners, self._p_gains(winners)) if p_gain >= self._confidence]
        winning = {each.change for each in winners}
        return [
            FAILED if gain_us is None else Verdict(gain_us, each in winning) for each, gain_us in zip(changes, gains)
        ]

    def _gain_us(self, priced: "_Priced") -> float:
        before_us, after_us = priced.times_us
        toll_us = fsum(
            [-self._tolls[edit.kind] if edit.undoes else self._tolls[edit.kind] for edit in priced.change.edits]
        )
        return before_us - after_us - toll_us - LEAST_SHARE * (before_us if toll_us >= 0 else -after_us)

    def _p_gains(self, priced: list["_Priced"]) -> list[float]:
        """A model's odds are learned from changes of marks. For any other, the ratio of the two times must do."""
        task, marking = self._task, [each.change for each in priced if _is_marking(each.change)]
        learned = dict(zip(marking, learned_p_gains(task.scorer, task.graph, map(self._plan.sides, marking))))
        return [learned.get(each.change, task.model.gain_curve.p_gain(*each.times_us)) for each in priced]

    def _is_allowed(self, change: Change) -> bool:
        """Under marks the compiler makes its own groups. Any others are held to the rules."""
        return _is_marking(change) or all(map(self._task.allows, change.after))


class _Priced(NamedTuple):
    change: Change
    before: list[Estimate]
    after: list[Estimate]

    @property
    def times_us(self) -> tuple[float, float]:
        return fsum([each.time_us for each in self.before]), fsum([each.time_us for each in self.after])

    @property
    def is_backed(self) -> bool:
        return all([each.is_backed for each in self.before + self.after])


def _is_marking(change: Change) -> bool:
    return all([isinstance(edit.kind, MarkKind) for edit in change.edits])
