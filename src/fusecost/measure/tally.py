"""What a campaign's runners have answered so far, and whether they seem broken."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field

from fusecost.measure.protocol import Answer

MAX_FAILURES = 12  # requests in a row that give no label, after which the runner is taken to be broken
_MAX_STATED_FAILURES = 120  # the same for those that it answers with, once it has shown that it works
_MOST_CAUSES = 5  # of failures, that are told


@dataclass
class Tally:
    asked: int = 0
    timed: int = 0
    refused: int = 0
    failures: Counter[str] = field(default_factory=Counter)
    durations: list[float] = field(default_factory=list)  # of an answer, in each request that gave a label
    _failures_in_row: int = 0
    _faults_in_row: int = 0  # failures that the runner did not state

    def add(self, answers: Sequence[Answer], seconds: float) -> None:
        """Those to one request."""
        self.timed += sum(answer.time_us is not None for answer in answers)
        self.refused += sum(answer.refused is not None for answer in answers)
        self.failures.update(answer.failed[:200] for answer in answers if answer.failed)
        if any(answer.is_label for answer in answers):
            self.durations.append(seconds / len(answers))
            self._failures_in_row = self._faults_in_row = 0
        elif answers:
            self._failures_in_row += 1
            self._faults_in_row += not all(answer.is_stated for answer in answers)

    @property
    def is_broken(self) -> bool:
        most = _MAX_STATED_FAILURES if self.durations else MAX_FAILURES
        return self._faults_in_row >= MAX_FAILURES or self._failures_in_row >= most

    def causes(self) -> list[tuple[str, int]]:
        """The commonest first. The rarer ones become one, so that every failure is counted in what the user is told."""
        causes = self.failures.most_common()
        if len(causes) <= _MOST_CAUSES:
            return causes
        told, others = causes[: _MOST_CAUSES - 1], dict(causes[_MOST_CAUSES - 1 :])
        return [*told, (f"{len(others)} other causes; for one, {next(iter(others))}", sum(others.values()))]
