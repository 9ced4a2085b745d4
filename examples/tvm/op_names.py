"""Relax's ops and attributes by their ONNX names, which fusecost knows. Any other op is a kernel of its own."""

import tvm

_PLAIN = """
add:Add subtract:Sub multiply:Mul divide:Div power:Pow negative:Neg abs:Abs sign:Sign maximum:Max minimum:Min
floor:Floor ceil:Ceil round:Round trunc:Round mod:Mod floor_mod:Mod sqrt:Sqrt rsqrt:Rsqrt square:Square exp:Exp log:Log
sin:Sin cos:Cos tan:Tan tanh:Tanh sinh:Sinh cosh:Cosh asin:Asin acos:Acos atan:Atan erf:Erf sigmoid:Sigmoid
equal:Equal not_equal:Equal less:Less less_equal:LessOrEqual greater:Greater greater_equal:GreaterOrEqual isnan:IsNaN
isinf:IsInf logical_and:And logical_or:Or logical_not:Not bitwise_and:BitwiseAnd bitwise_or:BitwiseOr
bitwise_not:BitwiseNot where:Where clip:Clip tril:Trilu triu:Trilu matmul:MatMul nn.relu:Relu nn.gelu:Gelu
nn.gelu_tanh:FastGelu nn.silu:Swish nn.softplus:Softplus nn.leakyrelu:LeakyRelu"""
PLAIN = dict(pair.split(":") for pair in _PLAIN.split())
SHAPED = dict.fromkeys(("reshape", "expand_dims", "squeeze", "flatten"), "Reshape") | {"broadcast_to": "Expand"}
REDUCTIONS = {"sum": "ReduceSum", "mean": "ReduceMean", "max": "ReduceMax", "min": "ReduceMin", "prod": "ReduceProd"}
ALONG_AXIS = {"concat": "Concat", "take": "Gather", "gather_elements": "GatherElements", "stack": "Stack"}
ALONG_AXIS |= {"nn.softmax": "Softmax", "nn.log_softmax": "LogSoftmax"}
WINDOWS = {"nn.conv1d": "Conv", "nn.conv2d": "Conv", "nn.max_pool2d": "MaxPool", "nn.avg_pool2d": "AveragePool"}
NORMS = {"nn.layer_norm": "LayerNormalization", "nn.rms_norm": "RMSNormalization"}


def named(call):
    """The op and its attributes."""
    op, attrs = call.op.name.removeprefix("relax."), call.attrs
    if op == "power" and isinstance(call.args[1], tvm.ir.Constant) and call.args[1].value.numpy().tolist() == 2:
        return "Pow", {"exponent": 2}  # a product, where other powers are calls
    if op == "broadcast_to" and _numbers(call.ty.shape) == _numbers(call.args[0].ty.shape):
        op = "reshape"
    if op in PLAIN:
        return PLAIN[op], {}
    if op in SHAPED:
        return SHAPED[op], {"shape": _numbers(call.ty.shape)}
    if op in REDUCTIONS:
        return REDUCTIONS[op], {"axes": _numbers(attrs.axis), "keepdims": int(attrs.keepdims)}
    if op in ALONG_AXIS:
        return ALONG_AXIS[op], {"axis": int(attrs.axis or 0)}
    if op in WINDOWS:
        return WINDOWS[op], _window(attrs)
    if op in NORMS:
        return NORMS[op], {"axis": min(_numbers(attrs.axes))}
    return _other(op, call)


def _window(attrs):
    window = {
        "strides": _numbers(attrs.strides),
        "pads": _numbers(attrs.padding),
        "dilations": _numbers(attrs.dilation),
    }
    if hasattr(attrs, "pool_size"):
        return window | {"kernel_shape": _numbers(attrs.pool_size), "ceil_mode": int(attrs.ceil_mode)}
    return window | {"group": int(attrs.groups)}


def _other(op, call):
    match op:
        case "astype":
            return "Cast", {"to": str(call.ty.dtype)}
        case "permute_dims":
            return "Transpose", {"perm": _numbers(call.attrs.axes)}
        case "strided_slice":
            lists = [[int(field) for field in argument.fields] for argument in call.args[1:]]
            return "Slice", dict(zip(("axes", "starts", "ends", "steps"), lists))
        case "split" if hasattr(call.ty, "fields"):
            axis = int(call.attrs.axis)
            return "Split", {"axis": axis, "split": [int(field.shape[axis]) for field in call.ty.fields]}
        case "nn.pad" if call.attrs.pad_mode == "constant":
            widths = _numbers(call.attrs.pad_width)
            return "Pad", {"pads": widths[::2] + widths[1::2]}
        case "tile" if len(call.attrs.repeats) == call.ty.ndim == call.args[0].ty.ndim:
            return "Tile", {"repeats": _numbers(call.attrs.repeats)}
        case "nn.group_norm":
            return "GroupNormalization", {"num_groups": int(call.attrs.num_groups)}
    return call.op.name, {}


def _numbers(values):
    return None if values is None else [int(value) for value in values]
