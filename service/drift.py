"""How the models fare, as metrics."""

import logging
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import suppress
from threading import Lock

from prometheus_client import Metric
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.registry import Collector

from fusecost.model.scorer import ModelInfo
from fusecost.service.logs import log
from fusecost.store.database import Database
from fusecost.store.drift import Sums, Version, add_drift, recent_drift
from fusecost.store.errors import StoreFullError, StoreUnavailableError

RECENT_HOURS = 24
_GAUGES = {
    "timings": "Timings that the model has scored",
    "error": "Their mean absolute error, as a share of the measured time",
    "bias": "The share by which their predictions are too long, as a geometric mean",
    "coverage": "The share of them that lie inside their 90% intervals",
    "answers": "Scores and plans that the model has given",
    "unbacked": "The share of those that no timings back",
}


class Drift(Collector):
    """Counts answers here, and adds them to the store now and then. Its metrics are of all replicas."""

    def __init__(self, database: Database, is_up: Callable[[], bool]) -> None:
        self._database, self._is_up, self._lock = database, is_up, Lock()
        self._unsaved: defaultdict[Version, list[float]] = defaultdict(lambda: [0, 0])

    def count(self, model: ModelInfo, answers: int, unbacked: float) -> None:
        with self._lock:
            counts = self._unsaved[model.name, model.digest]
            counts[0] += answers
            counts[1] += unbacked

    def save(self) -> None:
        """Counts that cannot be stored are lost. No caller was promised them."""
        if not (self._unsaved and self._is_up()):
            return
        with self._lock:
            sums = {model: Sums(answers=count, unbacked=share) for model, (count, share) in self._unsaved.items()}
            self._unsaved.clear()
        try:
            with self._database.writing() as connection:
                add_drift(connection, sums)
        except (StoreFullError, StoreUnavailableError) as error:
            log(logging.WARNING, "counts of answers lost", detail=str(error))

    def collect(self) -> Iterator[Metric]:
        recent = None
        if self._is_up():
            with suppress(StoreUnavailableError):
                recent = {model: sums.measures() for model, sums in recent_drift(self._database, RECENT_HOURS).items()}
        yield GaugeMetricFamily("fusecost_store_up", "Whether the store answers.", float(recent is not None))
        for name, meaning in _GAUGES.items():
            summary = f"{meaning}, in the last {RECENT_HOURS} hours."
            gauge = GaugeMetricFamily(f"fusecost_model_{name}", summary, labels=["model", "digest"])
            for model, measures in (recent or {}).items():
                if (value := measures[name]) is not None:
                    gauge.add_metric(model, value)
            yield gauge
