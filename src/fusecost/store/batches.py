"""Data sets in a store. Each is the batches of rows that were sent to it, all of one machine."""

from collections.abc import Iterator, Mapping
from time import time
from typing import Any, NamedTuple

from sqlalchemy import Connection, func, insert, select, update

from fusecost.model.targets.target import MACHINE_KEYS
from fusecost.store.database import Database, packed, unpacked
from fusecost.store.drift import Sums, Version, add_drift
from fusecost.store.errors import ConflictError, StoreFullError
from fusecost.store.tables import BATCHES, DATASETS, GRAPHS
from fusecost.support.errors import InputError, show
from fusecost.support.json_text import json_digest
from fusecost.support.prose import quoted

MAX_DATASETS = 1000
_AT_ONCE = 200  # batches in memory while they are read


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


def add_batch(database: Database, batch: Batch, drift: Mapping[Version, Sums]) -> bool:
    """False, with nothing stored, if it is a repeat."""
    row = {
        "dataset": batch.dataset,
        "sent_as": None if batch.sent_as is None else json_digest(str(batch.sent_as)),
        "digest": json_digest([batch.graph.digest, batch.rows], sort_keys=True),
        "graph": batch.graph.digest,
        "content": (content := packed(batch.rows)),
        "received_at": time(),
    }
    with database.writing() as connection:
        _admit(database, connection, batch)
        if batch.sent_as is not None and _is_repeat(connection, row, batch.sent_as):
            return False
        if connection.scalar(select(GRAPHS.c.digest).where(GRAPHS.c.digest == batch.graph.digest)) is None:
            database.charge(connection, batch.graph.content)
            connection.execute(insert(GRAPHS), batch.graph._asdict())
        database.charge(connection, content)
        connection.execute(insert(BATCHES), row)
        grown = {"rows": DATASETS.c.rows + sum(map(len, batch.rows.values())), "changed_at": row["received_at"]}
        connection.execute(update(DATASETS).where(DATASETS.c.name == batch.dataset).values(grown))
        add_drift(connection, drift)
    return True


def _is_repeat(connection: Connection, row: Mapping[str, Any], sent_as: object) -> bool:
    is_same_id = BATCHES.c.dataset == row["dataset"], BATCHES.c.sent_as == row["sent_as"]
    earlier = connection.scalar(select(BATCHES.c.digest).where(*is_same_id))
    if earlier not in (None, row["digest"]):
        raise ConflictError(f"the id {show(sent_as)} was used for other rows; send new rows under a new id")
    return earlier is not None


def _admit(database: Database, connection: Connection, batch: Batch) -> None:
    """A data set's first batch says what machine it is of."""
    if (target := _target(connection, batch.dataset)) is None:
        if connection.execute(select(func.count()).select_from(DATASETS)).scalar_one() >= MAX_DATASETS:
            raise StoreFullError(f"the store is at its limit of {MAX_DATASETS:,} data sets")
        database.charge(connection, content := packed(batch.target))
        connection.execute(insert(DATASETS), {"name": batch.dataset, "target": content, "rows": 0, "changed_at": 0})
        return
    for key in MACHINE_KEYS:
        if key in batch.target and batch.target[key] != target.get(key):
            held = f"{key} {show(target[key])}" if key in target else f"no stated {key}"
            raise ConflictError(
                f"the data set {show(batch.dataset)} is of {held}, not {show(batch.target[key])}; send these to another"
            )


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
