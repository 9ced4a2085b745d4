"""Which nodes of the original model a kernel holds: those that lie between what it reads and what it writes.

x -> Conv -> BatchNorm -> Relu -> y       FusedConv(x) -> y
     \\-------- one group -------/

They must read all that it reads and nothing else, at the sizes that the profile recorded. Otherwise it is not joined.
"""

from collections.abc import Iterable, Sequence
from math import prod
from typing import NamedTuple

from fusecost.graph.cycles import cycle_through_outside
from fusecost.graph.dataflow import Group, dataflow_of
from fusecost.graph.ops.kinds import Compute
from fusecost.graph.types import Graph, Node
from fusecost.readers.onnx.runtime.meanings import REORDERS, Meanings, is_same_op
from fusecost.readers.onnx.runtime.sessions import IN_CONTROL_FLOW, Recorded
from fusecost.readers.onnx.runtime.values import data_inputs

FOLDED = "it depends only on constants and shapes, so it is no work of the graph's"
LAYOUT = "it only changes a layout for other kernels, and holds no node"
UNSURE = "which nodes it holds cannot be told for sure"
MISFIT = "its tensors differ from the graph's in size or precision"

# These take ids and masks as int32, which nodes that the optimiser added make of the model's own.
_TAKING_INDICES = ("EmbedLayerNormalization", "com.microsoft.Attention", "QAttention", "MultiHeadAttention")
_TRANSPOSES = ("Transpose",)


class Seen(NamedTuple):
    """The tensors of a kernel."""

    inputs: tuple[Recorded, ...]
    outputs: tuple[Recorded, ...]


class Holdings:
    def __init__(self, optimised: Graph, original: Graph) -> None:
        self.original = original
        self._optimised, self._flow = optimised, dataflow_of(original)
        meanings = Meanings(optimised, original)
        self._meaning, self._values = meanings.of, meanings.values
        self._kernels = dataflow_of(optimised)
        # By kernel, the node that it is one step of. The runtime has no kernel for some ops, and runs their definition.
        self._step_of = {step: group for node in optimised.nodes for step, group in self._steps(node).items()}

    def steps_of(self, group: Group) -> int:
        """How many kernels' times add up to its own. 0 if each of its kernels is all of it."""
        return list(self._step_of.values()).count(group)

    def group_of(self, kernel: Seen, written: Sequence[str]) -> Group | str:
        """Of the kernel that writes these tensors in the optimised file; or why there is none."""
        flow = self._kernels
        number = next((flow.writer[name] for name in written if name in flow.writer), None)
        if number is None:
            return FOLDED
        node = flow.nodes[number]
        if node.bodies:
            return IN_CONTROL_FLOW
        if whole := self._step_of.get(node.name):
            ends = ([(name, name) for name in names if name in self.original.tensors] for names in self._ends(node))
            return whole if self._fit(kernel, *ends) else MISFIT
        if twin := self._unchanged(node):
            tensors = data_inputs(self.original, twin), twin.outputs
            fits = self._fit(kernel, *([(name, name) for name in names if name] for names in tensors))
            return Group((self._flow.number[twin.name],)) if fits else MISFIT
        inputs = [name for name in data_inputs(self._optimised, node) if not self._is_index(node, name)]
        outputs = [name for name in node.outputs if name and not self._is_index(node, name)]
        outputs = [name for name in outputs if name in self._meaning or name in flow.readers]
        if not outputs or any(name not in self._meaning for name in (*inputs, *outputs)):
            return LAYOUT if node.op in REORDERS else UNSURE
        group = self._between(node, inputs, outputs)
        tensors_meant = ([(name, self._meaning[name]) for name in names] for names in (inputs, outputs))
        return group if isinstance(group, str) or self._fit(kernel, *tensors_meant) else MISFIT

    def _ends(self, node: Node) -> tuple[list[str], tuple[str, ...]]:
        return data_inputs(self._optimised, node), node.outputs

    def _steps(self, last: Node) -> dict[str, Group]:
        """The kernels that end in this one, if only they know their tensors and together they are one node."""
        number = self._flow.writer.get(self._meaning.get(last.outputs[0], ""))
        steps, read, pending = {last.name}, set[str](), data_inputs(self._optimised, last)
        while pending:
            tensor = pending.pop()
            if tensor in self._meaning:
                read.add(self._values.first(self._meaning[tensor]))
            elif tensor not in self._kernels.writer:
                return {}
            elif (step := self._kernels.nodes[self._kernels.writer[tensor]]).name not in steps:
                steps.add(step.name)
                pending += data_inputs(self._optimised, step)
        if number is None or len(steps) == 1:
            return {}
        if read != set(map(self._values.first, data_inputs(self.original, self._flow.nodes[number]))):
            return {}
        inner = [self._kernels.number[name] for name in steps - {last.name}]
        readers = {self._kernels.nodes[reader].name for step in inner for reader in self._kernels.consumers[step]}
        return dict.fromkeys(steps, Group((number,))) if readers <= steps else {}

    def _unchanged(self, node: Node) -> Node | None:
        """The original node that it still is, whatever became of those before it."""
        number = self._flow.number.get(node.name)
        if number is None:
            return None
        twin = self._flow.nodes[number]
        ours = [self._optimised.tensors[name].shape for name in data_inputs(self._optimised, node)]
        theirs = [self.original.tensors[name].shape for name in data_inputs(self.original, twin)]
        return twin if is_same_op(node, twin) and node.outputs == twin.outputs and ours == theirs else None

    def _is_index(self, node: Node, tensor: str) -> bool:
        is_added = tensor not in self.original.tensors and self._optimised.tensors[tensor].dtype == "int32"
        return is_added and node.op in _TAKING_INDICES

    def _between(self, node: Node, inputs: Sequence[str], outputs: Sequence[str]) -> Group | str:
        read = {self._values.first(self._meaning[name]) for name in inputs}
        written = {self._values.behind(self._meaning[name]) for name in outputs}
        numbers, reached = self._walk_back(written, read | self._behind_indices(node))
        if not numbers:
            return LAYOUT
        if reached is None or not reached >= read:
            return UNSURE
        is_renamed = any(name not in self.original.tensors for name in (*inputs, *outputs))
        if is_renamed and node.op not in (*_TAKING_INDICES, *REORDERS):
            numbers, written = self._without_outer_reshapes(numbers, written)
            if not self._is_plausible(node, numbers):
                return UNSURE
        group = Group(tuple(sorted(numbers)))
        if len(numbers) > 1 and set(self._flow.stores(group)) != written:  # other kernels compute the rest again
            group = group._replace(writes=frozenset(written))
        return UNSURE if cycle_through_outside(self._flow, group.nodes, group.writes) else group

    def _is_plausible(self, node: Node, numbers: set[int]) -> bool:
        """Asked where a tensor's meaning was worked out, and not read from its name."""
        held = [self._flow.nodes[number] for number in numbers]
        if any(each.op in _TRANSPOSES for each in held):  # the runtime moves them, so another kernel may do this one
            return False
        is_product = self._kernels.number[node.name] in self._kernels.library_calls
        if len(numbers & self._flow.library_calls) > int(is_product):
            return False
        return len(held) == 1 or not any(each.name != node.name and each.name in self._kernels.number for each in held)

    def _walk_back(self, written: Iterable[str], stops: set[str]) -> tuple[set[int], set[str] | None]:
        """The nodes on the way, and the stops that they read. None for those if they read any other input."""
        numbers, reached, pending = set[int](), set[str](), list(written)
        while pending:
            tensor = pending.pop()
            number = self._flow.writer.get(tensor)
            if self._values.first(tensor) in stops:
                reached.add(self._values.first(tensor))
            elif number is None:
                return numbers, None
            elif number not in numbers:
                numbers.add(number)
                pending += data_inputs(self.original, self._flow.nodes[number])
        return numbers, reached

    def _behind_indices(self, node: Node) -> set[str]:
        """The original tensors that its added ids and masks are made of."""
        flow = self._kernels
        seen = set[str]()
        pending = [name for name in data_inputs(self._optimised, node) if self._is_index(node, name)]
        while pending:
            tensor = pending.pop()
            if tensor not in seen and tensor not in self.original.tensors and tensor in flow.writer:
                pending += data_inputs(self._optimised, flow.nodes[flow.writer[tensor]])
            seen.add(tensor)
        return {self._values.first(tensor) for tensor in seen if tensor in self.original.tensors}

    def _without_outer_reshapes(self, numbers: set[int], written: set[str]) -> tuple[set[int], set[str]]:
        """The runtime merges those with the reshapes that it puts around a kernel, so they are not the kernel's."""
        numbers, written = set(numbers), set(written)
        for number in [*sorted(numbers), *sorted(numbers, reverse=True)]:
            if number not in numbers or len(numbers) == 1 or self._flow.ops[number].compute is not Compute.RESHAPE:
                continue
            node = self._flow.nodes[number]
            if numbers.isdisjoint(self._flow.producers[number]) and node.outputs[0] not in written:
                numbers.remove(number)
            elif numbers.isdisjoint(self._flow.consumers[number]) and self._flow.writer.get(node.inputs[0]) in numbers:
                numbers.remove(number)
                written = written - {node.outputs[0]} | {node.inputs[0]}
        return numbers, written

    def _fit(self, kernel: Seen, inputs: Sequence[tuple[str, str]], outputs: Sequence[tuple[str, str]]) -> bool:
        """Each tensor comes with its meaning. A profile's lists leave some out, so places in them tell nothing."""
        return all(
            any(self._is_like(seen, meaning, is_renamed=name != meaning) for seen in recorded)
            for pairs, recorded in ((inputs, kernel.inputs), (outputs, kernel.outputs))
            for name, meaning in pairs
        )

    def _is_like(self, seen: Recorded, name: str, is_renamed: bool) -> bool:
        tensor = self.original.tensors[name]
        if (seen.dtype == "float") != (tensor.dtype == "float32"):  # the CPU runs most of a half model in float32
            return False
        if not is_renamed:
            return seen.shape == tensor.shape
        has_padded_channels = seen.shape[:1] + seen.shape[2:] == tensor.shape[:1] + tensor.shape[2:]
        return prod(seen.shape) == tensor.numel or (has_padded_channels and seen.shape[1:2] > tensor.shape[1:2])
