"""Graphs of one composite op."""


def tensor(name, shape=(64, 128), **more):
    return {"tensor_name": name, "shape": list(shape), "data_type": "float32", **more}


def composite(*ops, inputs=("x",), process="aicore"):
    listed = [
        {"name": op, "input_desc": its_inputs, "output_desc": [output], "attr": attrs or None}
        for op, its_inputs, output, *attrs in ops
    ]
    given = [[tensor(name)] for name in inputs] or None
    return {"op": "Fused", "process": process, "input_desc": given, "op_desc": listed, "output_desc": [ops[-1][2]]}
