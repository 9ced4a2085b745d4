"""What one machine's tuning has found, for every like one: a backend's result, or a runner's confirmed plan."""

from typing import Any

from sqlalchemy import delete, insert, select

from fusecost.store.database import Database, packed, unpacked
from fusecost.store.tables import TUNED
from fusecost.support.json_text import json_digest


def keep_tuned(database: Database, subject: object, document: Any, rank: float = 0) -> bool:
    """It replaces what the subject has, unless that ranks higher."""
    key, content = json_digest(subject, sort_keys=True), packed(document)
    with database.writing() as connection:
        earlier = connection.execute(select(TUNED).where(TUNED.c.subject == key)).first()
        if earlier and earlier.rank > rank:
            return False
        database.charge(connection, content, replaced=earlier.content if earlier else None)
        connection.execute(delete(TUNED).where(TUNED.c.subject == key))
        connection.execute(insert(TUNED), {"subject": key, "rank": rank, "content": content})
    return True


def find_tuned(database: Database, subject: object) -> Any:
    """None if there is nothing."""
    with database.reading() as connection:
        query = select(TUNED.c.content).where(TUNED.c.subject == json_digest(subject, sort_keys=True))
        content = connection.scalar(query)
    return content and unpacked(content)
