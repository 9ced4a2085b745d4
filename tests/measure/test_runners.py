"""From a runner to a model, its learned rules, and plans that the runner builds."""

import json
import random
import shlex
import sys
import threading
import tomllib
import tracemalloc
from contextlib import closing
from dataclasses import replace

import pytest
from conftest import running_service
from helpers import EXAMPLE, ROOT
from made_up_runner import MadeUpRunner

import fusecost
from fusecost.cli.main import main
from fusecost.graph.dataflow import dataflow_of
from fusecost.graph.subgraph import extract
from fusecost.measure import campaign
from fusecost.measure.campaign import key_of
from fusecost.measure.choosing.by_committee import ByCommittee
from fusecost.measure.choosing.sources import Sources
from fusecost.measure.protocol import Answer, answer_in
from fusecost.measure.runner import Command, Runner
from fusecost.readers.graph_json import graph_to_json
from fusecost.training.dataset import read_dataset

SCRIPT = ROOT / "tests" / "outside" / "picky_runner.py"
PICKY = {}
exec(SCRIPT.read_text(), PICKY)


def command(*arguments):
    return shlex.join([sys.executable, str(SCRIPT), *map(str, arguments)])


def network(seed, layers=8):
    rng = random.Random(seed)
    channels, side = rng.choice([8, 16, 32]), rng.choice([16, 28, 56])
    tensors = {"x": {"shape": [1, channels, side, side], "dtype": "float32"}}
    nodes, values = [], ["x"]

    def add(op, *inputs):
        values.append(name := f"{op.lower()}{len(nodes)}")
        nodes.append({"name": name, "op": op, "inputs": list(inputs), "outputs": [name]})

    for layer in range(layers):
        tensors[f"w{layer}"] = {"shape": [channels, channels, 1, 1], "dtype": "float32", "constant": True}
        add("Conv", values[-1], f"w{layer}")
        for _ in range(rng.randint(1, 7)):
            op = rng.choice(["Relu", "Relu", "Add", "Add", "Mul", "Tanh", "Erf", "Exp", "Softmax"])
            add(op, values[-1], *([rng.choice(values[-5:])] if op in ("Add", "Mul") else []))
    return {"version": 1, "tensors": tensors, "nodes": nodes, "outputs": [values[-1]]}


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("graphs")
    for seed in range(6):
        (folder / f"net{seed}.json").write_text(json.dumps(network(seed)))
    return sorted(folder.iterdir())


def profile(files, folder, runner, *flags):
    return main(["profile", *map(str, files), "-o", str(folder), "--runner", runner, *map(str, flags)])


@pytest.fixture(scope="module")
def models(files, tmp_path_factory):
    folder = tmp_path_factory.mktemp("models")
    for habits in ("epilogues", "loops"):
        assert profile(files, folder / habits, command(habits), "--labels", 250) == 0
        assert main(["train", str(folder / habits), "-o", str(folder / f"{habits}.model")]) == 0
    return folder


def built_us(graph, plan, habits):
    total = 0
    for group in plan.groups:
        kernel = graph_to_json(extract(graph, dataflow_of(graph).named(group.nodes + group.recomputed)))
        kernel["outputs"] = list(group.outputs)
        assert PICKY["refusal"](kernel, habits) is None
        total += PICKY["time_us"](kernel)
    return total


@pytest.mark.parametrize("habits", ["epilogues", "loops"])
def test_the_runner_builds_every_group_of_a_new_graphs_plan(models, habits):
    for seed in range(10, 14):
        graph = fusecost.load_graph(network(seed))
        plan = fusecost.plan(graph, models / f"{habits}.model")
        apart = fusecost.plan(graph, models / f"{habits}.model", fusecost.Options(max_nodes=1))
        assert built_us(graph, plan, habits) < 0.9 * built_us(graph, apart, habits)
        assert plan.time_us == pytest.approx(built_us(graph, plan, habits), rel=0.15)


def chain(*ops):
    tensors = {"t0": {"shape": [1, 16, 28, 28], "dtype": "float32"}, "w": {"shape": [16, 16, 1, 1], "dtype": "float32"}}
    nodes = [
        {"name": f"n{at}", "op": op, "inputs": [f"t{at}", *["w"] * (op == "Conv")], "outputs": [f"t{at + 1}"]}
        for at, op in enumerate(ops)
    ]
    return fusecost.load_graph({"version": 1, "tensors": tensors, "nodes": nodes, "outputs": [f"t{len(ops)}"]})


def score(ops, model, **options):
    graph = chain(*ops)
    [found] = fusecost.score(graph, [{"nodes": [n.name for n in graph.nodes]}], model, fusecost.Options(**options))
    return found


def test_an_epilogue_that_was_built_is_allowed_and_priced_as_one_kernel(models):
    found = score(["Conv", "Relu"], models / "epilogues.model")
    assert (found.legal, found.basis) == (True, "learned")
    assert found.time_us == pytest.approx(PICKY["time_us"](graph_to_json(chain("Conv", "Relu"))), rel=0.15)
    assert not score(["Conv", "Relu"], models / "loops.model").legal


@pytest.mark.parametrize("ops", ["Conv Tanh", "Relu Conv", "Softmax Relu", "Relu " * 6, "Relu Transpose", "Conv Sin"])
def test_what_was_refused_or_never_tried_is_illegal(models, ops):
    assert not score(ops.split(), models / "epilogues.model").legal


def test_a_refusal_quotes_the_runner(models):
    assert "products are a library's" in score(["Conv", "Relu"], models / "loops.model").reason.message


def test_the_rules_print_as_toml_that_can_be_edited(models, tmp_path, capsys):
    model = models / "loops.model"
    assert main(["rules", str(model)]) == 0
    text = capsys.readouterr().out
    assert [table["op"] for table in tomllib.loads(text)["alone"]] == ["Conv", "Erf"]
    assert tomllib.loads(text)["limits"][0]["outputs"] == 1
    (path := tmp_path / "rules.toml").write_text(text)
    graph = fusecost.load_graph(network(20))
    assert fusecost.plan(graph, model, fusecost.Options(rules=fusecost.load_rules(path))) == fusecost.plan(graph, model)
    path.write_text(text.replace('op = "Erf"', 'op = "Tanh"'))
    verdicts = [score(["Relu", op], model, rules=fusecost.load_rules(path)).legal for op in ("Erf", "Tanh")]
    assert verdicts == [True, False]


def test_a_model_that_learned_no_rules_says_so():
    assert main(["rules", "inductor-cpu"]) == 2
    with pytest.raises(fusecost.InputError, match="has learned no rules"):
        score(["Relu", "Exp"], "inductor-cpu", rules="learned")


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("[[pairs]]\nfirst = 'Conv'", "needs a first and a second"),
        ("[[pairs]]\nfirst = 'Conv'\nsecond = [3]", "must list kinds or ops"),
        ("[[pairs]]\nfirst = 'Conv'\nsecond = 'Relu'\nlink = 'over'", "link must be one of"),
        ("[[limits]]\nnode = 3", "unknown key 'node'"),
        ("alone = 'Erf'", "must be of type list"),
        ("[[alone]]\nreason = 'slow'", "needs an op"),
    ],
)
def test_a_slip_in_listed_rules_is_named(tmp_path, text, cause):
    (path := tmp_path / "rules.toml").write_text(f"base = 'listed'\n{text}")
    with pytest.raises(fusecost.InputError, match=cause):
        fusecost.load_rules(path)


def test_a_service_and_its_clients_keep_the_learned_rules(models):
    graph, model = fusecost.load_graph(network(21)), models / "epilogues.model"
    with running_service("--model-dir", models, "--model", "epilogues") as url, fusecost.Client(url) as client:
        assert client.plan(graph) == fusecost.plan(graph, client) == fusecost.plan(graph, model)


def test_no_candidate_is_asked_about_twice_by_two_runs_of_two_workers(files, tmp_path):
    runner = command("epilogues", "chatty", log := tmp_path / "log")
    for _ in range(2):
        assert profile(files, tmp_path / "d", runner, "--labels", 45, "--workers", 2) == 0
    asked = list(map(json.loads, log.read_text().splitlines()))
    assert {graph.pop("worker") for graph in asked} == {"0", "1"}
    assert len({key_of(fusecost.load_graph(graph)) for graph in asked}) == len(asked) == 90
    dataset = read_dataset(tmp_path / "d")
    kept = [extract(each.graph, each.group.nodes) for each in (*dataset.timings(), *dataset.refusals())]
    assert len(set(map(key_of, kept))) == 90
    for graph in asked:
        known = graph["tensors"].keys() - {name for node in graph["nodes"] for name in node["outputs"]}
        for node in graph["nodes"]:
            assert node["name"].startswith(node["op"].lower())
            assert known.issuperset(node["inputs"])
            known.update(node["outputs"])
        assert known == graph["tensors"].keys() >= set(graph["outputs"])


def test_it_ends_when_a_small_graph_is_exhausted(tmp_path, capsys):
    (path := tmp_path / "g.json").write_text(json.dumps(graph_to_json(chain("Relu", "Exp", "Tanh"))))
    for _ in range(2):
        assert profile([path], tmp_path / "d", command("loops")) == 0
    errors = capsys.readouterr().err
    assert "added 6 timings and 0 refusals" in errors
    assert "no candidate that is yet to be asked" in errors


@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        ("crash", "ended with status 3: the board caught fire"),
        ("error", "failed on 1 candidate: it said: the board is busy"),
        ("hang", "gave no answer"),
        ("prose", "printed 'all done'"),
        ("cut", "is not JSON"),
        ("nan", "not nan"),
        ("negative", "not -1"),
        ("stranger", "another id"),
    ],
)
def test_a_fault_costs_only_its_candidate(tmp_path, capsys, monkeypatch, fault, cause):
    monkeypatch.setattr("fusecost.measure.runner.LEAST_SECONDS", 2)
    (path := tmp_path / "g.json").write_text(json.dumps(graph_to_json(chain("Relu", "Exp", "Tanh"))))
    assert profile([path], tmp_path / "d", command("loops", fault), "--budget", 0.3) == 0
    errors = capsys.readouterr().err
    assert cause in errors
    assert "added 5 timings and 0 refusals" in errors
    assert profile([path], tmp_path / "d", command("loops")) == 0
    assert "added 1 timing " in capsys.readouterr().err


@pytest.mark.parametrize(
    ("runner", "cause"),
    [("no-such-runner", "cannot be started"), ("false", "ended with status 1"), ("'", "not a command"), ("", "empty")],
)
def test_a_runner_that_never_works_is_an_error(files, tmp_path, capsys, runner, cause):
    assert profile(files, tmp_path / "d", runner) == 2
    assert cause in capsys.readouterr().err


@pytest.mark.parametrize(
    ("fields", "answer"),
    [
        ({"error": "busy", "time_us": 0, "refused": ""}, {"failed": "it said: busy", "is_stated": True}),
        ({"error": "busy", "time_us": 3}, {"failed": "it said: busy", "is_stated": True}),
        ({"error": 0.02, "time_us": 3}, {"time_us": 3}),
        ({"error": None, "refused": "no"}, {"refused": "no"}),
    ],
)
def test_an_error_is_told_from_fields_that_only_look_like_one(fields, answer):
    assert answer_in(json.dumps({"id": 1} | fields), ["1"], 1) == ("1", Answer(**answer))


def test_every_failure_is_counted_and_few_answers_do_not_end_the_run(tmp_path):
    class Unlucky(MadeUpRunner):
        asked = 0

        def answer(self, graph):
            self.asked += 1
            failure = Answer(failed=f"fault {self.asked}", is_stated=True)
            return failure if self.asked > 1 else Answer(time_us=5.0)

    tally = campaign.profile(
        ByCommittee([fusecost.load_graph(network(0))]), [Unlucky()], tmp_path, campaign.Limits(60, 20)
    )
    assert (tally.is_broken, len(tally.causes()), sum(dict(tally.causes()).values())) == (False, 5, 19)
    assert not read_dataset(tmp_path).refusals()


@pytest.mark.parametrize("fault", ["flood", "flood-errors"])
def test_a_flood_takes_little_memory_and_leaves_no_thread(fault):
    before, runner = set(threading.enumerate()), Runner(Command.users(command("loops", fault)))
    assert runner.time([{0: graph_to_json(chain("Relu"))}], 60)[0].time_us
    tracemalloc.start()
    assert runner.time([{0: graph_to_json(chain("Tanh"))}], 0.5) == {}
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 2**24
    for thread in set(threading.enumerate()) - before:
        thread.join(30)
        assert not thread.is_alive()


def test_a_runner_that_reads_nothing_does_not_block_a_large_candidate():
    runner = Runner(Command.users(shlex.join([sys.executable, "-c", "import time; time.sleep(600)"]), 0.2))
    assert "gave no answer" in runner.time([{0: {"name": "x" * 2**22}}], 60)[0].failed


BATCHING = ROOT / "tests" / "outside" / "batch_runner.py"


def batching(device="board 3", fault=""):
    return shlex.join([sys.executable, str(BATCHING), device, fault])


def test_a_runner_that_takes_batches_times_each_merge_together_and_describes_its_machine(files, tmp_path, capsys):
    assert profile(files, tmp_path, batching(), "--labels", 60) == 0
    dataset = read_dataset(tmp_path)
    assert (dataset.target.description["device"], dataset.target.compiler.name) == ("board 3", "generic")
    together = [timing for timing in dataset.timings() if timing.batch]
    assert len(together) > 30
    assert dataset.refusals()
    for merge in dataset.merges():
        is_batched = any(timing.graph is merge.fused.graph for timing in together)
        assert not is_batched or {timing.time_us for timing in merge} == {3}
    assert (tmp_path / "references.csv").exists()
    assert profile(files, tmp_path, batching("board 4"), "--labels", 5) == 2
    assert "device 'board 3', not 'board 4'" in capsys.readouterr().err


def test_a_set_is_timed_together_from_the_start_and_progress_names_the_culprit():
    graphs = {op: graph_to_json(chain(op)) for op in ("Relu", "Tanh", "Exp")}
    with closing(Runner(Command.users(batching(fault="Tanh")))) as runner:
        answers = runner.time([graphs], 60)
    assert [answers[op].time_us for op in graphs] == [2, None, 2]
    assert answers["Tanh"].failed == "it ended with status 1: cannot build Tanh"


def test_a_runner_that_takes_no_batches_gets_their_graphs_one_by_one():
    graphs = {op: graph_to_json(chain(op)) for op in ("Relu", "Tanh", "Exp")}
    with closing(Runner(Command.users(command("loops")))) as runner:
        assert runner.time([graphs], 60) == {op: Answer(PICKY["time_us"](graph)) for op, graph in graphs.items()}


def test_a_machine_that_is_described_wrongly_is_an_error(files, tmp_path, capsys):
    code = """print('{"fusecost": {"machine": {"device": 3}}}'); input()"""
    assert profile(files, tmp_path, shlex.join([sys.executable, "-c", code])) == 2
    assert "'device' must be a string" in capsys.readouterr().err


def test_a_command_on_windows_keeps_its_backslashes(monkeypatch):
    monkeypatch.setattr(sys, "platform", "win32")
    words = Command.users(r'"C:\Program Files\python.exe" tools\runner.py #3').words
    assert words == [r"C:\Program Files\python.exe", r"tools\runner.py", "#3"]


def test_the_compilers_own_kernels_are_cut_and_merged():
    graph = chain("Relu", "Exp", "Tanh", "Sin", "Cos")
    fused = replace(graph, fused={"first": ("n0", "n1", "n2"), "second": ("n3", "n4")})
    changes = Sources(graph, fusecost.load_model(), random.Random(0)).changes(fused, 20)
    found = {(each.left, each.whole.nodes) for each in changes}
    assert found >= {((0, 1, 2), (0, 1, 2, 3, 4)), ((0,), (0, 1, 2)), ((3,), (3, 4))}


def test_runners_work_on_ray(files, tmp_path, ray_address):
    assert profile(files, tmp_path / "d", command("loops"), "--labels", 20, "--ray", ray_address, "--workers", 1) == 0
    assert read_dataset(tmp_path / "d").timings()


def test_a_cautious_plan_changes_the_compilers_kernels_only_for_a_likely_gain():
    document = json.loads(EXAMPLE.read_text())
    free = fusecost.plan(fusecost.load_graph(document), options=fusecost.Options(recompute=False))
    own = {node["name"]: [node["name"]] for node in document["nodes"]}
    graph = fusecost.load_graph(document | {"fused": own})
    bold, timid = (
        fusecost.plan(graph, options=fusecost.Options(cautious=True, confidence=each, recompute=False))
        for each in (0.5, 1)
    )
    assert bold.time_us == pytest.approx(free.time_us)
    assert timid.time_us == pytest.approx(timid.baseline_us)
    assert bold.time_us < timid.time_us
    with pytest.raises(fusecost.InputError, match="none under 'fused'"):
        fusecost.plan(fusecost.load_graph(document), options=fusecost.Options(cautious=True))
