"""Finds the fusions of a module that the pass may change, and reads them as a graph."""

from collections.abc import Callable, Iterator, Mapping, Sequence, Set
from dataclasses import replace
from functools import partial
from math import prod
from typing import NamedTuple

from fusecost.compilers.xla.protos import CONTROL, NO_WORK, Message
from fusecost.compilers.xla.wholes import is_whole_call
from fusecost.graph.ops.dialect import find_op
from fusecost.graph.ops.kinds import Form
from fusecost.graph.types import BY_LIBRARY, IN_LIBRARY, IN_WHOLE, MOST_RUNS, Block, Graph
from fusecost.readers.hlo import text
from fusecost.readers.hlo.dialect import LIBRARY_NAME, PREFIX
from fusecost.readers.hlo.nodes import NodeMaker, Scope, Value, leaves
from fusecost.readers.hlo.shapes import parse_shape
from fusecost.readers.hlo.trips import known_trips

LEAST_ELEMENTS = 2048  # in the largest tensor of a fusion; a smaller one cannot gain what a kernel costs to compile


class Fusions(NamedTuple):
    graph: Graph
    scopes: dict[str, Scope]  # by fusion, the tensor that each instruction in it has become


def splittable(module: Message) -> set[str]:
    """The names of the loop fusions that are worth a look, and hold only ops that we know to be plain loops."""
    return {fusion.name for fusion, working in _plain_fusions(module) if fusion.fusion_kind == "kLoop" and working > 1}


def library_fusions(module: Message) -> set[str]:
    """The same for the fusions that YNNPACK runs."""
    fusions = [fusion for fusion, _ in _plain_fusions(module) if fusion.fusion_kind == "kCustom"]
    return {fusion.name for fusion in fusions if LIBRARY_NAME.encode() in fusion.backend_config}


def _plain_fusions(module: Message) -> Iterator[tuple[Message, int]]:
    """Each with the count of its instructions that do work."""
    computations = {computation.id: computation for computation in module.computations}
    for fusion in (instruction for computation in module.computations for instruction in computation.instructions):
        if fusion.fusion_kind and not fusion.output_operand_aliasing:
            inside = computations[fusion.called_computation_ids[0]].instructions
            working = [instruction for instruction in inside if instruction.opcode not in NO_WORK]
            if working and _is_large(fusion, inside, working) and _is_plain(inside, working):
                yield fusion, len(working)


def _is_large(fusion: Message, inside: Sequence[Message], working: Sequence[Message]) -> bool:
    """A library fusion may be one reduction, of which only the operand is large."""
    measured = working if fusion.fusion_kind == "kLoop" else inside
    return any(prod(each.shape.dimensions) >= LEAST_ELEMENTS for each in measured)


def _is_plain(inside: Sequence[Message], working: Sequence[Message]) -> bool:
    if any(find_op(PREFIX + each.opcode).form is Form.LIBRARY for each in working):
        return False
    return not any(each.shape.tuple_shapes or each.control_predecessor_ids for each in inside)


def runs_of_computations(module: Message) -> dict[str, float]:
    """By name. A loop whose trips XLA does not know is taken to make one."""
    runs = {module.entry_computation_id: 1.0}
    for computation in reversed(module.computations):  # each comes after those that it calls
        for caller in computation.instructions if computation.id in runs else ():
            if caller.opcode in CONTROL:
                trips = known_trips(caller.backend_config.decode(errors="replace")) or 1
                total = min(runs[computation.id] * trips, MOST_RUNS)
                runs.update(dict.fromkeys(caller.called_computation_ids, total))
    return {computation.name: runs[computation.id] for computation in module.computations if computation.id in runs}


def fusions_in_branches(module: Message) -> set[str]:
    """The names of those that run only if a conditional takes their side."""
    return _fusions_under(module, lambda caller: caller.opcode == "conditional")


def fusions_in_whole_loops(module: Message) -> set[str]:
    """XLA builds these with its older emitter. One may then be twice as fast as a timer finds."""
    return _fusions_under(module, is_whole_call)


def _fusions_under(module: Message, is_chosen: Callable[[Message], bool]) -> set[str]:
    under, names = set[int](), set[str]()
    for computation in reversed(module.computations):
        is_inside = computation.id in under
        for instruction in computation.instructions:
            if instruction.opcode in CONTROL and (is_inside or is_chosen(instruction)):
                under.update(instruction.called_computation_ids)
            elif is_inside and instruction.opcode == "fusion":
                names.add(instruction.name)
    return names


def read_fusions(
    module: text.Module,
    loops: Set[str],
    libraries: Set[str],
    runs: Mapping[str, float],
    threads: int,
    in_whole: Set[str] = frozenset(),
) -> Fusions:
    """What all other instructions give is an input of the graph, and what each of these gives is an output."""
    maker, scopes, outputs, blocks = NodeMaker(module), dict[str, Scope](), list[str](), dict[str, Block]()
    names = loops | libraries
    for computation in filter(lambda each: each.name in runs, module.computations.values()):
        read = {operand for each in computation.instructions if each.name in names for operand in each.operands}
        values, first = Scope(), len(maker.nodes)
        with maker.apart():
            for instruction in computation.instructions:
                if instruction.name in names:
                    operands = [values[operand] for operand in instruction.operands]
                    unfuse = partial(_unfuse_library, maker) if instruction.name in libraries else maker.unfuse
                    values[instruction.name], scopes[instruction.name] = unfuse(instruction, operands)
                    outputs += leaves(values[instruction.name])
                elif instruction.name in read:
                    values[instruction.name] = maker.declare(instruction.name, parse_shape(instruction.shape))
        if any([each.name in in_whole for each in computation.instructions]):
            maker.nodes[first:] = [replace(node, attrs={**node.attrs, IN_WHOLE: 1}) for node in maker.nodes[first:]]
        if computation is not module.entry and (made := maker.nodes[first:]):
            blocks[computation.name] = Block(tuple([node.name for node in made]), runs[computation.name])
    return Fusions(replace(maker.graph(outputs, threads), blocks=blocks), scopes)


def _unfuse_library(maker: NodeMaker, fusion: text.Instruction, operands: list[Value]) -> tuple[Value, Scope]:
    """It shares no node with another fusion, so that no split of a loop reaches into it."""
    first = len(maker.nodes)
    with maker.apart():
        result, scope = maker.unfuse(fusion, operands)
    for place, node in enumerate(maker.nodes[first:], first):
        ours = {BY_LIBRARY: result in node.outputs, IN_LIBRARY: find_op(node.op).form is Form.REDUCE}
        maker.nodes[place] = replace(node, attrs={**node.attrs, **{name: 1 for name in ours if ours[name]}})
    return result, scope
