"""A candidate's id comes back in its score, by every way of asking."""

import csv
import io
import json

import httpx
import pytest
from helpers import EXAMPLE

import fusecost

LEGAL, ILLEGAL = {"nodes": ["cos", "sin"]}, {"nodes": ["cos", "missing"]}
IDS = ["a", 0, "", -7, {"pass": [3, "x"]}, 2**70]
CANDIDATES = [kind | {"id": each} for each in IDS for kind in (LEGAL, ILLEGAL)]
CANDIDATES += [{"left": ["cos"], "right": ["mul_cos"], "id": "merge"}, {"groups": [], "id": "whole"}, LEGAL]
EXPECTED = [candidate.get("id") for candidate in CANDIDATES]


@pytest.fixture
def lines(tmp_path):
    (path := tmp_path / "candidates.jsonl").write_text("\n".join(map(json.dumps, CANDIDATES)))
    return path


def test_the_library_adds_the_id_and_nothing_else():
    graph = fusecost.load_graph(EXAMPLE)
    scores = fusecost.score(graph, CANDIDATES)
    assert [score.id for score in scores] == EXPECTED
    assert [fusecost.Score.from_json(score.to_json()) for score in scores] == scores
    plain, null = (score.to_json() for score in fusecost.score(graph, [LEGAL, LEGAL | {"id": None}]))
    assert "id" not in plain
    assert null == plain
    assert scores[0].to_json() == plain | {"id": "a"}


def test_json_lines_and_the_ranking(cli, lines):
    scores = list(map(json.loads, cli("score", EXAMPLE, lines)[1].splitlines()))
    assert [score.get("id") for score in scores] == EXPECTED
    assert "id" not in scores[-1]
    ranked = list(map(json.loads, cli("score", EXAMPLE, lines, "--top", 4)[1].splitlines()))
    assert len(ranked) == 4
    assert [score["id"] for score in ranked] == [EXPECTED[score["line"] - 1] for score in ranked]


def test_tables_have_it_as_text(cli, lines, tmp_path):
    texts = [each if each is None or type(each) is str else json.dumps(each, separators=",:") for each in EXPECTED]
    rows = csv.DictReader(io.StringIO(cli("score", EXAMPLE, lines, "--format", "csv")[1]))
    assert [row["id"] for row in rows] == [text or "" for text in texts]
    parquet = pytest.importorskip("pyarrow.parquet")
    cli("score", EXAMPLE, lines, "-o", tmp_path / "scores.parquet")
    assert parquet.read_table(tmp_path / "scores.parquet")["id"].to_pylist() == texts


def test_a_bad_line_keeps_its_id_if_that_can_be_read(cli, lines):
    deep = '{"nodes": ["cos"], "id": ' + "[" * 300 + "]" * 300 + "}"
    lines.write_text(f'{{"id": "typo", "node": []}}\n{{"id": "cut\n{deep}\n')
    status, out, _ = cli("score", EXAMPLE, lines)
    typo, cut, nested = map(json.loads, out.splitlines())
    assert (status, typo["id"], set(cut)) == (2, "typo", {"error", "line"})
    assert nested == {"error": "'id' is nested deeper than 32 levels", "line": 3}


def test_the_service_and_its_client(url):
    request = {"graph": json.loads(EXAMPLE.read_text()), "candidates": CANDIDATES}
    scores = httpx.post(f"{url}/v1/score", json=request, timeout=60).json()["scores"]
    assert [score.get("id") for score in scores] == EXPECTED
    assert "id" not in scores[-1]
    graph, candidates = fusecost.load_graph(EXAMPLE), [*CANDIDATES, LEGAL | {"id": ("block", 3)}]
    with fusecost.Client(url) as client:
        assert client.score(graph, candidates) == fusecost.score(graph, candidates)
