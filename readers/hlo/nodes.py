"""Turns instructions into nodes, and takes loop fusions apart."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from fusecost.graph.build import build_graph
from fusecost.graph.types import Graph, Node, Tensor
from fusecost.readers.hlo.attributes import parse_attributes
from fusecost.readers.hlo.dialect import FOLDS, IN_PLACE, PREFIX, VIEWS
from fusecost.readers.hlo.shapes import Shaped, memory_order, parse_shape
from fusecost.readers.hlo.text import Computation, Instruction, Module
from fusecost.support.errors import GraphError, show

# What an instruction gives: a tensor's name, or a tuple of such.
Value = str | tuple["Value", ...]
Scope = dict[str, Value]  # by the name of an instruction

_VIEWS = frozenset(VIEWS.split())
_NO_PART_OF_THE_WORK = ("control-predecessors", "backend_config", "frontend_attributes", "sharding", "to_apply")


def leaves(value: Value) -> list[str]:
    return [value] if isinstance(value, str) else [name for member in value for name in leaves(member)]


class NodeMaker:
    """XLA copies an op into each fusion that needs it. Copies that read the same tensors become one node again.

    What a fusion stores is always a node of its own, under the fusion's name.
    """

    def __init__(self, module: Module) -> None:
        self._module = module
        self.tensors: dict[str, Tensor] = {}
        self.nodes: list[Node] = []
        self.kernels: dict[str, tuple[str, ...]] = {}
        self._shared: dict[tuple[Any, ...], Value] = {}
        self._filled: dict[str, str] = {}  # by tensor that is one constant throughout, its text
        self._parts: dict[str, str] = {}  # by tensor, the node that makes it, unless that is a view

    def graph(self, outputs: list[str], threads: int) -> Graph:
        graph = build_graph(self._module.name, self.tensors, self.nodes, outputs, compiled_for="xla")
        return replace(graph, fused=self.kernels, threads=threads)

    def declare(self, name: str, shaped: Shaped) -> Value:
        """New tensors that nothing writes yet."""
        if not isinstance(shaped, Tensor):
            return tuple([self.declare(f"{name}:{place}", member) for place, member in enumerate(shaped)])
        unique, count = name, 1
        while unique in self.tensors:
            count += 1
            unique = f"{name}#{count}"
        self.tensors[unique] = shaped
        return unique

    def constant(self, instruction: Instruction) -> Value:
        shaped = parse_shape(instruction.shape)
        if not isinstance(shaped, Tensor):
            return self.declare(instruction.name, shaped)
        if shaped.shape:
            return self.declare(instruction.name, replace(shaped, constant=True))
        key = instruction.shape, instruction.literal
        if key not in self._shared:
            self._shared[key] = self.declare(
                instruction.name, replace(shaped, constant=True, value=instruction.literal)
            )
            self._filled[str(self._shared[key])] = instruction.literal
        return self._shared[key]

    def unfuse(self, fusion: Instruction, operands: list[Value]) -> tuple[Value, Scope]:
        """Its result, and what each instruction inside it has become."""
        inside = self._module.called(str(parse_attributes(fusion.attributes).get("calls")))
        scope: Scope = {}
        update = _update_in_place(inside)
        for instruction in inside.instructions:
            if instruction.opcode == "parameter":
                scope[instruction.name] = _argument(fusion, instruction, operands)
            elif instruction.opcode == "constant":
                scope[instruction.name] = self.constant(instruction)
            elif instruction is update:
                marked = instruction._replace(name=fusion.name, attributes=f", {IN_PLACE}=1")
                scope[instruction.name] = self.stored(marked, scope)
            elif instruction.name == inside.root and instruction.opcode not in _VIEWS:
                scope[instruction.name] = self.stored(instruction._replace(name=fusion.name), scope)
            else:
                scope[instruction.name] = self._inlined(instruction, scope)
        given = {name for operand in operands for name in leaves(operand)}
        result = scope[inside.root]
        if isinstance(result, str) and not update and (result not in self._parts or result in given):
            result = self._copy(fusion.name, result, fusion.shape)
        made = (name for value in (*scope.values(), result) for name in leaves(value) if name not in given)
        if members := tuple(dict.fromkeys(self._parts[name] for name in made if name in self._parts)):
            self.kernels[members[-1]] = members
        return result, scope

    def stored(self, instruction: Instruction, scope: Scope) -> Value:
        """An instruction whose result XLA keeps in memory."""
        if instruction.opcode in _VIEWS and instruction.opcode != "bitcast":
            return self._copy(instruction.name, str(self._inlined(instruction, scope)), instruction.shape)
        return self._node(instruction, self._inputs(instruction, scope))

    def _inlined(self, instruction: Instruction, scope: Scope) -> Value:
        inputs = self._inputs(instruction, scope)
        key = instruction.opcode, instruction.shape, instruction.attributes, inputs
        if key not in self._shared:
            self._shared[key] = self._node(instruction, inputs)
        return self._shared[key]

    def _inputs(self, instruction: Instruction, scope: Scope) -> tuple[Value, ...]:
        try:
            return tuple(map(scope.__getitem__, instruction.operands))
        except KeyError as missing:
            raise GraphError(f"{show(instruction.name)} reads {missing}, which is not defined before it") from None

    def _node(self, instruction: Instruction, operands: tuple[Value, ...]) -> Value:
        opcode, shaped = instruction.opcode, parse_shape(instruction.shape)
        attributes = parse_attributes(instruction.attributes)
        if opcode == "tuple":
            return operands
        if opcode == "get-tuple-element":
            return _member(instruction, operands, attributes.get("index"))
        inputs = [name for operand in operands for name in leaves(operand)]
        if opcode == "bitcast" and isinstance(shaped, Tensor) and inputs:
            return self._bitcast(instruction.name, inputs[0], shaped)
        attrs = {name: value for name, value in attributes.items() if name not in _NO_PART_OF_THE_WORK}
        if opcode in FOLDS:
            opcode += self._folding_op(attributes)
        elif opcode == "power":
            attrs |= self._exponent(inputs)
        elif opcode == "broadcast" and inputs and inputs[0] in self._filled:
            result = self._add(instruction.name, opcode, inputs, shaped, attrs)
            self._filled[str(result)] = self._filled[inputs[0]]
            return result
        return self._add(instruction.name, opcode, inputs, shaped, attrs)

    def _add(self, name: str, opcode: str, inputs: list[str], shaped: Shaped, attrs: Mapping[str, Any]) -> Value:
        result = self.declare(name, shaped)
        outputs = leaves(result)
        name = result if isinstance(result, str) else name
        self.nodes.append(Node(name, PREFIX + opcode, tuple(inputs), tuple(outputs), attrs))
        if opcode not in _VIEWS:
            self._parts.update(dict.fromkeys(outputs, name))
        return result

    def _copy(self, name: str, source: str, shape: str) -> Value:
        """A view costs nothing by itself, so one that XLA writes out is followed by a copy."""
        return self._add(name, "copy", [source], parse_shape(shape), {})

    def _bitcast(self, name: str, source: str, result: Tensor) -> Value:
        """It relabels memory, which in any layout but row-major also permutes the axes."""
        given = self.tensors[source]
        if given.strides:
            order = memory_order(given)
            lying = Tensor(tuple([given.shape[axis] for axis in order]), given.dtype)
            source = str(self._add(f"{name}:in", "transpose", [source], lying, {"dimensions": list(order)}))
        if not result.strides:
            return self._add(name, "bitcast", [source], result, {})
        order = memory_order(result)
        lying = Tensor(tuple([result.shape[axis] for axis in order]), result.dtype)
        source = str(self._add(f"{name}:out", "bitcast", [source], lying, {}))
        return self._add(name, "transpose", [source], result, {"dimensions": [*map(order.index, range(len(order)))]})

    def _folding_op(self, attributes: Mapping[str, Any]) -> str:
        """As the end of an op's name. There is none unless a single op combines two values."""
        steps = self._module.called(str(attributes.get("to_apply"))).instructions
        opcodes = [step.opcode for step in steps if step.opcode not in ("parameter", "convert")]
        return f".{opcodes[0]}" if len(opcodes) == 1 else ""

    def _exponent(self, inputs: list[str]) -> dict[str, float]:
        try:
            return {"exponent": float(self._filled[inputs[1]])} if "n" not in self._filled[inputs[1]] else {}
        except (KeyError, IndexError, ValueError):
            return {}


def _update_in_place(fused: Computation) -> Instruction | None:
    """A fusion that gives an update of one of its operands overwrites that operand."""
    by_name = {instruction.name: instruction for instruction in fused.instructions}

    def behind_bitcasts(name: str) -> Instruction | None:
        found = by_name.pop(name, None)
        while found and found.opcode == "bitcast" and found.operands:
            found = by_name.pop(found.operands[0], None)
        return found

    update = behind_bitcasts(fused.root)
    if not update or update.opcode != "dynamic-update-slice" or not update.operands:
        return None
    base = behind_bitcasts(update.operands[0])
    return update if base and base.opcode == "parameter" else None


def _argument(fusion: Instruction, parameter: Instruction, operands: list[Value]) -> Value:
    if not parameter.literal.isdecimal() or int(parameter.literal) >= len(operands):
        raise GraphError(f"{show(fusion.name)} has no operand for its parameter {show(parameter.name)}")
    return operands[int(parameter.literal)]


def _member(instruction: Instruction, operands: tuple[Value, ...], index: Any) -> Value:
    members = operands[0] if operands else ""
    if isinstance(members, str) or type(index) is not int or not 0 <= index < len(members):
        raise GraphError(f"{show(instruction.name)} takes a member that its operand does not have")
    return members[index]
