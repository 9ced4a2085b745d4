"""Files of kinds that we do not read, rows that are no timings, and names that mean nothing."""

import gzip
import json
import shutil

import pytest
from helpers import DATASET, EXAMPLE, FIXTURES, document, node
from profile_files import HEADER, dropped, mul, table, times

import fusecost
from fusecost.readers.timings.dropped import COMMUNICATION, IMPOSSIBLE_TIME, VIEWS_ALONE
from fusecost.training.dataset import read_dataset
from fusecost.training.sources import read_samples

GE_ONNX = 'ir_version: 6\nproducer_name: "GE"\ngraph {\n  node {\n    output: "x:0"\n    op_type: "ge:Data"\n  }\n}\n'
NSIGHT_COMPUTE = '"ID","Kernel Name","Kernel Time","Metric Name","Metric Unit","Metric Value"\n0,cos,1,a,us,3\n'


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
@pytest.mark.parametrize(
    ("text", "kind", "advice"),
    [
        (GE_ONNX, "ge_onnx_", "ge_proto_"),
        ("# IR entry: @net\n# Total subgraphs: 1\n", "MindSpore IR", ".info"),
        ("\ufeff#IR entry      : @net.3\n#attrs         :\n", "MindSpore IR", ".info"),
        ("class <lambda>(torch.nn.Module):\n    def forward(self, x):\n", "fx_graph_", "torch.export"),
        ("import torch\n" * 900 + "class Repro(torch.nn.Module):\n", "fx_graph_", "torch.export"),
        ("import torch\nasync_compile = AsyncCompile()\n", "output_code", "torch.export"),
        ("op0: SchedulerNode(ComputedBuffer)\n", "scheduler dump", "torch.export"),
        (NSIGHT_COMPUTE, "Nsight Compute", "nsys stats"),
        ("version https://git-lfs.github.com/spec/v1\n", "Git LFS", "git lfs pull"),
        ("IMOD\0\1\0\0", ".om", "atc"),
    ],
    ids=range(10),
)
def test_a_foreign_graph_is_named_with_what_to_bring(cli, tmp_path, text, kind, advice, newline):
    (tmp_path / "f").write_text(text, newline=newline)
    status, _, error = cli("plan", tmp_path / "f")
    assert (status, len(error.splitlines()), kind in error, advice in error) == (2, 1, True, True), error


@pytest.mark.parametrize(
    "text",
    [
        NSIGHT_COMPUTE,
        "==PROF== Connected to process 7\n" + NSIGHT_COMPUTE,
        NSIGHT_COMPUTE.replace('"', "").replace(",", ";"),
        '"ID","Kernel Name","gpu__time_duration.sum"\n"","","us"\n"0","cos","3"\n',
    ],
)
def test_nsight_compute_is_not_taken_for_a_profile(cli, tmp_path, text):
    (tmp_path / "t.csv").write_text(text)
    status, _, error = cli("evaluate", tmp_path / "t.csv", "--graph", EXAMPLE)
    assert (status, "Nsight Compute" in error, "nsys stats" in error) == (2, True, True)


@pytest.mark.parametrize("encoding", ["utf-16", "utf-16-le", "utf-16-be", "utf-32", "gzip"])
def test_candidates_in_another_encoding_are_named_once(cli, tmp_path, encoding):
    text = '{"nodes": ["cos"]}\r\n' * 3
    (tmp_path / "c").write_bytes(gzip.compress(text.encode(), mtime=0) if encoding == "gzip" else text.encode(encoding))
    status, output, error = cli("score", EXAMPLE, tmp_path / "c")
    assert (status, output, len(error.splitlines()), encoding[:6] in error.lower()) == (2, "", 1, True)


@pytest.mark.parametrize(
    "op",
    [
        *("MoeDistributeDispatchV2", "MoeDistributeCombineAddRmsNorm", "MatmulAllReduce", "AllGatherMatmul"),
        *("MatmulReduceScatterV2", "GroupedMatMulAlltoAllv", "DistributeBarrier", "HcomSend", "matmul_all_reduce"),
    ],
)
def test_ops_that_communicate_are_no_labels(tmp_path, op):
    typed = table(tmp_path / "a.csv", HEADER, mul(4, 3), ["kernel_7", op, *mul(4, 900, "MIX_AIV")[2:]])
    untyped = table(tmp_path / "b.csv", HEADER, mul(4, 3), [f"aclnn{op}_{op}", "N/A", *mul(4, 900)[2:]])
    for path in (typed, untyped):
        assert (times(path), dropped(path)) == ({"Mul": 3}, {COMMUNICATION: [3]})
    nodes = node("a", "Relu", "x"), node("b", op, "a")
    (graph := tmp_path / "g.json").write_text(json.dumps(document({"x": [8], "b": [8]}, *nodes)))
    plain = table(tmp_path / "c.csv", ["name", "time_us"], ("a", 3), ("b", 900))
    assert (times(plain, graph=graph), dropped(plain, graph=graph)) == ({"a": 3}, {COMMUNICATION: [3]})


@pytest.mark.parametrize("op", ["SmallGather", "small_reduce", "ScatterReduce", "MoeInitRoutingV2", "MatchCompare"])
def test_ops_that_only_compute_are_labels_whatever_their_scope(tmp_path, op):
    assert times(table(tmp_path / "t.csv", HEADER, [f"AllReduce/{op}", op, *mul(4, 3)[2:]])) == {op: 3}


def test_a_profile_drops_impossible_times_and_views(tmp_path):
    view = ["v", "aten.alias.default", *mul(4, 3)[2:]]
    path = table(tmp_path / "t.csv", HEADER, mul(4, 3), mul(8, 1e300), mul(16, 1e-9), view)
    assert (times(path), dropped(path)) == ({"Mul": 3}, {IMPOSSIBLE_TIME: [3, 4], VIEWS_ALONE: [5]})
    events = [{"ph": "X", "cat": "kernel", "name": "cos", "dur": dur} for dur in (3, 1e14, 10**400)]
    (tmp_path / "trace").write_text(json.dumps(events))
    assert dropped(tmp_path / "trace", graph=EXAMPLE) == {IMPOSSIBLE_TIME: [2, 3]}


def test_a_data_set_drops_and_reports_impossible_times_and_views(cli, tmp_path):
    copy = shutil.copytree(DATASET, tmp_path / "d")
    subject = document({"x": [8, 8]}, node("v", "aten.t.default", "x"), node("a", "Relu", "v"), node("b", "Neg", "a"))
    region = {"graph": "test", "nodes": ["a"], "groups": [{"nodes": ["a"], "time_us": 1e300}]}
    additions = {
        "graphs.jsonl": json.dumps(subject),
        "timings.csv": "test,v,5\ntest,a,1e300\ntest,b,1e-300",
        "merges.csv": "graph,left,right,left_us,right_us,fused_us\ntest,v,a,1,1,1\ntest,a,b,1,1,1e300",
        "regions.jsonl": json.dumps(region),
    }
    for name, lines in additions.items():
        with (copy / name).open("a") as file:
            print(lines, file=file)
    status, output, notes = cli("evaluate", copy, "--json", "--report", tmp_path / "report")
    assert (status, notes.count("dropped")) == (0, 5)
    assert json.loads(output)["counts"] == fusecost.evaluate(DATASET)["counts"]
    assert read_samples([copy]).digest() == read_samples([DATASET]).digest()
    last = len(read_dataset(DATASET).timings()) + 1
    report = json.loads((tmp_path / "report").read_text())
    assert [(each["reason"], each["lines"]) for each in report["dropped"][:4]] == [
        (VIEWS_ALONE, [last + 1]),
        (IMPOSSIBLE_TIME, [last + 2, last + 3]),
        (VIEWS_ALONE, [2]),
        (IMPOSSIBLE_TIME, [3]),
    ]


def test_ready_rows_drop_and_report_impossible_times(cli, tmp_path):
    stored = FIXTURES / "rows-v1-schema2.libsvm"
    shutil.copy(f"{stored}.json", tmp_path / "rows.json")
    (tmp_path / "rows").write_text("1e300 " + stored.read_text().partition(" ")[2])
    assert "dropped 1 row" in cli("featurize", tmp_path / "rows", "-o", tmp_path / "out")[2]
    assert read_samples([tmp_path / "out"]).times.tolist() == read_samples([stored]).times.tolist()[1:]


def rule_warnings(cli, tmp_path, text):
    (tmp_path / "r.toml").write_text(text)
    status, _, notes = cli("plan", EXAMPLE, "--json", "--rules", tmp_path / "r.toml")
    assert status == 0
    return notes


@pytest.mark.parametrize(
    ("text", "name", "hint"),
    [
        ('[[pairs]]\nfirst="pointwse"\nsecond="pointwise"', "pointwse", "'pointwise'"),
        ('[[pairs]]\nfirst="cube"\nsecond="aten.sigmod.default"', "aten.sigmod.default", "'aten.sigmoid'"),
        ('[[pairs]]\nfirst="Zzqx*"\nsecond="Relu"', "Zzqx*", "the kinds are pointwise"),
        ('[kinds]\nopaque=["Sofmax"]', "Sofmax", "oftmax'"),
    ],
)
def test_a_name_in_a_rule_file_that_means_nothing_gets_a_warning(cli, tmp_path, text, name, hint):
    [line] = rule_warnings(cli, tmp_path, text).splitlines()
    assert (line.startswith("warning: "), repr(name) in line, hint in line) == (True, True, True), line


def test_known_names_in_a_rule_file_get_none(cli, tmp_path):
    names = "Reduce", "conv2d", "aten.add.Tensor", "aten.add.*", "aten.add", "aten.*.default", "Resize*", "*", "prims.*"
    assert not rule_warnings(cli, tmp_path, "".join(f'[[pairs]]\nfirst="{n}"\nsecond="cube"\n' for n in names))


def test_a_rule_about_an_op_of_ones_own_still_holds(tmp_path):
    (tmp_path / "r.toml").write_text('[kinds]\npointwise=["Relu7"]')
    graph = fusecost.load_graph(document({"x": [8], "b": [8]}, node("a", "Relu", "x"), node("b", "Relu7", "a")))
    options = fusecost.Options(rules=fusecost.load_rules(tmp_path / "r.toml"))
    assert fusecost.score(graph, [{"nodes": ["a", "b"]}], "ascend", options)[0].legal
