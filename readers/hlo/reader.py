"""Reads the text of an HLO module."""

from collections import Counter

from fusecost.graph.types import Graph
from fusecost.readers.hlo.attributes import parse_attributes
from fusecost.readers.hlo.nodes import NodeMaker, Scope, leaves
from fusecost.readers.hlo.shapes import parse_shape
from fusecost.readers.hlo.text import Computation, Module, parse_module
from fusecost.readers.source import GraphSource


def read_hlo_text(content: bytes) -> GraphSource:
    module = parse_module(content.decode("utf-8-sig"))
    counts = Counter(each.opcode for computation in module.computations.values() for each in computation.instructions)
    return GraphSource("hlo", module.name, counts, (), lambda dims: _graph(module), compiled_for="xla")


def _graph(module: Module) -> Graph:
    maker = NodeMaker(module)
    outputs = _read_computation(module, maker, module.entry)
    return maker.graph(outputs, threads=1)


def _read_computation(module: Module, maker: NodeMaker, computation: Computation) -> list[str]:
    scope: Scope = {}
    outputs = []
    for instruction in computation.instructions:
        attributes = parse_attributes(instruction.attributes)
        if instruction.opcode == "parameter":
            scope[instruction.name] = maker.declare(instruction.name, parse_shape(instruction.shape))
        elif instruction.opcode == "constant":
            scope[instruction.name] = maker.constant(instruction)
        elif instruction.opcode == "fusion" and attributes.get("kind") == "kLoop":
            scope[instruction.name], _ = maker.unfuse(instruction, [scope[name] for name in instruction.operands])
        else:
            if instruction.opcode == "while":
                outputs += _read_computation(module, maker, module.called(attributes["body"]))
            scope[instruction.name] = maker.stored(instruction, scope)
    return outputs + leaves(scope[computation.root])
