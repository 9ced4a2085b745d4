"""What one worker holds of a store. A service that has none does not load the database's libraries."""

from typing import TYPE_CHECKING, NamedTuple

from fusecost.service.settings import Settings

if TYPE_CHECKING:
    from fusecost.service.drift import Drift
    from fusecost.service.promoted import Promoted
    from fusecost.store.database import Database


class Team(NamedTuple):
    database: "Database"
    promoted: "Promoted"
    drift: "Drift"


def open_team(settings: Settings) -> Team | None:
    if not settings.store:
        return None
    from fusecost.service.drift import Drift
    from fusecost.service.promoted import Promoted
    from fusecost.store.database import Database

    database = Database(settings.store, settings.max_store_bytes)
    promoted = Promoted(database)
    return Team(database, promoted, Drift(database, lambda: promoted.is_up))
