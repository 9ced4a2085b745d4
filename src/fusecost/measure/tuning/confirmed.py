"""The model proposes, and timings confirm: only the changes that promise most for their effort are timed."""

from functools import cached_property

from fusecost.graph.changes.kinds import Edit
from fusecost.measure.tuning.belief import Belief, Guess
from fusecost.measure.tuning.measured import LEAST_SPEEDUP, Measured, Proposal
from fusecost.search.climbing.timed import Timed

CHECK_WORTH = 0.2  # as a saving, of a change that is timed whatever the model says of it
HOPED_SPEEDUP = 1.5  # a guess, which stands for the prediction where the model cannot price a change


class Confirmed(Measured):
    @cached_property
    def _belief(self) -> Belief:
        return Belief(LEAST_SPEEDUP)

    @cached_property
    def _won(self) -> set[Edit]:
        return set()

    def ranked(self, proposals: list[Proposal]) -> list[Proposal]:
        times = self.estimates.times([side for each in proposals for side in (each.before, each.after)]).reshape(-1, 2)
        guesses = [self._guess(each, before / after) for each, (before, after) in zip(proposals, times.tolist())]
        # Where the kernels have been timed, that is the time that there is to save.
        measured = {before: timed.before_us for (before, _), timed in self.timed.items()}
        gains = []
        for each, saving, before_us in zip(proposals, self._belief.expected_savings(guesses), times[:, 0].tolist()):
            once_us = measured.get(each.structures[0], before_us / (self.plan.flow.runs_of(each.before.nodes) or 1))
            gains.append((max(saving, CHECK_WORTH * self._is_check(each)) * each.runs * once_us, each))
        gains.sort(key=lambda pair: -pair[0] / pair[1].effort)
        return [each for gain_us, each in gains if gain_us > self.least_gain_us]

    def learn(self, proposal: Proposal, timed: Timed) -> None:
        super().learn(proposal, timed)
        before_us, after_us = self.estimates.times([proposal.before, proposal.after]).tolist()
        self._belief.observe(self._guess(proposal, before_us / after_us), timed.speedup)
        if timed.speedup >= LEAST_SPEEDUP:
            self._won.update(proposal.edits)

    def _is_check(self, proposal: Proposal) -> bool:
        """It goes back to the compiler's own kernels from marks that only the model chose; or has won elsewhere."""
        is_undoing = all([edit.undoes and edit._replace(undoes=False) not in self._won for edit in proposal.edits])
        return (is_undoing and not proposal.after.marks) or self._won.issuperset(proposal.edits)

    def _guess(self, proposal: Proposal, speedup: float) -> Guess:
        kind = frozenset((edit.kind.op_name(self.plan.flow, edit.node), edit.name) for edit in proposal.edits)
        if any([not edit.kind.is_priced and not edit.undoes for edit in proposal.edits]):
            speedup = HOPED_SPEEDUP
        return Guess(speedup, kind, proposal.structures[0], frozenset(proposal.edits))
