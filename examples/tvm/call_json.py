"""A Relax call as plain JSON, less its tensors, so that the runner can make it again."""

import tvm
from tvm import relax

_TENSOR = {"tensor": True}


def call_to_json(call):
    document = {"op": call.op.name, "args": [_written(argument) for argument in call.args]}
    if call.attrs is None:
        return document
    kind = call.attrs.__tvm_ffi_type_info__
    fields = {field.name: _written(getattr(call.attrs, field.name)) for field in kind.fields}
    return document | {"kind": kind.type_key, "fields": fields}


def call_from_json(document):
    """Its tensors are placeholders."""
    fields = {name: _read(value) for name, value in document.get("fields", {}).items()}
    attrs = tvm.ir.make_node(document["kind"], **fields) if "kind" in document else None
    return relax.Call(tvm.ir.Op.get(document["op"]), [_read(argument) for argument in document["args"]], attrs)


def _written(value):
    if isinstance(value, tvm.tirx.IntImm | tvm.tirx.FloatImm):
        return {"number": repr(value.value), "dtype": str(value.ty.dtype)}
    if isinstance(value, relax.ShapeExpr):
        return {"shape": [int(size) for size in value]}
    if isinstance(value, relax.Tuple):
        return {"tuple": [_written(field) for field in value.fields]}
    if isinstance(value, tvm.ir.Expr):
        return {"tuple": [_TENSOR] * len(value.ty.fields)} if isinstance(value.ty, relax.TupleType) else _TENSOR
    if isinstance(value, tvm.ir.Array):
        return [_written(item) for item in value]
    return value if value is None or isinstance(value, int | float) else str(value)


def _read(value):
    match value:
        case {"number": text, "dtype": dtype}:
            return tvm.tirx.const(float(text) if "float" in dtype else int(text), dtype)
        case {"shape": sizes}:
            return relax.ShapeExpr(sizes)
        case {"tuple": fields}:
            return relax.Tuple([_read(field) for field in fields])
        case {"tensor": _}:
            return relax.Var("tensor", relax.TensorType())
        case list():
            return [_read(item) for item in value]
    return value
