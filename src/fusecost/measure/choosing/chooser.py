"""What a campaign asks of whatever chooses its candidates."""

import random
from collections.abc import Container, Iterator, Mapping, Sequence
from typing import Any, TypeVar

from fusecost.graph.dataflow import Group
from fusecost.graph.types import Graph
from fusecost.measure.choosing.candidates import Candidate
from fusecost.training.dataset import Refused, Timing

Item = TypeVar("Item")


class Chooser:
    learns = False  # from the answers, so it hears of earlier runs' too, and chooses anew after each round
    most_at_once = 40  # candidates, for a runner that takes batches

    def begin(self, target: Mapping[str, Any], done: Container[str]) -> None:
        """Hears of the machine, and of the content keys of the candidates that have timings."""

    def choices(self, wanted: float, seconds_per_label: float, seconds: float) -> Iterator[Candidate]:
        """The most valuable first, for a round of `wanted` answers. Choosing may take about `seconds`."""
        raise NotImplementedError

    def learn_time(self, timing: Timing) -> None:
        pass

    def learn_refusal(self, refused: Refused) -> None:
        pass

    def note_failure(self, graph: Graph, group: Group) -> None:
        pass


def weighted_shuffle(items: Sequence[Item], weights: Sequence[float], rng: random.Random) -> list[Item]:
    """The heavier first, on average."""
    keys = [rng.expovariate(weight) for weight in weights]
    return [items[at] for at in sorted(range(len(keys)), key=keys.__getitem__)]
