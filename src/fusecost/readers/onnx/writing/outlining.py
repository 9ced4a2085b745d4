"""Builds the model in which each fused group is a call of a local function."""

from collections.abc import Collection, Iterable, Sequence
from typing import Any

import onnx
from onnx import helper, numpy_helper

from fusecost.readers.onnx.functions import key_of, local_functions, rename_tensors
from fusecost.readers.onnx.nodes import defined_names, subgraphs, with_nested
from fusecost.readers.onnx.scope import standard_domain
from fusecost.readers.onnx.writing.flattening import FIRST_IR_WITH_DEFAULTS, FlatModel, FlatStep
from fusecost.readers.onnx.writing.grouping import Layout, PlannedKernel, Unit, lay_out
from fusecost.readers.onnx.writing.sharing import within_function_limit

DOMAIN = "fusecost"
FIRST_IR_WITH_FUNCTIONS, FIRST_IR_WITH_TYPES_IN_FUNCTIONS = 8, 10


def outline(
    original: onnx.ModelProto, flat: FlatModel, kernels: Sequence[PlannedKernel]
) -> tuple[onnx.ModelProto, list[str]]:
    """With warnings of where it departs from the kernels."""
    model = _emptied(original, flat)
    steps, layout = _laid_out(model.graph, flat, kernels)
    builder = _Builder(model, flat, steps, original)
    for unit in layout.units:
        builder.add(unit)
    builder.finish()
    return model, flat.warnings + layout.warnings


def _emptied(original: onnx.ModelProto, flat: FlatModel) -> onnx.ModelProto:
    """A copy with all but its nodes and functions, and with what the inlined ones brought."""
    model = onnx.ModelProto()
    model.CopyFrom(original)
    graph = model.graph
    del graph.node[:], graph.value_info[:], model.functions[:]
    if model.ir_version < FIRST_IR_WITH_DEFAULTS:  # its weights had to be listed as inputs, and must stay constants
        weights = {tensor.name for tensor in graph.initializer}
        del graph.input[:]
        graph.input.extend(info for info in original.graph.input if info.name not in weights)
    model.ir_version = max(model.ir_version, FIRST_IR_WITH_FUNCTIONS)
    for stand_in in flat.stand_ins:
        graph.initializer.extend(stand_in.initializer)
        graph.sparse_initializer.extend(stand_in.sparse_initializer)
    for opset in (*flat.opsets, helper.make_opsetid("", flat.scope.opsets[""]), helper.make_opsetid(DOMAIN, 1)):
        if all(standard_domain(known.domain) != standard_domain(opset.domain) for known in model.opset_import):
            model.opset_import.append(opset)
    for info in graph.output:
        if info.type.WhichOneof("value") is None and info.name in flat.scope.tensors:  # ONNX's checker wants a type
            info.type.CopyFrom(_type_of(info.name, flat))
    return model


def _type_of(name: str, flat: FlatModel) -> onnx.TypeProto:
    shape = flat.scope.tensors[name].shape
    sizes = [None] * len(shape) if name in flat.varying else shape
    return helper.make_tensor_type_proto(flat.scope.element_types[name], sizes)


def _laid_out(
    graph: onnx.GraphProto, flat: FlatModel, kernels: Sequence[PlannedKernel]
) -> tuple[list[FlatStep], Layout]:
    """Sooner than split a group that waits for a shape, it writes down the shapes that never change."""
    results = [info.name for info in graph.output]
    layout = lay_out(flat.steps, kernels, results)
    if not layout.is_split:
        return flat.steps, layout
    steps, constants = [], []
    for step in flat.steps:
        if step.reads_only_shape and flat.varying.isdisjoint(step.reads) and step.writes[0] in flat.scope.values:
            constants.append(numpy_helper.from_array(flat.scope.values[step.writes[0]], step.writes[0]))
        else:
            steps.append(step)
    layout = lay_out(steps, kernels, results)
    needed = {tensor for unit in layout.units for tensor in unit.inputs}.union(results)
    graph.initializer.extend(constant for constant in constants if constant.name in needed)
    return steps, layout


class _Builder:
    def __init__(
        self, model: onnx.ModelProto, flat: FlatModel, steps: list[FlatStep], original: onnx.ModelProto
    ) -> None:
        self._model, self._steps = model, steps
        self._own_functions = dict(local_functions(original))
        self._recorded = {info.name: info for info in original.graph.value_info}
        self._tensor_names = defined_names(model.graph).union(*(step.writes for step in steps))
        self._names = flat.node_names | {name for domain, name, _ in self._own_functions if domain == DOMAIN}

    def add(self, unit: Unit) -> None:
        nodes = [self._node(self._steps[index]) for index in sorted(unit.body)]
        if not unit.is_call:
            self._model.graph.node.extend(nodes)
            return
        kernel = unit.part.kernel
        name = _unused(kernel.name, self._names)
        self._names.add(name)
        inputs, outputs = _in_order(unit.inputs, kernel.inputs), _in_order(unit.outputs, kernel.outputs)
        domains = {standard_domain(node.domain) for node in with_nested(nodes)}
        opsets = [opset for opset in self._model.opset_import if standard_domain(opset.domain) in domains]
        function = helper.make_function(DOMAIN, name, inputs, outputs, nodes, opsets)
        if self._model.ir_version >= FIRST_IR_WITH_TYPES_IN_FUNCTIONS:
            inner = [tensor for node in nodes for tensor in node.output if tensor not in unit.outputs]
            function.value_info.extend(self._recorded_types(inner))
        self._model.functions.append(function)
        self._model.graph.node.append(helper.make_node(name, inputs, outputs, name, domain=DOMAIN))

    def finish(self) -> None:
        """Puts back the recorded types of what is still in the main graph, and the functions that bodies still call."""
        model, kernels = self._model, {function.name for function in self._model.functions}
        defined = defined_names(model.graph)
        model.graph.value_info.extend(self._recorded_types(name for name in self._recorded if name in defined))
        callers: list[Any] = [model.graph, *model.functions]
        for caller in callers:  # grows as it goes
            for node in with_nested(caller.node):
                if function := self._own_functions.pop(key_of(node), None):
                    model.functions.append(function)
                    callers.append(function)
        within_function_limit(model, DOMAIN, kernels)

    def _recorded_types(self, names: Iterable[str]) -> list[onnx.ValueInfoProto]:
        return [self._recorded[name] for name in names if name in self._recorded]

    def _node(self, step: FlatStep) -> onnx.NodeProto:
        node = onnx.NodeProto()
        node.CopyFrom(step.proto)
        node.name = step.name
        # A body may use a name that was private to an inlined branch, or that now comes before it.
        for holder in with_nested([node]):
            for body in subgraphs(holder).values():
                if clashes := defined_names(body) & self._tensor_names:
                    taken = self._tensor_names | {tensor for inner in with_nested([node]) for tensor in inner.output}
                    rename_tensors(body, {name: _unused(name, taken) for name in clashes})
        return node


def _unused(name: str, taken: Collection[str]) -> str:
    candidate, number = name, 1
    while candidate in taken:
        number += 1
        candidate = f"{name}_{number}"
    return candidate


def _in_order(tensors: Collection[str], planned: Sequence[str]) -> list[str]:
    """As the plan lists them; then the shapes and constants that only the file needs."""
    return [tensor for tensor in planned if tensor in tensors] + sorted(set(tensors).difference(planned))
