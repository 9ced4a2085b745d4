"""The peer of tuning: a search that asks no model, and measures every single change."""

from time import monotonic

from fusecost.measure.tuning.belief import LEAST_SPEEDUP
from fusecost.measure.tuning.climbing import Climbed
from fusecost.measure.tuning.proposals import Proposer
from fusecost.search.changes import MarkedGraph, changed

BATCH = 16
PATIENCE_SECONDS = 120


class Exhaustive:
    """It stands in for `Climb`. Each round times all changes, and makes the best that touch no kernel in common."""

    def __init__(self, graph, model, plans, trials) -> None:
        self._graph, self._target, self._trials = graph, model.target, trials
        self._proposer = Proposer(graph, model)

    def run(self, seconds, on_progress) -> Climbed:
        self._trials.start()
        end, marks, timed, visited = monotonic() + seconds, {}, {}, []
        while marks not in visited and monotonic() < end:
            visited.append(marks)
            singles = self._proposer.proposals(MarkedGraph(self._graph, marks, self._target))
            waiting = [each for each in singles if each.structures not in timed]
            while waiting and monotonic() < end:
                batch, waiting = waiting[:BATCH], waiting[BATCH:]
                timed |= zip((each.structures for each in batch), self._trials.time(batch, PATIENCE_SECONDS))
            marks = _with_winners(
                marks, [(timed[each.structures], each) for each in singles if timed.get(each.structures)]
            )
        return Climbed(marks, {key: times for key, times in timed.items() if times}, is_finished=monotonic() < end)


def _with_winners(marks, timed):
    touched = set()
    for times, proposal in sorted(timed, key=lambda pair: (pair[0].after_us - pair[0].before_us) * pair[1].runs):
        for change in proposal.changes:
            if times.speedup >= LEAST_SPEEDUP and touched.isdisjoint(change.kernels):
                marks = changed(marks, change.marks)
                touched |= change.kernels
    return marks
