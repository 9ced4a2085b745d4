"""Works out every tensor of an ONNX graph, node by node, and folds what does not depend on the inputs' values."""

from collections.abc import Iterator
from contextlib import suppress
from math import prod
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import defs, helper, numpy_helper, shape_inference
from onnx.reference import ReferenceEvaluator

from fusecost.graph.ops.call import Call, UndeterminedError
from fusecost.graph.ops.dialect import call_of, find_op
from fusecost.graph.ops.table import UNKNOWN
from fusecost.graph.types import Node, Shape, Tensor
from fusecost.readers.onnx.dialect import ONNX_DTYPES
from fusecost.readers.source import Dims
from fusecost.support.errors import GraphError, show

MAX_VALUE_ELEMENTS = 4096  # values matter only where they can decide a shape
_RANKS = {"STFT": 4}  # where ONNX's inference can leave even the rank open
_ELEMENT_TYPES = {dtype: number for number, dtype in reversed(ONNX_DTYPES.items())}


def captured_tensors(proto: onnx.NodeProto) -> Iterator[str]:
    """The tensors of the enclosing graph that a control-flow node's bodies read."""
    for attribute in proto.attribute:
        if attribute.type == attribute.GRAPH:
            body = attribute.g
            own = {"", *(item.name for item in body.input), *(item.name for item in body.initializer)}
            own.update(*(inner.output for inner in body.node))
            read = [name for inner in body.node for name in (*inner.input, *captured_tensors(inner))]
            yield from (name for name in (*read, *(item.name for item in body.output)) if name not in own)


class Folder:
    def __init__(self, model: onnx.ModelProto, dims: Dims) -> None:
        self.tensors: dict[str, Tensor] = {}
        self.values: dict[str, NDArray[Any]] = {}
        self.warnings: list[str] = []
        self._model, self._dims = model, dims
        self._opsets = {
            "" if entry.domain == "ai.onnx" else entry.domain: entry.version for entry in model.opset_import
        }
        self._types: dict[str, onnx.TypeProto] = {}
        self._recorded: dict[str, onnx.TypeProto] = {}
        self._guessed: set[str] = set()

    def declare(self, name: str, shape: Shape, element_type: int, constant: bool = False) -> None:
        if element_type not in ONNX_DTYPES:
            raise GraphError(f"tensor {show(name)} has ONNX element type {element_type}, which is not a known number")
        if not all(0 <= size < 2**63 for size in shape):
            raise GraphError(f"tensor {show(name)} has the impossible shape {show(list(shape))}")
        self.tensors[name] = Tensor(shape, ONNX_DTYPES[element_type], constant=constant)
        self._types[name] = helper.make_tensor_type_proto(element_type, shape)

    def enter(self, graph: onnx.GraphProto) -> None:
        self._recorded.update((info.name, info.type) for info in (*graph.value_info, *graph.output))
        for weight in graph.initializer:
            self._declare_constant(weight.name, weight)
        for sparse in graph.sparse_initializer:
            self.declare(sparse.values.name, tuple(sparse.dims), sparse.values.data_type, constant=True)

    def schema(self, proto: onnx.NodeProto) -> defs.OpSchema | None:
        domain = "" if proto.domain == "ai.onnx" else proto.domain
        try:
            return defs.get_schema(proto.op_type, self._opsets.get(domain, defs.onnx_opset_version()), domain)
        except (defs.SchemaError, TypeError):
            return None

    def taken_branch(self, proto: onnx.NodeProto) -> onnx.GraphProto | None:
        condition = self.values.get(proto.input[0]) if proto.op_type == "If" and proto.input else None
        if condition is None:
            return None
        taken = "then_branch" if condition.all() else "else_branch"
        return next((attribute.g for attribute in proto.attribute if attribute.name == taken), None)

    def fold(self, proto: onnx.NodeProto, node: Node) -> bool:
        """Describes the node's outputs, and says whether they are constants."""
        if node.op == "Constant" and node.outputs and proto.attribute and proto.attribute[0].name == "value":
            self._declare_constant(node.outputs[0], proto.attribute[0].t)
            return True
        if node.op in ("Shape", "Size") and node.inputs and node.inputs[0] and node.outputs:
            call = call_of(node, self.tensors)
            shape = call.input().shape[call.integer("start", default=0) : call.integer("end", default=2**62)]
            value = np.array(shape if node.op == "Shape" else min(prod(shape), 2**62), np.int64)
            self._declare_constant(node.outputs[0], numpy_helper.from_array(value))
            if node.inputs[0] in self._guessed:
                self._guessed.add(node.outputs[0])
            return True
        op, given = find_op(node.op), [name for name in proto.input if name]
        constant = op.name != "random" and (op is not UNKNOWN or self.schema(proto) is not None)
        constant &= all(self.tensors[name].constant for name in node.inputs if name)
        self._describe_outputs(proto, node, constant)
        small = all(self.tensors[name].numel <= MAX_VALUE_ELEMENTS for name in node.outputs if name)
        has_body = any(attribute.type == attribute.GRAPH for attribute in proto.attribute)
        if constant and small and not has_body and all(name in self.values for name in given):
            self._evaluate(proto, given)
        return constant

    def _declare_constant(self, name: str, tensor: onnx.TensorProto) -> None:
        self.declare(name, tuple(tensor.dims), tensor.data_type, constant=True)
        if self.tensors[name].numel <= MAX_VALUE_ELEMENTS and tensor.data_location != tensor.EXTERNAL:
            with suppress(ValueError):  # stripped of its data
                self.values[name] = numpy_helper.to_array(tensor)

    def _evaluate(self, proto: onnx.NodeProto, given: list[str]) -> None:
        # The evaluator raises what NumPy raises. Without its value the tensor is still a constant of known shape.
        with suppress(Exception), np.errstate(all="ignore"):
            # A bare node would be run under the newest opset.
            evaluator = ReferenceEvaluator(helper.make_graph([proto], "fold", [], []), opsets=self._opsets)
            wanted = list(filter(None, proto.output))
            for name, value in zip(wanted, evaluator.run(wanted, {name: self.values[name] for name in given})):
                dtype = helper.tensor_dtype_to_np_dtype(self._types[name].tensor_type.elem_type)
                self.values[name] = np.asarray(value, dtype).reshape(self.tensors[name].shape)

    def _describe_outputs(self, proto: onnx.NodeProto, node: Node, constant: bool) -> None:
        """Asks ONNX's own inference, then our op table, then the shapes recorded in the file."""
        guessing = not self._guessed.isdisjoint((*proto.input, *node.inputs))
        inferred = self._infer_with_onnx(proto, node, guessing)
        call = call_of(node, self.tensors)
        for position, name in enumerate(node.outputs):
            if not name:
                continue
            known = [types[name].tensor_type for types in (inferred, self._recorded) if name in types]
            ranked = [self._sizes(kind.shape) for kind in known if kind.HasField("shape")]
            element_type = next((kind.elem_type for kind in known if kind.elem_type), 0)
            shape = next((sizes for sizes in ranked[:1] if None not in sizes), None)
            if shape is None and (ours := self._infer_with_table(call, position, guessing)):
                shape, element_type = list(ours.shape), element_type or _ELEMENT_TYPES[ours.dtype]
            if shape is None:
                shape = next((sizes for sizes in ranked if None not in sizes), None)
            if shape is None:
                first = next((tensor for tensor in call.inputs if tensor), Tensor((), "float32"))
                element_type = element_type or _ELEMENT_TYPES[first.dtype]
                shape = self._assume(
                    name, ranked[0] if ranked else [None] * _RANKS[node.op] if node.op in _RANKS else list(first.shape)
                )
            elif guessing:
                self._guessed.add(name)
            self.declare(name, tuple(size or 0 for size in shape), element_type or onnx.TensorProto.FLOAT, constant)

    def _assume(self, name: str, sizes: list[int | None]) -> list[int | None]:
        keys = [f"{name}:{axis}" for axis in range(len(sizes))]
        shape = [self._dims.get(key, 1 if size is None else size) for key, size in zip(keys, sizes)]
        if self._dims.keys().isdisjoint(keys):
            example = keys[sizes.index(None) if None in sizes else 0] if keys else f"{name}:AXIS"
            self.warnings.append(
                f"the shape of {show(name)} is not known before it runs; assumed {shape}, "
                f"which all that follows it depends on. Set a size with --dim {example}=SIZE"
            )
        self._guessed.add(name)
        return list(shape)

    def follows_a_guess(self, node: Node) -> bool:
        return not self._guessed.isdisjoint(node.outputs)

    def _sizes(self, shape: onnx.TensorShapeProto) -> list[int | None]:
        return [
            size.dim_value if size.HasField("dim_value") and size.dim_value >= 0 else self._dims.get(size.dim_param)
            for size in shape.dim
        ]

    def _infer_with_onnx(self, proto: onnx.NodeProto, node: Node, guessing: bool) -> dict[str, onnx.TypeProto]:
        if (schema := self.schema(proto)) is None:
            return {}
        types = {name: self._types[name] for name in (*proto.input, *node.inputs) if name}
        values = {name: numpy_helper.from_array(self.values[name], name) for name in proto.input if name in self.values}
        try:
            return shape_inference.infer_node_outputs(
                schema, proto, types, values, opset_imports=list(self._model.opset_import)
            )
        except (shape_inference.InferenceError, onnx.checker.ValidationError, ValueError, RuntimeError) as error:
            if guessing or find_op(node.op) is UNKNOWN:
                return {}
            raise call_of(node, self.tensors).error(" ".join(str(error).split())[:300]) from None

    def _infer_with_table(self, call: Call, position: int, guessing: bool) -> Tensor | None:
        try:
            results = call.infer()
        except GraphError as error:
            if guessing or isinstance(error, UndeterminedError):
                return None
            raise
        return results[position] if position < len(results) else None
