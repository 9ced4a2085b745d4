"""Works out the results of one ONNX node, and their values if they do not depend on the inputs' values."""

from contextlib import suppress
from math import ceil, isnan, prod
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import helper, numpy_helper, shape_inference
from onnx.reference import ReferenceEvaluator

from fusecost.graph.ops.call import Call, UndeterminedError
from fusecost.graph.ops.dialect import call_of, op_of
from fusecost.graph.ops.table import UNKNOWN
from fusecost.graph.types import Node, Tensor
from fusecost.readers.onnx.dialect import ONNX_DTYPES
from fusecost.readers.onnx.nodes import schema_of
from fusecost.readers.onnx.scope import MAX_VALUE_ELEMENTS, NOT_A_NUMBER, Scope, Sizes
from fusecost.support.errors import GraphError

_ELEMENT_TYPES = {dtype: number for number, dtype in reversed(ONNX_DTYPES.items())}
_RANKS = {"STFT": 4}  # where ONNX's inference can leave even the rank open
_SIZED_BY_VALUES = {"NonZero", "Compress", "Unique", "NonMaxSuppression"}  # none gives much more than it takes
_MISINFERRED = {"MaxPool", "AveragePool", "LpPool", "Resize", "Upsample"}  # ONNX's inference and runtimes disagree
_INFERENCE_ERRORS = (shape_inference.InferenceError, onnx.checker.ValidationError, ValueError, RuntimeError)


def fold(scope: Scope, proto: onnx.NodeProto, node: Node) -> bool:
    """Describes the node's outputs, and says whether they are constants."""
    if node.op == "Constant" and node.outputs and proto.attribute and proto.attribute[0].name == "value":
        scope.declare_constant(node.outputs[0], proto.attribute[0].t)
        return True
    if node.op in ("Shape", "Size") and node.inputs and node.inputs[0] and node.outputs:
        _fold_shape(scope, node)
        return True
    op = op_of(node)
    read = node.inputs[:1] if node.op == "CastLike" else node.inputs
    constant = op.name != "random" and (op is not UNKNOWN or schema_of(scope, proto) is not None)
    constant &= all(scope.tensors[name].constant for name in read if name)
    sized = _evaluate(scope, proto) if constant and node.op in _SIZED_BY_VALUES else {}
    if sized and all(value.dtype != object for value in sized.values()):
        for name, value in sized.items():
            scope.declare_value(name, value)
        return True
    _describe_outputs(scope, proto, node, constant)
    if constant and all(scope.tensors[name].numel <= MAX_VALUE_ELEMENTS for name in node.outputs if name):
        for name, value in _evaluate(scope, proto).items():
            with suppress(ValueError, TypeError, KeyError):
                dtype = helper.tensor_dtype_to_np_dtype(scope.element_types[name])
                scope.values[name] = value.astype(dtype).reshape(scope.tensors[name].shape)
    return constant


def _fold_shape(scope: Scope, node: Node) -> None:
    call = call_of(node, scope.tensors)
    start, end = node.attrs.get("start", 0), node.attrs.get("end", 2**62)
    if not isinstance(start, int) or not isinstance(end, int):
        raise call.error("its 'start' and 'end' must be integers")
    shape = call.input().shape[start:end]
    scope.declare_value(node.outputs[0], np.array(shape if node.op == "Shape" else min(prod(shape), 2**62), np.int64))
    scope.pass_on_guess(node.inputs[:1], node.outputs[:1])


def _evaluate(scope: Scope, proto: onnx.NodeProto) -> dict[str, NDArray[Any]]:
    """Empty if that cannot be done. Without its value a tensor is still a constant of known shape."""
    given = {name: scope.values.get(name) for name in proto.input if name}
    if any(attribute.type == attribute.GRAPH for attribute in proto.attribute):
        return {}
    with suppress(Exception), np.errstate(all="ignore"):  # the evaluator raises what NumPy raises
        if proto.op_type == "CastLike" and given[like := proto.input[1]] is None:
            given[like] = np.zeros((), helper.tensor_dtype_to_np_dtype(scope.element_types[like]))
        if all(value is not None for value in given.values()):
            # A bare node would be run under the newest opset.
            evaluator = ReferenceEvaluator(helper.make_graph([proto], "fold", [], []), opsets=scope.opsets)
            wanted = list(filter(None, proto.output))
            return dict(zip(wanted, map(np.asarray, evaluator.run(wanted, given))))
    return {}


def _describe_outputs(scope: Scope, proto: onnx.NodeProto, node: Node, constant: bool) -> None:
    """Asks ONNX's own inference, then our op table, then the shapes recorded in the file."""
    guessing = not scope.guessed.isdisjoint((*proto.input, *node.inputs))
    call = call_of(node, scope.tensors)
    inferred = _infer_range(scope, proto) or _infer_with_onnx(scope, proto, call, guessing)
    shapes = {name: scope.sizes(kind.tensor_type) for name, kind in inferred.items()}
    is_settled = node.op not in _MISINFERRED and all(_is_whole(shapes.get(name)) for name in node.outputs if name)
    ours = [] if is_settled else _infer_with_table(call, guessing)
    for position, name in enumerate(node.outputs):
        if not name:
            continue
        sizes, our = shapes.get(name), ours[position] if position < len(ours) else None
        if our and (node.op in _MISINFERRED or not _is_whole(sizes)):
            sizes = _sure_sizes(call, position, our)
        recorded = scope.recorded_type(name)
        sizes = _merged(sizes, scope.sizes(recorded))
        likely = our or next(filter(None, call.inputs), Tensor((), "float32"))
        if sizes is None and node.op in _RANKS:
            sizes = [None] * _RANKS[node.op]
        if _is_whole(sizes):
            shape = tuple(size or 0 for size in sizes or ())
        else:
            shape = scope.assume(name, sizes, likely.shape if our or sizes is None else ())
        if guessing:
            scope.guessed.add(name)
        element_type = inferred.get(name, onnx.TypeProto()).tensor_type.elem_type or recorded.elem_type
        scope.declare(name, shape, element_type or _element_type(scope, node, likely.dtype), constant)


def _is_whole(sizes: Sizes | None) -> bool:
    return sizes is not None and None not in sizes


def _merged(sizes: Sizes | None, recorded: Sizes | None) -> Sizes | None:
    if sizes is None or recorded is None or len(sizes) != len(recorded):
        return recorded if sizes is None else sizes
    return [other if size is None else size for size, other in zip(sizes, recorded)]


def _sure_sizes(call: Call, position: int, result: Tensor) -> Sizes:
    """GroupQueryAttention's cache may be a buffer that it fills in place, which only its input 6 would tell."""
    if call.node.op == "GroupQueryAttention" and position in (1, 2) and call.has_input(6):
        return (*result.shape[:2], None, *result.shape[3:])
    return result.shape


def _element_type(scope: Scope, node: Node, dtype: str) -> int:
    """An input of that dtype tells which of its encodings is meant."""
    alike = (scope.element_types[name] for name in node.inputs if name and scope.tensors[name].dtype == dtype)
    return next(alike, None) or _ELEMENT_TYPES.get(dtype, onnx.TensorProto.FLOAT)


def _infer_range(scope: Scope, proto: onnx.NodeProto) -> dict[str, onnx.TypeProto]:
    """Runtimes take bounds of any dtype, and as vectors of one, where ONNX's inference does not."""
    bounds = [scope.values.get(name) for name in proto.input] if proto.op_type == "Range" else []
    numbers = [bound.item() for bound in bounds if bound is not None and bound.size == 1 and bound.dtype.kind in "iufV"]
    if len(numbers) != 3 or not numbers[2] or not proto.output:
        return {}
    start, limit, step = numbers
    length = min(max(-((start - limit) // step) if isinstance(step, int) else (limit - start) / step, 0), 2**62)
    if isnan(length):
        return {}
    return {proto.output[0]: helper.make_tensor_type_proto(scope.element_types[proto.input[0]], [ceil(length)])}


def _infer_with_onnx(scope: Scope, proto: onnx.NodeProto, call: Call, guessing: bool) -> dict[str, onnx.TypeProto]:
    if (schema := schema_of(scope, proto)) is None:
        return {}
    types = {name: scope.type_of(name) for name in (*proto.input, *call.node.inputs) if name}
    values = {name: numpy_helper.from_array(scope.values[name], name) for name in proto.input if name in scope.values}
    opsets = [helper.make_opsetid(domain, version) for domain, version in scope.opsets.items()]
    try:
        return shape_inference.infer_node_outputs(schema, proto, types, values, opset_imports=opsets)
    except _INFERENCE_ERRORS as error:
        is_its_own_schema = schema.domain == proto.domain or proto.domain == "ai.onnx"
        is_onnxs_fault = schema.deprecated or "ParseData" in str(error)  # as for int32 axes, which the schema allows
        if guessing or op_of(call.node) is UNKNOWN or is_onnxs_fault or not is_its_own_schema:
            return {}
        raise call.error(" ".join(str(error).split())[:300]) from None


def _infer_with_table(call: Call, guessing: bool) -> list[Tensor]:
    if any(tensor and tensor.dtype == NOT_A_NUMBER for tensor in call.inputs):
        return []
    try:
        return call.infer()
    except GraphError as error:
        if guessing or isinstance(error, UndeterminedError) or call.meaning.is_expanded:
            return []
        raise
