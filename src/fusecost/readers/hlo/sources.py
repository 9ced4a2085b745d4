"""Where in its user's program each instruction comes from."""

import re
from collections.abc import Iterator, Mapping
from functools import cached_property

from fusecost.graph.types import Source
from fusecost.readers.hlo.syntax import STRING, pattern

_FIELD = pattern(rf"\b(\w++)\s*+=\s*+({STRING}|\d{{1,9}}+(?!\d))")
_TITLE_OR_ROW = pattern(rf"([A-Z]\w*+)|(\d++) ++({STRING}|\{{[^{{}}]*+\}})")
_ESCAPE = re.compile(rb"\\(?:([0-3][0-7]{2})|(.))", re.DOTALL)
_NO_FILE = '"-"'  # what MLIR calls the text that it parses, where that has no locations of its own
_CONTROLS = {b"n": b"\n", b"r": b"\r", b"t": b"\t"}


class NodeSources(Mapping[str, Source]):
    """By node. Metadata stays text until it is asked for, which a compile seldom does."""

    def __init__(self, metadata: Mapping[str, str], tables: str) -> None:
        self._metadata, self._tables = metadata, tables
        self._parsed: dict[str, Source] = {}

    def __len__(self) -> int:
        return len(self._metadata)

    def __iter__(self) -> Iterator[str]:
        return iter(self._metadata)

    def __getitem__(self, node: str) -> Source:
        text = self._metadata[node]
        if text not in self._parsed:
            self._parsed[text] = self._source(dict(_FIELD.findall(text)))
        return self._parsed[text]

    def _source(self, fields: dict[str, str]) -> Source:
        """An instruction's frame is its innermost; the others are that one's parents."""
        frame = self._row("StackFrames", fields.get("stack_frame_id"))
        location = self._row("FileLocations", frame.get("file_location_id"))
        file = self._rows.get(("FileNames", location.get("file_name_id"))) or fields.get("source_file", "")
        line = location.get("line") or fields.get("source_line", "")
        if file == _NO_FILE:
            file = line = ""
        return Source(unquoted(file), int(line) if line.isdecimal() else 0, unquoted(fields.get("op_name", "")))

    def _row(self, table: str, number: str | None) -> dict[str, str]:
        return dict(_FIELD.findall(self._rows.get((table, number), "")))

    @cached_property
    def _rows(self) -> dict[tuple[str, str | None], str]:
        rows: dict[tuple[str, str | None], str] = {}
        table = ""
        for title, number, row in _TITLE_OR_ROW.findall(self._tables):
            table = title or table
            if number:
                rows[table, number] = row
        return rows


def has_line(metadata: str) -> bool:
    return "stack_frame_id" in metadata or "source_line" in metadata


def unquoted(text: str) -> str:
    """XLA escapes the bytes of a string as C does."""
    return _ESCAPE.sub(_unescaped, text[1:-1].encode()).decode(errors="replace")


def _unescaped(escape: re.Match[bytes]) -> bytes:
    return bytes([int(escape[1], 8)]) if escape[1] else _CONTROLS.get(escape[2], escape[2])
