"""Reads CSV tables as people and spreadsheets save them."""

import csv
import io
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import islice
from math import inf
from pathlib import Path

from fusecost.support.errors import InputError, show

_DELIMITERS = ",;\t|"
_MAX_TITLE_LINES = 50
_HEAD_CHARACTERS = 2**16
_GROUPERS = ((".", ",' \u00a0\u202f"), (",", ".' \u00a0\u202f"))  # what may group thousands, by the decimal mark
_NUMBER = re.compile(r"\+?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?")
_GROUPED = re.compile(r"[1-9]\d{0,2}[,.]\d{3}")  # 1,234 is a thousand to some and one to others
_SURE_MARK = re.compile(r"(?![1-9]\d{0,2}([,.])\d{3}(?:\1\d{3})*$)[\d,.' ]*([,.])\d+(?:[eE][-+]?\d+)?")
_WITH_THOUSANDS = {mark: re.compile(rf"[1-9]\d{{0,2}}([{others}]\d{{3}})+([{mark}]\d*)?") for mark, others in _GROUPERS}
_ROWS_FOR_MARKS = 200

# Given a line's cells as column names: None if it is no header, or else those to read, by our names for them.
Picker = Callable[[list[str]], dict[str, str] | None]


@dataclass(frozen=True)
class Table:
    path: Path
    delimiter: str
    header: list[str]
    headers: dict[str, str]  # by our name for each column that was read
    columns: dict[str, list[str]]
    lines: list[int] = field(default_factory=list)
    overlong: dict[int, int] = field(default_factory=dict)  # rows with more cells than the header, and how many
    marks: set[str] = field(default_factory=set)  # decimal marks in its times and ratios that can be nothing else

    def error(self, row: int, problem: str) -> InputError:
        return InputError(f"{self.path}, line {self.lines[row]}: {problem}")

    def refuse_overlong_rows(self) -> None:
        if self.overlong:
            row = min(self.overlong)
            raise self.error(row, f"it has {self.overlong[row]} cells, and the header has {len(self.header)}")

    def select(self, rows: Sequence[int]) -> "Table":
        columns = {name: [cells[row] for row in rows] for name, cells in self.columns.items()}
        overlong = {at: self.overlong[row] for at, row in enumerate(rows) if row in self.overlong}
        return replace(self, columns=columns, lines=[self.lines[row] for row in rows], overlong=overlong)

    def times(self, column: str) -> list[float]:
        numbers = self.numbers(column)
        for row, number in enumerate(numbers):
            if not number:
                cell = show(self.columns[column][row])
                raise self.error(row, f"{self.headers[column]} is {cell}; write a positive number such as 1234.5")
        return list(filter(None, numbers))

    def numbers(self, column: str) -> list[float | None]:
        """None where a cell is no number from 0 up."""
        cells = self.columns[column]
        mark = self._decimal_mark(column)
        grouped = _WITH_THOUSANDS[mark]
        plain = [re.sub(rf"[^\d{mark}]", "", cell) if grouped.fullmatch(cell) else cell for cell in cells]
        plain = [cell.replace(mark, ".") if mark == "." or "." not in cell else "" for cell in plain]
        return [float(cell) if _NUMBER.fullmatch(cell) and float(cell) < inf else None for cell in plain]

    def _decimal_mark(self, column: str) -> str:
        cells = self.columns[column]
        if len(marks := {found[2] for found in map(_SURE_MARK.fullmatch, cells) if found} or self.marks) == 1:
            return min(marks)
        doubtful = [row for row, cell in enumerate(cells) if _GROUPED.fullmatch(cell)]
        # A program that writes a point writes it in every number, or else separates its cells with commas.
        is_point = self.delimiter != ";" or len(doubtful) == sum(cell[:1].isdigit() for cell in cells)
        for row in doubtful:
            if "," in cells[row] or not is_point:
                problem = "may be thousands or decimals; write a number such as 1234.5"
                raise self.error(row, f"{self.headers[column]} is {show(cells[row])}, which {problem}")
        return "."


def read_table(path: Path, required: Sequence[str]) -> Table:
    def pick(header: list[str]) -> dict[str, str] | None:
        return {name: name for name in required} if {*required} <= {*header} else None

    table = scan_table(path, pick, f"the columns {', '.join(required)}")
    table.refuse_overlong_rows()
    return table


def by_aliases(header: list[str], aliases: Mapping[str, Sequence[str]]) -> dict[str, str]:
    """By our name for each column that is there, the first of its aliases that the header has."""
    return {ours: theirs for ours, its in aliases.items() for theirs in reversed(its) if theirs in header}


def find_header(path: Path, is_header: Callable[[list[str]], bool]) -> bool:
    """Whether a file starts as such a table. It reads no further, and leaves all errors to the reader."""
    with path.open(encoding="utf-8-sig", errors="replace") as file:
        start = file.read(_HEAD_CHARACTERS)
    rows = (cells for delimiter in _DELIMITERS for _, cells in islice(_records(start, delimiter), _MAX_TITLE_LINES))
    try:
        return any(is_header([_column_name(cell) for cell in cells]) for cells in rows)
    except csv.Error:
        return False


def scan_table(path: Path, pick: Picker, wanted: str) -> Table:
    try:
        text = path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text; save it as CSV UTF-8") from None
    try:
        for delimiter in _DELIMITERS:
            records = _records(text, delimiter)
            for _, cells in islice(records, _MAX_TITLE_LINES):
                if picked := pick(header := [_column_name(cell) for cell in cells]):
                    return _fill(Table(path, delimiter, header, picked, {name: [] for name in picked}), records)
    except csv.Error as error:
        raise InputError(f"{path} is not a readable table: {error}") from None
    raise InputError(f"{path} has no header with {wanted}")


def _column_name(cell: str) -> str:
    return "_".join(re.findall(r"[a-z0-9]+", re.sub("[\u00b5\u03bc]", "u", cell.lower())))


def _records(text: str, delimiter: str) -> Iterator[tuple[int, list[str]]]:
    reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True)
    for cells in reader:
        if any(cell.strip() for cell in cells):
            yield reader.line_num, [cell.strip() for cell in cells]


def _fill(table: Table, records: Iterator[tuple[int, list[str]]]) -> Table:
    header = table.header
    if repeated := [name for name in table.headers.values() if header.count(name) > 1]:
        raise InputError(f"{table.path} has two columns named {repeated[0]}")
    positions = {ours: header.index(theirs) for ours, theirs in table.headers.items()}
    numeric = [at for at, name in enumerate(header) if name.endswith(("_ns", "_us", "_ms", "_ratio"))]
    for line, cells in records:
        if _column_name(cells[0]) == header[0] and list(map(_column_name, cells)) == header:
            continue  # files joined end to end
        if any(cells[len(header) :]):
            table.overlong[len(table.lines)] = len(cells)
        cells += [""] * (len(header) - len(cells))
        if len(table.lines) < _ROWS_FOR_MARKS:
            table.marks.update(found[2] for at in numeric if (found := _SURE_MARK.fullmatch(cells[at])))
        table.lines.append(line)
        for name, position in positions.items():
            table.columns[name].append(cells[position])
    return table
