import json
import subprocess
import sys

import pytest
from helpers import DATASET, EXAMPLE, document, node

import fusecost


def test_plan_prints_a_table_or_json(cli):
    status, table, warnings = cli("plan", EXAMPLE, "--model", "inductor-h200")
    assert (status, table.split()[:2]) == (0, ["group", "time"])
    assert "no timings of matmul" in warnings
    assert json.loads(cli("plan", EXAMPLE, "--json")[1]) == fusecost.plan(fusecost.load_graph(EXAMPLE)).to_json()


def test_names_cannot_act_on_the_terminal(cli, tmp_path):
    (tmp_path / "graph").write_text(json.dumps(document({"x": [4]}, node("\x1b[2J\n\ud800", "Relu", "x"))))
    assert r"\x1b[2J\n\ud800" in cli("plan", tmp_path / "graph")[1]


def test_score_reports_a_bad_line_and_goes_on(cli, tmp_path):
    (tmp_path / "lines").write_bytes(
        b'\xef\xbb\xbf{"nodes": ["sin"]}\r\n\r\n{oops\n{"nodes": ["ghost"]}\n{"groups": []}'
    )
    status, output, error = cli("score", EXAMPLE, tmp_path / "lines")
    answers = list(map(json.loads, output.splitlines()))
    assert [answer.get("legal", answer.get("line")) for answer in answers] == [True, 3, False, True]
    assert (status, "line 3" in error) == (2, True)


def test_score_answers_a_pipe_line_by_line():
    command = [sys.executable, "-m", "fusecost", "score", EXAMPLE, "-"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as process:
        for name, legal in (("sin", True), ("ghost", False)):
            print(json.dumps({"nodes": [name]}), file=process.stdin, flush=True)
            assert json.loads(process.stdout.readline())["legal"] is legal
    assert process.returncode == 0


def test_convert_and_inspect(cli, tmp_path):
    assert cli("convert", EXAMPLE, "-o", tmp_path / "out.json")[0] == 0
    assert cli("plan", tmp_path / "out.json", "--json") == cli("plan", EXAMPLE, "--json")
    summary = json.loads(cli("inspect", tmp_path / "out.json", "--json")[1])
    assert (summary["ops"], summary["working_nodes"]) == (18, 15)
    assert "aten.mul.Tensor" in cli("inspect", EXAMPLE)[1]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ((), "give a command"),
        (("plan", "missing.json"), "missing.json"),
        (("plan", DATASET), "dataset-v1"),
        (("plan", EXAMPLE, "--model", "nope"), "inductor-h200"),
        (("plan", EXAMPLE, "--model", EXAMPLE), "not a fusecost model"),
        (("plan", EXAMPLE, "--dim", "batch"), "NAME=SIZE"),
        (("score", EXAMPLE, "missing.jsonl"), "missing.jsonl"),
        (("featurize", EXAMPLE, "-o", "unused"), "not a data set"),
        (("evaluate", DATASET, "--families", "nope"), "broadcast"),
    ],
)
def test_bad_input_is_one_line_and_status_2(cli, arguments, cause):
    status, output, error = cli(*arguments)
    assert (status, output, len(error.splitlines())) == (2, "", 1)
    assert cause in error
