"""Makes one graph of a checked module. Calls are inlined, and the bodies of loops and branches become blocks."""

import re
from dataclasses import dataclass, field, replace

from fusecost.graph.ops.dialect import op_of
from fusecost.graph.ops.kinds import Form
from fusecost.graph.types import BY_LIBRARY, MOST_RUNS, Block, Body, Graph, Tensor
from fusecost.readers.hlo.attributes import parse_attributes
from fusecost.readers.hlo.calls import callees, result_place, stage_of, synchronous
from fusecost.readers.hlo.checking import control_predecessors, parameters_of
from fusecost.readers.hlo.custom_calls import ANNOTATIONS, target_of
from fusecost.readers.hlo.dialect import IN_PLACE, LIBRARY_NAME, UPDATES, VIEWS
from fusecost.readers.hlo.ledger import Ledger
from fusecost.readers.hlo.nodes import NodeMaker, Scope, Value, leaves
from fusecost.readers.hlo.shape_rules import sizes_of
from fusecost.readers.hlo.shapes import Shaped, parse_shape
from fusecost.readers.hlo.text import Computation, Instruction, Module
from fusecost.readers.hlo.trips import Loop, TripCounter
from fusecost.readers.hlo.updates import updates_in_place
from fusecost.readers.source import Dims
from fusecost.support.diagnostics import Diagnostic, assumed_count
from fusecost.support.errors import show

_REARRANGING = frozenset(VIEWS.split()) - {"bitcast", "reshape"}
_DONATED = re.compile(r"\(\s*+(\d{1,9})\s*+,")


@dataclass
class _OpenBlock:
    """How often it runs is worked out last, when all the constants that decide that are known."""

    outer: "_OpenBlock | None"
    loop: Loop | None = None
    runs: float = 0  # for each run of the block around it, besides the trips of its loop
    members: list[str] = field(default_factory=list)
    total: float = 1


class Walker:
    def __init__(self, module: Module, is_optimised: bool, is_inside_kernel: bool = False) -> None:
        self._module, self._is_optimised, self._is_inside_kernel = module, is_optimised, is_inside_kernel
        self._maker = NodeMaker(module)
        self._ledger = Ledger(self._maker)
        self._blocks: dict[str, _OpenBlock] = {}
        self._block: _OpenBlock | None = None
        self._passed: dict[str, str] = {}
        self._rearranged: set[str] = set()  # views that take a kernel to write out
        self._inlined: dict[str, tuple[str, ...]] = {}
        self._bodies: dict[str, Body] = {}  # by node

    def graph(self, dims: Dims) -> Graph:
        arguments, outputs = self._enter(self._module.entry)
        in_place = set[str]()
        if not self._is_optimised:
            untouchable = {*map(self._ledger.base, outputs), *self._rearranged}
            in_place = updates_in_place(self._ledger, self._donated(arguments), untouchable)
        blocks, warnings = self._counted_blocks(dims)
        graph = self._finished(outputs, in_place)
        diagnostics = tuple(dict.fromkeys([*graph.diagnostics, *warnings]))
        return replace(
            graph, blocks=blocks, diagnostics=diagnostics, folded=tuple(self._inlined), inlined=self._inlined
        )

    def _enter(self, computation: Computation) -> tuple[list[Value], list[str]]:
        """Its arguments and its outputs."""
        arguments = [self._maker.declare(each.name, parse_shape(each.shape)) for each in parameters_of(computation)]
        outputs = leaves(self._in_memory(self._run(computation, arguments)))
        self._ledger.catch_up()
        return arguments, outputs

    def _finished(self, outputs: list[str], in_place: set[str]) -> Graph:
        nodes = self._maker.nodes = self._ledger.ordered_nodes()
        for place, node in enumerate(nodes):
            if node.name in self._bodies:
                nodes[place] = replace(node, bodies=(self._bodies[node.name],))
            elif node.name in in_place:
                nodes[place] = replace(node, attrs={**node.attrs, IN_PLACE: 1})
        return self._maker.graph(outputs, threads=1)

    def _donated(self, arguments: list[Value]) -> set[str]:
        attributes = parse_attributes(self._module.attributes)
        listed = "".join([str(attributes.get(key, "")) for key in ("input_output_alias", "buffer_donor")])
        return {name for at in map(int, _DONATED.findall(listed)) for name in leaves(tuple(arguments[at : at + 1]))}

    def _counted_blocks(self, dims: Dims) -> tuple[dict[str, Block], list[Diagnostic]]:
        counter, warnings = TripCounter(self._maker.tensors, self._ledger.writer, self._passed), []
        for block in self._blocks.values():
            trips: int | None = 0
            if block.loop:
                name = block.loop.instruction.name
                trips = dims.get(key := f"{name}:trips", counter.trips(block.loop))
                if trips is None:
                    what = f"the number of trips of {show(name)}"
                    warnings.append(assumed_count("assumed_trips", what, name, 1, key))
            runs = block.runs + (1 if trips is None else min(trips, MOST_RUNS))
            block.total = min(runs * (block.outer.total if block.outer else 1.0), MOST_RUNS)
        blocks = {name: Block(tuple(each.members), each.total) for name, each in self._blocks.items() if each.members}
        return blocks, warnings

    def _run(self, computation: Computation, arguments: list[Value]) -> Value:
        scope, ledger = Scope(), self._ledger
        ends: dict[str, list[str]] = {}  # by instruction, the nodes with which it is over, besides its results' writers
        waiting: dict[str, list[str]] = {}  # by instruction that does no work, the nodes that its readers must wait for
        for instruction in computation.instructions:
            name, start = instruction.name, len(ledger.working)
            earlier = [node for operand in instruction.operands for node in waiting.get(operand, ())] if waiting else []
            for predecessor in control_predecessors(instruction):
                earlier += ledger.producers(leaves(scope[predecessor])) + ends.get(predecessor, [])
            if instruction.opcode == "parameter":
                scope[name] = arguments[int(instruction.literal)]
            else:
                scope[name] = self._value(instruction, scope)
            ledger.catch_up()
            if len(ledger.working) > start:
                ends[name] = [ledger.working[-1].name]
                if earlier:
                    ledger.order(earlier, self._first_to_write(instruction, scope[name], start))
            elif earlier:
                ends[name] = waiting[name] = list(dict.fromkeys(earlier))
        self._maker.remember(scope)
        return scope[computation.root]

    def _first_to_write(self, instruction: Instruction, result: Value, start: int) -> list[str]:
        """The nodes that a control edge into the instruction holds back. Others may share a fusion's inner nodes."""
        made = self._ledger.working[start:]
        names = {node.name for node in made}
        if instruction.opcode == "fusion":
            return [name for name in self._ledger.producers(leaves(result)) if name in names]
        return [node.name for node in made if names.isdisjoint(self._ledger.producers(node.inputs))]

    def _value(self, instruction: Instruction, scope: Scope) -> Value:
        opcode, maker = instruction.opcode, self._maker
        operands = [scope[name] for name in instruction.operands]
        if opcode == "constant":
            return maker.constant(instruction)
        if opcode == "fusion":
            return self._fusion(instruction, operands)
        if opcode in ("call", "async"):
            return self._call(instruction, operands)
        if opcode == "while":
            return self._while(instruction, operands[0])
        if opcode == "conditional":
            return self._conditional(instruction, operands)
        if stage_of(opcode)[1]:
            return self._asynchronous(instruction, operands, scope)
        if opcode == "domain" or (opcode == "custom-call" and self._only_annotates(instruction, operands)):
            return operands[0] if len(operands) == 1 else tuple(operands)
        if opcode == "copy" and not isinstance(operands[0], str):  # of a tuple: its members stay where they are
            return operands[0]
        if opcode == "opt-barrier":
            return maker.plain(instruction, {instruction.operands[0]: self._in_memory(operands[0])})
        if self._is_optimised:
            marked = f"{instruction.attributes}, {IN_PLACE}=1"  # XLA has copied whatever else still needs the base
            return maker.stored(instruction._replace(attributes=marked) if opcode in UPDATES else instruction, scope)
        result = maker.plain(instruction, scope)
        if opcode in _REARRANGING or (opcode in ("bitcast", "reshape") and operands[0] in self._rearranged):
            self._rearranged.add(str(result))
        return result

    def _only_annotates(self, instruction: Instruction, operands: list[Value]) -> bool:
        if not target_of(parse_attributes(instruction.attributes)).startswith(ANNOTATIONS):
            return False
        given = operands[0] if len(operands) == 1 else tuple(operands)
        return bool(sizes_of(self._shape_of(given)) == sizes_of(parse_shape(instruction.shape)))

    def _shape_of(self, value: Value) -> Shaped:
        if isinstance(value, str):
            tensor = self._maker.tensors[value]
            return Tensor(tensor.shape, tensor.dtype, tensor.strides)
        return tuple(map(self._shape_of, value))

    def _in_memory(self, value: Value) -> Value:
        """What leaves a computation must have been written out."""
        if not isinstance(value, str):
            return tuple(map(self._in_memory, value))
        if value not in self._rearranged:
            return value
        return self._maker.add(f"{value}:copy", "copy", [value], self._shape_of(value), {})

    def _callees(self, instruction: Instruction) -> list[Computation]:
        return list(map(self._module.called, callees(instruction)))

    def _call(self, instruction: Instruction, operands: list[Value]) -> Value:
        start = len(self._ledger.working)
        result = self._run(self._callees(instruction)[0], operands)
        names = tuple([node.name for node in self._ledger.working[start:]])
        self._inlined[self._maker.unique(instruction.name)] = names
        self._maker.place_at(instruction, names)
        return result

    def _fusion(self, instruction: Instruction, operands: list[Value]) -> Value:
        if parse_attributes(instruction.attributes).get("kind") == "kCustom" and not self._is_inside_kernel:
            return self._custom_fusion(instruction, operands)
        kernels, count = self._maker.kernels, len(self._maker.kernels)
        result, _ = self._maker.unfuse(instruction, operands)
        if len(kernels) > count and (name := next(reversed(kernels))) not in kernels[name]:
            self._inlined[name] = kernels[name]
        return result

    def _custom_fusion(self, instruction: Instruction, operands: list[Value]) -> Value:
        inner = Walker(self._module, is_optimised=False, is_inside_kernel=True)
        arguments, outputs = inner._enter(self._callees(instruction)[0])
        written = list(map(inner._ledger.base, outputs))
        graph = replace(inner._finished(written, set()), name=instruction.name, fused={}, sources={}, compiled_for="")
        has_only_loops = all([op_of(node).form is not Form.LIBRARY for node in graph.nodes])
        is_priced = LIBRARY_NAME in instruction.attributes and has_only_loops and len(written) == 1
        attrs = {BY_LIBRARY: 1} if is_priced else {}
        inputs, shaped = leaves(tuple(operands)), parse_shape(instruction.shape)
        result = self._maker.add(instruction.name, "fusion", inputs, shaped, attrs, instruction.metadata)
        name = self._maker.nodes[-1].name
        self._bodies[name] = Body(graph, tuple(leaves(tuple(arguments))), tuple(written))
        self._maker.kernels[name] = (name,)
        return result

    def _asynchronous(self, instruction: Instruction, operands: list[Value], scope: Scope) -> Value:
        """The start does all of the work."""
        work, stage = stage_of(instruction.opcode)
        place, shaped = result_place(work), parse_shape(instruction.shape)
        if stage == "start":
            result = self._value(synchronous(instruction), scope)
            if place is None or isinstance(shaped, Tensor):
                return result
            unused = self._maker.declare(f"{instruction.name}:context", shaped)
            return (*unused[:place], result, *unused[place + 1 :])
        started = operands[0]
        if stage == "done" and place is not None and not isinstance(started, str) and place < len(started):
            started = started[place]
        if sizes_of(self._shape_of(started)) != sizes_of(shaped):
            raise instruction.error("has a shape that does not follow from the start of its op")
        if stage == "done":
            self._inlined[self._maker.unique(instruction.name)] = tuple(self._ledger.producers(leaves(started)))
        return started

    def _add(self, instruction: Instruction, opcode: str, inputs: list[str], shaped: Shaped) -> Value:
        return self._maker.add(instruction.name, opcode, inputs, shaped, {}, instruction.metadata)

    def _start(self, instruction: Instruction, inputs: list[str], callees: list[Computation]) -> tuple[str, Value]:
        """The node that hands each of these computations its parameter, and those parameters."""
        shapes = tuple([parse_shape(parameters_of(each)[0].shape) for each in callees])
        opening = instruction._replace(name=f"{instruction.name}:start")
        given = self._add(opening, f"{instruction.opcode}.start", inputs, shapes[0] if len(shapes) == 1 else shapes)
        return self._maker.nodes[-1].name, given

    def _in_block(
        self, start: str, label: str, computation: Computation, argument: Value, loose: dict[str, None]
    ) -> tuple[_OpenBlock, list[str]]:
        """And its results."""
        outer = self._block
        block = self._block = self._blocks[f"{start.replace(':start', '')}/{label}"] = _OpenBlock(outer)
        with self._ledger.block(start, block.members, loose):
            results = leaves(self._in_memory(self._run(computation, [argument])))
        self._block = outer
        return block, results

    def _end(self, instruction: Instruction, results: list[str], loose: dict[str, None]) -> Value:
        value = self._add(instruction, instruction.opcode, results, parse_shape(instruction.shape))
        self._ledger.order(loose, [self._maker.nodes[-1].name])
        return value

    def _while(self, instruction: Instruction, operand: Value) -> Value:
        condition, body = self._callees(instruction)
        initial = leaves(self._in_memory(operand))
        start, state = self._start(instruction, initial, [body])
        loose = {start: None}
        tests, [goes_on] = self._in_block(start, "condition", condition, state, loose)
        trips, following = self._in_block(start, "body", body, state, loose)
        tests.loop = trips.loop = Loop(instruction, initial, leaves(state), following, goes_on)
        tests.runs = 1  # the test that ends the loop
        carried = zip(initial, leaves(state), following)
        self._passed.update({before: first for first, before, after in carried if before == after})
        return self._end(instruction, [goes_on, *following], loose)

    def _conditional(self, instruction: Instruction, operands: list[Value]) -> Value:
        branches = self._callees(instruction)
        given = list(map(self._in_memory, operands))
        start, arguments = self._start(instruction, leaves(tuple(given)), branches)
        self._passed.update(zip(leaves(arguments), leaves(tuple(given[1:]))))
        loose, results = {start: None}, list[str]()
        for place, (branch, argument) in enumerate(zip(branches, arguments if len(branches) > 1 else [arguments])):
            block, its_results = self._in_block(start, f"branch_{place}", branch, argument, loose)
            block.runs = 1 / len(branches)
            results += its_results
        return self._end(instruction, results, loose)
