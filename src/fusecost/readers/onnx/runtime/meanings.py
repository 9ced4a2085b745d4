"""Which tensor of the original model each tensor of the optimised one stands for.

Most keep their names. The runtime renames those that it gives another layout, and these are worked out from the nodes
around them. `holding` then checks each kernel against what its inputs and outputs were found to mean.
"""

import re
from collections.abc import Callable, Container, Sequence

from fusecost.graph.dataflow import dataflow_of
from fusecost.graph.types import Graph, Node
from fusecost.readers.onnx.runtime.values import Values, data_inputs

_BLOCKED = "com.microsoft.nchwc."  # the ops that work on channels in blocks
REORDERS = (f"{_BLOCKED}ReorderInput", f"{_BLOCKED}ReorderOutput")
_BLOCKED_CONVOLUTION = f"{_BLOCKED}Conv"
_RESIDUAL = 3  # its input that is added before the activation
# A blocked node is named after the tensor that it wrote at the time. Some convolutions stand for a BatchNorm or a Mul.
_BLOCKED_NAME = re.compile(r"(?P<whole>(?P<tensor>.*?)(_bn|_mul)?)_nchwc(_token_\d+)?", re.DOTALL)
_ADDITIONS = ("Add", "Sum")
_SPELLED_OUT = {"HardSwish": ("HardSigmoid", "Mul")}  # activations that a model may have as several nodes
_LAYOUT_CHANGES = ("Reshape", "Transpose")
_TAKING_ACTIVATIONS = ("QuantizeLinear", "Clip")  # which do the work of a Relu before them
# By op, its input that only the last of its original nodes takes: a bias, or the scale of the result.
_LAST_WEIGHT = {
    **dict.fromkeys(("EmbedLayerNormalization", "QLinearConv", "QLinearMatMul", "QLinearAdd", "QLinearMul"), 6),
    **{"QGemm": 7, "QLinearGlobalAveragePool": 3, "QLinearAveragePool": 3},
}
_QUANTIZED = ("int8", "uint8")
_UNDOING_SCALES = ("DequantizeLinear",)


def is_same_op(kernel: Node, node: Node) -> bool:
    """The runtime writes out the attributes that a file leaves to their defaults."""
    return kernel.op == node.op and node.attrs.items() <= kernel.attrs.items()


class Meanings:
    def __init__(self, optimised: Graph, original: Graph) -> None:
        self._optimised, self._original, self._flow = optimised, original, dataflow_of(original)
        self.values = Values(original)
        self.of = {name: name for name in optimised.tensors if name in original.tensors}
        forward = (self._across_reorder, self._by_blocked_name, self._by_twin, self._by_last_weight, self._after_layout)
        # What a kernel's readers tell is less direct, so it is only asked where the rest gives nothing.
        while self._apply(forward) or self._apply([self._before_layout]) or self._apply([self._by_reader]):
            pass

    def _apply(self, rules: Sequence[Callable[[Node], None]]) -> bool:
        """Whether they found anything."""
        known = len(self.of)
        for kernel in self._optimised.nodes:
            if any(name not in self.of for name in (*self._inputs(kernel), *filter(None, kernel.outputs))):
                for rule in rules:
                    rule(kernel)
        return len(self.of) > known

    def _inputs(self, kernel: Node) -> list[str]:
        return data_inputs(self._optimised, kernel)

    def _copy(self, known: str, other: str) -> None:
        if known in self.of:
            self.of.setdefault(other, self.of[known])

    def _across_reorder(self, kernel: Node) -> None:
        if kernel.op in REORDERS and not kernel.attrs.get("channels_last"):  # or it has taken in a Transpose
            self._copy(kernel.inputs[0], kernel.outputs[0])
            self._copy(kernel.outputs[0], kernel.inputs[0])

    def _after_layout(self, kernel: Node) -> None:
        if self._is_added_layout_change(kernel):
            self._copy(kernel.inputs[0], kernel.outputs[0])

    def _before_layout(self, kernel: Node) -> None:
        if self._is_added_layout_change(kernel):
            self._copy(kernel.outputs[0], kernel.inputs[0])

    def _is_added_layout_change(self, kernel: Node) -> bool:
        return kernel.op in _LAYOUT_CHANGES and self._namesake(kernel) is None

    def _by_blocked_name(self, kernel: Node) -> None:
        """After it was named, a convolution may have taken in an addition and then an activation."""
        tensor = self._named_after(kernel)
        if tensor and any(kernel.inputs[_RESIDUAL:]):
            tensor = self._after(tensor, _ADDITIONS)
        activation = kernel.attrs.get("activation")
        if tensor and activation and self._writer(tensor).op != activation:
            tensor = self._activated(tensor, activation)
        if tensor:
            self.of.setdefault(kernel.outputs[0], tensor)

    def _activated(self, tensor: str, activation: str) -> str | None:
        if result := self._after(tensor, [activation]):
            return result
        for op in _SPELLED_OUT.get(activation, ()):
            if (result := self._after(result or tensor, [op])) is None:
                break
        return result

    def _after(self, tensor: str, ops: Container[str]) -> str | None:
        return self._result_of_only([node for node in self.values.readers(tensor) if node.op in ops])

    def _named_after(self, kernel: Node) -> str | None:
        found = _BLOCKED_NAME.fullmatch(kernel.name) if kernel.op.startswith(_BLOCKED) else None
        names = [self.values.behind(found[part]) for part in ("whole", "tensor")] if found else []
        return next((name for name in names if name in self._flow.writer), None)

    def _by_twin(self, kernel: Node) -> None:
        """For a node that is as it was, but for its tensors. A product may keep its name and take in what follows."""
        twin = self._namesake(kernel) or self._only_alike(kernel)
        if twin is None or self._flow.number[twin.name] in self._flow.library_calls:
            return
        for ours, theirs in zip(kernel.outputs, twin.outputs):
            if ours and theirs and (meaning := self._quantized_alike(ours, theirs)):
                self.of.setdefault(ours, meaning)

    def _quantized_alike(self, ours: str, theirs: str) -> str | None:
        """An op that only moves numbers about may run on them while they are quantized."""
        is_quantized = self._optimised.tensors[ours].dtype in _QUANTIZED
        if is_quantized and self._original.tensors[theirs].dtype not in _QUANTIZED:
            return self._after(theirs, ["QuantizeLinear"])
        return theirs

    def _namesake(self, kernel: Node) -> Node | None:
        number = self._flow.number.get(kernel.name)
        return self._flow.nodes[number] if number is not None and self._flow.nodes[number].op == kernel.op else None

    def _only_alike(self, kernel: Node) -> Node | None:
        """The one node that does the same to the same values, if no other kernel may be it."""
        inputs = [self.values.first(self.of[name]) if name in self.of else "" for name in self._inputs(kernel)]
        if not inputs or not all(inputs) or kernel.op in _LAYOUT_CHANGES:
            return None
        alike = [
            node
            for node in self.values.readers(inputs[0])
            if is_same_op(kernel, node) and list(map(self.values.first, data_inputs(self._original, node))) == inputs
        ]
        kernels = dataflow_of(self._optimised)
        rivals = [kernels.nodes[number] for number in kernels.readers[self._inputs(kernel)[0]]]
        is_alone = sum(each.op == kernel.op and self._inputs(each) == self._inputs(kernel) for each in rivals) == 1
        return alike[0] if len(alike) == 1 and is_alone else None

    def _by_last_weight(self, kernel: Node) -> None:
        position = _LAST_WEIGHT.get(kernel.op, len(kernel.inputs))
        if position < len(kernel.inputs) and kernel.inputs[position]:
            readers = [node for node in self.values.readers(kernel.inputs[position]) if node.op not in _UNDOING_SCALES]
            if tensor := self._result_of_only(readers):
                self.of.setdefault(kernel.outputs[0], tensor)

    def _by_reader(self, kernel: Node) -> None:
        """A kernel whose first node is known reads what that node read."""
        if tensor := self._named_after(kernel):
            first = self._writer(tensor)
            is_convolution = kernel.op == _BLOCKED_CONVOLUTION and kernel.name.startswith(f"{tensor}_nchwc")
            first = self._convolution_before(first) if is_convolution else first
            pairs = zip(kernel.inputs[:1], data_inputs(self._original, first))
        elif (twin := self._namesake(kernel)) and kernel.op not in _TAKING_ACTIVATIONS:
            pairs = zip(kernel.inputs, twin.inputs)
        else:
            return
        for ours, theirs in pairs:
            if ours and theirs:
                self.of.setdefault(ours, theirs)

    def _convolution_before(self, node: Node) -> Node:
        number = self._flow.number[node.name]
        while number not in self._flow.library_calls and self._flow.producers[number]:
            number = self._flow.producers[number][0]
        return self._flow.nodes[number]

    def _writer(self, tensor: str) -> Node:
        return self._flow.nodes[self._flow.writer[tensor]]

    @staticmethod
    def _result_of_only(nodes: Sequence[Node]) -> str | None:
        return nodes[0].outputs[0] if len(nodes) == 1 else None
