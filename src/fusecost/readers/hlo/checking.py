"""Checks a parsed module, and leaves it with producers first and with no name used twice."""

import re
from collections.abc import Iterable
from dataclasses import replace
from functools import lru_cache
from typing import Any

from fusecost.graph.order import CycleError, describe_path, producers_first
from fusecost.readers.hlo.attributes import names_in, parse_attributes
from fusecost.readers.hlo.calls import CALLEES, callees, stage_of, synchronous
from fusecost.readers.hlo.dialect import FOLDS
from fusecost.readers.hlo.shape_rules import fault_of, sizes_of
from fusecost.readers.hlo.shapes import parse_shape
from fusecost.readers.hlo.text import Computation, Instruction, Module
from fusecost.support.errors import GraphError, show

MAX_CALL_DEPTH = 100
MAX_ADDED_BY_CALLS = 500_000  # instructions, where a wide one counts as several

_CONTROL = re.compile(r"control-predecessors\s*+=\s*+\{[^{}]*+\}")


def checked(module: Module) -> Module:
    sound = set[tuple[str, ...]]()
    ordered = {name: _checked(computation, sound) for name, computation in module.computations.items()}
    module = replace(module, computations=ordered, entry=ordered[module.entry.name])
    _check_calls(module)
    taken: set[str] = set()
    distinct = {module.entry.name: _with_own_names(module.entry, taken)}
    distinct |= {name: _with_own_names(each, taken) for name, each in ordered.items() if each is not module.entry}
    return replace(module, computations=distinct, entry=distinct[module.entry.name])


def control_predecessors(instruction: Instruction) -> list[str]:
    if "control-predecessors" not in instruction.attributes:
        return []
    listed = str(parse_attributes(instruction.attributes).get("control-predecessors", ""))
    return [name.strip().removeprefix("%") for name in listed.strip("{}[]").split(",") if name.strip()]


def parameters_of(computation: Computation) -> list[Instruction]:
    found = [each for each in computation.instructions if each.opcode == "parameter"]
    return sorted(found, key=lambda parameter: int(parameter.literal))


def _checked(computation: Computation, sound: set[tuple[str, ...]]) -> Computation:
    """`sound` has the likes of the instructions that have passed, since most of a module's are alike."""
    shapes, is_in_order = _shapes_in(computation), True
    defined = set[str]()
    for instruction in computation.instructions:
        if not defined.issuperset(needed := _needs(instruction)):
            is_in_order = False
            if missing := [name for name in needed if name not in shapes]:
                raise instruction.error(f"needs {show(missing[0])}, which is not defined in {show(computation.name)}")
        defined.add(instruction.name)
        operands = [shapes[name] for name in instruction.operands]
        if (like := (instruction.opcode, instruction.shape, instruction.attributes, *operands)) not in sound:
            _verify(instruction, operands)
            sound.add(like)
    _check_parameters(computation)
    return computation if is_in_order else _in_order(computation)


def _shapes_in(computation: Computation) -> dict[str, str]:
    shapes = {}
    for instruction in computation.instructions:
        if instruction.name in shapes:
            raise instruction.error(f"is defined twice in {show(computation.name)}")
        shapes[instruction.name] = instruction.shape
        try:
            parse_shape(instruction.shape)
            parse_attributes(instruction.attributes)
        except GraphError as error:
            raise GraphError(f"line {instruction.line}: {error}") from None
    return shapes


def _needs(instruction: Instruction) -> list[str]:
    return instruction.operands + control_predecessors(instruction)


def _verify(instruction: Instruction, operand_shapes: list[str]) -> None:
    work, operands = synchronous(instruction), list(map(parse_shape, operand_shapes))
    if fault := fault_of(work.opcode, parse_shape(work.shape), operands, parse_attributes(work.attributes)):
        raise instruction.error(fault)
    if stage_of(instruction.opcode)[1] in ("update", "done") and not operands:
        raise instruction.error("needs the start of its op as an operand")


def _in_order(computation: Computation) -> Computation:
    instructions = computation.instructions
    place = {instruction.name: at for at, instruction in enumerate(instructions)}
    try:
        order = producers_first([[place[name] for name in _needs(each)] for each in instructions], place.values())
    except CycleError as cycle:
        path = describe_path([instructions[at].name for at in cycle.path])
        raise instructions[cycle.path[0]].error(f"depends on itself: {path}") from None
    return replace(computation, instructions=[instructions[at] for at in order])


def _check_parameters(computation: Computation) -> None:
    parameters = [each for each in computation.instructions if each.opcode == "parameter"]
    unused = set(map(str, range(len(parameters))))
    for parameter in parameters:
        if parameter.literal not in unused:
            raise parameter.error(f"must have a number of its own, from 0 to {len(parameters) - 1}")
        unused.remove(parameter.literal)


def _check_calls(module: Module) -> None:
    """Calls are inlined, so they must end, and stay within bounds."""
    computations = list(module.computations.values())
    place = {computation.name: at for at, computation in enumerate(computations)}
    signatures = {computation.name: _signature(computation) for computation in computations}
    calls = [_calls_in(computation, signatures) for computation in computations]
    try:
        order = producers_first([[place[name] for _, name in its] for its in calls], [place[module.entry.name]])
    except CycleError as cycle:
        raise calls[cycle.path[0]][0][0].error(
            f"is in {show(computations[cycle.path[0]].name)}, which calls itself"
        ) from None
    weights = [_weight(computation.instructions) for computation in computations]
    most, depths = sum(weights) + MAX_ADDED_BY_CALLS, [0] * len(computations)
    for at in order:
        for instruction, name in calls[at]:
            weights[at] += weights[place[name]]
            depths[at] = max(depths[at], depths[place[name]] + 1)
            if weights[at] > most:
                raise instruction.error(f"takes what calls add past the limit of {MAX_ADDED_BY_CALLS:,} instructions")
            if depths[at] > MAX_CALL_DEPTH:
                raise instruction.error(f"nests calls deeper than the limit of {MAX_CALL_DEPTH}")


def _weight(instructions: Iterable[Instruction]) -> int:
    return sum([1 + (each.shape.count("[") + len(each.operands)) // 8 for each in instructions])


def _signature(computation: Computation) -> tuple[list[Any], Any]:
    root = next(each for each in computation.instructions if each.name == computation.root)
    return [sizes_of(parse_shape(each.shape)) for each in parameters_of(computation)], sizes_of(parse_shape(root.shape))


@lru_cache(maxsize=256)
def _may_call(opcode: str) -> bool:
    return stage_of(opcode)[0] in (*CALLEES, *FOLDS)


def _calls_in(computation: Computation, signatures: dict[str, tuple[list[Any], Any]]) -> list[tuple[Instruction, str]]:
    shapes = {each.name: each.shape for each in computation.instructions}
    calls = []
    for instruction in [synchronous(each) for each in computation.instructions if _may_call(each.opcode)]:
        opcode, names = instruction.opcode, callees(instruction)
        folding = names_in(parse_attributes(instruction.attributes).get("to_apply")) if opcode in FOLDS else []
        if missing := [name for name in (*names, *folding) if name not in signatures]:
            raise instruction.error(f"calls {show(missing[0])}, but the module has no such computation")
        if opcode not in CALLEES:
            continue
        count = len(instruction.operands) - 1 if opcode == "conditional" else len(CALLEES[opcode])
        if not names or len(names) != count:
            raise instruction.error(f"names the wrong number of computations for its {opcode}: {len(names)}")
        given = [sizes_of(parse_shape(shapes[name])) for name in instruction.operands]
        for at, name in enumerate(names):
            arguments = given[at + 1 : at + 2] if opcode == "conditional" else given
            is_condition = opcode == "while" and not at
            if signatures[name] != (arguments, () if is_condition else sizes_of(parse_shape(instruction.shape))):
                raise instruction.error(f"does not fit the parameters or the result of {show(name)}")
            calls.append((instruction, name))
    return calls


def _with_own_names(computation: Computation, taken: set[str]) -> Computation:
    """A name that another computation has taken becomes COMPUTATION/NAME."""
    names = [each.name for each in computation.instructions]
    renamed = {name: f"{computation.name}/{name}" for name in names if name in taken}
    taken.update(names)
    if not renamed:
        return computation

    def with_new_names(each: Instruction) -> Instruction:
        predecessors = ", ".join([renamed.get(name, name) for name in control_predecessors(each)])
        return each._replace(
            name=renamed.get(each.name, each.name),
            operands=[renamed.get(name, name) for name in each.operands],
            attributes=_CONTROL.sub(f"control-predecessors={{{predecessors}}}", each.attributes),
        )

    instructions = list(map(with_new_names, computation.instructions))
    return Computation(computation.name, instructions, renamed.get(computation.root, computation.root))
