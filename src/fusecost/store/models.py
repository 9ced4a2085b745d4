"""Models, kept by digest for good, and the names that point to them."""

from collections.abc import Sequence
from pathlib import Path
from time import time
from typing import Any, Literal, NamedTuple

from sqlalchemy import Connection, func, insert, select

from fusecost.model.storage import ModelFile
from fusecost.store.database import Database, packed, unpacked
from fusecost.store.errors import ConflictError
from fusecost.store.tables import MODELS, MOVES
from fusecost.support.errors import InputError, show
from fusecost.support.prose import quoted

Action = Literal["promote", "rollback"]


class Move(NamedTuple):
    name: str
    action: Action
    digest: str | None  # None where no promotion stands
    made_at: float
    verdict: dict[str, Any] | None  # if it was judged


def moves(database: Database) -> list[Move]:
    """The oldest first."""
    with database.reading() as connection:
        return _moves(connection)


def _moves(connection: Connection) -> list[Move]:
    rows = connection.execute(select(*(MOVES.c[column] for column in Move._fields)).order_by(MOVES.c.number))
    return [Move._make((*row[:-1], row.verdict and unpacked(row.verdict))) for row in rows]


def live_digests(database: Database) -> dict[str, str]:
    """By name."""
    with database.reading() as connection:
        return _live_digests(connection)


def _live_digests(connection: Connection) -> dict[str, str]:
    is_last = MOVES.c.number.in_(select(func.max(MOVES.c.number)).group_by(MOVES.c.name))
    return {
        name: digest
        for name, digest in connection.execute(select(MOVES.c.name, MOVES.c.digest).where(is_last))
        if digest
    }


def kept_model(database: Database, digest: str) -> ModelFile | None:
    with database.reading() as connection:
        content = connection.scalar(select(MODELS.c.content).where(MODELS.c.digest == digest))
    return None if content is None else (Path(f"the stored model {digest[:12]}"), content)


def names_of(database: Database, digest: str) -> list[str]:
    """Those that it has had, the latest first."""
    with database.reading() as connection:
        names = connection.scalars(select(MOVES.c.name).where(MOVES.c.digest == digest).order_by(MOVES.c.number.desc()))
        return list(dict.fromkeys(names))


def promote(database: Database, name: str, digest: str, content: bytes, replaces: str | None, verdict: Any) -> None:
    """It `replaces` the model that it was judged against, and no other."""
    with database.writing() as connection:
        if _live_digests(connection).get(name) != replaces:
            raise ConflictError(f"another model became {show(name)} meanwhile; promote again to be judged against it")
        if connection.scalar(select(MODELS.c.digest).where(MODELS.c.digest == digest)) is None:
            connection.execute(insert(MODELS), {"digest": digest, "content": content})
        _add_move(connection, Move(name, "promote", digest, time(), verdict))


def roll_back(database: Database, name: str) -> str | None:
    """Returns the digest that answers now. Each further rollback undoes one more promotion."""
    with database.writing() as connection:
        history = _moves(connection)
        if not (standing := _standing([move for move in history if move.name == name])):
            names = quoted(sorted(_live_digests(connection))) or "none"
            raise InputError(f"no model is promoted as {show(name)}; the promoted names are {names}")
        earlier = standing[-2] if len(standing) > 1 else None
        _add_move(connection, Move(name, "rollback", earlier, time(), None))
    return earlier


def _standing(history: Sequence[Move]) -> list[str | None]:
    """The promotions that no rollback has undone."""
    digests = []
    for move in history:
        if move.action == "promote":
            digests.append(move.digest)
        else:
            digests.pop()
    return digests


def _add_move(connection: Connection, move: Move) -> None:
    connection.execute(insert(MOVES), move._asdict() | {"verdict": move.verdict and packed(move.verdict)})
