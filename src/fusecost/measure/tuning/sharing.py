"""What tuning asks of a service through which machines share what they measure. None of it may fail."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, Protocol

from fusecost.measure.tuning.results import Result

if TYPE_CHECKING:
    from fusecost.training.dataset import TimedPair


class Sharing(Protocol):
    def result(self, graph: str) -> Result | None: ...

    def send_result(self, result: Result) -> None: ...

    def send_pairs(self, dataset: str, target: Mapping[str, Any], pairs: Sequence["TimedPair"]) -> None: ...
