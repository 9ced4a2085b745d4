"""Predicting for a stated device, and probing the local one."""

import json
import shutil
import subprocess
import sys
from dataclasses import replace

import httpx
import numpy as np
import pytest
from helpers import DATASET, EXAMPLE, FIXTURES, ROOT, document, graph, node, row

import fusecost
from fusecost.features import schema
from fusecost.measure.choosing.candidates import Standalone
from fusecost.measure.protocol import Answer
from fusecost.measure.recording import Recording
from fusecost.model.local import for_this_cpu
from fusecost.model.targets import local
from fusecost.model.targets.probe import Probed
from fusecost.support import host
from fusecost.training.dataset import read_dataset
from fusecost.training.sources import read_samples

TIMINGS = ROOT / "data" / "timings"
ZEN5 = json.loads((TIMINGS / "inductor-cpu-zen5-avx512" / "target.json").read_text())["device_spec"]
CHAIN = document({"x": [512, 512]}, node("a", "Tanh", "x"), node("b", "Sin", "a"))


def slowed(factor, spec=ZEN5):
    return spec | {"rates": {name: factor * rate for name, rate in spec["rates"].items()}}


def score_on(device, model=None):
    options = fusecost.Options(device=device)
    return fusecost.score(fusecost.load_graph(CHAIN), [{"nodes": ["a", "b"]}], model, options)[0]


def probed_copy(folder, factor):
    """The small data set, as a machine would give it whose every rate and time is that many times as long."""
    shutil.copytree(DATASET, folder, ignore=shutil.ignore_patterns("merges.csv", "regions*"))
    target = {"codegen": "cpp", "device": folder.name, "device_spec": slowed(factor)}
    (folder / "target.json").write_text(json.dumps(target))
    header, *lines = (line.split(",") for line in (folder / "timings.csv").read_text().splitlines())
    for cells in lines:
        cells[header.index("time_us")] = str(factor * float(cells[header.index("time_us")]))
    (folder / "timings.csv").write_text("".join(",".join(cells) + "\n" for cells in (header, *lines)))
    return folder


@pytest.fixture
def probes(monkeypatch, tmp_path):
    """The arguments of each probe, which is a stand-in, with an empty cache."""
    calls = []

    def probe(*arguments):
        calls.append(arguments)
        return Probed(slowed(len(calls))["rates"], was_disturbed=arguments[1] == 16)

    monkeypatch.setattr(local, "probe", probe)
    monkeypatch.setenv("FUSECOST_CACHE", str(tmp_path / "cache"))
    return calls


def in_a_new_process(*arguments):
    local._measured.cache_clear()
    return local.local_device(*arguments)


def test_rows_count_how_threads_share_the_loops():
    def sharing(shape, *nodes, threads=4):
        found = row(graph({"x": shape}, *nodes), codegen="cpp", threads=threads)
        return [found[f"threads.{name}"] for name in ("parts", "forks", "barriers")]

    assert sharing([64, 512], node("y", "Sin", "x"), threads=1) == [0, 0, 0]
    assert sharing([64, 512], node("y", "Sin", "x")) == [4, 1, 1]
    assert sharing([2, 512], node("y", "Sin", "x")) == [1, 0, 0]
    assert sharing([5, 1024], node("y", "ReduceSum", "x", axes=[1])) == [2.5, 1, 1]


def test_times_follow_the_rates_and_the_threads():
    usual = score_on(ZEN5).time_us
    assert score_on(slowed(1.4)).time_us == pytest.approx(1.4 * usual, rel=0.15)
    assert score_on(ZEN5 | {"cores": 2, "threads": 2}).time_us == pytest.approx(usual / 2, rel=0.25)
    assert usual < 0.7 * score_on(None).time_us


def test_the_shipped_model_is_evaluated_on_each_data_sets_own_device(cli, tmp_path):
    folder = TIMINGS / "inductor-cpu-zen5-avx512-2-threads"
    report = json.loads(
        cli("evaluate", folder, "--families", "formulas", "--json", "--html", tmp_path / "page.html")[1]
    )
    assert report["device"] == json.loads((folder / "target.json").read_text())["device_spec"]
    assert report["mape"] < 0.3


@pytest.mark.parametrize(
    ("device", "cause"), [(ZEN5 | {"threads": 64}, "its threads"), (slowed(5), "its rates"), (ZEN5, None), (None, None)]
)
def test_a_far_device_widens_the_intervals_and_says_so(device, cause):
    plan = fusecost.plan(fusecost.load_graph(CHAIN), options=fusecost.Options(device=device))
    said = [warning for warning in plan.warnings if "the device is far" in warning]
    assert [cause in warning for warning in said] == ([True] if cause else [])
    ours, usual = (
        each.groups[0].high_us / each.groups[0].low_us for each in (plan, fusecost.plan(fusecost.load_graph(CHAIN)))
    )
    assert (ours > 1.5 * usual) == bool(cause)


def test_a_model_from_before_rates_says_that_it_cannot_follow_them(probes):
    old = fusecost.load_model(FIXTURES / "model-v1-schema3.model")
    assert "far from any" in old.on(ZEN5).info.device_warning
    assert for_this_cpu(old) == (old, None, "")
    assert not probes


def test_the_command_takes_a_device_and_names_it(cli, tmp_path, probes):
    (path := tmp_path / "device.json").write_text(json.dumps(ZEN5))
    plans = [json.loads(cli("plan", EXAMPLE, "--json", "--device", each)[1]) for each in (path, json.dumps(ZEN5))]
    assert (
        plans[0]
        == plans[1]
        == fusecost.plan(fusecost.load_graph(EXAMPLE), None, fusecost.Options(device=ZEN5)).to_json()
    )
    assert plans[0]["device"] == ZEN5
    assert "the model's own: AMD EPYC (Zen 3" in cli("plan", EXAMPLE)[1]
    assert not probes
    assert "as stated: 1 thread" in cli("plan", EXAMPLE, "--device", "local:1", "--html", tmp_path / "plan.html")[1]
    candidates = EXAMPLE.with_name("candidates.jsonl")
    _, scores, notes = cli("score", EXAMPLE, candidates, "--device", '{"threads": 32}')
    assert scores != cli("score", EXAMPLE, candidates)[1]
    assert "as stated: 32 threads" in notes
    assert "the device is far" in notes


def test_the_reasons_of_an_explanation_are_for_the_stated_device():
    answer = fusecost.explain(fusecost.load_graph(EXAMPLE), "cos", "mul_cos", options=fusecost.Options(device=ZEN5))
    assert answer["device"] == ZEN5
    effect_us = sum(reason["effect_us"] for reason in answer["reasons"])
    assert effect_us == pytest.approx(answer["fused_us"] - answer["apart_us"], rel=0.2)


@pytest.mark.parametrize(
    ("stated", "cause"),
    [
        ("here", "local, local:THREADS or a JSON object"),
        ("local:0", "threads must be"),
        ("{", "device: "),
        ('{"thread": 2}', "some of cores"),
        ('{"rates": {"call": 1}}', "rates must be an object with"),
        (json.dumps(slowed(-1)), "positive number"),
        ("absent.json", "absent.json"),
    ],
)
def test_a_bad_device_is_refused(cli, stated, cause):
    status, _, error = cli("plan", EXAMPLE, "--device", stated)
    assert status == 2
    assert cause in error


def test_a_gpus_model_takes_no_rates_of_a_cpu():
    with pytest.raises(fusecost.InputError, match="follow no CPU's rates"):
        score_on(ZEN5, "inductor-h200")


def test_the_service_takes_a_device_but_never_its_own(url):
    options, ours = fusecost.Options(device=ZEN5 | {"threads": 16}), fusecost.load_graph(EXAMPLE)
    here = fusecost.plan(ours, options=options)
    with fusecost.Client(url, model="inductor-cpu") as client:
        assert client.plan(ours, options) == here
        assert replace(fusecost.plan(ours, client, options), warnings=here.warnings) == here
        assert fusecost.plan(ours, client) == fusecost.plan(ours)
    request = {"graph": CHAIN, "candidates": [{"nodes": ["a", "b"]}]}
    answer = httpx.post(f"{url}/v1/score", json=request | {"options": {"device": {"threads": 16}}}).json()
    assert answer["device"]["threads"] == 16
    assert "the device is far" in answer["warnings"][0]
    for bad in ("local", {"threads": 0}):
        assert httpx.post(f"{url}/v1/score", json=request | {"options": {"device": bad}}).is_client_error


def test_data_sets_of_different_cpus_train_together_and_carry_to_a_third(cli, tmp_path):
    fast, slow, third = (probed_copy(tmp_path / f"times-{factor}", factor) for factor in (1, 3, 2))
    model = fusecost.train(fast, slow)
    assert [each["rates"] for each in model.data["devices"]] == [slowed(1)["rates"], slowed(3)["rates"]]
    assert fusecost.evaluate(third, model)["mape"] < 1.5 * fusecost.evaluate(fast, model)["mape"] + 0.05
    fusecost.save_model(model, tmp_path / "both.model")
    assert score_on(slowed(2), tmp_path / "both.model") == score_on(slowed(2), model)
    assert cli("featurize", fast, slow, "-o", tmp_path / "rows")[0] == 0
    assert read_samples([tmp_path / "rows"]).timed_devices() == read_samples([fast, slow]).timed_devices()


def test_a_model_adapted_to_a_machine_without_rates_no_longer_follows_them(tmp_path):
    assert fusecost.load_model("inductor-cpu").follows_rates
    (probed_copy(tmp_path / "other", 1) / "target.json").write_text('{"codegen": "cpp", "device": "another"}')
    assert not fusecost.train(tmp_path / "other", base="inductor-cpu").follows_rates


def test_the_reference_kernel_cancels_drift(tmp_path):
    recording = Recording(tmp_path, {"codegen": "cpp"})
    graphs = [replace(fusecost.load_graph(CHAIN), name=f"chain.{number}") for number in range(3)]
    answers = [[Answer(time_us, reference_us=beside)] for time_us, beside in [(100, 20), (100, 20), (130, 30)]]
    recording.add(list(zip([Standalone(each, (("a", "b"),)) for each in graphs], answers)), is_one_batch=True)
    assert "130.000" in (tmp_path / "timings.csv").read_text()
    assert [timing.time_us for timing in read_dataset(tmp_path).timings()] == pytest.approx([100] * 3, rel=0.05)


def test_the_probe_runs_once_for_each_setting(probes):
    first = local.local_device(1, 32)
    assert in_a_new_process(1, 32) == first
    assert local.local_device(1, 64).rates != first.rates
    assert probes == [(1, 32), (1, 64)]


def test_a_damaged_cache_and_old_rates_of_a_busy_machine_are_probed_again(probes, tmp_path, monkeypatch):
    local.local_device(1, 32)
    [path] = (tmp_path / "cache").rglob("*.json")
    for damage in ("", "[]", '{"rates": {"call": 1}, "expires": null}'):
        path.write_text(damage)
        assert in_a_new_process(1, 32).rates == slowed(len(probes))["rates"]
    assert len(probes) == 4
    busy, idle = in_a_new_process(1, 16), in_a_new_process(1, 32)
    assert in_a_new_process(1, 16) == busy
    monkeypatch.setattr(local, "time", lambda: 1e12)
    assert in_a_new_process(1, 16) != busy
    assert in_a_new_process(1, 32) == idle


def test_a_cache_that_cannot_be_written_fails_nothing(probes, tmp_path):
    (tmp_path / "cache").write_text("a file where the folder should be")
    model = fusecost.load_model("inductor-cpu")
    here = for_this_cpu(model, 1, 32)
    assert here.model.target.device.to_json() == here.device
    assert for_this_cpu(None, 1, 32) == (None, *here[1:])
    assert len(probes) == 1


def test_like_machines_have_one_cache_key_and_others_their_own(probes, tmp_path, monkeypatch):
    def on_a_new_machine(*arguments, **unlike):
        with monkeypatch.context() as patch:
            patch.setenv("FUSECOST_CACHE", str(tmp_path / str(len(probes))))
            for name, value in ({"cores_at_once": 8} | unlike).items():
                patch.setattr(host, name, lambda value=value: value)
            return for_this_cpu(fusecost.load_model("inductor-cpu"), *arguments)

    first, like = on_a_new_machine(4, 32), on_a_new_machine(4, 32)
    assert first.device["rates"] != like.device["rates"]
    assert first.cache_key == like.cache_key
    others = [
        on_a_new_machine(2, 32),
        on_a_new_machine(4, 64),
        on_a_new_machine(4, 32, cores_at_once=3),
        on_a_new_machine(4, 32, cpu_identity=["another"]),
        on_a_new_machine(4, 32, cache_bytes=(12345,)),
    ]
    assert len({each.cache_key for each in (first, *others)}) == 6


def test_processes_that_probe_at_once_agree_and_load_no_framework(tmp_path, monkeypatch):
    monkeypatch.setenv("FUSECOST_CACHE", str(tmp_path))
    code = (
        "import sys, json, fusecost; print(json.dumps(fusecost.Options(device='local:2').device));"
        "assert not {'torch', 'jax'} & {*sys.modules}"
    )
    processes = [subprocess.Popen([sys.executable, "-c", code], stdout=subprocess.PIPE) for _ in range(3)]
    first, *others = (json.loads(process.communicate()[0]) for process in processes)
    assert [process.returncode for process in processes] == [0] * 3
    assert others == [first] * 2
    assert {*first["rates"], "barrier"} == {*schema.RATES}
    assert np.isfinite(list(first["rates"].values())).all()
