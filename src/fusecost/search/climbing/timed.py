"""What timing a change gave."""

from collections.abc import Mapping
from math import log
from typing import NamedTuple

Side = tuple[int, ...]  # the structures of what is built for one side of a change; equal for repeated layers
Structures = tuple[Side, Side]  # before and after

LEAST_SPEEDUP = 1.04  # of a change's own kernels, beyond the noise, for it to be made
MOST_NOISE = 0.2  # beyond it, only a difference of twice the noise tells anything


class Timed(NamedTuple):
    before_us: float
    after_us: float
    noise: float = 0  # how far a second timing might move the speedup, as a share of it

    @property
    def speedup(self) -> float:
        return self.before_us / self.after_us

    @property
    def wins(self) -> bool:
        return self.speedup >= LEAST_SPEEDUP + self.noise

    @property
    def is_telling(self) -> bool:
        return self.noise <= MOST_NOISE or abs(log(self.speedup)) > 2 * self.noise


def timed_either_way(timed: Mapping[Structures, Timed], structures: Structures) -> Timed | None:
    """The timing of a change also tells what undoing it does."""
    if backwards := timed.get((structures[1], structures[0])):
        return Timed(backwards.after_us, backwards.before_us, backwards.noise)
    return timed.get(structures)
