import json
import shlex
import sys
from dataclasses import replace

import pytest
from helpers import FIXTURES, ROOT

import fusecost
from fusecost.compilers.planner import Host, Planner
from fusecost.measure.tuning.results import Machine, Result, graph_digest, read_results
from fusecost.search.climbing.steps import Marked, Step

from .steps import CHAIN

GRAPH = fusecost.load_graph(CHAIN)


def groups(answer):
    return [group["nodes"] for group in answer.json()["groups"]]


def test_a_kept_plan_answers_for_its_graph_its_models_name_and_its_demands(service):
    graph = json.loads(json.dumps(CHAIN).replace("64", "96"))
    plan = fusecost.plan(fusecost.load_graph(graph), "inductor-cpu", fusecost.Options(max_nodes=1)).to_json() | {
        "options": {}
    }
    asked = {"graph": graph, "model": "inductor-h200"}
    assert service.post("/v1/plans", json=asked | {"plan": plan}).json() == {"stored": 1}
    kept = service.post("/v1/plan", json=asked | {"options": {"beam": 4}})
    assert groups(kept) == [["a"], ["b"], ["c"]]
    assert (kept.json()["model"]["name"], kept.json()["kept"]["model"]["name"]) == ("inductor-h200", "inductor-cpu")
    for other in ({"fresh": True}, {"model": "inductor-cpu"}, {"options": {"force": [["a", "b"]]}}, {"graph": CHAIN}):
        assert groups(service.post("/v1/plan", json=asked | other)) == [["a", "b", "c"]]
    faults = {
        "graph_hash": plan | {"graph_hash": "0"},
        "in no group": plan | {"groups": plan["groups"][1:]},
        "not a plan": {},
        "from 0 up": plan | {"groups": [group | {"time_us": -1} for group in plan["groups"]]},
        "its own options": plan | {"options": {"force": [["a", "b"]]}},
    }
    for cause, faulty in faults.items():
        assert cause in service.post("/v1/plans", json=asked | {"plan": faulty}).json()["detail"]


def test_tune_shares_its_plan(service, cli, tmp_path):
    document = json.loads(json.dumps(CHAIN).replace("64", "128"))
    (path := tmp_path / "g.json").write_text(json.dumps(document))
    runner = shlex.join([sys.executable, str(ROOT / "tests" / "outside" / "batch_runner.py"), "board", "None"])
    status, printed, errors = cli(
        "tune", path, "--runner", runner, "--seconds", 1, "--json", "--share", service.base_url
    )
    assert status == 0, errors
    served = service.post("/v1/plan", json={"graph": document}).json()
    assert (served["groups"], served["kept"]["tuning"]) == (
        json.loads(printed)["groups"],
        json.loads(printed)["tuning"],
    )


def result_for(machine, mark="cut", op="relu", seconds=5):
    return Result("f", graph_digest(GRAPH), machine, (Step((Marked(0, op, mark),), 90, 30, True),), seconds=seconds)


def test_one_machines_tuning_serves_like_ones_and_the_longest_stays(service):
    url, machine = str(service.base_url), Machine("mine 1", "a chip & more", 2)
    with fusecost.Client(url) as client:
        assert (
            client.send_results(
                [result_for(machine), replace(result_for(machine, "store", seconds=9), is_provisional=True)]
            )
            == 1
        )
        assert client.send_results([result_for(machine, "store", seconds=1)]) == 0

    def marks(machine, **options):
        return Planner("inductor-cpu", Host(machine, is_probed=False), timeout=60, **options).decide(GRAPH).marks

    assert marks(machine, url=url) == marks(machine, share=url) == {"a": "cut"}
    assert marks(machine, url=url, tune=0) == marks(machine, url=url, confidence=1) == {}
    assert marks(replace(machine, threads=4), url=url) == marks(replace(machine, compiler="mine 2"), url=url) == {}


def test_a_mark_that_needs_tune_reaches_nobody_who_has_not_passed_it(service):
    torch = pytest.importorskip("torch")
    from fusecost.compilers.inductor.backend import _host

    url, host = str(service.base_url), _host("cpu", {})._replace(is_probed=False)
    assert torch.__version__.startswith(host.machine.compiler.split()[1])
    with fusecost.Client(url) as client:
        client.send_results([result_for(host.machine, "library", "grid_sampler_2d")])
    assert Planner("inductor-cpu", host, url=url, timeout=60).decide(GRAPH).marks == {}
    assert Planner("inductor-cpu", host, share=url, tune=1, timeout=60).decide(GRAPH).marks == {"a": "library"}


def test_a_file_of_results_can_be_shared(service, cli):
    results = [each for each in read_results(FIXTURES / "tuned-v1.json") if each.is_worth_sharing]
    assert cli("tuned", FIXTURES / "tuned-v1.json", "--share", service.base_url)[0] == 0
    with fusecost.Client(str(service.base_url)) as client:
        assert [client.tuned_result(each.graph, each.machine) for each in results] == results != []
