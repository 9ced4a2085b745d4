"""Opens a store, brings its tables up to date, and runs transactions on it."""

import re
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from math import inf
from pathlib import Path
from typing import Any

from sqlalchemy import Connection, column, inspect, select, table, update
from sqlalchemy.exc import DBAPIError, SQLAlchemyError

from fusecost.store.engines import locate
from fusecost.store.errors import StoreFullError, StoreUnavailableError
from fusecost.store.tables import REVISION, USAGE
from fusecost.support.errors import InputError, show
from fusecost.support.json_text import json_text, parse_json

_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9_.@+-]{0,62}")  # so it is shorter than a digest
_ROW_BYTES = 300  # about what a row takes besides its content
_VERSIONS = table("alembic_version", column("version_num"))


class Database:
    def __init__(self, store: str, most_bytes: float = inf) -> None:
        self._location, self._most_bytes = locate(store), most_bytes
        self.shown = self._location.shown
        if self._revision() != REVISION:
            self._migrate()

    def close(self) -> None:
        self._location.engine.dispose()

    @contextmanager
    def reading(self) -> Iterator[Connection]:
        with self._reporting(), self._location.engine.connect() as connection:
            yield connection

    @contextmanager
    def writing(self) -> Iterator[Connection]:
        """No other writer runs meanwhile, on any replica. Once the block has ended, its changes are on disk."""
        with self._reporting(), self._location.engine.begin() as connection:
            for statement in self._location.before_writing:
                connection.exec_driver_sql(statement)
            connection.execute(update(USAGE).values(bytes=USAGE.c.bytes))
            yield connection

    def charge(self, connection: Connection, *contents: bytes, replaced: bytes | None = None) -> None:
        """Counts new rows against the limit."""
        added = sum([len(content) + _ROW_BYTES for content in contents])
        added -= 0 if replaced is None else len(replaced) + _ROW_BYTES
        growth = update(USAGE).values(bytes=USAGE.c.bytes + added).returning(USAGE.c.bytes)
        if connection.execute(growth).scalar_one() > self._most_bytes and added > 0:
            raise StoreFullError(
                f"the store is at its limit of {self._most_bytes:,} bytes; --max-store-bytes raises it"
            )

    @contextmanager
    def _reporting(self) -> Iterator[None]:
        try:
            yield
        except SQLAlchemyError as error:
            cause = error.orig if isinstance(error, DBAPIError) else error
            why = str(cause).strip().partition("\n")[0]
            if self._location.is_full(cause):
                raise StoreFullError(f"the store {self.shown} has no room on its disk: {why}") from None
            raise StoreUnavailableError(f"the store {self.shown} cannot be used: {why}") from None

    def _revision(self) -> str | None:
        with self.reading() as connection:
            return connection.scalar(select(_VERSIONS)) if inspect(connection).has_table(_VERSIONS.name) else None

    def _migrate(self) -> None:
        from alembic import command, config, util

        settings = config.Config()
        settings.set_main_option("script_location", str(Path(__file__).with_name("migrations")).replace("%", "%%"))
        try:
            with self._reporting(), self._location.migrating() as settings.attributes["connection"]:
                command.upgrade(settings, REVISION)
        except util.CommandError:
            found = f"{self.shown} has store version {show(self._revision())}"
            raise InputError(f"{found}; this release reads up to {REVISION}") from None


def checked_name(name: str, of_what: str) -> str:
    if not _NAME.fullmatch(name):
        rule = "up to 63 letters, digits and _.@+-, and starts with a letter or a digit"
        raise InputError(f"{show(name)} cannot name {of_what}; a name has {rule}")
    return name


def packed(document: Any) -> bytes:
    return zlib.compress(json_text(document).encode(), 1)


def unpacked(content: bytes) -> Any:
    try:
        return parse_json(zlib.decompress(content), allow_repeats=True)
    except zlib.error as error:
        raise StoreUnavailableError(f"a row of the store is damaged: {error}") from None
