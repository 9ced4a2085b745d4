import gzip
import json
import re

import pytest
from ge_files import attributes, convolutions, saved
from helpers import DATASET, EXAMPLE, ROOT, SAMPLES, graph, needs_samples, node
from profile_files import HEADER, dropped, mul, table, times
from sklearn.datasets import load_svmlight_file

import fusecost
from fusecost.compilers.flex_deployer import outlines as flex_deployer
from fusecost.graph.dataflow import Group, dataflow_of
from fusecost.readers.timings.launches import Join
from fusecost.training.profiles import read_profiles
from fusecost.training.sources import read_samples

TABLES = SAMPLES / "ascend_profiles"


@pytest.fixture
def graphs(tmp_path):
    return saved(tmp_path / "off.txt", convolutions(False)), saved(tmp_path / "on.json", convolutions(True))


def test_repeats_give_their_median_and_every_dropped_row_is_reported(tmp_path):
    talk = ["hcom_allReduce_1", "hcom_allReduce_", "HCCL", "", 900, *["N/A"] * 7]
    shifted = mul(4, 1)[:5] + mul(4, 1)[6:]
    rows = mul(4, 3), mul(4, 50), talk, mul(4, 2), shifted, mul(4, "N/A"), mul(4, 9, "AI_CPU"), [*mul(4, 7), "x"]
    path = table(tmp_path / "t.csv", HEADER, *rows)
    assert times(path) == {"Mul": 3}
    assert sorted((lines, why.split()[-1]) for why, lines in dropped(path).items()) == [
        ([4], "devices"),
        ([6], "up"),
        ([7], "number"),
        ([8], "fusion"),
        ([9], "header"),
    ]


def test_headers_units_counters_and_spreadsheets_change_nothing(tmp_path):
    sizes = {16: 1.25, 32: 1234.567, 64: 2.125}
    clean = read_samples([table(tmp_path / "clean.csv", HEADER, *(mul(*each) for each in sizes.items()))])
    summary = ["op name", "OP Type", "Task Type", "Task Start Time", "Task Duration (ms)", *HEADER[5:]]
    variants = [
        table(tmp_path / "a.csv", summary, *(mul(size, time / 1000, counter=0.9) for size, time in sizes.items())),
        table(
            tmp_path / "b.csv",
            ["Run 7"],
            [],
            HEADER,
            *(mul(n, f"{t}".replace(".", ",")) for n, t in sizes.items()),
            delimiter=";",
        ),
        table(tmp_path / "c.csv", HEADER, *(mul(size, f"{time:,}") for size, time in reversed(sizes.items()))),
    ]
    assert [read_samples([path]).digest() for path in variants] == [clean.digest()] * 3


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("name,time\nconv0,3", "names no unit"),
        ('name,time_us\nconv0,"1,234"', "thousands or decimals"),
        ("name,Total Time (ns)\nconv0,3", "no column of counts"),
        ("name,time_us\nother,3", "no kernel of the profiles is named"),
        ("Model ID,name,time_us\n1,conv0,3\n2,conv0,4", "choose one with --model-id"),
        ("a,b\n1,2", "no header"),
    ],
)
def test_what_is_ambiguous_is_an_error(tmp_path, graphs, text, cause):
    (tmp_path / "t.csv").write_text(text)
    with pytest.raises(fusecost.InputError, match=cause):
        times(tmp_path / "t.csv", graph=graphs[0])


def test_tasks_and_slices_add_up_within_an_iteration(tmp_path, graphs):
    rows = [(1, step, f"conv0_lxslice{n}", time) for step, time in enumerate((5, 6, 90)) for n in range(2)]
    path = table(
        tmp_path / "t.csv",
        ["Model ID", "Infer ID", "Op Name", "Task Duration(us)"],
        *rows,
        (1, 0, "conv1", 1),
        (2, 0, "conv1", 8),
    )
    assert times(path, graph=graphs[1]) == {"conv0": 12, "conv1": 1}
    assert times(path, graph=graphs[1], model_id="2") == {"conv1": 8}
    assert list(dropped(path, graph=graphs[1]).values()) == [[9]]


def test_without_iterations_the_graph_tells_the_tasks_of_a_pass(tmp_path):
    compiled = convolutions(True) | {"attr": attributes(task_index_op_name=["conv0", "conv0", "conv1"])}
    path = table(tmp_path / "t.csv", ["name", "time_us"], *[("conv0", 1), ("conv0", 10), ("conv1", 4)] * 3)
    assert times(path, graph=saved(tmp_path / "on.json", compiled)) == {"conv0": 11, "conv1": 4}


def profiles(tmp_path):
    header = ["Op Name", "Task Type", "Task Duration(us)"]
    apart = [
        (f"{op}{n}", "AI_CORE", time * (n + 1))
        for n in range(5)
        for op, time in (("conv", 9), ("bias", 3), ("relu", 2))
    ]
    fused = [(f"conv{n}", "AI_CORE", (20 if n == 4 else 10) * (n + 1)) for n in range(5)]
    return table(tmp_path / "on.csv", header, *fused), table(tmp_path / "off.csv", header, *apart)


def test_profiles_with_fusion_on_and_off_give_measured_gains(cli, tmp_path, graphs):
    rows = [("N/A", f"conv{n}", f"relu{n};conv{n};bias{n};conv{n};w{n}") for n in range(5)]
    fusions = table(tmp_path / "fusion_op.csv", ["Model ID", "Fusion Op", "Original Ops"], *rows)
    for telling in (("--fused", graphs[1]), ("--fused", fusions), (fusions,)):
        report = json.loads(cli("evaluate", *profiles(tmp_path), *telling, "--graph", graphs[0], "--json")[1])
        assert report["gains"][0] == {
            "nodes": ["conv0", "bias0", "relu0"],
            "fused_us": 10,
            "apart_us": 14,
            "gain_us": 4,
        }
        assert (report["counts"], report["balanced_accuracy"]) == ({"timings": 20, "merges": 5, "regions": 0}, 0.5)


def test_a_model_trained_on_fused_kernels_has_learned_them(cli, tmp_path, graphs):
    joined = "--graph", graphs[0], "--fused", graphs[1], "--from", "ascend", "--report", tmp_path / "r.json"
    status, _, progress = cli("train", *profiles(tmp_path), *joined, "-o", tmp_path / "m")
    assert (status, "measured gains: 5 fusions" in progress) == (0, True)
    assert len(json.loads((tmp_path / "r.json").read_text())["gains"]) == 5
    shipped, ours = (
        fusecost.score(fusecost.load_graph(graphs[0]), [{"nodes": ["conv1", "bias1", "relu1"]}], name)[0]
        for name in ("ascend", tmp_path / "m")
    )
    assert (shipped.basis, ours.basis, ours.note) == ("analytical", "learned", None)
    assert ours.time_us == pytest.approx(20, rel=0.3)


def test_gpu_profiles_are_joined_by_the_kernels_that_a_plan_names(tmp_path):
    plan = fusecost.plan(fusecost.load_graph(EXAMPLE), options=fusecost.Options(max_nodes=2)).to_json()
    first, second, third, *_ = plan["groups"]
    second["kernel"], third["kernel"] = ["void a<1, 2>(int)", "b"], ["c", "never ran"]
    (plan_path := tmp_path / "plan.json").write_text(json.dumps(plan))
    launches = {"kernel_1": [3, 2, 40], "void a<1, 2>(int)": [5], "b": [1], "c": [1], "ncclKernel_AllReduce": [70]}
    events = [{"ph": "X", "cat": "kernel", "name": name, "dur": dur} for name, its in launches.items() for dur in its]
    trace = {"traceEvents": [{"ph": "M"}, {"ph": "X", "cat": "cpu_op", "name": "b", "dur": 99}, *events]}
    (tmp_path / "trace.json.gz").write_bytes(gzip.compress(json.dumps(trace).encode()))
    rows = [
        (50, sum(its) * 1000, len(its), 7, sorted(its)[len(its) // 2] * 1000, name) for name, its in launches.items()
    ]
    summary = table(
        tmp_path / "sum.csv", ["Time (%)", "Total Time (ns)", "Instances", "Avg (ns)", "Med (ns)", "Name"], *rows
    )
    for path in (summary, tmp_path / "trace.json.gz"):
        found = times(path, graph=EXAMPLE, fused=[plan_path])
        assert found == {" ".join(first["nodes"]): 3, " ".join(second["nodes"]): 6}
        assert sorted(why.split()[0] for why in dropped(path, graph=EXAMPLE, fused=[plan_path])) == [
            "another",
            "communication,",
        ]


def test_a_kernel_that_groups_of_different_shapes_share_is_dropped(tmp_path, graphs):
    groups = [{"nodes": ["relu0"], "kernel": "k"}, {"nodes": ["relu1"], "kernel": "k"}]
    (tmp_path / "plan.json").write_text(json.dumps({"groups": groups}))
    path = table(tmp_path / "t.csv", ["kernel", "time (s)"], ("k", 1e-5), ("conv0", 2e-5))
    assert times(path, graph=graphs[0], fused=[tmp_path / "plan.json"]) == {"conv0": 20}


def test_a_folder_is_searched_and_signatures_can_be_held_out(tmp_path):
    (tmp_path / "PROF_1").mkdir()
    for part in range(2):
        rows = (mul(2**n, 1 + 2**n / 5000) for n in range(4 + part, 24, 2))
        table(tmp_path / "PROF_1" / f"op_summary_slice_{part}_1.csv", HEADER, *rows)
    model = fusecost.train(tmp_path, hold_out=["*-[0-3]*"])
    report = fusecost.evaluate(tmp_path, model, ["*-[0-3]*"])
    assert (model.data["split"], model.data["timings"] + report["counts"]["timings"]) == ("signature", 20)
    assert (report["warnings"], report["tau"]) == ([], pytest.approx(1))


def encoded(subject, *names):
    group = Group(tuple(sorted(dataflow_of(subject).number[name] for name in names)))
    return dict(enumerate(flex_deployer.encode(flex_deployer.outline(subject, group)), start=1))


def test_the_93_columns():
    def constant(*shape):
        return {"shape": list(shape), "dtype": "float16", "constant": True}

    tensors = {"w": constant(8, 4, 3, 3), "b": constant(8, 1, 1), "c": constant(8, 1, 1), "y": [1, 8, 6, 6]}
    tensors["x"] = {"shape": [1, 4, 8, 8], "dtype": "float16", "format": "NCHW"}
    nodes = node("conv", "Conv", "x", "w"), node("bias", "Add", "conv", "b"), node("mul", "Mul", "bias", "c")
    columns = encoded(graph(tensors, *nodes, node("sub", "aten.sub.Tensor", "mul", "y")), "conv", "bias", "mul", "sub")
    assert [columns[n] for n in range(1, 6)] == [3, 19, 20, 22, 0]
    assert [[columns[51 + 7 * slot + n] for n in range(7)] for slot in range(5)] == [
        [1, 1, 4, 8, 8, 1, 2],
        [3, 1, 8, 6, 6, 1, 1],
        [3, 8, 4, 3, 3, 1, 2],
        [3, 8, 1, 1, 1, 1, 2],
        [0] * 7,
    ]
    assert [columns[n] for n in range(86, 94)] == [1, 0, 3, 0, 0, 0, 0, 0]


@pytest.mark.parametrize(
    ("tensors", "nodes", "cause"),
    [
        ({"x": [4]}, [node("n", "Tanh", "x")], "'Tanh' has no type code"),
        ({"x": [2] * 6}, [node("n", "Relu", "x")], "over 5 dimensions"),
        ({name: [4] for name in "abcdef"}, [node("n", "Concat", *"abcdef", axis=0)], "over 5 inputs"),
        ({"n0": [4]}, [node(f"n{n + 1}", "Relu", f"n{n}") for n in range(51)], "over 50 ops"),
    ],
)
def test_what_the_93_columns_cannot_hold_is_refused(tensors, nodes, cause):
    with pytest.raises(fusecost.InputError, match=cause):
        encoded(graph(tensors, *nodes), *(each["name"] for each in nodes))


def test_a_model_of_93_column_rows_sees_candidates_as_it_saw_them(cli, tmp_path, graphs):
    rows, joined = tmp_path / "rows", (*profiles(tmp_path), "--graph", graphs[0], "--fused", graphs[1])
    assert cli("featurize", *joined, "--schema", "flex-deployer", "-o", rows)[0] == 0
    assert load_svmlight_file(str(rows), zero_based=False, n_features=93)[0].shape == (20, 93)
    model, unfused = fusecost.train(rows), fusecost.load_graph(graphs[0])
    [score] = fusecost.score(unfused, [{"nodes": ["conv0", "bias0", "relu0"]}], model)
    assert score.time_us == model.estimate_rows(read_samples([rows]).rows[:1])[0].time_us == pytest.approx(10, rel=0.3)
    assert fusecost.plan(fusecost.load_graph(EXAMPLE), model).time_us > 0


def test_featurize_refuses_or_skips_what_it_cannot_encode(cli, tmp_path):
    arguments = "featurize", DATASET, "--schema", "flex-deployer", "-o", tmp_path / "rows"
    status, _, error = cli(*arguments)
    assert (status, "has no type code" in error, (tmp_path / "rows").exists()) == (2, True, False)
    status, _, notes = cli(*arguments, "--skip-unencodable")
    assert notes.count("cannot encode") + len((tmp_path / "rows").read_text().splitlines()) == len(
        read_samples([DATASET]).times
    )


@pytest.mark.parametrize(
    ("row", "cause"), [("3 0:1 5:2", "columns 1 to 93"), ("3 1:99", "type codes"), ("-1 1:7", "positive")]
)
def test_rows_of_another_layout_are_refused(tmp_path, row, cause):
    (tmp_path / "rows").write_text(row)
    with pytest.raises(fusecost.InputError, match=cause):
        fusecost.train(tmp_path / "rows")


@needs_samples
def test_the_ascend_model_was_trained_on_the_sample_tables_as_featurized_today():
    runs = ("llm_train", "alexnet_split_core", "small_2026", "triton_matmul")
    paths = [path for path in sorted(TABLES.iterdir()) if path.name.startswith(runs) and "statistic" not in path.name]
    assert fusecost.load_model("ascend").data["digest"] == read_samples(paths).digest()


@needs_samples
def test_every_row_of_the_samples_is_used_or_reported():
    paths = sorted(TABLES.iterdir())
    reasons = {
        (entry["file"].split("/")[-1], entry["reason"]): entry["count"]
        for entry in read_profiles(paths, Join()).dropped
    }
    assert reasons["l0_bandwidth_2023.op_summary.csv", "its cells of shapes, dtypes and formats do not line up"] == 1
    assert sum(count for (name, _), count in reasons.items() if "level0" in name) == 191


def test_each_run_has_its_own_fusion_table_and_its_slices_are_one_run(tmp_path, graphs):
    header, fusions = ["Op Name", "Task Type", "Task Duration(us)"], ["Fusion Op", "Original Ops"]
    for run, held, rows in (
        ("on", "conv0;bias0;relu0", [("conv0", 12)]),
        ("off", "conv0;bias0", [("conv0", 10), ("relu0", 5)]),
    ):
        (tmp_path / run).mkdir()
        table(tmp_path / run / "fusion_op_1.csv", fusions, ("conv0", held))
        for at, (name, time_us) in enumerate(rows):
            table(tmp_path / run / f"op_summary_slice_{at}_2026.csv", header, (name, "AI_CORE", time_us))
    [gain] = read_profiles([tmp_path / "on", tmp_path / "off"], Join(graphs[0])).report()["gains"]
    assert (gain["fused_us"], gain["apart_us"]) == (12, 15)


def test_a_gain_needs_times_of_all_that_cannot_be_folded_and_each_build_has_its_own_tasks(tmp_path, graphs):
    unfused = saved(tmp_path / "u.json", convolutions(False) | {"attr": attributes(task_index_op_name=["conv0"] * 2)})
    on = table(tmp_path / "on.csv", ["name", "time_us"], *[("conv0", 12), ("conv1", 9)] * 2)
    off = table(
        tmp_path / "off.csv", ["name", "time_us"], *[("conv0", 6)] * 2, ("relu0", 4), ("conv1", 7), ("bias1", 1)
    )
    profiled = read_profiles([on, off], Join(unfused, [graphs[1]]))
    assert [gain["gain_us"] for gain in profiled.report()["gains"]] == [4]
    assert "['relu1'] never ran apart" in profiled.notes()[-1]


def test_a_row_of_other_shapes_than_its_node_is_a_warning(tmp_path, graphs):
    path = table(tmp_path / "t.csv", HEADER, ["relu0", *mul(1024, 3)[1:]], ["relu1", *mul(4, 3)[1:]])
    assert ["['relu1'] differ in size" in each for each in read_profiles([path], Join(graphs[0])).warnings] == [True]


def test_training_imports_from_no_vendors_folder():
    readers = ROOT / "src" / "fusecost" / "readers"
    vendors = {path.parent.name for path in readers.glob("*/dialect.py")}
    sources = "".join(path.read_text() for path in (ROOT / "training").rglob("*.py"))
    imported = set(re.findall(r"fusecost\.readers\.(\w+)", sources))
    assert ("timings" in imported, "onnx" in vendors, imported & vendors) == (True, True, set())
