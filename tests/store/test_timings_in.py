import json
import shutil
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import pytest
from helpers import DATASET, FIXTURES, HOSTILE_NAMES, chain_of, document, node

import fusecost
from fusecost.graph.dataflow import dataflow_of
from fusecost.training.dataset import read_dataset

from .steps import CHAIN, ROWS, pulled, send


def named_times(dataset):
    return sorted((dataflow_of(each.graph).names(each.group.nodes), each.time_us) for each in dataset.timings())


def test_what_is_sent_comes_back_as_an_ordinary_data_set(service, store, cli, tmp_path):
    target = {"device": "board", "compiler": "mine 2", "codegen": "generic"}
    refusal = {"nodes": ["b", "c"], "refused": "no\x00 way"}
    assert send(service, "plain", [*ROWS[:2], refusal], target=target, family="net-3.1").json()["stored"] == 3
    graph_id = service.post("/v1/graphs", json=CHAIN).json()["id"]
    assert send(service, "plain", ROWS[2:], graph_id=graph_id, family="net-3.1").json()["stored"] == 1
    dataset = pulled(cli, store, "plain", tmp_path / "d")
    assert named_times(dataset) == [(["a"], 3), (["a", "b"], 5), (["b"], 4.5)]
    assert [[side.time_us for side in merge] for merge in dataset.merges()] == [[3, 4.5, 5]]
    assert [each.why for each in dataset.refusals()] == ["no\x00 way"]
    assert dataset.target.description.items() >= target.items()
    assert {timing.family for timing in dataset.timings()} == {"net-3_1"}


BAD_ROWS = [
    ({"nodes": ["nope"], "time_us": 1}, "no node 'nope'"),
    ({"nodes": ["a", "c"], "time_us": 1}, "cannot run as one group"),
    ({"nodes": [], "time_us": 1}, "names no node"),
    ({"nodes": "a", "time_us": 1}, "list of node names"),
    *(({"nodes": ["a"], "time_us": bad}, "positive number") for bad in (0, -1, "3", True, None, float("nan"))),
    *(({"nodes": ["a"], "time_us": bad}, "over an hour") for bad in (10**400, float("inf"))),
    ({"nodes": ["a"], "time_ms": 1}, "nothing else"),
    ({"nodes": ["a"], "time_us": 1, "refused": "both"}, "nothing else"),
    ({"nodes": ["a"], "refused": 1}, "in words"),
    ({"nodes": ["a"], "time_us": 1, "batch": []}, "'batch' must be"),
    ({"nodes": ["a"], "time_us": 1, "id": 7}, "'id' must be"),
    ({"nodes": ["a"] * 70_000, "time_us": 1}, "cell cannot hold"),
    (7, "a row has"),
]


def test_a_bad_row_is_reported_and_loses_no_good_one(service, store, cli, tmp_path):
    body = {"dataset": "mixed", "graph": CHAIN, "timings": [*(row for row, _ in BAD_ROWS), ROWS[0]], "pairs": [{}]}
    receipt = service.post("/v1/timings", content=json.dumps(body)).json()
    assert receipt["stored"] == 1
    assert [each["at"] for each in receipt["rejected"]] == [
        *(f"timings[{at}]" for at in range(len(BAD_ROWS))),
        "pairs[0]",
    ]
    for rejection, (_, cause) in zip(receipt["rejected"], BAD_ROWS):
        assert cause in rejection["why"]
    assert named_times(pulled(cli, store, "mixed", tmp_path / "d")) == [(["a"], 3)]


@pytest.mark.parametrize(
    ("more", "status", "cause"),
    [
        ({"dataset": "../up"}, 422, "cannot name a data set"),
        ({"graph_id": "0" * 64}, 404, "unknown graph_id"),
        ({"target": {"codegen": "nope"}}, 422, "no compiler named"),
        ({"target": {"device": "x" * 70_000}}, 422, "limit"),
        ({"target": {"rules": "mine"}}, 422, "unknown rules"),
        ({"target": {"rules": "learned", "learned_rules": 5}}, 422, "'rules'"),
        ({"timing": []}, 422, "timing:"),
        ({"graph": document({"x": ["n", 4]}, node("a", "Relu", "x"))}, 422, "'n'"),
    ],
)
def test_a_bad_request_stores_nothing(service, more, status, cause):
    answer = send(service, **{"dataset": "never"} | more)
    assert (answer.status_code, cause in answer.json()["detail"]) == (status, True)
    assert "never" not in [each["name"] for each in service.get("/v1/history").json()["datasets"]]


def test_a_repeat_stores_nothing_more_even_if_it_comes_at_once(service, store, cli, tmp_path):
    with ThreadPoolExecutor(4) as pool:
        receipts = list(pool.map(lambda _: send(service, "once", id="build 7").json(), range(4)))
    assert sorted((each["stored"], each["repeated"]) for each in receipts) == [(0, True)] * 3 + [(3, False)]
    assert send(service, "once", ROWS[:1], id="build 7").status_code == 409
    assert [send(service, "once").json()["stored"] for _ in range(2)] == [3, 3]
    assert len(pulled(cli, store, "once", tmp_path / "d").timings()) == 9


def test_timings_of_two_machines_do_not_mix(service):
    assert send(service, "board").is_success
    assert send(service, "board", target={"device": "one", "threads": 1}).is_success
    answer = send(service, "board", target={"device": "two"})
    assert (answer.status_code, "is of device 'one', not 'two'" in answer.json()["detail"]) == (409, True)


def test_any_name_of_a_node_survives_and_stays_text(service, store, cli, tmp_path):
    names = [*HOSTILE_NAMES, "=1+1", "a b", "a", "b", "it' 's", "x,y\nz", "😀", "\ud800"]
    rows = [{"nodes": [name], "time_us": at + 1} for at, name in enumerate(names)] + [
        {"nodes": ["a", "b"], "time_us": 99}
    ]
    body = json.dumps({"dataset": "names", "graph": chain_of(names), "timings": rows})
    assert service.post("/v1/timings", content=body).json()["stored"] == len(rows)
    assert named_times(pulled(cli, store, "names", tmp_path / "d")) == sorted(
        (row["nodes"], row["time_us"]) for row in rows
    )
    assert ",=" not in (tmp_path / "d" / "timings.csv").read_text()


def test_sizes_are_part_of_what_was_timed(service, store, cli, tmp_path):
    graph = document({"x": ["n", 4]}, node("a", "Relu", "x"))
    for size in (8, 16):
        assert send(service, "sizes", ROWS[:1], graph=graph, dims={"n": size}).json()["stored"] == 1
    timings = pulled(cli, store, "sizes", tmp_path / "d").timings()
    assert [timing.graph.tensors["x"].shape for timing in timings] == [(8, 4), (16, 4)]


def test_pull_replaces_only_what_it_wrote(service, store, cli, tmp_path):
    for count in (3, 6):
        send(service, "growing")
        assert len(pulled(cli, store, "growing", tmp_path / "d").timings()) == count
    with (tmp_path / "d" / "timings.csv").open("a") as table:
        table.write("mine")
    status, _, errors = cli("pull", "growing", "-o", tmp_path / "d", "--store", store)
    assert (status, "in the way" in errors) == (2, True)
    assert (tmp_path / "d" / "timings.csv").read_text().endswith("mine")
    status, _, errors = cli("pull", "missing", "-o", tmp_path / "e", "--store", store)
    assert (status, "'growing'" in errors or "more" in errors, (tmp_path / "e").exists()) == (2, True, False)


@pytest.mark.parametrize("folder", [DATASET, FIXTURES / "dataset-v1-pairs-v2"], ids=["timings", "pairs"])
def test_a_sent_folder_keeps_its_content_and_is_not_added_twice(service, store, cli, tmp_path, folder):
    shutil.copytree(folder, tmp_path / "own")
    outcomes = [cli("send", tmp_path / "own", "--as", folder.name, "--url", service.base_url) for _ in range(2)]
    assert [(status, "already had" in errors) for status, _, errors in outcomes] == [(0, False), (0, True)]
    ours, theirs = read_dataset(folder), pulled(cli, store, folder.name, tmp_path / "back")
    assert named_times(theirs) == named_times(ours)
    assert [(pair.edits, pair.after.group) for pair in theirs.pairs()] == [
        (pair.edits, pair.after.group) for pair in ours.pairs() if pair.is_in_program
    ]
    assert theirs.target.compiler is ours.target.compiler
    assert {timing.family for timing in theirs.timings()} == {timing.family for timing in ours.timings()}


def test_sending_a_folder_that_has_grown_adds_only_its_new_rows(service, store, cli, tmp_path):
    folder, rows = tmp_path / "own", ["chain,a,3,=one", "chain,a,3,=one", "chain,b,4,two"]
    folder.mkdir()
    (folder / "graphs.jsonl").write_text(json.dumps(CHAIN | {"name": "chain"}))
    for added, reference_us in (([], 10), (["chain,a,3,=one", "chain,c,5,two"], 5)):
        (folder / "timings.csv").write_text("\n".join(["graph,nodes,time_us,batch", *rows, *added]))
        (folder / "references.csv").write_text(f"graph,batch,reference_us\nchain,=one,10\nchain,two,{reference_us}")
        assert cli("send", folder, "--as", "grown", "--url", service.base_url)[0] == 0
    timings = pulled(cli, store, "grown", tmp_path / "back").timings()
    assert Counter(Counter(timing.batch for timing in timings).values()) == {3: 1, 2: 1}
    assert "=" not in (tmp_path / "back" / "timings.csv").read_text()


def test_a_densely_timed_graph_gives_few_merges_for_each_group(service, store, cli, tmp_path):
    names = [f"n{at}" for at in range(30)]
    rows = [{"nodes": names[start:end], "time_us": end - start} for end in range(31) for start in range(end)]
    assert send(service, "dense", rows, graph=chain_of(names)).json()["stored"] == len(rows)
    assert len(rows) < len(pulled(cli, store, "dense", tmp_path / "d").merges()) < 4 * len(rows)


def test_the_python_client_sends_timings(service):
    with fusecost.Client(str(service.base_url)) as client:
        receipt = client.send_timings("client", fusecost.load_graph(CHAIN), [*ROWS, {"nodes": ["z"], "time_us": 1}])
    assert (receipt["stored"], len(receipt["rejected"])) == (3, 1)


def test_a_service_with_no_store_says_so(url):
    with fusecost.Client(url) as client, pytest.raises(fusecost.InputError, match="without --store"):
        client.send_timings("any", fusecost.load_graph(CHAIN), ROWS)
