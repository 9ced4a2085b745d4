"""Cuts a stream of JSON Lines into chunks, and scores one."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from heapq import nsmallest
from io import BufferedIOBase
from typing import Any, NamedTuple

from fusecost.cli.batch.outputs import FORMATS
from fusecost.graph.types import Graph
from fusecost.model.storage import ModelFile, parse_model
from fusecost.readers.foreign import foreign_kind
from fusecost.search.candidates import check_candidate, id_of
from fusecost.search.options import Options
from fusecost.search.outcomes import Outcome, as_document, as_texts, notes_of
from fusecost.search.scoring import CandidateScorer, with_id
from fusecost.support.errors import InputError
from fusecost.support.json_text import json_bytes, parse_json

CHUNK_BYTES = 2**17
_OPENS_AN_OBJECT = re.compile(rb'\s*+\{\s*+"')  # in UTF-8; the names in it may then look like anything

Line = tuple[int, Any, str | None]  # its number, what it holds, and why that is no candidate if it is none
Numbered = tuple[int, dict[str, Any]]  # a line's number, and its score or its error


class Chunk(NamedTuple):
    first_line: int
    text: bytes

    def candidates(self) -> Iterator[Line]:
        """Its lines that are not blank."""
        for number, line in enumerate(self.text.splitlines(), start=self.first_line):
            if not line.strip():
                continue
            candidate, problem = None, None
            try:
                check_candidate(candidate := parse_json(line))
            except InputError as error:
                problem = str(error)
            yield number, candidate, problem


class Scored(NamedTuple):
    size: int  # of its text
    lines: int
    rendered: Any  # as the output's format has it; or, for a ranking, its best lines
    errors: list[tuple[int, str]]
    notes: set[str]


def arriving_chunks(file: BufferedIOBase, name: str) -> Iterator[Chunk]:
    """Whole lines, as far as they have arrived: a file goes fast, and a pipe is answered at once."""
    pending, line = bytearray(), 1
    while (arrived := file.read1(CHUNK_BYTES)) or pending:
        pending += arrived
        if arrived and b"\n" not in arrived:
            continue
        end = pending.rfind(b"\n") + 1 if arrived else len(pending)
        text = bytes(pending[:end])
        if line == 1 and not _OPENS_AN_OBJECT.match(text) and (kind := foreign_kind(text)):
            raise InputError(f"{name}: {kind}")
        yield Chunk(line, text)
        del pending[:end]
        line += text.count(b"\n") + text.count(b"\r") - text.count(b"\r\n")


def best(scores: list[Numbered], count: int) -> list[Numbered]:
    """By gain, which for partitions of one graph is by time. The earlier line wins a tie."""
    return nsmallest(
        count, (each for each in scores if each[1].get("legal")), lambda each: (-each[1]["gain_us"], each[0])
    )


@dataclass
class ChunkScorer:
    """It can be sent to another process."""

    graph: Graph
    model: ModelFile | CandidateScorer  # one that is ready stays in this process
    options: Options
    format: str
    top: int | None

    @cached_property
    def scorer(self) -> CandidateScorer:
        if isinstance(self.model, CandidateScorer):
            return self.model
        return CandidateScorer(self.graph, parse_model(*self.model), self.options)

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "scorer"}

    def score(self, chunk: Chunk) -> Scored:
        read = list(chunk.candidates())
        outcomes = self.scorer.outcomes([candidate for _, candidate, error in read if not error])
        errors = [(number, error) for number, _, error in read if error]
        return Scored(len(chunk.text), len(read), self._rendered(read, outcomes), errors, set(notes_of(outcomes)))

    def _rendered(self, read: list[Line], outcomes: list[Outcome]) -> Any:
        ids = [candidate.get("id") for _, candidate, error in read if not error]
        if self.format == "jsonl" and not self.top:  # as that format renders them, with no objects in between
            texts = iter(as_texts(outcomes, ids))
            return b"".join([(json_bytes(_error(line)) if line[2] else next(texts)) + b"\n" for line in read])
        scores = map(with_id, map(as_document, outcomes), ids)
        lines = [(line[0], _error(line) if line[2] else next(scores)) for line in read]
        return best(lines, self.top) if self.top else FORMATS[self.format].render(lines)


def _error(line: Line) -> dict[str, Any]:
    number, candidate, problem = line
    return with_id({"error": problem, "line": number}, id_of(candidate))
