import copy
import json
from itertools import islice

import pytest
from helpers import EXAMPLE, document, graph, node, shipped_documents, spellings

import fusecost
from fusecost.graph.dataflow import dataflow_of
from fusecost.graph.ops.dialect import find_op
from fusecost.graph.ops.table import OPS, UNKNOWN
from fusecost.readers.graph_json import graph_to_json

GOOD = document({"x": [8, 1], "b": [8, 4]}, node("s", "aten.sin.default", "x"), node("y", "Add", "s", "b"))


def nested(depth):
    return [nested(depth - 1)] if depth else 0


@pytest.mark.parametrize(
    ("path", "value", "culprit"),
    [
        (("version",), 2, "version 2"),
        (("version",), None, "version"),
        (("nodes", 0, "inputs"), ["y"], "cycle: s -> y -> s"),
        (("nodes", 0, "inputs"), ["ghost"], "'ghost'"),
        (("nodes", 0, "inputs"), [], "'s'.*input 0 is missing"),
        (("nodes", 0, "inputs"), "x", "'s'.*'inputs'"),
        (("nodes", 0, "name"), "y", "'y' is used twice"),
        (("nodes", 0, "outputs"), ["y"], "'y' is written twice"),
        (("nodes", 0, "op"), "Mystery", "'s'.*cannot be inferred"),
        (("nodes", 0, "attrs"), {"deep": nested(40)}, "'s'.*nested"),
        (("nodes", 1), 7, r"nodes\[1\]"),
        (("tensors", "x", "dtype"), "float33", "'x'.*float33"),
        (("tensors", "x", "shape"), [8, -1], "'x'.*shape"),
        (("tensors", "x", "shape"), [8, 1.5], "'x'.*shape"),
        (("tensors", "x", "shape"), [8, 3], "'y'.*do not broadcast"),
        (("tensors", "x", "shape"), [2**40, 2**40], "'x'.*elements"),
        (("tensors", "x", "shape"), ["batch", 1], "batch.*--dim"),
        (("tensors", "x", "strides"), [1], "'x'.*strides"),
        (("tensors", "y"), {"shape": [8, 5], "dtype": "float32"}, r"'y'.*\[8, 5\].*\[8, 4\]"),
        (("outputs",), ["ghost"], "'ghost'"),
    ],
)
def test_a_malformed_graph_names_the_culprit(path, value, culprit):
    broken = place = copy.deepcopy(GOOD)
    for key in path[:-1]:
        place = place[key]
    place[path[-1]] = value
    with pytest.raises(fusecost.GraphError, match=culprit):
        fusecost.load_graph(broken)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "neither JSON nor"),
        (b"name,op\n", "neither JSON nor"),
        (b'{"version": 1', "not valid JSON"),
        (b"[" * 100_000, "nested too deeply"),
        (b'{"tensors": {"x": 1, "x": 2}}', "'x' appears twice"),
        (b"\x08\xff\xff", "cut short"),
    ],
    ids=range(6),
)
def test_a_file_that_is_no_graph(tmp_path, content, cause):
    (tmp_path / "graph.json").write_bytes(content)
    with pytest.raises(fusecost.GraphError, match=cause):
        fusecost.load_graph(tmp_path / "graph.json")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_json_is_known_by_its_content(tmp_path, encoding):
    (tmp_path / "graph.onnx").write_text("\r\n " + json.dumps(GOOD), encoding)
    assert fusecost.load_graph(tmp_path / "graph.onnx").tensors["y"].shape == (8, 4)


def test_symbols_are_bound():
    symbolic = document({"x": ["batch", 4]}, node("y", "Relu", "x"))
    assert fusecost.load_graph(symbolic, {"batch": 3}).tensors["y"].shape == (3, 4)


def test_writing_and_reading_again_changes_nothing():
    written = graph_to_json(fusecost.load_graph(EXAMPLE))
    assert graph_to_json(fusecost.load_graph(json.loads(json.dumps(written)))) == written


def test_a_long_chain_given_backwards_is_sorted():
    nodes = [node(f"n{index + 1}", "Relu", f"n{index}") for index in range(5000)]
    loaded = graph({"n0": [4]}, *reversed(nodes), outputs=["n5000"])
    assert [each.name for each in loaded.nodes] == [each["name"] for each in nodes]


def test_only_aten_views_are_free():
    nodes = node("a", "aten.t.default", "x"), node("b", "Transpose", "a"), node("c", "aten.as_strided", "b", size=[2])
    assert set(dataflow_of(graph({"x": [2, 3]}, *nodes)).number) == {"b", "c"}


def test_every_spelling_leads_to_its_own_row():
    for op in OPS.values():
        assert {find_op(name) for name in spellings(op)} == ({op} - {UNKNOWN})
    assert find_op("aten.max.dim") is not find_op("aten.max.other")
    assert find_op("aten.tanh_.default") is UNKNOWN


def test_inference_reproduces_what_pytorch_recorded():
    checked = set()
    for recorded in islice(shipped_documents("inductor-h200"), 0, None, 6):
        stripped = copy.deepcopy(recorded)
        for each in recorded["nodes"]:
            assert find_op(each["op"]) is not UNKNOWN
            if not find_op(each["op"]).name.endswith(("convolution_backward", "attention_backward")):
                checked.add(each["op"])
                for name in filter(None, each["outputs"]):
                    del stripped["tensors"][name]
        for name, tensor in fusecost.load_graph(stripped).tensors.items():
            assert (list(tensor.shape), tensor.dtype) == tuple(recorded["tensors"][name][k] for k in ("shape", "dtype"))
    assert len(checked) > 50


@pytest.mark.parametrize("op", ["ReduceSum", "Squeeze", "Split"])
def test_no_default_stands_in_for_a_parameter_given_as_a_tensor(op):
    with pytest.raises(fusecost.GraphError, match="comes as a tensor"):
        graph({"x": [1, 8, 1], "which": {"shape": [1], "dtype": "int64"}}, node("y", op, "x", "which"))


def test_a_vendors_op_is_taken_as_declared_with_a_warning():
    selected = graph({"c": [8], "a": [8, 4], "y": [8, 4]}, node("y", "Select", "c", "a", "a"))
    assert "declared shapes" in fusecost.plan(selected).warnings[0]
    with pytest.raises(fusecost.GraphError, match="broadcast"):
        graph({"c": [8], "a": [8, 4], "y": [8, 4]}, node("y", "Where", "c", "a", "a"))


def test_a_misspelt_field_is_not_ignored_in_silence():
    x = {"shape": [4], "dtype": "float32", "stride": [2], "owner": "me"}
    [warning] = graph({"x": x}, node("y", "Relu", "x")).warnings
    assert "'strides'" in warning


def test_a_result_keeps_the_layout_of_a_transposed_input():
    assert graph({"x": [4, 6]}, node("t", "aten.t", "x"), node("y", "aten.exp", "t")).tensors["y"].strides == (1, 6)
