"""`plan --check` and `plan --stored`."""

import json

import onnx
import pytest
from helpers import FIXTURES
from onnx_models import as_text

TEXT = """g (float[n, 64] x, float[64, 64] w) => (float[n, 64] y) {
    [sin] a = Sin(x)  [product] p = MatMul(a, w)  [gate] s = Sigmoid(p)  [scale] m = Mul(p, s)  [add] y = Add(m, a)
}"""
SIZED = ("--dim", "n=8")


@pytest.fixture
def model(tmp_path):
    (path := tmp_path / "model.onnxtxt").write_text(as_text(TEXT))
    return path


@pytest.fixture
def store(cli, model, tmp_path):
    def stored(*flags, groups=None, **fields):
        plan = json.loads(cli("plan", model, *SIZED, "--json", *flags)[1]) | fields
        if groups:
            plan["groups"] = [plan["groups"][0] | {"nodes": names.split(), "kernel": ""} for names in groups]
        (path := tmp_path / "plan.json").write_text(json.dumps(plan))
        return path

    return stored


@pytest.mark.parametrize(
    ("flags", "fields", "status", "said"),
    [
        (SIZED, {}, 0, []),
        (("--dim", "n=9"), {}, 1, ["other sizes: n=8, not n=9"]),
        (("--dim", "n=1..8"), {}, 1, ["other sizes: n=8, not n=1..8"]),
        ((*SIZED, "--max-nodes", "1"), {}, 1, ["max_nodes is the default, not 1", "has 1 group: [add gate scale]"]),
        ((*SIZED, "--max-nodes", "50"), {}, 0, ["max_nodes"]),
        (SIZED, {"release": "0.0.1"}, 0, ["another release: 0.0.1"]),
        (
            SIZED,
            {
                "release": "0.0.1",
                "model": {"name": "m", "digest": "d"},
                "groups": ["sin", "product", "gate scale add x"],
            },
            1,
            ["another release", "another model: m (d)", "lacks 1 group"],
        ),
    ],
)
def test_a_check_fails_if_the_plan_has_changed_and_names_the_causes(cli, model, store, flags, fields, status, said):
    result = cli("plan", model, *flags, "--json", "--compare", store(**fields), "--check")
    assert (result[0], [words for words in said if words not in result[2]]) == (status, [])
    assert bool(result[2]) == bool(said)


def test_only_a_check_fails_on_a_change(cli, model, store):
    command = ("plan", model, *SIZED, "--compare", store())
    assert cli(*command, "--max-nodes", "1")[0] == 0
    model.write_text(as_text(TEXT.replace("[gate]", "[other]")))
    assert cli(*command)[0] == 2
    status, _, err = cli(*command, "--check")
    assert (status, "another graph" in err) == (1, True)
    assert cli("plan", model, *SIZED, "--check")[0] == 2


@pytest.mark.parametrize(("names", "status"), [(["gate", "scale", "add"], 0), (["gate", "scale"], 1)])
def test_a_partition_can_be_checked_against(cli, model, tmp_path, names, status):
    (tmp_path / "groups.json").write_text(json.dumps({"groups": [names]}))
    assert cli("plan", model, *SIZED, "--compare", tmp_path / "groups.json", "--check")[0] == status


def test_a_stored_plan_is_written_as_it_is_and_not_searched_again(cli, model, store, tmp_path):
    stored, written = store(groups=["sin product", "gate scale", "add"]), tmp_path / "out.onnx"
    status, _, err = cli("plan", model, "--stored", stored, "--onnx", written, "--dot", tmp_path / "out.dot")
    onnx.checker.check_model(written, full_check=True)
    functions = [(each.name, each.input, each.output) for each in onnx.load(written).functions]
    assert (status, err) == (0, "")
    assert functions == [("kernel_1", ["x", "w"], ["a", "p"]), ("kernel_2", ["p"], ["m"])]


@pytest.mark.parametrize(
    ("flags", "fields", "cause"),
    [
        (("--dim", "n=9"), {}, "other sizes: n=8, not n=9"),
        ((), {"graph_hash": "0"}, "another graph"),
        ((), {"groups": ["sin add", "product", "gate scale"]}, "wait for each other"),
        ((), {"groups": ["product", "sin", "gate scale add"]}, "reads 'a' before"),
        ((), {"groups": ["sin", "product", "gate scale"]}, "'add' is in no group"),
        ((), {"groups": ["sin", "product", "gate scale add sin"]}, "several groups"),
        ((), {"groups": ["sin", "product", "gate scale add tan"]}, "no working node 'tan'"),
        ((), {"removed": [{"node": "sin", "reason": ""}]}, "trans ops"),
        ((), {"dims": {"n": "many"}}, "dims.n"),
        ((), {"model": None}, "not a whole plan"),
        ((), {"version": 2}, "version is 2"),
        (("--beam", "2"), {}, "beam is the default, not 2"),
        (("--model", "inductor-h200", "--html", "/dev/null"), {}, "give --model inductor-cpu"),
    ],
)
def test_a_stored_plan_that_does_not_fit_writes_nothing(cli, model, store, tmp_path, flags, fields, cause):
    status, out, err = cli("plan", model, "--stored", store(**fields), "--onnx", tmp_path / "out.onnx", *flags)
    assert (status, out, err.count("\n"), (tmp_path / "out.onnx").exists()) == (2, "", 1, False)
    assert cause in err


def test_a_random_node_is_never_recomputed(cli, model, store):
    model.write_text(as_text(TEXT.replace("Sin(", "RandomNormalLike(")))
    plan = json.loads((stored := store()).read_text())
    plan["groups"][-1]["recomputed"] = ["sin"]
    stored.write_text(json.dumps(plan))
    status, _, err = cli("plan", model, "--stored", stored)
    assert (status, "recomputes 'sin'" in err) == (2, True)


def test_a_plan_of_an_earlier_release_is_taken_with_a_warning(cli):
    status, out, err = cli("plan", FIXTURES / "graph-v1.json", "--stored", FIXTURES / "plan-v1.json")
    assert (status, "groups:" in out, "does not say which graph" in err) == (0, True, True)
