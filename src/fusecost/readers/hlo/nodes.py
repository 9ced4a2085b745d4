"""Turns instructions into nodes, and takes loop fusions apart. The module is XLA's own, or has been checked."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from math import frexp, nan
from typing import Any, NamedTuple

from fusecost.graph.build import build_graph
from fusecost.graph.layouts import memory_order
from fusecost.graph.types import Graph, Node, Original, Tensor
from fusecost.readers.hlo.attributes import parse_attributes
from fusecost.readers.hlo.calls import callees
from fusecost.readers.hlo.custom_calls import custom_call
from fusecost.readers.hlo.dialect import FOLDS, IN_PLACE, PREFIX, UPDATES, VIEWS
from fusecost.readers.hlo.shapes import Shaped, parse_shape
from fusecost.readers.hlo.sources import NodeSources, has_line
from fusecost.readers.hlo.text import Computation, Instruction, Module

# What an instruction gives: a tensor's name, or a tuple of such.
Value = str | tuple["Value", ...]
Scope = dict[str, Value]  # by the name of an instruction

_VIEWS = frozenset(VIEWS.split())
_CHEAP_EXPONENTS = (-1, 0, 0.5, 1, 2)  # any other power is a call into the C library
_CALLS = ("fusion", "call")
_NO_KERNELS_ROOTS = frozenset({*_VIEWS, *_CALLS, "parameter", "constant", "tuple", "get-tuple-element"})
_NO_PART_OF_THE_WORK = ("control-predecessors", "backend_config", "frontend_attributes", "sharding", "to_apply")


def leaves(value: Value) -> list[str]:
    return [value] if isinstance(value, str) else [name for member in value for name in leaves(member)]


def _operands(instruction: Instruction, scope: Scope) -> tuple[Value, ...]:
    return tuple(map(scope.__getitem__, instruction.operands))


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
        self._uses: dict[str, int] = {}  # of each name
        self._metadata: dict[str, str] = {}  # by node
        self._originals: dict[str, dict[str, Any]] = {}  # by node
        self._texts: dict[str, str] = {}  # by computation
        self._aliases: dict[str, tuple[str, ...]] = {}

    def graph(self, outputs: list[str], threads: int) -> Graph:
        graph = build_graph(self._module.name, self.tensors, self.nodes, outputs, compiled_for="xla")
        sources = NodeSources(self._metadata, self._module.tables) if self._metadata else {}
        graph = replace(graph, sources=sources, original=Original(self._originals), aliases=self._aliases)
        return replace(graph, fused=self.kernels, threads=threads)

    def remember(self, scope: Scope) -> None:
        """What each instruction has become, where that goes by another name, as the root of a fusion does."""
        for name, value in scope.items():
            if value != name and name not in self._aliases:
                self._aliases[name] = tuple(leaves(value))

    def unique(self, name: str) -> str:
        """No name in HLO has a `#`."""
        count = self._uses[name] = self._uses.get(name, 0) + 1
        return name if count == 1 else f"{name}#{count}"

    @contextmanager
    def apart(self) -> Iterator[None]:
        """The nodes that are made meanwhile are shared with no others."""
        outer, self._shared = self._shared, {}
        yield
        self._shared = outer

    def declare(self, name: str, shaped: Shaped) -> Value:
        """New tensors that nothing writes yet."""
        return self._declare(self.unique(name), shaped)

    def _declare(self, unique: str, shaped: Shaped) -> Value:
        if not isinstance(shaped, Tensor):
            return tuple([self.declare(f"{unique}:{place}", member) for place, member in enumerate(shaped)])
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
        inside = self._called(fusion)
        outputs, scope = _outputs_of(fusion, inside), Scope()
        roots = {output.root: output for output in reversed(outputs)}
        for instruction in inside.instructions:
            if output := roots.get(instruction.name):
                scope[instruction.name] = self.plain(_as_root(instruction, output, fusion), scope)
            else:
                scope[instruction.name] = self._part(instruction, scope, operands)
        self.remember({each.name: scope[each.name] for each in inside.instructions})
        values = [scope[output.instruction] for output in outputs]
        for place, output in enumerate(outputs):
            if not output.root:
                values[place] = self._written_out(output.name, values[place], output.shaped, fusion.metadata)
        is_single = bool(outputs) and outputs[0].instruction == inside.root
        result = values[0] if is_single else tuple(values)
        given = {name for operand in operands for name in leaves(operand)}
        made = (name for value in (*scope.values(), result) for name in leaves(value) if name not in given)
        if members := tuple(dict.fromkeys(self._parts[name] for name in made if name in self._parts)):
            is_named = is_single and members[-1].partition("#")[0] == fusion.name
            self.kernels[members[-1] if is_named else self.unique(fusion.name)] = members
        return result, scope

    def stored(self, instruction: Instruction, scope: Scope) -> Value:
        """An instruction whose result XLA keeps in memory."""
        if instruction.opcode in _VIEWS and instruction.opcode != "bitcast":
            view = self._inlined(instruction._replace(name=f"{instruction.name}:view"), scope)
            return self._written_out(instruction.name, view, parse_shape(instruction.shape), instruction.metadata)
        return self.plain(instruction, scope)

    def plain(self, instruction: Instruction, scope: Scope) -> Value:
        """A node of its own, or a view that stays one."""
        return self._node(instruction, _operands(instruction, scope))

    def _called(self, instruction: Instruction) -> Computation:
        return self._module.called(callees(instruction)[0])

    def _part(self, instruction: Instruction, scope: Scope, arguments: Sequence[Value]) -> Value:
        """An instruction inside a fusion, whose result is not stored."""
        if instruction.opcode == "parameter":
            return arguments[int(instruction.literal)]
        if instruction.opcode == "constant":
            return self.constant(instruction)
        if instruction.opcode not in _CALLS:
            return self._inlined(instruction, scope)
        inside, inner, operands = self._called(instruction), Scope(), _operands(instruction, scope)
        for each in inside.instructions:
            inner[each.name] = self._part(each, inner, operands)
        self.remember({each.name: inner[each.name] for each in inside.instructions})
        scope.update({f"{instruction.name}/{place}": value for place, value in enumerate(inner.values())})
        return inner[inside.root]

    def _inlined(self, instruction: Instruction, scope: Scope) -> Value:
        inputs = _operands(instruction, scope)
        key = instruction.opcode, instruction.shape, instruction.attributes, inputs
        if key not in self._shared:
            self._shared[key] = self._node(instruction, inputs)
        return self._shared[key]

    def _node(self, instruction: Instruction, operands: tuple[Value, ...]) -> Value:
        opcode, shaped = instruction.opcode, parse_shape(instruction.shape)
        attributes = parse_attributes(instruction.attributes)
        if opcode == "tuple":
            return operands
        if opcode == "get-tuple-element":
            return operands[0][int(attributes["index"])]
        inputs = [name for operand in operands for name in leaves(operand)]
        if opcode == "bitcast" and isinstance(shaped, Tensor) and inputs:
            if shaped.numel == self.tensors[inputs[0]].numel:
                return self._bitcast(instruction.name, inputs[0], shaped)
            opcode = "bitcast-convert"  # of another element size, or in a TPU's padded tiles
        attrs = {name: value for name, value in attributes.items() if name not in _NO_PART_OF_THE_WORK}
        if opcode in FOLDS:
            opcode += self._folding_op(attributes)
        elif opcode == "power" and (exponent := self._second_constant(inputs)) in _CHEAP_EXPONENTS:
            attrs["exponent"] = exponent
        elif opcode == "remainder" and frexp(self._second_constant(inputs))[0] == 0.5:
            opcode += ".by-power-of-two"  # for which LLVM needs no call
        elif opcode == "custom-call":
            opcode, shaped, attrs = custom_call(attributes, shaped, attrs)
        result = self.add(instruction.name, opcode, inputs, shaped, attrs, instruction.metadata)
        if opcode != instruction.opcode or attrs != attributes:
            self._originals[self.nodes[-1].name] = self._original(instruction, attributes)
        if opcode == "broadcast" and inputs and inputs[0] in self._filled:
            self._filled[str(result)] = self._filled[inputs[0]]
        return result

    def _original(self, instruction: Instruction, attributes: Mapping[str, Any]) -> dict[str, Any]:
        """A candidate has no other computations, so the one that it applies is written in place, as HLO allows."""
        attrs = {name: value for name, value in attributes.items() if name != "control-predecessors"}
        if applied := self._module.computations.get(str(attrs.get("to_apply", "")).removeprefix("%")):
            if applied.name not in self._texts:
                self._texts[applied.name] = _text_of(applied)
            attrs["to_apply"] = self._texts[applied.name]
        return {"op": PREFIX + instruction.opcode, "attrs": attrs}

    def add(
        self, name: str, opcode: str, inputs: list[str], shaped: Shaped, attrs: Mapping[str, Any], metadata: str = ""
    ) -> Value:
        """A new node, which is then the last of `nodes`."""
        name = self.unique(name)
        result = self._declare(name, shaped)
        outputs = leaves(result)
        if opcode == "rng-bit-generator":  # a node is costed by its first result, and the state comes before the bits
            outputs.reverse()
        self.nodes.append(Node(name, PREFIX + opcode, tuple(inputs), tuple(outputs), attrs))
        if opcode not in _VIEWS:
            self._parts.update(dict.fromkeys(outputs, name))
            if metadata:
                self._metadata[name] = metadata
        return result

    def place_at(self, call: Instruction, nodes: Iterable[str]) -> None:
        """The ops of a function of JAX's own, such as `roll`, have no line. They take that of its call."""
        for name in nodes if has_line(call.metadata) else ():
            if not has_line(own := self._metadata.get(name, "")):
                self._metadata[name] = f"{call.metadata} {own}"

    def _written_out(self, name: str, value: Value, shaped: Shaped, metadata: str) -> Value:
        """A view costs nothing by itself, so one that XLA writes out is followed by a copy."""
        if isinstance(value, str):
            return self.add(name, "copy", [value], shaped, {}, metadata)
        members = enumerate(zip(value, () if isinstance(shaped, Tensor) else shaped))
        return tuple([self._written_out(f"{name}:{place}", *member, metadata) for place, member in members])

    def _bitcast(self, name: str, source: str, result: Tensor) -> Value:
        """It relabels memory, which in any layout but row-major also permutes the axes."""
        given = self.tensors[source]
        if given.strides:
            order = memory_order(given)
            lying = Tensor(tuple([given.shape[axis] for axis in order]), given.dtype)
            source = str(self.add(f"{name}:in", "transpose", [source], lying, {"dimensions": list(order)}))
        if not result.strides:
            return self.add(name, "bitcast", [source], result, {})
        order = memory_order(result)
        lying = Tensor(tuple([result.shape[axis] for axis in order]), result.dtype)
        source = str(self.add(f"{name}:out", "bitcast", [source], lying, {}))
        return self.add(name, "transpose", [source], result, {"dimensions": [*map(order.index, range(len(order)))]})

    def _folding_op(self, attributes: Mapping[str, Any]) -> str:
        """As the end of an op's name. There is none unless a single op combines two values."""
        steps = self._module.called(str(attributes.get("to_apply"))).instructions
        opcodes = [step.opcode for step in steps if step.opcode not in ("parameter", "convert")]
        return f".{opcodes[0]}" if len(opcodes) == 1 else ""

    def _second_constant(self, inputs: list[str]) -> float:
        """NaN unless the second input is one number throughout."""
        try:
            return float(self._filled[inputs[1]])
        except (KeyError, IndexError, ValueError):
            return nan


def _text_of(computation: Computation) -> str:
    lines = [
        f"{'ROOT ' * (each.name == computation.root)}{each.name} = {each.shape} "
        f"{each.opcode}({each.literal or ', '.join(each.operands)}){each.attributes}"
        for each in computation.instructions
    ]
    return "\n".join(["{", *lines, "}"])


class _Output(NamedTuple):
    """One of the results of a fusion."""

    name: str
    instruction: str  # that gives it
    shaped: Shaped
    root: str = ""  # the instruction that computes it, unless it is only copied out
    is_in_place: bool = False  # the root is an update of one of the fusion's operands, which it overwrites


def _outputs_of(fusion: Instruction, fused: Computation) -> list[_Output]:
    by_name, shaped = {each.name: each for each in fused.instructions}, parse_shape(fusion.shape)

    def behind(name: str, opcode: str) -> Instruction:
        found = by_name[name]
        while found.opcode == opcode:
            found = by_name[found.operands[0]]
        return found

    def output(name: str, instruction: str, its_shape: Shaped) -> _Output:
        update, root = behind(instruction, "bitcast"), behind(instruction, "get-tuple-element")
        if update.opcode in UPDATES and behind(update.operands[0], "bitcast").opcode == "parameter":
            return _Output(name, instruction, its_shape, update.name, is_in_place=True)
        return _Output(name, instruction, its_shape, "" if root.opcode in _NO_KERNELS_ROOTS else root.name)

    if by_name[fused.root].opcode != "tuple" or isinstance(shaped, Tensor):
        return [output(fusion.name, fused.root, shaped)]
    members = enumerate(zip(by_name[fused.root].operands, shaped))
    return [output(f"{fusion.name}:{place}", *member) for place, member in members]


def _as_root(instruction: Instruction, output: _Output, fusion: Instruction) -> Instruction:
    attributes = f"{instruction.attributes}, {IN_PLACE}=1" if output.is_in_place else instruction.attributes
    return instruction._replace(
        name=output.name, attributes=attributes, metadata=instruction.metadata or fusion.metadata
    )
