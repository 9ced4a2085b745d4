"""The columns of a row that does not name them. Its width tells which release's they are: none is ever removed."""

from functools import cache
from pathlib import Path

from fusecost.features import schema

_RELEASED = Path(__file__).with_name("released_columns")  # a file for each list that a release has had


@cache
def columns_by_width() -> dict[int, tuple[str, ...]]:
    released = [tuple(path.read_text().split()) for path in sorted(_RELEASED.iterdir())]
    return {len(columns): columns for columns in (*released, schema.COLUMNS)}
