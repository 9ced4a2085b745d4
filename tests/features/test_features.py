import random
import subprocess
from enum import IntEnum
from itertools import islice, product

import numpy as np
import pytest
from helpers import ROOT, graph, node, row, shaped_document, shipped_documents, spellings

import fusecost
from fusecost.features.program import program_of
from fusecost.graph.dataflow import Group, dataflow_of
from fusecost.graph.ops.kinds import Form
from fusecost.graph.ops.table import OPS
from fusecost.model.targets.target import Target
from fusecost.support.native.build import compiler

Kind = IntEnum("Kind", "FLAT TILED ALONG_ROWS SHORT_ROWS ACROSS_ROWS MIXED")  # of `launch.kind`


def view_of(size, rng):
    """A reshape, a permutation and a slice of `size` elements, done by NumPy; and as compose.cpp reads it."""
    shape = []
    while size > 1:
        shape.append(rng.choice([factor for factor in (2, 4, 8) if size % factor == 0]))
        size //= shape[-1]
    array = np.arange(np.prod(shape, dtype=int)).reshape(shape).transpose(rng.sample(range(len(shape)), len(shape)))
    array = array[..., 1::2] if array.ndim and rng.random() < 0.5 else array
    axes = [f"{size} {stride // array.itemsize}" for size, stride in zip(array.shape, array.strides)]
    return array, f"{array.flat[0]} {array.ndim} {' '.join(axes[::-1])} "


def test_composed_views_touch_what_numpy_touches(tmp_path):
    subprocess.run([*compiler(), "-std=c++17", ROOT / "tests" / "compose.cpp", "-o", tmp_path / "compose"], check=True)
    rng, text, expected = random.Random(0), "", []
    for _ in range(300):
        first, inner = view_of(256, rng)
        second, outer = view_of(first.size, rng)
        text += outer + inner
        expected.append(first.ravel()[second.ravel()].tolist())
    lines = subprocess.run(tmp_path / "compose", input=text, text=True, capture_output=True).stdout.splitlines()
    assert [list(map(int, line.split())) for line in lines] == expected


def test_bytes_are_counted_through_views():
    sliced = graph({"x": [64, 1024]}, node("v", "aten.slice", "x", dim=1, step=4), node("y", "aten.relu", "v"))
    features = row(sliced)
    assert features["bytes.read"] == features["bytes.written"] == 64 * 256 * 4
    assert features["bytes.overfetched"] == 3 * features["bytes.read"]
    assert features["main.stride"] == 4


def test_only_values_used_outside_are_written():
    chain = graph({"x": [1000]}, node("a", "Relu", "x"), node("b", "Neg", "a"), node("c", "Add", "a", "b"))
    assert row(chain, ["a", "b"])["bytes.written"] == 8000
    assert row(chain)["bytes.written"] == 4000


@pytest.mark.parametrize(
    ("readers", "times"),
    [
        ([node("y", "Add", "s", "wide")], 512),
        ([node("y", "aten.avg_pool2d", "s", kernel_size=[3, 1], stride=[1, 1], padding=[1, 0])], 3),
        ([node("y", "aten.index_select", "s", "ids", dim=1)], 10),
        ([node("v", "aten.flip", "s", dims=[1]), node("y", "Add", "s", "v")], 2),
    ],
)
def test_inlined_ops_are_evaluated_again(readers, times):
    tensors = {"x": [1, 64, 1], "wide": [64, 512], "ids": {"shape": [640], "dtype": "int64"}}
    assert row(graph(tensors, node("s", "Sin", "x"), *readers))["evaluations.heavy"] == times


def test_cpp_stores_a_heavy_op_that_triton_repeats():
    broadcast = graph({"x": [64, 1], "b": [64, 512]}, node("e", "Exp", "x"), node("y", "Add", "e", "b"))
    assert [row(broadcast, codegen=name)["evaluations.max"] for name in ("cpp", "triton")] == [1, 512]
    assert [row(broadcast, codegen=name)["spaces"] for name in ("cpp", "triton")] == [2, 1]


@pytest.mark.parametrize(("strides", "axis", "inner"), [([300, 1], 1, 1), ([300, 1], 0, 0), ([1, 200], 0, 1)])
def test_a_reduction_is_inner_by_memory_not_by_axis(strides, axis, inner):
    x = {"shape": [200, 300], "dtype": "float32", "strides": strides}
    features = row(graph({"x": x}, node("y", "aten.sum.dim_IntList", "x", dim=[axis])))
    assert (features["reduction.inner"], features["reduction.extent"]) == (inner, x["shape"][axis])


def test_loops_merge_in_memory_order():
    x = {"shape": [8, 3, 32, 32], "dtype": "float32", "strides": [3072, 1, 96, 3]}
    features = row(graph({"x": x, "y": x}, node("y", "Relu", "x")), codegen="cpp")
    assert (features["main.inner"], features["main.rank"], features["iterations.tail"]) == (8 * 3072, 1, 0)


@pytest.mark.parametrize(("bend", "scalar"), [("aten.abs.default", 1), ("aten.clone.default", 0)])
def test_a_lookup_at_computed_positions_is_scalar_unless_they_are_in_line(bend, scalar):
    nodes = [
        node("count", "prims.iota.default", length=64, start=0, step=1, dtype="int64"),
        node("at", bend, "count"),
        node("y", "aten.index_select.default", "x", "at", dim=1),
    ]
    assert row(graph({"x": [100, 64]}, *nodes), codegen="cpp")["main.scalar"] == scalar


def test_a_short_tail_under_a_mask_is_scalar():
    def scalar_selects(width):
        inserted = node("y", "aten.select_scatter.default", "x", "v", dim=1, index=1)
        return row(graph({"x": [100, width], "v": [100]}, inserted), codegen="cpp")["work.select.scalar"]

    assert [scalar_selects(width) for width in (24, 26, 31)] == [0, 200, 0]


@pytest.mark.parametrize(
    ("tensors", "nodes", "kind", "splits"),
    [  # as in the code that torch 2.11 generates for an H200
        ({"x": [8192, 64], "b": [8192, 1]}, [node("y", "Sub", "x", "b")], Kind.TILED, 1),
        ({"x": [512, 9264], "b": [512, 1]}, [node("y", "Div", "x", "b")], Kind.FLAT, 1),
        ({"x": [65536, 48]}, [node("y", "ReduceSum", "x", axes=[1])], Kind.SHORT_ROWS, 1),
        ({"x": [27, 96640]}, [node("y", "ReduceSum", "x", axes=[1])], Kind.ALONG_ROWS, 12),
        ({"x": [3072, 1984]}, [node("y", "ReduceSum", "x", axes=[0])], Kind.ACROSS_ROWS, 24),
    ],
)
def test_triton_launches(tensors, nodes, kind, splits):
    features = row(graph(tensors, *nodes))
    assert (features["launch.kind"], features["launch.splits"]) == (kind, splits)


SOFTMAX = [
    node("peak", "aten.amax.default", "in", dim=[-1], keepdim=True),
    node("shifted", "aten.sub.Tensor", "in", "peak"),
    node("powers", "aten.exp.default", "shifted"),
    node("total", "aten.sum.dim_IntList", "powers", dim=[-1], keepdim=True),
    node("out", "aten.div.Tensor", "powers", "total"),
]
LAYER_NORM = [
    node("moments", "aten.var_mean.correction", "in", dim=[1], correction=0, keepdim=True) | {"outputs": ["v", "m"]},
    node("padded", "aten.add.Tensor", "v", other=1e-5),
    node("scale", "aten.rsqrt.default", "padded"),
    node("centred", "aten.sub.Tensor", "in", "m"),
    node("standard", "aten.mul.Tensor", "centred", "scale"),
    node("weighted", "aten.mul.Tensor", "standard", "w"),
    node("out", "aten.add.Tensor", "weighted", "b"),
]
GELU = [
    node("half", "aten.mul.Tensor", "in", other=0.5),
    node("scaled", "aten.mul.Tensor", "in", other=0.7071),
    node("curve", "aten.erf.default", "scaled"),
    node("gate", "aten.add.Tensor", "curve", other=1),
    node("out", "aten.mul.Tensor", "half", "gate"),
]


@pytest.mark.parametrize("codegen", ["cpp", "triton"])
@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
@pytest.mark.parametrize(
    ("composite", "parts"),
    [(("Softmax", "in"), SOFTMAX), (("LayerNormalization", "in", "w", "b"), LAYER_NORM), (("Gelu", "in"), GELU)],
)
def test_a_composite_costs_what_its_decomposition_costs(composite, parts, dtype, codegen):
    tensors = {"in": [512, 768], "w": [768], "b": [768]}
    if dtype != "float32":
        parts = [part | {"inputs": ["wide" if name == "in" else name for name in part["inputs"]]} for part in parts]
        cast = "prims.convert_element_type.default"
        parts = [node("wide", cast, "in", dtype="float32"), *parts, node("narrow", cast, "out", dtype=dtype)]
    whole = graph(tensors, node("out", *composite), dtype=dtype)
    assert row(whole, codegen=codegen) == row(graph(tensors, *parts, dtype=dtype), codegen=codegen)


@pytest.mark.parametrize(
    "op", [op for op in OPS.values() if op.form is Form.COMPOSITE and op.name != "dropout"], ids=lambda op: op.name
)
def test_every_composite_decomposes_into_work(op):
    inputs = {"stack": ["x", "x"], "skip_norm": ["x", "x", "w"], "batch_norm": ["x", *"wwww"], "bias_add": ["x", "w"]}
    shape = {"stack": [2, 16, 32], "one_hot": [16, 32, 5], "norm": [], "logsumexp": []}.get(op.name, [16, 32])
    inputs |= {"diagonal_scatter": ["x", "d"], "masked_index": ["x", "w", "i"], "binary_search": ["x", "w"]}
    shape = {"glu": [16, 16], "diagonal": [16]}.get(op.name, shape)
    only = node("y", next(spellings(op)), *inputs.get(op.name, ["x"]))
    tensors = {"x": [16, 32], "w": [32], "d": [16], "i": {"shape": [16], "dtype": "int64"}, "y": shape}
    features = row(graph(tensors | ({"y": [16, 1]} if op.name == "softmax_statistics" else {}), only))
    assert features["bytes.read"] >= 4 * (16 if op.name == "diagonal" else 16 * 32)
    assert features["op.fma"] == 0  # what an op that cannot be decomposed is costed as


def test_dialects_give_one_row():
    dialects = [
        ("aten.div.Tensor", "aten.sum", "dim"),
        ("Div", "ReduceSum", "axes"),
        ("RealDiv", "ReduceSumD", "axis"),
    ]
    first, *others = (
        row(graph({"x": [64, 99]}, node("d", div, "x", "x"), node("y", total, "d", **{axes: [1]})))
        for div, total, axes in dialects
    )
    assert others == [first, first]


def test_there_is_no_cap_on_inputs_or_rank():
    tensors = {f"x{index}": [2] * 12 for index in range(300)}
    assert row(graph(tensors, node("y", "Sum", *tensors)))["bytes.read"] == 300 * 2**12 * 4


@pytest.mark.parametrize("codegen", ["cpp", "triton", "ascend"])
def test_rows_ignore_names_and_order(codegen):
    rng = random.Random(0)
    for original in islice(shipped_documents("inductor-cpu"), 0, 200, 8):
        old = sorted({*original["tensors"], *(each["name"] for each in original["nodes"])})
        new = {name: f"t{number}" for name, number in zip(old, rng.sample(range(len(old)), len(old)))} | {"": ""}
        nodes = [
            each | {"name": new[each["name"]]} | {key: [new[t] for t in each[key]] for key in ("inputs", "outputs")}
            for each in rng.sample(original["nodes"], len(original["nodes"]))
        ]
        tensors = {new[name]: tensor for name, tensor in original["tensors"].items()}
        renamed = graph(tensors, *nodes, outputs=[new[name] for name in reversed(original["outputs"])])
        loaded = fusecost.load_graph(original)
        names = list(dataflow_of(loaded).number)
        for start in rng.sample(range(len(names)), min(len(names), 8)):
            chosen = names[start : start + rng.randint(1, 25)]
            assert row(loaded, chosen, codegen) == row(renamed, [new[name] for name in chosen], codegen)


def test_groups_with_one_structure_have_one_row():
    loaded = fusecost.load_graph(next(d for d in shipped_documents("inductor-cpu") if d["name"].startswith("bert")))
    names, rows, repeats = list(dataflow_of(loaded).number), {}, 0
    for start, length in product(range(len(names) - 6), (1, 2, 3, 6)):
        key = program_of(loaded).structures([Group(tuple(range(start, start + length)))])[0]
        repeats += key in rows
        features = row(loaded, names[start : start + length])
        assert rows.setdefault(key, features) == features
    assert repeats > len(rows) / 2


def test_scattered_groups_of_a_large_graph_have_the_rows_that_they_have_in_order():
    """The core reads ahead in such a batch."""
    loaded, rng = fusecost.load_graph(shaped_document(0, 2500)), random.Random(0)
    flow, target = dataflow_of(loaded), Target({"codegen": "triton"})
    groups = [Group(tuple(range(start, start + rng.randint(1, 6)))) for start in range(0, 2490, 10)]
    groups[::2] = [flow.marked(group, dict.fromkeys(flow.writer, "cut")) for group in groups[::2]]
    groups[::3] = [group._replace(writes=frozenset(flow.stores(group))) for group in groups[::3]]
    assert list(program_of(loaded).packed(groups)) == groups
    order = rng.sample(range(len(groups)), len(groups))
    assert (target.featurize(loaded, [groups[at] for at in order]) == target.featurize(loaded, groups)[order]).all()
