"""The formats that scores are written in. A chunk is rendered where it was scored, and then only has to be written."""

import csv
import io
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

from fusecost.search.scoring import LIST_COLUMNS, NUMBER_COLUMNS, TEXT_COLUMNS, as_cells
from fusecost.support.cells import encodable, id_text, inert
from fusecost.support.json_text import json_bytes

Lines = list[tuple[int, dict[str, Any]]]

_TEXTS = (*TEXT_COLUMNS, "error", "id")
COLUMNS = ("line", "legal", *NUMBER_COLUMNS, *_TEXTS)
_ROW_GROUP = 2**16


class ScoreFormat(NamedTuple):
    render: Callable[[Lines], Any]
    write: Callable[[Iterable[Any], BinaryIO], None]


def _row(number: int, score: dict[str, Any]) -> list[Any]:
    cells = as_cells(score)
    cells["id"] = id_text(score.get("id"))
    cells |= {column: " ".join(cells[column]) or None for column in LIST_COLUMNS}
    texts = (text and encodable(text) for text in map(cells.get, _TEXTS))
    return [number, cells.get("legal"), *map(cells.get, NUMBER_COLUMNS), *texts]


def _render_jsonl(lines: Lines) -> bytes:
    return b"".join([json_bytes(score) + b"\n" for _, score in lines])


def _write_bytes(chunks: Iterable[bytes], file: BinaryIO) -> None:
    for chunk in chunks:
        file.write(chunk)
        file.flush()


def _render_csv(lines: Lines) -> bytes:
    rows = ([inert(cell) if type(cell) is str else cell for cell in _row(*line)] for line in lines)
    csv.writer(text := io.StringIO()).writerows(rows)
    return text.getvalue().encode()


def _write_csv(chunks: Iterable[bytes], file: BinaryIO) -> None:
    file.write(",".join(COLUMNS).encode() + b"\r\n")
    _write_bytes(chunks, file)


def _parquet_schema() -> Any:
    import pyarrow as pa

    types = [pa.int64(), pa.bool_(), *[pa.float64()] * len(NUMBER_COLUMNS), *[pa.string()] * len(_TEXTS)]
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
    "jsonl": ScoreFormat(_render_jsonl, _write_bytes),
    "csv": ScoreFormat(_render_csv, _write_csv),
    "parquet": ScoreFormat(_render_parquet, _write_parquet),
}


def format_of(path: Path | None) -> str:
    suffix = path.suffix[1:].lower() if path else ""
    return suffix if suffix in FORMATS else "jsonl"
