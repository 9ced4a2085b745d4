"""Data sets in a store. Each is the batches of rows that were sent to it, all of one machine."""

from collections.abc import Callable, Container, Iterator, Mapping
from time import time
from typing import Any, NamedTuple

from sqlalchemy import Connection, func, insert, select, update

from fusecost.model.targets.target import MACHINE_KEYS
from fusecost.store.database import Database, packed, unpacked
from fusecost.store.drift import Sums, Version, add_drift
from fusecost.store.errors import ConflictError, StoreFullError
from fusecost.store.tables import BATCHES, DATASETS, GRAPHS, ROW_KEYS
from fusecost.support.errors import InputError, show
from fusecost.support.json_text import json_digest
from fusecost.support.prose import quoted

MAX_DATASETS = 1000
_AT_ONCE = 200  # batches in memory while they are read
_KEYS_AT_ONCE, _KEY_DIGITS = 5000, 32


class PackedGraph(NamedTuple):
    digest: str
    content: bytes

    @classmethod
    def of(cls, document: dict[str, Any]) -> "PackedGraph":
        return cls(json_digest(document, sort_keys=True), packed(document))


class Batch(NamedTuple):
    dataset: str
    sent_as: str | int | None  # the caller's id
    target: Mapping[str, Any]  # as much of it as the caller has stated
    graph: PackedGraph
    rows: Mapping[str, list[Any]]  # `timings` and `pairs`, as they were sent


def add_batch(database: Database, batch: Batch, drift: Callable[[Container[Any]], Mapping[Version, Sums]]) -> int:
    """Returns how many rows were new. `drift` is told the ids of the others."""
    record = {
        "dataset": batch.dataset,
        "sent_as": None if batch.sent_as is None else json_digest(str(batch.sent_as)),
        "digest": json_digest([batch.graph.digest, batch.rows], sort_keys=True),
        "graph": batch.graph.digest,
        "received_at": time(),
    }
    ids = [row["id"] for rows in batch.rows.values() for row in rows if "id" in row]
    by_key = {json_digest([batch.dataset, batch.graph.digest, row_id])[:_KEY_DIGITS]: row_id for row_id in ids}
    with database.writing() as connection:
        _admit(database, connection, batch)
        if batch.sent_as is not None and _is_repeat(connection, record, batch.sent_as):
            return 0
        known = {by_key[key] for key in _claim(database, connection, list(by_key))}
        new = {kind: [row for row in rows if row.get("id") not in known] for kind, rows in batch.rows.items()}
        if count := sum(map(len, new.values())):
            _add_graph(database, connection, batch.graph)
            database.charge(connection, content := packed(new))
            connection.execute(insert(BATCHES), record | {"content": content})
            grown = {"rows": DATASETS.c.rows + count, "changed_at": record["received_at"]}
            connection.execute(update(DATASETS).where(DATASETS.c.name == batch.dataset).values(grown))
            add_drift(connection, drift(known))
    return count


def _add_graph(database: Database, connection: Connection, graph: PackedGraph) -> None:
    if connection.scalar(select(GRAPHS.c.digest).where(GRAPHS.c.digest == graph.digest)) is None:
        database.charge(connection, graph.content)
        connection.execute(insert(GRAPHS), graph._asdict())


def _claim(database: Database, connection: Connection, keys: list[str]) -> set[str]:
    """Records the keys of rows, and returns those that were there already."""
    known: set[str] = set()
    for start in range(0, len(keys), _KEYS_AT_ONCE):
        is_asked = ROW_KEYS.c.digest.in_(keys[start : start + _KEYS_AT_ONCE])
        known.update(connection.scalars(select(ROW_KEYS.c.digest).where(is_asked)))
    if new := [key for key in keys if key not in known]:
        database.charge(connection, "".join(new).encode())
        connection.execute(insert(ROW_KEYS), [{"digest": key} for key in new])
    return known


def _is_repeat(connection: Connection, record: Mapping[str, Any], sent_as: object) -> bool:
    is_same_id = BATCHES.c.dataset == record["dataset"], BATCHES.c.sent_as == record["sent_as"]
    earlier = connection.scalar(select(BATCHES.c.digest).where(*is_same_id))
    if earlier not in (None, record["digest"]):
        raise ConflictError(f"the id {show(sent_as)} was used for other rows; send new rows under a new id")
    return earlier is not None


def _admit(database: Database, connection: Connection, batch: Batch) -> None:
    """The first batch that states a fact of the machine decides it for the data set."""
    if (target := _target(connection, batch.dataset)) is None:
        if connection.execute(select(func.count()).select_from(DATASETS)).scalar_one() >= MAX_DATASETS:
            raise StoreFullError(f"the store is at its limit of {MAX_DATASETS:,} data sets")
        database.charge(connection, content := packed(batch.target))
        connection.execute(insert(DATASETS), {"name": batch.dataset, "target": content, "rows": 0, "changed_at": 0})
        return
    stated = {key: batch.target[key] for key in MACHINE_KEYS if key in batch.target}
    for key in (key for key in stated if target.get(key, stated[key]) != stated[key]):
        held = f"the data set {show(batch.dataset)} is of {key} {show(target[key])}"
        raise ConflictError(f"{held}, not {show(stated[key])}; send these to another")
    if stated.keys() - target.keys():
        database.charge(connection, content := packed(dict(batch.target) | target))
        connection.execute(update(DATASETS).where(DATASETS.c.name == batch.dataset).values(target=content))


def _target(connection: Connection, dataset: str) -> dict[str, Any] | None:
    content = connection.scalar(select(DATASETS.c.target).where(DATASETS.c.name == dataset))
    return None if content is None else dict(unpacked(content))


def datasets(database: Database) -> list[dict[str, Any]]:
    with database.reading() as connection:
        rows = connection.execute(select(DATASETS).order_by(DATASETS.c.name)).mappings().all()
    return [{**row, "target": unpacked(row["target"])} for row in rows]


def target_of(database: Database, dataset: str) -> dict[str, Any]:
    targets: dict[str, dict[str, Any]] = {each["name"]: each["target"] for each in datasets(database)}
    if dataset not in targets:
        raise InputError(f"{database.shown} has no data set {show(dataset)}; it has {quoted(targets) or 'none'}")
    return targets[dataset]


def read_batches(database: Database, dataset: str) -> Iterator[tuple[int, str, Any]]:
    """The number, the graph's digest and the rows of each that is there by now, in the order of their arrival."""
    its = BATCHES.c.dataset == dataset
    with database.reading() as connection:
        numbers = connection.scalars(select(BATCHES.c.number).where(its).order_by("number")).all()
    for start in range(0, len(numbers), _AT_ONCE):
        is_next = BATCHES.c.number.in_(numbers[start : start + _AT_ONCE])
        with database.reading() as connection:
            query = select(BATCHES.c.number, BATCHES.c.graph, BATCHES.c.content).where(is_next).order_by("number")
            rows = connection.execute(query).all()
        yield from ((number, graph, unpacked(content)) for number, graph, content in rows)


def read_graph(database: Database, digest: str) -> Any:
    with database.reading() as connection:
        return unpacked(connection.execute(select(GRAPHS.c.content).where(GRAPHS.c.digest == digest)).scalar_one())
