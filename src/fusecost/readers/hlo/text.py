"""Parses the text of an HLO module into its computations and their instructions."""

import re
from dataclasses import dataclass, field
from typing import NamedTuple

from fusecost.readers.hlo.syntax import (
    ARRAY,
    ATTRIBUTE,
    COMMENT,
    GAP,
    IN_PARENTHESES,
    NAME,
    SHAPE,
    STRING,
    pattern,
)
from fusecost.support.errors import GraphError, show

_GAP = pattern(GAP)
_HEADER = pattern(rf"HloModule\s++%?({NAME})")
_ATTRIBUTE = pattern(ATTRIBUTE)
_TABLE = pattern(rf"[A-Z]\w*+(?:\s++\d++ ++(?:{STRING}|\{{[^{{}}]*+\}}))*+(?=[ \r]*+(?:\n(?!\s*+[{{(])|\Z))")
_OPENING = pattern(rf"(ENTRY\s{GAP})?%?({NAME}){GAP}(?:\({IN_PARENTHESES}\){GAP}->{GAP}{SHAPE}{GAP})?\{{{GAP}")
_NAMING = rf"(ROOT\s++)?%?({NAME})\s*+={GAP}"
_INSTRUCTION = pattern(rf"{_NAMING}({SHAPE}){GAP}([a-z][\w\-]*+)\s*+\(({IN_PARENTHESES})\)((?:{ATTRIBUTE})*+){GAP}")
_METADATA = pattern(rf',\s*+metadata\s*+=\s*+\{{((?:[^"{{}}]++|{STRING}|\{{[^"{{}}]*+\}})*+)\}}|{STRING}')
_OPERANDS = pattern(rf"\s*+(?:%?{NAME}\s*+(?:,\s*+%?{NAME}\s*+)*+)?")
_OPERAND = pattern(NAME)
_NOT_OPERANDS = pattern(rf"{COMMENT}|(?<![\w.\-]){ARRAY}")
_EMPTIED_TUPLE = pattern(r"(?<![\w.\-])\([\s,()]*+")
_INLINE = pattern(rf"\b(?:calls|to_apply|body|condition|select|scatter)\s*+=\s*+(?=\{{)|{STRING}")
_TAKE_TEXT = ("constant", "parameter")


class Instruction(NamedTuple):
    name: str
    shape: str
    opcode: str
    operands: list[str]
    literal: str  # a constant's value, or a parameter's number
    attributes: str  # as written, without the metadata
    metadata: str
    line: int = 0

    def error(self, problem: str) -> GraphError:
        return GraphError(f"line {self.line}: {show(self.name)} {problem}")


@dataclass
class Computation:
    name: str
    instructions: list[Instruction] = field(default_factory=list)
    root: str = ""


@dataclass
class Module:
    name: str
    computations: dict[str, Computation]
    entry: Computation
    attributes: str = ""  # of its first line
    tables: str = ""  # of files, lines and stack frames, as written
    names_entry: bool = True  # or else the last computation is taken for that

    def instructions(self) -> list[Instruction]:
        return [each for computation in self.computations.values() for each in computation.instructions]

    def called(self, name: str) -> Computation:
        computation = self.computations.get(name.removeprefix("%"))
        if computation is None:
            raise GraphError(f"the module has no computation {show(name)}")
        return computation


def parse_module(text: str) -> Module:
    return _Parser(text).module()


class _Parser:
    def __init__(self, text: str, line: int = 1, computations: dict[str, Computation] | None = None) -> None:
        self._text, self._at, self._first_line = text, 0, line
        self._counted = 0, line  # a position, and the number of its line
        self._computations = {} if computations is None else computations

    def module(self) -> Module:
        self._take(_GAP)
        header = self._take(_HEADER)
        attributes = self._attributes() if header else ""
        entry, tables = None, []
        while self._take(_GAP) and self._at < len(self._text):
            if self._text.startswith("HloModule ", self._at):
                raise self._error("a second module starts here; put each in a file of its own")
            if table := self._take(_TABLE):
                tables.append(table[0])
                continue
            if not (opening := self._take(_OPENING)):
                raise self._error(f"expected a computation, not {self._rest_of_line()}")
            if opening[1] and entry:
                raise self._error("this is a second ENTRY computation", opening.start())
            computation = self._computation(opening[2], opening.start())
            entry = computation if opening[1] else entry
            self._attributes()
        if not self._computations or (not entry and "entry_computation_layout" in attributes):
            raise self._error("the module is cut short: it has no ENTRY computation")
        chosen = entry or next(reversed(self._computations.values()))
        name = header[1] if header else chosen.name
        return Module(name, self._computations, chosen, attributes, "\n".join(tables), names_entry=bool(entry))

    def _take(self, wanted: re.Pattern[str]) -> re.Match[str] | None:
        if found := wanted.match(self._text, self._at):
            self._at = found.end()
        return found

    def _attributes(self) -> str:
        start = self._at
        while self._take(_ATTRIBUTE):
            pass
        return self._text[start : self._at]

    def _computation(self, name: str, start: int) -> Computation:
        """Its instructions, and the brace that closes it."""
        if name in self._computations:
            raise self._error(f"the computation {show(name)} is defined twice", start)
        text, at, computation = self._text, self._at, Computation(name)
        counted, line = self._counted
        while found := _INSTRUCTION.match(text, at):
            line += text.count("\n", counted, at)
            counted, at = at, found.end()
            instruction = self._instruction(found, line)
            computation.instructions.append(instruction)
            if found[1] and computation.root:
                raise instruction.error(f"is a second ROOT of {show(name)}")
            if found[1]:
                computation.root = instruction.name
        self._at, self._counted = at, (counted, line)
        if not text.startswith("}", at):
            raise self._fault(computation)
        if not computation.instructions:
            raise self._error(f"the computation {show(name)} is empty")
        self._at += 1
        computation.root = computation.root or computation.instructions[-1].name
        self._computations[name] = computation
        return computation

    def _instruction(self, found: re.Match[str], line: int) -> Instruction:
        _, name, shape, opcode, inside, attributes = found.groups()
        metadata = ""
        if "\n" in attributes or " = " in attributes:
            attributes = self._without_inline_computations(attributes, name, line)
        if "metadata" in attributes:
            attributes, metadata = _without_metadata(attributes)
        if opcode in _TAKE_TEXT:
            return Instruction(name, shape, opcode, [], inside.strip(), attributes, metadata, line)
        if not _OPERANDS.fullmatch(inside):
            inside = _EMPTIED_TUPLE.sub(" ", _NOT_OPERANDS.sub(" ", inside))
            if not _OPERANDS.fullmatch(inside):
                raise GraphError(f"line {line}: the operands of {show(name)} are not a list of names")
        return Instruction(name, shape, opcode, _OPERAND.findall(inside), "", attributes, metadata, line)

    def _without_inline_computations(self, attributes: str, owner: str, line: int) -> str:
        """One that is written where its name would be gets a name."""
        pieces, at, kept_from = list[str](), 0, 0
        inner = _Parser(attributes, line, self._computations)
        while found := _INLINE.search(attributes, at):
            at = found.end()
            if not found[0].startswith('"'):
                inner._at = at + 1
                inner._take(_GAP)
                name = inner._computation(f"{owner}.inline.{len(self._computations)}.{line}.{at}", at).name
                pieces += attributes[kept_from:at], name
                at = kept_from = inner._at
        return "".join([*pieces, attributes[kept_from:]])

    def _fault(self, computation: Computation) -> GraphError:
        """Why no instruction starts where one should."""
        last = computation.instructions[-1] if computation.instructions else None
        if last and "\n}" in last.attributes:
            return last.error("has a bracket or a string that is never closed")
        if not self._text[self._at :].partition("\n")[2].strip():
            return self._error(f"the module is cut short, inside the computation {show(computation.name)}")
        if shapeless := pattern(rf"{_NAMING}[a-z][\w\-]*+\(").match(self._text, self._at):
            return self._error(f"{show(shapeless[2])} has no shape; write it after the `=`")
        if last and not pattern(_NAMING).match(self._text, self._at):
            return self._error(f"cannot read {self._rest_of_line()}, which follows {show(last.name)}")
        return self._error(f"this is not an HLO instruction: {self._rest_of_line()}")

    def _rest_of_line(self) -> str:
        return show(self._text[self._at : self._at + 80].partition("\n")[0].rstrip())

    def _error(self, problem: str, position: int | None = None) -> GraphError:
        end = min(self._at if position is None else position, len(self._text.rstrip()))
        line = self._first_line + self._text.count("\n", 0, end)
        return GraphError(f"line {line}: {problem}")


def _without_metadata(attributes: str) -> tuple[str, str]:
    """And the metadata. Strings are passed over, whatever they hold."""
    at = 0
    while found := _METADATA.search(attributes, at):
        if found[1] is not None:
            return attributes[: found.start()] + attributes[found.end() :], found[1]
        at = found.end()
    return attributes, ""
