"""Writes small GE dumps."""

import json

ORIGINALS = "_datadump_original_op_names"


def _value(value):
    if isinstance(value, list):
        if value and isinstance(value[0], list):
            return {"list_list_int": {"list_list_i": [{"list_i": row} for row in value]}}
        return {"list": {next(iter(_value(value[0]))): value} if value else {"val_type": "VT_LIST_STRING"}}
    return {{str: "s", int: "i", bool: "b", float: "f"}[type(value)]: value}


def attributes(**attrs):
    return [{"key": key, "value": _value(value)} for key, value in attrs.items()]


def desc(shape, dtype="DT_FLOAT16", layout="NCHW", **attrs):
    attrs = {"origin_format": layout, "origin_shape": shape} | attrs
    return {"dtype": dtype, "layout": layout, "shape": {"dim": shape}, "attr": attributes(**attrs)}


def op(name, type_, inputs=(), outputs=(), originals=None, input_descs=(), subgraphs=(), **attrs):
    attrs |= {} if originals is None else {ORIGINALS: originals}
    outputs = [outputs] if isinstance(outputs, dict) else list(outputs)
    entry = {"name": name, "type": type_, "input": list(inputs), "output_desc": outputs, "attr": attributes(**attrs)}
    return entry | {"input_desc": list(input_descs), "subgraph_name": list(subgraphs)}


def model(*ops, bodies=(), **attrs):
    graphs = [{"name": name, "op": list(its)} for name, its in {"main": ops, **dict(bodies)}.items()]
    for number, entry in enumerate(entry for graph in graphs for entry in graph["op"]):
        entry.update({"id": number} if number else {})
    return {"name": "net", "attr": attributes(**attrs), "graph": graphs}


def as_text(message, depth=0):
    lines = []
    for key, values in message.items():
        for value in values if isinstance(values, list) else [values]:
            if isinstance(value, dict):
                lines.append(f"{'  ' * depth}{key} {{\n{as_text(value, depth + 1)}{'  ' * depth}}}\n")
            elif isinstance(value, str) and key not in ("dtype", "val_type"):
                escaped = "".join(chr(b) if 31 < b < 127 and b not in b'"\\' else f"\\{b:03o}" for b in value.encode())
                lines.append(f'{"  " * depth}{key}: "{escaped}"\n')
            else:
                lines.append(f"{'  ' * depth}{key}: {value if isinstance(value, str) else json.dumps(value)}\n")
    return "".join(lines)


def saved(path, document):
    path.write_text(as_text(document) if path.suffix == ".txt" else json.dumps(document))
    return path


def convolutions(fused, layers=5):
    """Conv2D, BiasAdd and Relu at several sizes. A fused op keeps the name of its convolution."""
    ops = []
    for layer in range(layers):
        x, conv, bias, relu = (f"{kind}{layer}" for kind in ("x", "conv", "bias", "relu"))
        shape, kernel = [1, 32, 16 * (layer + 1), 16], 1 + 2 * (layer % 2)
        ops += [op(x, "Data", [""], desc(shape)), op(f"w{layer}", "Const", [], desc([32, 32, kernel, kernel]))]
        ops.append(op(f"b{layer}", "Const", [], desc([32])))
        inputs = [f"{x}:0", f"w{layer}:0"]
        if fused:
            result = desc(shape, _datadump_origin_name=relu, _datadump_origin_output_index=0)
            ops.append(op(conv, "Conv2D", [*inputs, f"b{layer}:0"], result, [relu, conv, bias, f"b{layer}", conv]))
        else:
            ops += [
                op(conv, "Conv2D", inputs, desc(shape)),
                op(bias, "BiasAdd", [f"{conv}:0", f"b{layer}:0"], desc(shape)),
            ]
            ops.append(op(relu, "Relu", [f"{bias}:0"], desc(shape)))
    return model(*ops, op("out", "NetOutput", [f"{'conv' if fused else 'relu'}{n}:0" for n in range(layers)], [], []))
