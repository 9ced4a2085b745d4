"""All that differs between SQLite and PostgreSQL."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Protocol

from filelock import FileLock
from sqlalchemy import URL, Connection, Engine, create_engine, event, make_url
from sqlalchemy.exc import ArgumentError

from fusecost.support.errors import InputError
from fusecost.support.plugins import require_extra

FILE = "store.sqlite"
WAIT_SECONDS = 20  # for another writer
_CONNECT_SECONDS = 5
_MIGRATION_LOCK = 0x66757365  # any number that all releases agree on


class Location(Protocol):
    shown: str  # with no password
    engine: Engine
    before_writing: tuple[str, ...]

    def migrating(self) -> Any:
        """A context with a connection whose changes to the tables are made whole, and by one process at a time."""

    def is_full(self, error: BaseException | None) -> bool: ...


def locate(store: str) -> Location:
    if "://" not in store:
        return _Folder(Path(store))
    try:
        url = make_url(store)
    except (ArgumentError, ValueError):
        raise InputError("the store's URL must be like postgresql://USER:PASSWORD@HOST:PORT/DATABASE") from None
    if "@" in f"{url.host}{url.database}":  # part of a password, which messages would show
        raise InputError("the store's URL has a second @; in a password, write it as %40")
    if url.get_backend_name() not in ("postgresql", "postgres"):
        raise InputError(f"a store is a folder or a postgresql:// URL, not {url.get_backend_name()}://")
    return _Server(url)


class _Folder:
    before_writing: tuple[str, ...] = ()

    def __init__(self, folder: Path) -> None:
        if folder.exists() and not folder.is_dir():
            raise InputError(f"{folder} is a file; a store is a folder or a database's URL")
        folder.mkdir(parents=True, exist_ok=True)
        self.shown, self._folder = str(folder), folder.resolve()
        url = URL.create("sqlite", database=str(self._folder / FILE))
        self.engine = create_engine(url, connect_args={"timeout": WAIT_SECONDS}, hide_parameters=True)
        # So that what is acknowledged also survives a loss of power.
        event.listen(self.engine, "connect", lambda connection, _: connection.execute("PRAGMA synchronous = FULL"))

    @contextmanager
    def migrating(self) -> Iterator[Connection]:
        with FileLock(self._folder / ".lock"), self.engine.begin() as connection:
            connection.exec_driver_sql("PRAGMA journal_mode = WAL")  # readers and the writer do not wait for each other
            connection.exec_driver_sql("BEGIN IMMEDIATE")  # the driver would begin none for changes to tables
            yield connection

    def is_full(self, error: BaseException | None) -> bool:
        """A quota, or a limit on a file's size, shows only as a write that has failed."""
        return getattr(error, "sqlite_errorname", "") in ("SQLITE_FULL", "SQLITE_IOERR_WRITE", "SQLITE_IOERR_SHMSIZE")


class _Server:
    # A replica that hangs while it writes must not stop the others for good.
    before_writing: tuple[str, ...] = (
        f"SET LOCAL lock_timeout = '{WAIT_SECONDS}s'",
        f"SET LOCAL idle_in_transaction_session_timeout = '{WAIT_SECONDS // 2}s'",
    )

    def __init__(self, url: URL) -> None:
        require_extra("postgres", "psycopg")
        self.shown = url.set(query={}).render_as_string(hide_password=True)
        patience = {"connect_timeout": _CONNECT_SECONDS, "tcp_user_timeout": 1000 * WAIT_SECONDS}
        self.engine = create_engine(
            url.set(drivername="postgresql+psycopg"),
            connect_args={name: value for name, value in patience.items() if name not in url.query},
            isolation_level="READ COMMITTED",  # so that a writer sees all that those before it wrote
            pool_pre_ping=True,
            hide_parameters=True,
        )

    @contextmanager
    def migrating(self) -> Iterator[Connection]:
        with self.engine.begin() as connection:
            connection.exec_driver_sql(f"SELECT pg_advisory_xact_lock({_MIGRATION_LOCK})")
            yield connection

    def is_full(self, error: BaseException | None) -> bool:
        return getattr(error, "sqlstate", "") == "53100"
