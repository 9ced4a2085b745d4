"""The tables. A change to them needs a migration, and `REVISION` then names it. Users' text is only ever in JSON."""

from sqlalchemy import BigInteger, Column, Double, Integer, LargeBinary, MetaData, String, Table, UniqueConstraint

REVISION = "1"
METADATA = MetaData()

_SERIAL = BigInteger().with_variant(Integer, "sqlite")
_NAME = _DIGEST = String(64)

# Its one row counts what callers have stored. Each writer updates it first, and so they take turns.
USAGE = Table("usage", METADATA, Column("bytes", BigInteger, nullable=False))
GRAPHS = Table(
    "graphs",
    METADATA,
    Column("digest", _DIGEST, primary_key=True),
    Column("content", LargeBinary, nullable=False),
)
DATASETS = Table(
    "datasets",
    METADATA,
    Column("name", _NAME, primary_key=True),
    Column("target", LargeBinary, nullable=False),
    Column("rows", BigInteger, nullable=False),
    Column("changed_at", Double, nullable=False),
)
# A request's rows stay together, as they are only ever read together.
BATCHES = Table(
    "batches",
    METADATA,
    Column("number", _SERIAL, primary_key=True),
    Column("dataset", _NAME, nullable=False),
    Column("sent_as", _DIGEST),  # of the caller's id
    Column("digest", _DIGEST, nullable=False),  # of its graph and its rows
    Column("graph", _DIGEST, nullable=False),
    Column("content", LargeBinary, nullable=False),
    Column("received_at", Double, nullable=False),
    UniqueConstraint("dataset", "sent_as"),
)
# Of each row that was sent with an id: a digest of that, its data set and its graph.
ROW_KEYS = Table("row_keys", METADATA, Column("digest", _DIGEST, primary_key=True))
MODELS = Table(
    "models",
    METADATA,
    Column("digest", _DIGEST, primary_key=True),
    Column("content", LargeBinary, nullable=False),
)
# It only grows. A name's last row says which model answers to it.
MOVES = Table(
    "moves",
    METADATA,
    Column("number", _SERIAL, primary_key=True),
    Column("name", _NAME, nullable=False),
    Column("action", String(16), nullable=False),
    Column("digest", _DIGEST),
    Column("verdict", LargeBinary),
    Column("made_at", Double, nullable=False),
)
DRIFT = Table(
    "drift",
    METADATA,
    Column("hour", Integer, primary_key=True, autoincrement=False),  # since 1970
    Column("digest", _DIGEST, primary_key=True),
    Column("model", _NAME, primary_key=True),
    *(
        Column(name, Double, nullable=False)
        for name in ("timings", "errors", "biases", "covered", "answers", "unbacked")
    ),
)
TUNED = Table(
    "tuned",
    METADATA,
    Column("subject", _DIGEST, primary_key=True),  # of all that it must be asked for by
    Column("rank", Double, nullable=False),
    Column("content", LargeBinary, nullable=False),
)
