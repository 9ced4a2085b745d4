"""How far a device is from those that a model's timings were taken on."""

from collections.abc import Iterable
from math import exp, fsum, log, sqrt
from typing import NamedTuple

from fusecost.model.targets.device import Device

_FAR = log(1.5)
_THREADS_WEIGHT = 0.5  # the features follow the threads, so those count for less than the rates
_MOST_WIDENING = log(4)
_UNMEASURED = 2 * log(3)  # a guess at the distance between two CPUs of which only one was probed


class Distance(NamedTuple):
    in_logs: float
    cause: str

    @property
    def widening(self) -> float:
        """By how much each end of an interval moves, in logs. It is a guess: no far device has been timed."""
        return min(self.in_logs / 2, _MOST_WIDENING) if self.in_logs > _FAR else 0.0

    @property
    def warning(self) -> str | None:
        if not self.widening:
            return None
        wider = f"so each end of an interval is moved by a guessed factor of {exp(self.widening):.1f}"
        return f"the device is far from any that the model has timings of, in {self.cause}, {wider}"


def distance(device: Device, timed: Iterable[Device]) -> Distance:
    """To the nearest. A device with rates and one without cannot be compared."""
    comparable = [each for each in timed if bool(each.rates) == bool(device.rates)]
    if not comparable:
        return Distance(_UNMEASURED, "that only one of them states its rates")
    return min(_between(device, each) for each in comparable)


def are_threads_far(threads: int, timed: Iterable[Device]) -> bool:
    return min(_in_threads(threads, each) for each in timed).in_logs > _FAR


def _in_threads(threads: int, timed: Device) -> Distance:
    return Distance(_THREADS_WEIGHT * abs(log(threads / timed.threads)), "its threads")


def _between(device: Device, timed: Device) -> Distance:
    ways = [
        _in_threads(device.threads, timed),
        Distance(abs(log(device.vector_bytes / timed.vector_bytes)), "its vectors"),
    ]
    # What a barrier takes varies severalfold on one machine, with the cores that the threads are given.
    if names := [name for name in device.rates if name != "barrier"]:
        squares = [log(device.rates[name] / timed.rates[name]) ** 2 for name in names]
        ways.append(Distance(sqrt(fsum(squares) / len(squares)), "its rates"))
    return max(ways)
