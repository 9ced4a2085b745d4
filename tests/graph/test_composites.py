import json

import pytest
from composites import composite, tensor
from helpers import SAMPLES, dependencies, document, is_acyclic, needs_samples, node

import fusecost
from fusecost.readers.graph_json import graph_to_json

NZ = "FRACTAL_NZ"
COMPOSITES = sorted(SAMPLES.glob("composite/*.info"))
WINDOW = {"format": "NHWC", "pad_mode": "pad", "kernel_size": [3, 3], "stride": [1, 1, 2, 2], "dilation": [1, 1, 1, 2]}


def t(shape, dtype="float32", format_="ND"):
    return fusecost.Tensor(tuple(shape), dtype, format=format_)


def inferred(op, *inputs, **attrs):
    tensors = {f"x{at}": {"shape": list(x.shape), "dtype": x.dtype, "format": x.format} for at, x in enumerate(inputs)}
    return fusecost.load_graph(document(tensors, node("y", op, *tensors, **attrs)) | {"dialect": "mindspore"}).tensors[
        "y"
    ]


@pytest.mark.parametrize(
    ("op", "inputs", "attrs", "result"),
    [
        ("TensorAdd", [t([8, 1]), t([2, 1, 4], format_="NCHW")], {}, t([2, 8, 4], format_="NCHW")),
        ("Cast", [t([4])], {"dst_type": "float16"}, t([4], "float16")),
        ("GreaterEqual", [t([4]), t([1])], {}, t([4], "bool")),
        ("Select", [t([4, 1], "bool"), t([1], "int32"), t([3], "int32")], {}, t([4, 3], "int32")),
        ("InplaceAssign", [t([4]), t([4]), t([2], "bool", "NHWC")], {}, t([2], "bool", "NHWC")),
        ("CImag", [t([4], "complex64")], {}, t([4])),
        ("Complex", [t([4]), t([4])], {}, t([4], "complex64")),
        ("Reshape", [t([2**20, 2**20], format_="NHWC")], {"shape": [-1, 4]}, t([2**38, 4])),
        ("Reshape", [t([4])], {"shape": [1, 1, 1, 4], "format": "NHWC"}, t([1, 1, 1, 4], format_="NHWC")),
        ("BroadcastTo", [t([1], format_="NCHW")], {"shape": [2, 3]}, t([2, 3], format_="NCHW")),
        ("ReduceSum", [t([2, 3, 4], format_="NCHW")], {"axis": [-1, 0], "keep_dims": True}, t([1, 3, 1])),
        ("ReduceMax", [t([2, 3])], {"axis": -1, "keep_dims": False}, t([2])),
        ("ReduceMin", [t([2, 3])], {"axis": [0, 1], "keep_dims": False}, t([1])),
        ("Transpose", [t([2, 3, 4, 5])], {"perm": [0, 2, 3, 1]}, t([2, 4, 5, 3], format_="NHWC")),
        ("Transpose", [t([2, 3, 4, 5], format_="NHWC")], {"perm": [0, 3, 1, 2]}, t([2, 5, 3, 4])),
        ("MatMul", [t([3, 2]), t([4, 3])], {"transpose_a": True, "transpose_b": True}, t([2, 4])),
        ("MatMul", [t([2, 3], "float16"), t([3, 4], "float16")], {"dst_type": "float32"}, t([2, 4])),
        ("MatMul", [t([2, 1, 16, 16], format_=NZ), t([3, 2, 16, 16], format_=NZ)], {}, t([3, 1, 16, 16], format_=NZ)),
        ("Conv2D", [t([1, 9, 9, 4]), t([8, 3, 3, 4])], WINDOW | {"pad_list": [1, 1, 1, 1]}, t([1, 5, 4, 8])),
        ("PadAkg", [t([2, 3])], {"head": [1, 0], "tail": [1, 5]}, t([4, 8])),
        ("UnPadAkg", [t([4, 8])], {"tail": [0, 5]}, t([4, 3])),
        ("StandardNormal", [], {"shape": [2, 3]}, t([2, 3])),
        *(
            ("Mul", [t(plain), t([5, 4, 2, 16, 16], format_=NZ)], {}, t([5, 4, 2, 16, 16], format_=NZ))
            for plain in ([64], [1], [5, 1, 64], [5, 32, 1], [32, 64], [5, 32, 64])
        ),
    ],
)
def test_inference(op, inputs, attrs, result):
    assert inferred(op, *inputs, **attrs) == result


@pytest.mark.parametrize(
    ("op", "inputs", "attrs", "cause"),
    [
        ("Add", [t([4]), t([4], "float16")], {}, "one dtype"),
        ("Add", [t([4], format_="NCHW"), t([4], format_="NHWC")], {}, "formats"),
        ("Add", [t([4]), t([3])], {}, "broadcast"),
        ("Add", [t([40]), t([3, 2, 16, 16], format_=NZ)], {}, "tiles of 16"),
        ("Add", [t([1, 1, 1, 16], format_="NC1HWC0"), t([3, 2, 16, 16], format_=NZ)], {}, "formats"),
        ("Select", [t([4]), t([4]), t([4])], {}, "must be bool"),
        ("Select", [t([4], "bool"), t([4]), t([4], "int32")], {}, "one dtype"),
        ("CReal", [t([4])], {}, "complex64"),
        ("Complex", [t([4], "float16"), t([4], "float16")], {}, "float32"),
        ("Cast", [t([4])], {}, "missing"),
        ("Reshape", [t([4])], {}, "'shape' is missing"),
        ("Reshape", [t([4])], {"shape": [5]}, "cannot reshape"),
        ("ReduceSum", [t([2, 3])], {"axis": [-3]}, "out of range"),
        ("Transpose", [t([2, 3])], {"perm": [0]}, "permutation"),
        ("MatMul", [t([2, 3]), t([4, 5])], {}, "cannot multiply"),
        ("MatMul", [t([2, 2, 3]), t([3, 5])], {}, "a matrix"),
        ("Conv2D", [t([1, 9, 9, 4]), t([8, 3, 3, 4])], WINDOW, "'pad_list' is missing"),
        ("Conv2D", [t([9, 9, 4]), t([8, 3, 3, 4])], WINDOW, "rank 4"),
        ("PadAkg", [t([2, 3])], {"head": [1], "tail": [1]}, "each axis"),
        ("UnPadAkg", [t([4, 8])], {"tail": [9, 0]}, "cannot cut"),
    ],
)
def test_checks(op, inputs, attrs, cause):
    with pytest.raises(fusecost.GraphError, match=f"node 'y'.*{cause}"):
        inferred(op, *inputs, **attrs)


def test_a_composite_as_files_in_the_wild_have_it():
    graph = fusecost.load_graph(
        composite(
            ("Add", [[tensor("x")], [tensor("zero", [1], value=0)]], tensor("a")),
            ("AddN", [[tensor("a"), tensor("a"), tensor("x")]], tensor("b")),
            ("ReduceSum", [[tensor("b")], [tensor("axis", [1], value=1, data_type="int64")]], {"tensor_name": "c"}),
        )
    )
    assert [(each.name, each.inputs) for each in graph.nodes] == [
        ("a", ("x", "zero")),
        ("b", ("a", "a", "x")),
        ("c", ("b",)),
    ]
    assert (graph.tensors["zero"].constant, graph.tensors["c"].shape, graph.warnings) == (True, (64,), ())


@pytest.mark.parametrize(
    ("process", "name"), [("aicore", "ascend"), ("cuda", "inductor-h200"), ("cpu", "inductor-cpu")]
)
def test_the_default_model_is_that_of_the_target(process, name):
    fill = ("BroadcastTo", [[tensor("one", [1], value=1)]], tensor("y"), {"name": "shape", "value": [64, 128]})
    assert fusecost.plan(fusecost.load_graph(composite(fill, inputs=(), process=process))).model_name == name


def test_a_declared_result_that_breaks_the_rules_is_kept_with_a_warning():
    graph = fusecost.load_graph(composite(("Exp", [[tensor("x")]], tensor("y", data_type="float16"))))
    assert (graph.tensors["y"].dtype, "its op gives float32" in graph.warnings[0]) == ("float16", True)


def test_an_assignment_waits_for_the_readers_of_the_old_value():
    old, new = ("Exp", [[tensor("x")]], tensor("z")), ("Assign", [[tensor("x")], [tensor("y")]], tensor("a"))
    plan = fusecost.plan(fusecost.load_graph(composite(old, new, inputs="xy")), options=fusecost.Options(max_nodes=1))
    assert [group.nodes for group in plan.groups] == [("z",), ("a",)]


@needs_samples
@pytest.mark.parametrize("path", COMPOSITES, ids=lambda path: path.stem)
def test_samples_are_inferred_planned_and_scored(path):
    graph, stripped = fusecost.load_graph(path), json.loads(path.read_text())
    for op in stripped["op_desc"]:
        if op["name"] != "Reshape" or op["attr"]:  # nothing but its output says what a Reshape with no `shape` does
            op["output_desc"] = [{"tensor_name": op["output_desc"][0]["tensor_name"]}]
    assert (fusecost.load_graph(stripped).tensors, graph.warnings) == (graph.tensors, ())
    assert is_acyclic(dependencies(graph_to_json(graph)), [group.nodes for group in fusecost.plan(graph).groups])
    runs = json.loads(path.with_suffix(".expected.json").read_text())["runs"]
    partitions = [
        {"groups": [g["ops"] + g.get("recomputed", []) for g in run["groups"]]} for run in runs if "groups" in run
    ]
    assert all(score.time_us > 0 for score in fusecost.score(graph, partitions))
