"""Reads CSV tables as people and spreadsheets save them."""

import csv
import io
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from math import inf
from pathlib import Path

from fusecost.graph.errors import InputError, show

_DELIMITERS = ",;\t|"
_MAX_TITLE_LINES = 50
_NUMBER = re.compile(r"\+?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?")
_GROUPED = re.compile(r"[1-9]\d{0,2}[,.]\d{3}")  # 1,234 is a thousand to some and one to others


@dataclass(frozen=True)
class Table:
    path: Path
    delimiter: str
    lines: list[int]
    columns: dict[str, list[str]]

    def error(self, row: int, problem: str) -> InputError:
        return InputError(f"{self.path}, line {self.lines[row]}: {problem}")

    def times(self, column: str) -> list[float]:
        cells = self.columns[column]
        dotted = [row for row, cell in enumerate(cells) if "." in cell]
        if (
            self.delimiter == ";"
            and dotted
            and len(dotted) < len(cells)
            and all(_GROUPED.fullmatch(cells[r]) for r in dotted)
        ):
            raise self.error(
                dotted[0], f"{cells[dotted[0]]} may be thousands or decimals; write no thousands separator"
            )
        with_commas = [cell for cell in cells if "," in cell]
        if not dotted and not all(map(_GROUPED.fullmatch, with_commas)):
            cells = [cell.replace(",", ".") for cell in cells]
        for row, cell in enumerate(cells):
            if not _NUMBER.fullmatch(cell) or not 0 < float(cell) < inf:
                written = show(self.columns[column][row])
                raise self.error(row, f"{column} is {written}; write a positive number such as 1234.5")
        return [float(cell) for cell in cells]


def read_table(path: Path, required: Sequence[str], optional: Sequence[str] = ()) -> Table:
    try:
        text = path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text; save it as CSV UTF-8") from None
    try:
        return _parse(path, text, required, optional)
    except csv.Error as error:
        raise InputError(f"{path} is not a readable table: {error}") from None


def _column_name(cell: str) -> str:
    return "_".join(re.findall(r"[a-z0-9]+", re.sub("[\u00b5\u03bc]", "u", cell.lower())))


def _records(text: str, delimiter: str) -> Iterator[tuple[int, list[str]]]:
    reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True)
    for cells in reader:
        if any(cell.strip() for cell in cells):
            yield reader.line_num, [cell.strip() for cell in cells]


def _find_header(text: str, required: Sequence[str]) -> tuple[str, list[str], Iterator[tuple[int, list[str]]]] | None:
    for delimiter in _DELIMITERS:
        records = _records(text, delimiter)
        for _, (_, cells) in zip(range(_MAX_TITLE_LINES), records):
            if set(required) <= set(header := [_column_name(cell) for cell in cells]):
                return delimiter, header, records
    return None


def _parse(path: Path, text: str, required: Sequence[str], optional: Sequence[str]) -> Table:
    if not (found := _find_header(text, required)):
        raise InputError(f"{path} has no header with the columns {', '.join(required)}")
    delimiter, header, records = found
    positions = {name: header.index(name) for name in (*required, *optional) if name in header}
    if repeated := [name for name in positions if header.count(name) > 1]:
        raise InputError(f"{path} has two columns named {repeated[0]}")
    table = Table(path, delimiter, [], {name: [] for name in positions})
    for line, cells in records:
        if _column_name(cells[0]) == header[0] and list(map(_column_name, cells)) == header:
            continue  # files joined end to end
        table.lines.append(line)
        if any(cells[len(header) :]):
            raise table.error(-1, f"it has {len(cells)} cells, and the header has {len(header)}")
        for name, position in positions.items():
            table.columns[name].append(cells[position] if position < len(cells) else "")
    return table
