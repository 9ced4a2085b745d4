"""The first tables."""

from typing import Any

from alembic import op
from sqlalchemy import BigInteger, Column, Double, Integer, LargeBinary, String, UniqueConstraint

revision, down_revision = "1", None


def _required(**types: Any) -> list[Column[Any]]:
    return [Column(name, its_type, nullable=False) for name, its_type in types.items()]


def _key(name: str, its_type: Any) -> Column[Any]:
    return Column(name, its_type, primary_key=True)


def upgrade() -> None:
    serial, word = BigInteger().with_variant(Integer, "sqlite"), String(64)
    op.bulk_insert(op.create_table("usage", *_required(bytes=BigInteger)), [{"bytes": 0}])
    op.create_table("graphs", _key("digest", word), *_required(content=LargeBinary))
    op.create_table("models", _key("digest", word), *_required(content=LargeBinary))
    op.create_table("row_keys", _key("digest", word))
    op.create_table("tuned", _key("subject", word), *_required(rank=Double, content=LargeBinary))
    op.create_table("datasets", _key("name", word), *_required(target=LargeBinary, rows=BigInteger, changed_at=Double))
    op.create_table(
        "batches",
        _key("number", serial),
        *_required(dataset=word, digest=word, graph=word, content=LargeBinary, received_at=Double),
        Column("sent_as", word),
        UniqueConstraint("dataset", "sent_as"),
    )
    op.create_table(
        "moves",
        _key("number", serial),
        *_required(name=word, action=String(16), made_at=Double),
        Column("digest", word),
        Column("verdict", LargeBinary),
    )
    op.create_table(
        "drift",
        *(_key("hour", Integer), _key("digest", word), _key("model", word)),
        *_required(**dict.fromkeys(("timings", "errors", "biases", "covered", "answers", "unbacked"), Double)),
    )
