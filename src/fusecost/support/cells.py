"""Users' text as the cells of CSV and Parquet files hold it."""

import re
from typing import Any

from fusecost.support.json_text import json_bytes

_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")
_NEGATIVE_NUMBER = re.compile(r"-[0-9.]+")  # as an id may be


def id_text(given: Any) -> str | None:
    """A column has one type, and may be declared before any id is seen. So any id but a string is there as its JSON."""
    return given if given is None or isinstance(given, str) else json_bytes(given).decode()


def encodable(text: str) -> str:
    """A name from JSON may hold half a surrogate pair."""
    return text.encode(errors="backslashreplace").decode()


def inert(text: str) -> str:
    """For CSV, or a spreadsheet would run it."""
    is_formula = text.startswith(_FORMULA_STARTS) and not _NEGATIVE_NUMBER.fullmatch(text)
    return f"'{text}" if is_formula else text
