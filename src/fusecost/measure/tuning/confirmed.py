"""The model proposes, and timings confirm: only the changes that promise most for their effort are timed."""

from collections import Counter
from functools import cached_property
from itertools import islice
from math import fsum

from fusecost.graph.changes.kinds import Edit
from fusecost.measure.tuning.belief import Belief, Guess
from fusecost.measure.tuning.measured import Measured, Proposal
from fusecost.search.cache import weight_of
from fusecost.search.climbing.timed import LEAST_SPEEDUP, Side, Timed

CHECK_WORTH = 0.2  # as a saving, of edits that have won on other kernels, whatever the model says of them
RIVAL_DISCOUNT = 0.6  # for each better proposal on the same kernels, of which only one can be made
HOPED_SPEEDUP = 1.5  # a guess, which stands for the prediction where the model cannot price a change


class Confirmed(Measured):
    @cached_property
    def _belief(self) -> Belief:
        return Belief(LEAST_SPEEDUP)

    @cached_property
    def _won(self) -> set[Edit]:
        return set()

    def ranked(self, proposals: list[Proposal]) -> list[Proposal]:
        predicted = self._predicted(proposals)
        guesses = list(map(self._guess, proposals, predicted))
        # Where the kernels have been timed, that is the time that there is to save.
        measured = {before: timed.before_us for (before, _), timed in self.timed.items()}
        gains = []
        for each, saving, times in zip(proposals, self._belief.expected_savings(guesses), predicted):
            once_us = measured.get(each.structures[0], times.before_us)
            saving = max(saving, CHECK_WORTH * self._won.issuperset(each.edits))
            gains.append((saving * each.runs * once_us, each))
        worthy = [(gain_us, each) for gain_us, each in gains if gain_us > self.least_gain_us]
        return _spread_out([(gain_us / sum(each.builds.values()), each) for gain_us, each in worthy])

    def learn(self, proposal: Proposal, timed: Timed) -> None:
        super().learn(proposal, timed)
        self._belief.observe(self._guess(proposal, *self._predicted([proposal])), timed.speedup)
        if timed.speedup >= LEAST_SPEEDUP:
            self._won.update(proposal.edits)

    def _predicted(self, proposals: list[Proposal]) -> list[Timed]:
        """For one run of each."""
        groups = [group for each in proposals for group in each.before + each.after]
        times, predicted = iter(self.estimates.times(groups).tolist()), []
        for each in proposals:
            runs = weight_of(self.plan.flow.runs_of(each.before[0].nodes))
            predicted.append(Timed(*[fsum(islice(times, len(side))) / runs for side in (each.before, each.after)]))
        return predicted

    def _guess(self, proposal: Proposal, predicted: Timed) -> Guess:
        kind = frozenset((edit.kind.op_name(self.plan.flow, edit.node), edit.name) for edit in proposal.edits)
        is_unpriced = any([not edit.kind.is_priced and not edit.undoes for edit in proposal.edits])
        speedup = HOPED_SPEEDUP if is_unpriced else predicted.speedup
        return Guess(speedup, kind, proposal.structures[0], frozenset(proposal.edits))


def _spread_out(scored: list[tuple[float, Proposal]]) -> list[Proposal]:
    """The best first. One wrong prediction for a kernel must not fill a whole batch with its proposals."""
    rivals, discounted = Counter[Side](), []
    for score, proposal in sorted(scored, key=lambda pair: -pair[0]):
        discounted.append((score * RIVAL_DISCOUNT ** rivals[proposal.structures[0]], proposal))
        rivals[proposal.structures[0]] += 1
    return [proposal for _, proposal in sorted(discounted, key=lambda pair: -pair[0])]
