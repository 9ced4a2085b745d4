"""Translates a whole graph into steps once, so that a candidate costs only its own size to featurize."""

from collections.abc import Hashable
from weakref import WeakKeyDictionary

from fusecost.features.access import Access, compose, distinct, identity, laid_out
from fusecost.features.steps import Read, Step, Value
from fusecost.features.translation import approximate, translate, view_accesses
from fusecost.graph.build import is_taken_as_declared
from fusecost.graph.call import Call, UndeterminedError
from fusecost.graph.dataflow import Group, Mark, dataflow_of
from fusecost.graph.decompositions import decompose
from fusecost.graph.dtypes import ITEM_BYTES
from fusecost.graph.errors import GraphError
from fusecost.graph.ops import OPS, Form, Op, find_op, is_free_view, op_of
from fusecost.graph.types import Graph, Tensor


class Program:
    def __init__(self, graph: Graph) -> None:
        flow = dataflow_of(graph)
        self._signatures: dict[Hashable, int] = {}
        self._places: dict[str, Read] = {}  # each tensor as a value seen through views
        for name, tensor in graph.tensors.items():
            self._define(name, tensor)
        self.steps: list[list[Step]] = [[] for _ in flow.nodes]  # by node number
        for node in graph.nodes:
            steps = self._translate(op_of(node), Call.of(node, graph.tensors))
            if node.name in flow.number:
                self.steps[flow.number[node.name]] = steps
        # Per node: the values that it offers other nodes, and those together with the ones that it takes from them.
        self._offers = [[self._places[name].value for name in node.outputs if name] for node in flow.nodes]
        self._touches = [
            [self._places[name].value for name in names] + offers for names, offers in zip(flow.reads, self._offers)
        ]
        for name, readers in flow.readers.items():
            self._places[name].value.readers = readers
        for name in flow.results & flow.writer.keys():
            self._places[name].value.is_result = True
        self._node_signatures = [self._node_signature(number) for number in range(len(flow.nodes))]

    def written(self, group: Group) -> list[Value]:
        """The values that the group must leave in memory."""
        offered, inside = [value for number in group.nodes for value in self._offers[number]], set(group.nodes)
        if group.writes is not None:
            return [value for value in offered if value.name in group.writes]
        return [value for value in offered if value.is_result or not inside.issuperset(value.readers)]

    def marked(self, group: Group) -> dict[Value, Mark]:
        return {self._places[name].value: mark for name, mark in group.marks if mark != "inline"}

    def structure(self, group: Group) -> Hashable:
        """A key that two groups of this graph share only if they are the same computation."""
        values = [value for number in group.nodes for value in self._touches[number]] + self.written(group)
        position = dict(zip(values, range(-len(values), 0)))
        key = (*map(self._node_signatures.__getitem__, group.nodes), *map(position.__getitem__, values))
        return (key, *sorted((position[v], mark) for v, mark in self.marked(group).items())) if group.marks else key

    def _intern(self, key: Hashable) -> int:
        return self._signatures.setdefault(key, len(self._signatures))

    def _node_signature(self, number: int) -> int:
        seen = {value: index for index, value in enumerate(self._touches[number])}

        def local(value: Value) -> tuple[int, int]:
            return seen.setdefault(value, len(seen)), value.signature

        key: list[Hashable] = [len(self._touches[number]), len(self._offers[number])]
        for step in self.steps[number]:
            key += (step.op, step.own, step.work, step.cost, step.extent, step.to_result, step.guard, step.operations)
            key += [(local(read.value), read.access, read.repeated) for read in step.reads + step.pieces]
            key += (step.product, *step.places, *map(local, step.outputs))
        return self._intern(tuple(key))

    def _define(self, name: str, tensor: Tensor) -> None:
        size = tensor.numel
        own = identity(size)
        layout = laid_out(tensor.shape, tensor.strides) if tensor.strides else own
        is_immediate = tensor.is_immediate
        signature = self._intern((size, layout, tensor.dtype, tensor.format, is_immediate))
        item_bytes = ITEM_BYTES[tensor.dtype]
        value = Value(name, size, tensor.dtype, item_bytes, tensor.format, own, layout, signature, is_immediate)
        self._places[name] = Read(value, own)

    def _read(self, name: str, access: Access) -> Read:
        value, place, repeated = self._places[name]
        if place != value.own:
            access = compose(access, place)
        repeated = repeated or any(stride == 0 for _, stride in access.axes)
        return Read(value, access, repeated)

    def _translate(self, op: Op, call: Call) -> list[Step]:
        if op.form is Form.FILL and call.node.dialect == "ge" and not call.outputs:  # it zeroes a workspace
            return [Step(op, [], 1, identity(1), op.work, op.cost)]
        if op.form is not Form.VIEW and not any([tensor and tensor.numel for tensor in call.outputs]):
            return []
        try:
            if op.form is Form.COMPOSITE:
                return self._decompose(op, call)
            if op.form is Form.VIEW:
                return self._view(op, call)
            return [translate(op, call, lambda at, access: self._read(call.node.inputs[at], access), self._made(call))]
        except GraphError as error:
            if not isinstance(error, UndeterminedError) and not is_taken_as_declared(call):
                raise
        if not any(call.outputs) or is_free_view(call.node.op):
            return []
        op = {Form.COMPOSITE: OPS["fma"], Form.VIEW: OPS["copy"]}.get(op.form, op)
        return [approximate(op, call, lambda at, access: self._read(call.node.inputs[at], access), self._made(call))]

    def _made(self, call: Call) -> list[Value]:
        return [self._places[name].value for name in call.node.outputs if name]

    def _decompose(self, op: Op, call: Call) -> list[Step]:
        steps = []
        for part in decompose(op, call):
            for name, tensor in zip(part.node.outputs, part.outputs):
                if tensor and name not in call.node.outputs:
                    self._define(name, tensor)
            steps += self._translate(find_op(part.node.op), part)
        return steps

    def _view(self, op: Op, call: Call) -> list[Step]:
        steps = []
        accesses = view_accesses(op, call)
        if any(call.node.outputs[len(accesses) :]):
            raise call.error(f"it has {len(call.node.outputs)} outputs, but gives {len(accesses)}")
        for name, access in zip(call.node.outputs, accesses):
            if not name:
                continue
            read = self._read(call.node.inputs[0], access)
            read = read._replace(repeated=read.repeated or distinct(read.access) > max(read.value.size, 1))
            if is_free_view(call.node.op):
                self._places[name] = read
            else:
                value = self._places[name].value
                steps.append(Step(op, [value], max(value.size, 1), value.own, op.work, 0, [read]))
        return steps


_PROGRAMS: WeakKeyDictionary[Graph, Program] = WeakKeyDictionary()


def program_of(graph: Graph) -> Program:
    if graph not in _PROGRAMS:
        _PROGRAMS[graph] = Program(graph)
    return _PROGRAMS[graph]
