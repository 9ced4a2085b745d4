"""How each model's predictions compare with the timings that arrive, by the hour."""

from collections.abc import Mapping, Sequence
from math import expm1, fsum, log
from time import time
from typing import Any, NamedTuple

from sqlalchemy import Connection, and_, func, insert, select, update

from fusecost.model.scorer import Estimate
from fusecost.store.database import Database
from fusecost.store.tables import DRIFT

_HOUR = 3600
_WORST_RATIO = 100  # so that one timing in the wrong unit does not hide all the others

Version = tuple[str, str]  # a model's name, and its digest


class Sums(NamedTuple):
    timings: float = 0
    errors: float = 0  # each a share of the measured time
    biases: float = 0  # each the logarithm of predicted over measured
    covered: float = 0  # timings inside their intervals
    answers: float = 0
    unbacked: float = 0

    @classmethod
    def of(cls, times_us: Sequence[float], estimates: Sequence[Estimate]) -> "Sums":
        ratios = [
            min(max(each[0] / time_us, 1 / _WORST_RATIO), _WORST_RATIO) for time_us, each in zip(times_us, estimates)
        ]
        covered = sum([each.low_us <= time_us <= each.high_us for time_us, each in zip(times_us, estimates)])
        return cls(len(ratios), fsum([abs(ratio - 1) for ratio in ratios]), fsum(map(log, ratios)), covered)

    def measures(self) -> dict[str, float | None]:
        """Each is None where there is nothing to take it from."""
        return {
            "timings": self.timings,
            "error": self.errors / self.timings if self.timings else None,
            "bias": expm1(self.biases / self.timings) if self.timings else None,
            "coverage": self.covered / self.timings if self.timings else None,
            "answers": self.answers,
            "unbacked": self.unbacked / self.answers if self.answers else None,
        }


def add_drift(connection: Connection, sums: Mapping[Version, Sums]) -> None:
    for (name, digest), added in sums.items():
        key = {"hour": int(time() // _HOUR), "digest": digest, "model": _as_column(name)}
        grown = {column: DRIFT.c[column] + amount for column, amount in added._asdict().items()}
        is_its_row = and_(*(DRIFT.c[column] == value for column, value in key.items()))
        if not connection.execute(update(DRIFT).where(is_its_row).values(grown)).rowcount:
            connection.execute(insert(DRIFT), key | added._asdict())


def _as_column(name: str) -> str:
    """A model file may carry any name."""
    return ascii(name)[1:-1][:64]


def recent_drift(database: Database, hours: int) -> dict[Version, Sums]:
    totals = [func.sum(DRIFT.c[column]) for column in Sums._fields]
    query = select(DRIFT.c.model, DRIFT.c.digest, *totals).where(_is_within(hours)).group_by("model", "digest")
    with database.reading() as connection:
        return {(name, digest): Sums(*sums) for name, digest, *sums in connection.execute(query)}


def drift_by_hour(database: Database, hours: int) -> list[dict[str, Any]]:
    columns = [DRIFT.c[column] for column in ("hour", "model", "digest", *Sums._fields)]
    with database.reading() as connection:
        rows = connection.execute(select(*columns).where(_is_within(hours)).order_by("hour", "model", "digest")).all()
    return [
        {"time": hour * _HOUR, "model": name, "digest": digest, **Sums(*sums).measures()}
        for hour, name, digest, *sums in rows
    ]


def _is_within(hours: int) -> Any:
    return DRIFT.c.hour > int(time() // _HOUR) - hours
