import json

import pytest
from helpers import document, node

import fusecost
from fusecost.graph.dtypes import holds_exactly
from fusecost.graph.trans_ops import cancel_trans_ops, is_trans_op

CUBE = [16, 16, 16]


def cancelled(*nodes, tensors=None, dtype="float16", allow_lossy=False, outputs=None):
    whole = document({"x": CUBE} | (tensors or {}), *nodes, dtype=dtype, outputs=outputs) | {"dialect": "ge"}
    graph, removed = cancel_trans_ops(fusecost.load_graph(whole), allow_lossy)
    assert all(name in graph.tensors for each in graph.nodes for name in each.inputs + each.outputs + graph.outputs)
    return {each.name: each.inputs for each in graph.nodes}, [removal.node for removal in removed]


def round_trip(there, back="float16"):
    return node("a", "Cast", "x", dst_type=there), node("b", "Cast", "a", dst_type=back), node("y", "Relu", "b")


def test_there_are_eight():
    ops = ("TransData", "Transpose", "TransposeD", "Reshape", "ReFormat", "Cast", "Squeeze", "ExpandDims", "Relu")
    assert [is_trans_op(fusecost.Node("n", op, (), ())) for op in ops] == [True] * 8 + [False]


@pytest.mark.parametrize(
    ("source", "between", "goes", "goes_if_allowed"),
    [
        ("float16", "float32", True, True),
        ("int8", "float16", True, True),
        ("float32", "float16", False, True),
        ("float16", "bfloat16", False, True),
        ("int32", "float32", False, True),
        ("int8", "uint8", False, True),
        ("float32", "bool", False, False),
        ("int8", "bool", False, False),
        ("bool", "float32", False, False),
        ("float8_e4m3fn", "float8_e5m2", False, False),
    ],
)
def test_a_pair_of_casts(source, between, goes, goes_if_allowed):
    for allow_lossy, expected in ((False, goes), (True, goes_if_allowed)):
        nodes, removed = cancelled(*round_trip(between, source), dtype=source, allow_lossy=allow_lossy)
        assert (nodes["y"], removed) == ((("x",), ["a", "b"]) if expected else (("b",), []))


def test_which_dtypes_hold_which():
    assert all(holds_exactly(*pair) for pair in [("int16", "uint8"), ("complex64", "float32"), ("float64", "int32")])
    assert not any(holds_exactly(*pair) for pair in [("uint64", "int8"), ("int64", "float16"), ("float8", "float8")])


def test_a_pair_must_restore_its_input():
    assert cancelled(*round_trip("float32", "int32"))[1] == []
    formats = {name: {"shape": CUBE, "dtype": "float16", "format": f} for name, f in (("a", "NC1HWC0"), ("b", "NHWC"))}
    pair = node("a", "TransData", "x"), node("b", "TransData", "a"), node("y", "Relu", "b")
    assert cancelled(*pair, tensors=formats)[1] == []
    assert cancelled(*pair, tensors=formats | {"b": CUBE})[1] == ["a", "b"]


@pytest.mark.parametrize(("back", "removed"), [([2, 0, 1], ["a", "b"]), ([1, 2, 0], [])])
def test_permutations_must_compose_to_the_identity(back, removed):
    pair = node("a", "TransposeD", "x", perm=[1, 2, 0]), node("b", "TransposeD", "a", perm=back)
    assert cancelled(*pair, node("y", "Relu", "b"))[1] == removed


def test_nested_pairs_cancel_and_a_first_half_stays_for_its_other_readers():
    inner = node("r", "Reshape", "a", shape=[-1]), node("s", "Reshape", "r", shape=CUBE)
    first, last = node("a", "Cast", "x", dst_type="float32"), node("b", "Cast", "s", dst_type="float16")
    assert cancelled(first, *inner, last, node("y", "Relu", "b")) == ({"y": ("x",)}, ["a", "r", "s", "b"])
    assert cancelled(first, *inner, last, node("y", "Add", "b", "a"))[0] == {"a": ("x",), "y": ("x", "a")}


def test_siblings_merge_only_if_they_are_equal():
    def removed(first, second, **more):
        return cancelled(
            node("a", *first[:1], "x", **first[1]),
            node("b", second[0], "x", **second[1]) | more,
            node("y", "Add", "a", "b"),
        )[1]

    wide, swap = ("Cast", {"dst_type": "float32"}), ("TransposeD", {"perm": [1, 0, 2]})
    assert removed(wide, wide) == removed(swap, swap) == ["b"]
    assert removed(swap, ("TransposeD", {"perm": [2, 1, 0]})) == removed(wide, wide, after=["a"]) == []
    assert removed(wide, ("Cast", wide[1] | {"_stream_label": "other"})) == []
    assert removed(*[("Cast", {"dst_type": "bool"})] * 2) == []


def test_outputs_keep_their_names():
    first, second, _ = round_trip("float32")
    assert cancelled(first, second)[1] == []
    assert cancelled(node("r", "Relu", "x"), first | {"inputs": ["r"]}, second) == ({"r": ("x",)}, ["a", "b"])


def test_plan_and_convert_report_what_they_removed(cli, tmp_path):
    path = tmp_path / "g.json"
    path.write_text(json.dumps(document({"x": CUBE}, *round_trip("float16", "float32"))))
    assert json.loads(cli("plan", path, "--json", "--cancel-trans-ops")[1])["removed"] == []
    plan = json.loads(cli("plan", path, "--json", "--cancel-trans-ops", "--allow-lossy")[1])
    assert plan["removed"] == [{"node": "a", "reason": "is undone by b"}, {"node": "b", "reason": "undoes a"}]
    assert ([group["nodes"] for group in plan["groups"]], fusecost.Plan.from_json(plan).to_json()) == ([["y"]], plan)
    shorter = tmp_path / "shorter.json"
    assert "removed b, which undoes a" in cli("convert", path, "-o", shorter, "--cancel-trans-ops", "--allow-lossy")[2]
    assert len(fusecost.load_graph(shorter).nodes) == 1
