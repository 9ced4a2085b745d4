"""What timing a change gave."""

from collections.abc import Mapping
from typing import NamedTuple

Structures = tuple[int, int]  # of a change's kernels, before and after; equal for repeated layers


class Timed(NamedTuple):
    before_us: float
    after_us: float

    @property
    def speedup(self) -> float:
        return self.before_us / self.after_us


def timed_either_way(timed: Mapping[Structures, Timed], structures: Structures) -> Timed | None:
    """The timing of a change also tells what undoing it does."""
    if backwards := timed.get((structures[1], structures[0])):
        return Timed(backwards.after_us, backwards.before_us)
    return timed.get(structures)
