"""Translates a graph's nodes into steps, and writes those as the integers that core/program.hpp reads."""

from collections.abc import Sequence
from itertools import chain, count
from math import prod

from fusecost.features import schema
from fusecost.features.access import ABSENT, innermost_stride, strided
from fusecost.features.bodies import BodyWriter
from fusecost.features.generated_loops import copied_back, generated_loop
from fusecost.features.steps import Product, Step
from fusecost.features.translation import approximate, translate, view_accesses
from fusecost.graph.dataflow import dataflow_of
from fusecost.graph.dtypes import ITEM_BYTES
from fusecost.graph.ops.call import Call, Op, UndeterminedError
from fusecost.graph.ops.decompositions import decompose
from fusecost.graph.ops.dialect import call_of, dialect_of
from fusecost.graph.ops.expansion import expand
from fusecost.graph.ops.kinds import Form, Work
from fusecost.graph.ops.table import OPS
from fusecost.graph.types import ALREADY_WHOLE, BY_LIBRARY, IN_LIBRARY, TALLY, Graph, Node, Tensor
from fusecost.support.errors import GraphError

TENSOR, VIEW, STEP, NODE, INSTEAD, ELEMENTWISE, OPAQUE_BODY, OF_LIBRARY, LOOP = range(9)  # kinds of record

_OP_NUMBERS = {op: number for number, op in enumerate(OPS.values())}
_WORK_NUMBERS = {work: number for number, work in enumerate(Work)}
_FORM_NUMBERS = {form: number for number, form in enumerate(Form)}
_DTYPE_NUMBERS = {dtype: number for number, dtype in enumerate(ITEM_BYTES)}
_FORMAT_COLUMNS = {name: schema.COLUMN_INDEX[f"format.{name}"] for name in schema.FORMATS}
_OTHER_FORMAT = schema.COLUMN_INDEX["format.other"]
_PRODUCTS = ("", "matmul", "attention", "convolution", "depthwise", "convolution_backward", "depthwise_backward")
_CONTROL_FLOW = OPS["control_flow"]
_NO_PRODUCT = Product("", 0, 0, 0)
# Enums are slow to look up.
_POINTWISE, _FILL, _VIEW, _COMPOSITE, _INSERT = Form.POINTWISE, Form.FILL, Form.VIEW, Form.COMPOSITE, Form.INSERT

_Elementwise = tuple[int, int, int, bool]  # a step's op, work and cost, and whether it is wide


def vocabulary() -> str:
    """What the numbers stand for; see core/vocabulary.hpp."""
    lines = [f"column {name}" for name in schema.COLUMNS]
    lines += [f"op {op.name} {op.form} {op.category} {op.compute}" for op in OPS.values()]
    lines += [f"dtype {name} {size}" for name, size in ITEM_BYTES.items()]
    lines += [f"tier {name}" for name in schema.CACHE_TIERS]
    return "\n".join(lines + [f"work {work}" for work in Work])


def _tensor_record(tensor: Tensor) -> tuple[int, ...]:
    layout = strided(zip(tensor.shape, tensor.strides)) if tensor.strides else ABSENT
    format_ = _FORMAT_COLUMNS.get(tensor.format, _OTHER_FORMAT)
    lying = [size for _, size in sorted(zip(tensor.strides, tensor.shape))] if tensor.strides else tensor.shape[::-1]
    row, rows, *_ = *[size for size in lying if size > 1], 1, 1
    extents = tensor.numel, row, rows, tensor.shape[-1:] == (1,)
    return (*extents, _DTYPE_NUMBERS[tensor.dtype], format_, tensor.is_immediate, *layout)


def _is_amount(amount: object) -> bool:
    return type(amount) is int and 0 <= amount < 2**63


def _elementwise(op: Op, call: Call) -> _Elementwise | None:
    """None unless its step reads each input."""
    if op.form is not _POINTWISE or call.meaning.is_expanded:
        return None
    step = translate(op, call)
    if len(step.reads) != len(call.inputs):
        return None
    return _OP_NUMBERS[step.op], _WORK_NUMBERS[step.work], step.cost, step.is_wide


class Encoder:
    def __init__(self, graph: Graph) -> None:
        self.numbers: list[int] = []
        self.ids: dict[str, int] = {}  # of the tensors
        self.folds: dict[int, set[tuple[int, int, bool]]] = {}  # by node: size, extent, and whether along the last axis
        self.work = 0  # operations and iterations in all, which ranks one graph against another
        self.repeats = 1  # how many times the loops around it run what is being written
        self.repeated_launches = 0  # that have been written for the later trips of loops
        self._flow = flow = dataflow_of(graph)
        self._tensors, self._in_place = graph.tensors, copied_back(flow)
        self._copies_back = set(self._in_place.values())
        self._elementwise: dict[tuple[str, str, int, str], _Elementwise | None] = {}
        self._define_all()
        for node in graph.nodes:
            self._node = number = flow.number.get(node.name, -1)
            if number < 0:  # a free view
                call = call_of(node, self._tensors)
                self.write_call(call.meaning.op, call)
            elif node.attrs or not self._write_elementwise(node, number):
                self._write_node(node, number)

    def _define_all(self) -> None:
        identities = list(map(id, self._tensors.values()))  # many names share one description
        distinct = dict(zip(identities, self._tensors.values()))
        records = {identity: (TENSOR, *_tensor_record(tensor)) for identity, tensor in distinct.items()}
        for record in map(records.__getitem__, identities):
            self.numbers += record
        self.ids.update(zip(self._tensors, count()))
        self._tensor_count = len(identities)

    def define(self, name: str, tensor: Tensor) -> None:
        self.ids[name] = self._tensor_count
        self.numbers += (TENSOR, *_tensor_record(tensor))
        self._tensor_count += 1

    def _write_node(self, node: Node, number: int) -> None:
        flow, ids, call = self._flow, self.ids, call_of(node, self._tensors)
        self.write_call(flow.ops[number], call)
        if BY_LIBRARY in node.attrs or IN_LIBRARY in node.attrs:
            self.numbers += OF_LIBRARY, number, BY_LIBRARY in node.attrs
        if TALLY in node.attrs:
            self._write_tally(call, number)
        if number in self._copies_back:
            self.numbers += INSTEAD, number, False
        elif number in self._in_place or number in flow.library_calls:
            self._offer_loop(flow.ops[number], call, number in self._in_place)
        elif flow.ops[number].form is _INSERT and call.get("updates_in_place"):
            self._offer_loop(flow.ops[number], call, True)
        reads = flow.reads[number]
        offers = [*filter(None, node.outputs)] if "" in node.outputs else node.outputs
        self.numbers += (NODE, number, len(reads), *map(ids.__getitem__, reads), len(offers))
        for name in offers:
            self.numbers += ids[name], name in flow.results

    def _write_tally(self, call: Call, number: int) -> None:
        """The columns of the loop as the compiler runs it, and then as one kernel."""
        tally, kinds = call.node.attrs[TALLY], (*schema.LOOP_DISPATCH, *schema.LOOP_WORK)
        if not isinstance(tally, dict) or not all([kind in kinds and _is_amount(tally[kind]) for kind in tally]):
            raise call.error(f"attribute {TALLY!r} must have whole amounts of {', '.join(kinds)}")
        self.numbers += LOOP, number
        for way in ("whole" if ALREADY_WHOLE in call.node.attrs else "apart", "whole"):
            columns = {schema.COLUMN_INDEX.get(f"while_{way}.{kind}"): amount for kind, amount in tally.items()}
            amounts = sorted([(column, amount) for column, amount in columns.items() if column is not None])
            self.numbers += (len(amounts), *chain.from_iterable(amounts))

    def _write_elementwise(self, node: Node, number: int) -> bool:
        """A short way for a node with no attributes, if its tensors are alike. Its step then follows from its op."""
        inputs, tensors, flow, ids = node.inputs, self._tensors, self._flow, self.ids
        if len(node.outputs) != 1 or inputs != flow.reads[number] or node.bodies or number in flow.controlled:
            return False
        [output] = node.outputs
        if (result := tensors.get(output)) is None or not (size := prod(result.shape)):
            return False
        for name in inputs:
            if (tensor := tensors[name]) is not result and (tensor.shape, tensor.dtype) != (result.shape, result.dtype):
                return False
        key = node.op, node.dialect, len(inputs), result.dtype
        try:
            step = self._elementwise[key]
        except KeyError:
            step = self._elementwise[key] = _elementwise(flow.ops[number], call_of(node, tensors))
        if step is None:
            return False
        op, work, cost, is_wide = step
        self.work += size + size * cost
        numbers = self.numbers
        numbers += ELEMENTWISE, number, op, work, cost, is_wide, len(inputs)
        for name in inputs:
            numbers.append(ids[name])
        numbers += 1, ids[output], output in flow.results
        return True

    def write_call(self, op: Op, call: Call) -> None:
        form, outputs = op.form, call.node.outputs
        if form is _FILL and not outputs and call.get("clears_workspace"):
            return self.write_step(Step(op, 1, op.work, op.cost), call, ())
        first = call.outputs[0] if outputs else None
        if (not first or 0 in first.shape) and form is not _VIEW and not any([t and t.numel for t in call.outputs]):
            return None
        written, defined = len(self.numbers), self._tensor_count
        if call.node.bodies:
            if op is _CONTROL_FLOW and BY_LIBRARY not in call.node.attrs:
                self.numbers += OPAQUE_BODY, self._node
            return BodyWriter(self).write(call)
        if op is _CONTROL_FLOW:  # a boundary, which does no work
            return None
        try:
            if call.meaning.is_expanded:
                return self._write_parts(call, expand(call, self._wanted(call)))
            if form is _COMPOSITE:
                return self._write_parts(call, decompose(op, call))
            if form is _VIEW:
                return self._view(op, call)
            return self.write_step(translate(op, call), call, outputs)
        except GraphError as error:
            if not isinstance(error, UndeterminedError) and not dialect_of(call.meaning).forgives(call):
                raise
            del self.numbers[written:]
            self._tensor_count = defined
        if any(call.outputs) and not call.meaning.is_free_view:
            op = {_COMPOSITE: OPS["fma"], _VIEW: OPS["copy"]}.get(form, op)
            self.write_step(approximate(op, call), call, outputs)
        return None

    def _offer_loop(self, op: Op, call: Call, is_in_place: bool) -> None:
        if call.node.bodies or call.meaning.is_expanded:
            return
        try:
            loop = generated_loop(op, call, is_in_place)
        except GraphError:  # its arguments do not show the loop, so the usual step stands
            return
        if loop:
            self.numbers += INSTEAD, self._node, True, _FORM_NUMBERS[loop.form]
            self._write_fields(loop.step, loop.form, call, call.node.outputs)

    def _wanted(self, call: Call) -> Sequence[str]:
        """The outputs that are ever written. Inside a body, any may be."""
        if self._flow.nodes[self._node] is not call.node:
            return call.node.outputs
        return [name for name in call.node.outputs if name in self._flow.readers or name in self._flow.results]

    def _write_parts(self, call: Call, parts: list[Call]) -> None:
        own = set(call.node.outputs)
        for part in parts:
            for name, tensor in zip(part.node.outputs, part.outputs):
                if tensor and name not in own:
                    self.define(name, tensor)
            self.write_call(part.meaning.op, part)

    def _view(self, op: Op, call: Call) -> None:
        accesses = view_accesses(op, call)
        if any(call.node.outputs[len(accesses) :]):
            raise call.error(f"it has {len(call.node.outputs)} outputs, but gives {len(accesses)}")
        for name, tensor, access in zip(call.node.outputs, call.outputs, accesses):
            if tensor and call.meaning.is_free_view:
                self.write_view(self.ids[name], self.ids[call.node.inputs[0]], access)
            elif tensor:
                self.write_step(Step(op, max(tensor.numel, 1), op.work, 0, [(0, access)]), call, (name,))

    def write_view(self, tensor: int, source: int, access: Sequence[int]) -> None:
        self.numbers += (VIEW, tensor, source, *access)

    def write_step(self, step: Step, call: Call, outputs: Sequence[str]) -> None:
        self.numbers += STEP, self._node
        self._write_fields(step, step.op.form, call, outputs)

    def _write_fields(self, step: Step, form: Form, call: Call, outputs: Sequence[str]) -> None:
        numbers, ids, inputs = self.numbers, self.ids, call.node.inputs
        made = [*map(ids.__getitem__, filter(None, outputs))]
        cost, operations = step.cost * self.repeats, step.operations * self.repeats
        self.work += operations + step.size + step.size * cost
        numbers += _OP_NUMBERS[step.op], _WORK_NUMBERS[step.work], cost, step.size, step.copies
        numbers += (step.is_wide, len(made), *made, len(step.reads))
        for position, access in step.reads:
            numbers.append(ids[inputs[position]])
            numbers += access
        if form is _POINTWISE:
            return
        numbers += (step.extent, *step.to_result, *step.guard, len(step.pieces))
        for (position, access), place in step.pieces:
            numbers += (ids[inputs[position]], *access, *place)
        kind, *sizes = step.product or _NO_PRODUCT
        numbers += (operations, _PRODUCTS.index(str(kind)), *map(int, sizes))
        if step.extent > 1:
            is_along_last = innermost_stride(step.to_result) == 0
            self.folds.setdefault(self._node, set()).add((step.size, step.extent, is_along_last))
