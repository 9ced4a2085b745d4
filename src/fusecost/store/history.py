"""What a store holds, and how its models have fared."""

from typing import Any

from fusecost.store.batches import datasets
from fusecost.store.database import Database
from fusecost.store.drift import drift_by_hour
from fusecost.store.models import moves

DRIFT_HOURS = 30 * 24


def history(database: Database) -> dict[str, Any]:
    made = moves(database)
    last = {move.name: move.digest for move in made}
    return {
        "live": {name: digest for name, digest in sorted(last.items()) if digest},
        "moves": [move._asdict() for move in made],
        "datasets": datasets(database),
        "drift": drift_by_hour(database, DRIFT_HOURS),
    }
