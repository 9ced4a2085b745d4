import csv
import json
import os
import signal
import subprocess
import sys
import time

import pytest
from helpers import EXAMPLE, FIXTURES, document, node
from pyarrow import parquet

import fusecost
from fusecost.cli.batch import chunks

GRAPH = fusecost.load_graph(EXAMPLE)
NAMES = [each.name for each in GRAPH.nodes]
CANDIDATES = [{"groups": [NAMES[start:stop]]} for start in range(len(NAMES)) for stop in range(start, len(NAMES) + 1)]
SCORES = [score.to_json() for score in fusecost.score(GRAPH, CANDIDATES)]


@pytest.fixture
def lines(tmp_path, monkeypatch):
    """Line 2 is blank, and line 3 is bad."""
    monkeypatch.setattr(chunks, "CHUNK_BYTES", 500)
    first, *rest = map(json.dumps, CANDIDATES)
    (path := tmp_path / "candidates.jsonl").write_bytes("\r\n".join([first, "", "{oops", *rest]).encode())
    return path


def check_jsonl(text):
    first, bad, *rest = map(json.loads, text.splitlines())
    assert ([first, *rest], bad["line"]) == (SCORES, 3)


@pytest.mark.parametrize("workers", [1, 2])
def test_scores_come_in_order_and_a_bad_line_stops_nothing(cli, lines, workers):
    status, output, error = cli("score", EXAMPLE, "--workers", workers, "--progress", lines)
    check_jsonl(output)
    assert (status, "line 3" in error, "100%" in error) == (2, True, True)


@pytest.mark.filterwarnings("ignore::FutureWarning")
def test_on_a_local_ray_cluster(cli, lines, ray_address):
    check_jsonl(cli("score", EXAMPLE, lines, "--ray", ray_address)[1])


def test_a_rule_file_reaches_the_workers(cli, lines):
    alone, shared = (
        cli("score", EXAMPLE, lines, "--rules", FIXTURES / "rules-v1.toml", "--workers", n) for n in (1, 2)
    )
    assert alone == shared
    assert shared != cli("score", EXAMPLE, lines)


def test_csv_and_parquet_hold_the_same(cli, lines, tmp_path):
    for name in ("out.CSV", "out.parquet"):
        assert cli("score", EXAMPLE, lines, "-o", tmp_path / name)[:2] == (2, "")
    table = parquet.read_table(tmp_path / "out.parquet").to_pylist()
    texts = [{key: "" if value is None else str(value) for key, value in row.items()} for row in table]
    assert list(csv.DictReader((tmp_path / "out.CSV").read_text().splitlines())) == texts
    assert [row["time_us"] for row in table if not row["error"]] == [score["time_us"] for score in SCORES]
    assert [row["line"] for row in table[:3]] == [1, 3, 4]


def test_top_ranks_the_fastest_partitions(cli, lines):
    _, output, error = cli("score", EXAMPLE, lines, "--top", 3)
    ranked = list(map(json.loads, output.splitlines()))
    assert [each["time_us"] for each in ranked] == sorted(score["time_us"] for score in SCORES if score["legal"])[:3]
    assert [SCORES[each["line"] - 3]["time_us"] for each in ranked] == [each["time_us"] for each in ranked]
    assert ([each["rank"] for each in ranked], "line 3" in error) == ([1, 2, 3], True)


def test_a_name_is_no_formula_in_csv(cli, tmp_path):
    odd = document({"x": [8, 8]}, node("a", "Relu", "x"), node("=cmd()", "aten.mm.\ud800", "a", "a"))
    (tmp_path / "g.json").write_text(json.dumps(odd))
    (tmp_path / "c.jsonl").write_text(json.dumps({"nodes": ["a", "=cmd()"]}))
    [row] = csv.DictReader(cli("score", tmp_path / "g.json", tmp_path / "c.jsonl", "--format", "csv")[1].splitlines())
    assert row["reason_message"].startswith("'=cmd()")


def test_a_run_that_is_ended_leaves_the_old_file_and_no_draft(tmp_path):
    (output := tmp_path / "scores.jsonl").write_text("old")
    command = [sys.executable, "-m", "fusecost", "score", EXAMPLE, "-", "-o", output]
    with subprocess.Popen(command, stdin=subprocess.PIPE) as process:
        os.write(process.stdin.fileno(), json.dumps(CANDIDATES[0]).encode() + b"\n")
        while not any(path.stat().st_size for path in tmp_path.glob(".scores*")):
            assert process.poll() is None
            time.sleep(0.05)
        process.send_signal(signal.SIGTERM)
        process.wait()
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [("scores.jsonl", "old")]


def test_scores_never_replace_an_input_or_a_log(cli, tmp_path):
    (lines := tmp_path / "lines.jsonl").write_text(text := '{"nodes": ["cos"]}\n')
    assert (cli("score", EXAMPLE, lines, "-o", lines)[0], lines.read_text()) == (2, text)
    with lines.open("a") as log:
        command = [sys.executable, "-m", "fusecost", "score", EXAMPLE, "-", "--format", "csv", "-o", "/dev/stdout"]
        subprocess.run(command, input=text, stdout=log, text=True, check=True)
    assert lines.read_text().startswith(f"{text}line,legal")
