"""Parses the text of an HLO module into its computations and their instructions."""

import re
from dataclasses import dataclass, field
from typing import NamedTuple

from fusecost.support.errors import GraphError, show

_NAME = r"%?([\w.\-]++)"
_STRING = r'"(?:[^"\\]|\\.)*+"'
_OPENING = re.compile(rf"\s*+(ENTRY )?\s*+{_NAME}.*\{{\s*$")
_INSTRUCTION = re.compile(rf"\s*+(ROOT )?\s*+{_NAME} = ([^\s(]\S*+|\(.*?\)) ([a-z][\w\-]*+)\(")
_OPERAND = re.compile(r"([\w.\-]++)\s*+(?:,|$)")
_NOT_OPERANDS = re.compile(r"/\*.*?\*/|\[[^\]]*+\](?:\{[^}]*+\})?")  # comments, and the sizes in operands' shapes
_METADATA = re.compile(rf', metadata=\{{((?:[^"}}]++|{_STRING})*+)\}}')
_BRACKETS = re.compile(r"[()]")
_TAKE_TEXT = ("constant", "parameter")


class Instruction(NamedTuple):
    name: str
    shape: str
    opcode: str
    operands: list[str]
    literal: str  # a constant's value, or a parameter's number
    attributes: str  # as written, without the metadata
    metadata: str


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

    def called(self, name: str) -> Computation:
        computation = self.computations.get(name.removeprefix("%"))
        if computation is None:
            raise GraphError(f"the module has no computation {show(name)}")
        return computation


def parse_module(text: str) -> Module:
    header, *lines = text.splitlines()
    computations: dict[str, Computation] = {}
    current = entry = None
    for number, line in enumerate(lines, start=2):
        if current is None:
            if opening := _OPENING.match(line):
                current = computations[opening[2]] = Computation(opening[2])
                entry = current if opening[1] else entry
        elif head := _INSTRUCTION.match(line):
            current.instructions.append(_instruction(head, line, number))
            current.root = head[2] if head[1] else current.root
        elif line.lstrip().startswith("}"):
            if not current.instructions:
                raise GraphError(f"line {number}: the computation {show(current.name)} is empty")
            current.root = current.root or current.instructions[-1].name
            current = None
        elif line.strip():
            raise GraphError(f"line {number} is not an HLO instruction: {show(line.strip())}")
    if current or not computations:
        raise GraphError("the HLO module is cut short")
    name = header.removeprefix("HloModule").partition(",")[0].strip()
    return Module(name, computations, entry or next(reversed(computations.values())))


def _instruction(head: re.Match[str], line: str, number: int) -> Instruction:
    _, name, shape, opcode = head.groups()
    end = _closing(line, head.end(), number)
    inside, rest, metadata = line[head.end() : end], line[end + 1 :], ""
    if "metadata=" in rest and (found := _METADATA.search(rest)):
        rest, metadata = rest[: found.start()] + rest[found.end() :], found[1]
    if opcode in _TAKE_TEXT:
        return Instruction(name, shape, opcode, [], inside, rest, metadata)
    return Instruction(name, shape, opcode, _operands(inside), "", rest, metadata)


def _closing(line: str, start: int, number: int) -> int:
    """Where the bracket that opens before `start` closes."""
    depth = 1
    for bracket in _BRACKETS.finditer(line, start):
        depth += 1 if bracket[0] == "(" else -1
        if not depth:
            return bracket.start()
    raise GraphError(f"line {number}: a bracket is never closed")


def _operands(text: str) -> list[str]:
    if "[" in text or "/*" in text:
        text = _NOT_OPERANDS.sub("[]", text)
    return _OPERAND.findall(text)
