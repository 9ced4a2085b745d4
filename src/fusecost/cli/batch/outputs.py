"""The formats that scores are written in. A chunk is rendered where it was scored, and then only has to be written."""

import csv
import io
import re
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

from fusecost.support.json_text import json_bytes

Lines = list[tuple[int, dict[str, Any]]]

_NUMBERS = ("time_us", "baseline_us", "gain_us", "p_gain", "low_us", "high_us")
_TEXTS = ("basis", "untimed_ops", "unfamiliar", "note", "reason_code", "reason_message", "error", "id")
COLUMNS = ("line", "legal", *_NUMBERS, *_TEXTS)
_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")
_NEGATIVE_NUMBER = re.compile(r"-[0-9.]+")  # as an id may be
_ROW_GROUP = 2**16


class Format(NamedTuple):
    render: Callable[[Lines], Any]
    write: Callable[[Iterable[Any], BinaryIO], None]


def _id_text(score: dict[str, Any]) -> str | None:
    """A column has one type, and is declared before any id is seen. So any id but a string is there as its JSON."""
    given = score.get("id")
    return given if given is None or isinstance(given, str) else json_bytes(given).decode()


def _row(number: int, score: dict[str, Any]) -> list[Any]:
    reason = score.get("reason") or {}
    lists = (" ".join(score.get(name, ())) or None for name in ("untimed_ops", "unfamiliar"))
    texts = (score.get("note"), reason.get("code"), reason.get("message"), score.get("error"), _id_text(score))
    plain = (text and text.encode(errors="backslashreplace").decode() for text in texts)
    return [number, score.get("legal"), *map(score.get, _NUMBERS), score.get("basis"), *lists, *plain]


def _render_jsonl(lines: Lines) -> bytes:
    return b"".join([json_bytes(score) + b"\n" for _, score in lines])


def _write_bytes(chunks: Iterable[bytes], file: BinaryIO) -> None:
    for chunk in chunks:
        file.write(chunk)
        file.flush()


def _render_csv(lines: Lines) -> bytes:
    def inert(cell: Any) -> Any:
        is_formula = type(cell) is str and cell.startswith(_FORMULA_STARTS) and not _NEGATIVE_NUMBER.fullmatch(cell)
        return f"'{cell}" if is_formula else cell

    csv.writer(text := io.StringIO()).writerows(map(inert, _row(*line)) for line in lines)
    return text.getvalue().encode()


def _write_csv(chunks: Iterable[bytes], file: BinaryIO) -> None:
    file.write(",".join(COLUMNS).encode() + b"\r\n")
    _write_bytes(chunks, file)


def _parquet_schema() -> Any:
    import pyarrow as pa

    types = [pa.int64(), pa.bool_(), *[pa.float64()] * len(_NUMBERS), *[pa.string()] * len(_TEXTS)]
    return pa.schema(list(zip(COLUMNS, types)))


def _render_parquet(lines: Lines) -> Any:
    import pyarrow as pa

    columns = list(zip(*(_row(*line) for line in lines))) or [()] * len(COLUMNS)
    return pa.table(list(map(list, columns)), schema=_parquet_schema())


def _write_parquet(tables: Iterable[Any], file: BinaryIO) -> None:
    import pyarrow as pa
    from pyarrow.parquet import ParquetWriter

    with ParquetWriter(file, _parquet_schema()) as writer:
        held = []
        for table in tables:
            held.append(table)
            if sum(map(len, held)) >= _ROW_GROUP:
                writer.write_table(pa.concat_tables(held))
                held = []
        if held:
            writer.write_table(pa.concat_tables(held))


FORMATS = {
    "jsonl": Format(_render_jsonl, _write_bytes),
    "csv": Format(_render_csv, _write_csv),
    "parquet": Format(_render_parquet, _write_parquet),
}


def format_of(path: Path | None) -> str:
    suffix = path.suffix[1:].lower() if path else ""
    return suffix if suffix in FORMATS else "jsonl"
