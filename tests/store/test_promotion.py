import json
from contextlib import closing

import httpx
import pytest
from conftest import running_service, service_process
from helpers import EXAMPLE
from waiting import eventually

import fusecost
from fusecost.graph.dataflow import dataflow_of
from fusecost.store import models
from fusecost.store.database import Database
from fusecost.store.errors import ConflictError

from .steps import CHAIN, answering, gauges, saved_model, send


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    """Each with its digest."""
    folder = tmp_path_factory.mktemp("models")
    slower = {"good": 1, "near": 1.01, "bad": 6}
    return {name: (folder / name, saved_model(folder / name, factor)) for name, factor in slower.items()}


def made_up_rows(model_path, factor=1):
    """As if that model were right, or so many times too hopeful."""
    graph = fusecost.load_graph(EXAMPLE)
    names = dataflow_of(graph).names(range(len(dataflow_of(graph).nodes)))
    candidates = [
        {"nodes": names[start:end]} for start in range(len(names)) for end in range(start + 1, len(names) + 1)
    ]
    scores = fusecost.score(graph, candidates, model_path)
    return [each | {"time_us": factor * score.time_us} for each, score in zip(candidates, scores) if score.legal]


def test_each_rollback_undoes_one_promotion_and_the_service_follows(service, store, cli, files):
    for which in ("good", "near", "bad"):
        assert cli("promote", files[which][0], "--as", "stack", "--store", store)[0] == 0
    eventually(lambda: answering(service, "stack") == files["bad"][1])
    for which in ("near", "good"):
        assert cli("rollback", "stack", "--store", store)[0] == 0
        eventually(lambda which=which: answering(service, "stack") == files[which][1])
    history = json.loads(cli("history", "--store", store, "--json")[1])
    assert [move["action"] for move in history["moves"] if move["name"] == "stack"] == ["promote"] * 3 + [
        "rollback"
    ] * 2
    assert history["live"]["stack"] == files["good"][1]
    assert service.post("/v1/plan", json={"graph": CHAIN, "model": "stack"}).json()["model"]["name"] == "stack"
    assert service.get(f"/v2/models/stack/versions/{files['bad'][1]}").json()["versions"] == [files["bad"][1]]
    assert cli("promote", files["bad"][1][:12], "--as", "stack", "--store", store)[0] == 0
    eventually(lambda: answering(service, "stack") == files["bad"][1])


def test_a_shipped_model_answers_again_after_a_rollback(service, store, cli, files):
    shipped = fusecost.load_model("ascend").info.digest
    cli("promote", files["good"][0], "--as", "ascend", "--store", store)
    eventually(lambda: answering(service, "ascend") == files["good"][1])
    cli("rollback", "ascend", "--store", store)
    eventually(lambda: answering(service, "ascend") == shipped)


def test_a_model_that_was_served_from_a_file_is_judged_against_and_gone_back_to(new_store, cli, files):
    store, (path, digest) = new_store(), files["good"]
    with running_service("--store", store, "--model", path) as url, httpx.Client(base_url=url, timeout=60) as service:
        send(service, "judging", made_up_rows(path, 1.001), graph=json.loads(EXAMPLE.read_text()))
        promotion = "promote", files["bad"][0], "--as", "inner", "--store", store
        for rival, status in ((["--against", path], "worse"), ([], "unfit")):
            ended, printed, _ = cli(*promotion, "--judge", "judging", "--json", *rival)
            assert (ended, json.loads(printed)["verdict"]["status"]) == (1, status)
        assert cli(*promotion)[0] == 0
        eventually(lambda: answering(service, None) == files["bad"][1])
        assert [model["name"] for model in service.get("/v1/models").json()["models"] if model["default"]] == ["inner"]
        assert [cli("rollback", "inner", "--store", store)[0] for _ in range(2)] == [0, 2]
        eventually(lambda: answering(service, None) == digest)


def test_a_worse_model_is_not_promoted(service, store, cli, files, tmp_path):
    rows = made_up_rows(files["good"][0], 1.001)
    assert send(service, "judging", rows, graph=json.loads(EXAMPLE.read_text())).json()["stored"] == len(rows)
    cli("pull", "judging", "-o", tmp_path / "folder", "--store", store)

    def promote(which, judge):
        status, printed, _ = cli(
            "promote", files[which][0], "--as", "judged", "--store", store, "--judge", judge, "--json"
        )
        return status, json.loads(printed)["promoted"]

    assert promote("good", "judging") == (0, True)
    assert promote("bad", "judging") == promote("bad", tmp_path / "folder") == (1, False)
    assert promote("good", "judging") == (0, False)
    assert cli("pull", "judged", "--model", "-o", tmp_path / "live.model", "--store", store)[0] == 0
    assert fusecost.load_model(tmp_path / "live.model").info.digest == files["good"][1]


def test_a_promotion_replaces_only_the_model_that_it_was_judged_against(store, cli, files):
    cli("promote", files["good"][0], "--as", "raced", "--store", store)
    with closing(Database(store)) as database, pytest.raises(ConflictError, match="meanwhile"):
        models.promote(database, "raced", files["near"][1], files["near"][0].read_bytes(), None, None)


def test_metrics_show_the_drift_of_the_live_model(service, store, cli, files):
    cli("promote", files["good"][0], "--as", "drifting", "--store", store)
    eventually(lambda: answering(service, "drifting"))
    rows, graph = made_up_rows(files["good"][0], 50), json.loads(EXAMPLE.read_text())
    for _ in range(2):
        assert send(service, "drifting", rows, graph=graph, id=1).json()["model"]["name"] == "drifting"
    found = gauges(service, "drifting")
    assert (found["timings"], found["coverage"]) == (len(rows), 0)
    assert (found["error"], found["bias"]) == pytest.approx((0.98, -0.98))
    receipt = send(service, "drifting", model="nobody").json()
    assert (receipt["stored"], receipt["model"], len(receipt["warnings"])) == (3, None, 1)


def test_after_a_kill_all_is_there_and_no_file_has_become_live(new_store, cli, files, tmp_path):
    store, flags = new_store(), ["--model", "team", "--model-dir", tmp_path]
    with service_process("--store", store, *flags) as (url, process), httpx.Client(base_url=url, timeout=60) as service:
        refusal = service.post("/v1/plan", json={"graph": CHAIN})
        assert (refusal.status_code, "promoted as 'team' yet" in refusal.json()["detail"]) == (404, True)
        for which in ("near", "good"):
            cli("promote", files[which][0], "--as", "team", "--store", store)
        assert send(service, "kept").json()["stored"] == 3
        process.kill()
    for name in ("inner", "team", "inductor-cpu"):
        (tmp_path / f"{name}.model").write_bytes(files["bad"][0].read_bytes())
    with running_service("--store", store, *flags) as url, httpx.Client(base_url=url, timeout=60) as service:
        assert answering(service, None) == answering(service, "team") == files["good"][1]
        assert answering(service, "inductor-cpu") == fusecost.load_model().info.digest
        with fusecost.Client(url, model=files["near"][1]) as pinned:
            assert fusecost.plan(fusecost.load_graph(CHAIN), pinned).model_digest == files["near"][1]
        unbacked = {"nodes": ["a"]}, {"nodes": ["nope"]}
        wide = json.loads(json.dumps(CHAIN).replace("float32", "float64"))
        service.post("/v1/score", json={"graph": wide, "candidates": unbacked}).raise_for_status()
    history = json.loads(cli("history", "--store", store, "--json")[1])
    assert [(each["name"], each["rows"]) for each in history["datasets"]] == [("kept", 3)]
    hours = [hour for hour in history["drift"] if hour["digest"] == files["good"][1] and hour["answers"]]
    assert sum(hour["answers"] for hour in hours) == 3
    assert sum(hour["answers"] * hour["unbacked"] for hour in hours) == pytest.approx(1)
