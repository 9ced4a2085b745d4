"""A wrong size, file or model is named, with what to do about it."""

import json
import zipfile

import pytest
from helpers import EXAMPLE, document, node

import fusecost
from fusecost.readers.loading import read_content

SIZED_ONNX = b"""<ir_version: 8, opset_import: ["": 18]>
g (float[rows, 6] x, float[more, 6] y) => (float[?, ?] z) { z = Add(x, y) }"""
SIZED = document({"x": ["rows", 6], "y": ["more", 6]}, node("z", "Add", "x", "y"))
MLIR = "module {{ func.func @main(%x: tensor<16xf32>) -> tensor<16xf32> {{\n%0 = {}\nreturn %x : tensor<16xf32> }} }}"
TPU = (
    b"HloModule m\nENTRY main { x = f32[8,128]{1,0:T(8,128)} parameter(0)\nROOT y = f32[8,128]{1,0:T(8,128)} sine(x) }"
)


@pytest.mark.parametrize("content", [SIZED_ONNX, json.dumps(SIZED).encode()], ids=["onnx", "json"])
def test_a_bad_size_names_itself_and_the_shapes(content):
    source = read_content(content)
    with pytest.raises(fusecost.InputError, match=r"with rows=2 and more=3: .* reads 'x' \[2, 6\] and 'y' \[3, 6\]"):
        source.bind({"rows": 2, "more": 3})
    for rows in (0, (0, 8)):
        with pytest.raises(fusecost.InputError, match=r"with rows=0, .* \[0, 6\]; give sizes from 1 up"):
            source.bind({"rows": rows, "more": 1})


def test_a_cache_may_start_empty():
    cached = document({"past": ["length", 6], "new": [1, 6]}, node("all", "Concat", "past", "new", axis=0))
    assert fusecost.load_graph(cached, {"length": 0}).tensors["all"].shape == (1, 6)


def test_what_fusecost_saved_and_a_document_each_get_a_next_step(cli, tmp_path):
    steps = {"html": "open it in a browser", "dot": "bring the graph", "model-explorer": "bring the graph"}
    (tmp_path / "plan").write_text(
        cli("plan", EXAMPLE, "--json", *(f"--{flag}={tmp_path / flag}" for flag in steps))[1]
    )
    (tmp_path / "partition").write_text('{"groups": []}')
    with zipfile.ZipFile(tmp_path / "notes.docx", "w") as archive:
        archive.writestr("word/document.xml", "")
    steps |= {"plan": "--stored PLAN", "partition": "--compare PARTITION", "notes.docx": "bring a graph: ONNX"}
    for name, step in steps.items():
        status, _, error = cli("plan", tmp_path / name)
        assert (status, step in error) == (2, True), error


@pytest.mark.parametrize(
    ("op", "step"),
    [
        ('stablehlo.constant dense<"0xA5F0"> : tensor<16xi1>', "line 2: .* eight booleans .* write the file again"),
        ("tosa.tanh %x : (tensor<16xf32>) -> tensor<16xf32>", "dialect 'tosa'.* at which it is StableHLO"),
        ('"onnx.Tanh"(%x) : (tensor<16xf32>) -> tensor<16xf32>', "dialect 'onnx'.* bring the ONNX model"),
    ],
    ids=["booleans", "custom", "generic"],
)
def test_mlir_that_jaxlib_refuses_gets_a_next_step(op, step):
    pytest.importorskip("jax")
    with pytest.raises(fusecost.InputError, match=step):
        read_content(MLIR.format(op).encode())


def test_a_model_for_another_compiler_or_device_is_warned_of(cli, tmp_path):
    hlo = EXAMPLE.with_name("diffuse.hlo")
    warning = "the graph is for XLA on a CPU, but ascend predicts for Ascend; the shipped model for it is xla-cpu"
    assert fusecost.plan(fusecost.load_graph(hlo), "ascend").warnings[0] == warning
    (tmp_path / "candidates.jsonl").write_text('{"nodes": ["tanh.2"]}')
    assert warning in cli("score", hlo, tmp_path / "candidates.jsonl", "--model", "ascend")[2]
    for path, model in ((hlo, "xla-cpu"), (EXAMPLE, "ascend")):
        assert not any("predicts for" in each for each in fusecost.plan(fusecost.load_graph(path), model).warnings)


def test_hlo_from_a_tpu_is_priced_as_xlas_with_one_warning():
    plan = fusecost.plan(read_content(TPU).bind())
    assert plan.model_name == "xla-cpu"
    assert sum("a TPU" in each for each in plan.warnings) == 1
