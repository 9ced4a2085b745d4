import json
import subprocess
import sys

import httpx
import pytest
from conftest import running_service
from hlo_files import OPTIMISED, UNOPTIMISED, guessed_model, working

import fusecost

FUSION = "multiply_add_fusion"


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    path = tmp_path_factory.mktemp("hlo") / "guessed.model"
    fusecost.save_model(guessed_model(), path)
    return path


@pytest.fixture
def answer(cli, model):
    def run(*arguments):
        status, out, err = cli(*arguments, "--model", model)
        assert status == 0, err
        return out

    return run


def named(graph, op):
    return next(name for name, node in working(graph).items() if node.op == op)


def test_the_baseline_of_an_optimised_module_is_its_own_fusion(model):
    graph = fusecost.load_graph(OPTIMISED)
    plan = fusecost.plan(graph, model)
    [own] = fusecost.score(graph, [{"groups": list(graph.fused.values())}], model)
    assert (plan.baseline, plan.baseline_us) == ("compiler", pytest.approx(own.time_us))
    assert plan.time_us <= plan.baseline_us < plan.unfused_us == pytest.approx(own.baseline_us)
    assert fusecost.Plan.from_json(json.loads(json.dumps(plan.to_json()))) == plan


def test_the_baseline_of_an_unoptimised_module_is_no_fusion(answer):
    plan = json.loads(answer("plan", UNOPTIMISED, "--json"))
    assert (plan["baseline"], plan["baseline_us"]) == ("unfused", plan["unfused_us"])


def test_a_plan_prints_runs_and_lines(answer):
    out = answer("plan", OPTIMISED)
    assert "wrapped_compare (runs 21x in while.5/condition) (from diffuse.py:13)" in out
    assert "us as compiled and" in out


def test_a_plan_is_compared_with_the_modules_own_fusion(answer):
    plan = json.loads(answer("plan", OPTIMISED, "--max-nodes", 1, "--compare", OPTIMISED, "--json"))
    assert plan["comparison"]["time_us"] == pytest.approx(plan["baseline_us"])
    assert FUSION in [group[-1] for each in plan["comparison"]["differences"] for group in each["theirs"]]
    theirs, ours = map(json.loads, answer("score", OPTIMISED, "--fused", OPTIMISED).splitlines())
    assert ours["time_us"] <= theirs["time_us"] == pytest.approx(plan["baseline_us"])


@pytest.mark.parametrize(
    ("graph", "other", "cause"),
    [(UNOPTIMISED, OPTIMISED, "has other nodes"), (OPTIMISED, UNOPTIMISED, "what was fused")],
)
def test_only_the_same_optimised_module_can_be_compared(cli, model, graph, other, cause):
    status, _, err = cli("plan", graph, "--compare", other, "--model", model)
    assert status == 2
    assert cause in err


def test_an_explanation_has_lines_and_counts_all_runs(answer):
    graph = fusecost.load_graph(OPTIMISED)
    pair = named(graph, "hlo.multiply"), FUSION
    out = answer("explain", OPTIMISED, *pair)
    assert "over 20 runs" in out
    assert f"{FUSION} is from examples/diffuse.py:9, jit(diffuse)/while/body/closed_call/add" in out
    across = json.loads(answer("explain", OPTIMISED, FUSION, "ynn_fusion", "--json"))
    assert (across["code"], across["runs"]) == ("boundary", [20, 1])


def test_inspect_counts_kernels_and_trips(cli):
    summary = json.loads(cli("inspect", OPTIMISED, "--json")[1])
    assert (summary["format"], summary["kernels"], summary["threads"], summary["unknown_ops"]) == ("hlo", 8, 2, [])
    assert summary["blocks"] == {"while.5/condition": 21, "while.5/body": 20}
    assert cli("inspect", OPTIMISED, "--dim", "while.5:trips=3")[1:] == (
        cli("inspect", OPTIMISED)[1].replace("21 while", "4 while").replace("20 while", "3 while"),
        "",
    )


def test_a_converted_module_gets_the_same_plan(cli, answer, tmp_path):
    assert cli("convert", OPTIMISED, "-o", tmp_path / "graph.json")[0] == 0
    assert answer("plan", tmp_path / "graph.json") == answer("plan", OPTIMISED)


def test_text_needs_no_jax_and_other_forms_say_that_they_do(answer, model, tmp_path):
    code = "import sys; sys.modules.update(jax=None, jaxlib=None); from fusecost.cli.main import main; sys.exit(main())"
    (tmp_path / "stable.mlir").write_text("module @m {}")
    text, other = (
        subprocess.run([sys.executable, "-c", code, "plan", path, "--model", model], capture_output=True, text=True)
        for path in (OPTIMISED, tmp_path / "stable.mlir")
    )
    assert text.stdout == answer("plan", OPTIMISED)
    assert "needs jax; install fusecost with its `jax` extra" in other.stderr


def test_the_service_takes_a_module(model):
    graph, text = fusecost.load_graph(OPTIMISED), OPTIMISED.read_text()
    plan, candidates = fusecost.plan(graph, model), [{"nodes": graph.fused[FUSION]}]
    with running_service("--model", model, "--log-level", "warning") as url, httpx.Client(base_url=url) as http:
        asked = {"model": "guessed", "graph_id": http.post("/v1/graphs", content=text).json()["id"]}
        assert fusecost.Plan.from_json(http.post("/v1/plan", json={"model": "guessed", "graph": text}).json()) == plan
        [score] = http.post("/v1/score", json=asked | {"candidates": candidates}).json()["scores"]
        assert score["time_us"] == fusecost.score(graph, candidates, model)[0].time_us
        explained = http.post("/v1/explain", json=asked | {"nodes": [named(graph, "hlo.tanh"), FUSION]}).json()
        assert [source["line"] for source in explained["sources"]] == [8, 9]
        with fusecost.Client(url, model="guessed") as client:
            assert client.plan(graph) == fusecost.plan(graph, client) == plan
        refused = http.post("/v1/graphs", content=text[:-20])
        assert refused.status_code == 422
        assert "cut short" in refused.json()["detail"]
