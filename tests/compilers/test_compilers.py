"""The seams: a compiler from another package, devices, unknown compilers, dialects, and other scorers."""

import json
import pickle
import shutil
from dataclasses import replace

import pytest
from conftest import running_service
from helpers import DATASET, EXAMPLE, FIXTURES, document, graph, node, row, shipped_documents

import fusecost
from fusecost.graph.ops import dialect
from fusecost.graph.ops.parameters import PARAMETERS
from fusecost.model.scorer import Estimate, ModelInfo
from fusecost.model.storage import with_digest
from fusecost.model.targets.migration import stored_target
from fusecost.model.targets.registry import find_compiler
from fusecost.model.targets.target import Target
from fusecost.readers.timings.launches import Join
from fusecost.sklearn import Featurizer
from fusecost.training.dataset import read_dataset
from fusecost.training.sources import read_sources

BROADCAST = document({"x": [4096, 1], "b": [4096, 512]}, node("s", "Sin", "x"), node("y", "Add", "s", "b"))


def chain(rows):
    ops = [node("a", "Add", "x", "x"), node("n", "Neg", "a"), node("m", "Mul", "n", "x"), node("y", "Sin", "m")]
    return document({"x": [rows, 128]}, *ops)


def data_set(tmp_path, **target):
    folder = shutil.copytree(DATASET, tmp_path / "timings")
    (folder / "target.json").write_text(json.dumps(target))
    return folder


def test_a_compiler_from_another_package_is_profiled_trained_planned_and_served(cli, tmp_path, outside_compilers):
    files = [tmp_path / f"rows{rows}.json" for rows in (64, 256, 1024, 2048, 4096)]
    for path in files:
        path.write_text(json.dumps(chain(int(path.stem[4:]))))
    assert cli("profile", *files, "--compiler", "numpy", "--budget", 99999, "-o", tmp_path / "timed")[0] == 0
    status, _, notes = cli("train", tmp_path / "timed", "-o", tmp_path / "numpy.model")
    assert (status, "assumed" in notes) == (0, False)

    model, unseen = fusecost.load_model(tmp_path / "numpy.model"), fusecost.load_graph(chain(512))
    assert (model.target.compiler.name, model.target.device.cache_bytes) == ("numpy", (2**20,))
    assert row(unseen, codegen="numpy")["iterations.outer"] == 4 * 8
    plan = fusecost.plan(unseen, model)
    assert sorted(name for group in plan.groups for name in group.nodes) == ["a", "m", "n", "y"]
    assert {group.basis for group in plan.groups} == {"learned"}
    [score] = fusecost.score(fusecost.load_graph(BROADCAST), [{"nodes": ["s", "y"]}], model)
    assert score.reason.code == "shape"
    with pytest.raises(fusecost.InputError, match="own fusion"):
        fusecost.plan(unseen, model, fusecost.Options(strategy="amend"))
    with running_service("--model", tmp_path / "numpy.model") as url, fusecost.Client(url) as client:
        assert client.plan(unseen) == plan


def test_a_compiler_that_is_missing_or_wrongly_registered_is_named(cli, tmp_path, outside_compilers):
    model = fusecost.load_model(FIXTURES / "model-v1.model")
    object.__setattr__(target := Target({}), "description", {"codegen": "gone"})
    fusecost.save_model(replace(model, target=target), tmp_path / "gone.model")
    assert "no compiler named 'gone' is installed" in cli("plan", EXAMPLE, "--model", tmp_path / "gone.model")[2]
    assert "with that name" in cli("profile", "--compiler", "misnamed", "-o", tmp_path / "a")[2]
    assert "cannot time" in cli("profile", "--compiler", "ascend", "-o", tmp_path / "a")[2]


def test_a_lowering_must_give_the_schemas_columns(outside_compilers, monkeypatch):
    for column in ("bytes.red", "loops"):
        monkeypatch.setattr(find_compiler("numpy"), "lower", lambda *_, column=column: {column: 1.0})
        with pytest.raises(fusecost.InputError, match=column):
            row(fusecost.load_graph(BROADCAST), codegen="numpy")
    monkeypatch.setattr(find_compiler("numpy"), "prices", {"kernel_launch": 3.0})
    with pytest.raises(fusecost.InputError, match="kernel_launch"):
        find_compiler("numpy").prior_prices()


def test_a_lowering_that_changes_nothing_gives_the_rows_of_one_kernel(outside_compilers):
    large = fusecost.load_graph(BROADCAST)
    assert row(large, codegen="flaky") == row(large, codegen="generic")
    assert row(large, codegen="flaky")["bytes.beyond_8M"] > 0


@pytest.mark.parametrize(
    ("target", "compiler", "is_guess"),
    [
        ({"compiler": "Inductor, torch 2.11", "device": "NVIDIA H100"}, "triton", False),
        ({"compiler": "PyTorch 2.13.0+cpu"}, "cpp", False),
        ({"compiler": "PyTorch 2.5 (CUDA 12.4), Triton 3.1"}, "triton", False),
        ({"compiler": "MindSpore 2.3 graph kernels"}, "ascend", False),
        ({"compiler": "IREE generic CPU backend"}, "generic", True),
        ({"name": "inductor-on-my-cpu"}, "cpp", False),
        ({"compiler": "CANN 8.0"}, "ascend", False),
        ({"compiler": "TVM", "codegen": "cpp"}, "cpp", False),
        ({"compiler": "NumPy 2"}, "numpy", False),
        ({"compiler": "Inductor"}, "triton", True),
        ({"compiler": "TVM 0.20 with LLVM", "device": "a CPU", "threads": 1}, "generic", True),
        ({"compiler": "torch_xla", "device": "NVIDIA H100"}, "generic", True),
        ({"compiler": "XLA CPU backend, jax 0.12.2"}, "xla", False),
        ({"name": "xla-cpu"}, "xla", True),
        ({"name": "inductor-h200"}, "triton", True),
        ({"rules": "inductor", "threads": 1}, "cpp", True),
        ({"rules": "ascend"}, "ascend", True),
        ({"device": "NVIDIA A100"}, "generic", True),
        ({"name": "torch-timings"}, "generic", True),
        ({"device": "a CPU", "threads": 1}, "generic", True),
        ({}, "generic", True),
    ],
)
def test_a_data_set_of_version_1_keeps_the_compiler_that_its_text_meant(
    target, compiler, is_guess, outside_compilers, tmp_path
):
    found = read_dataset(data_set(tmp_path, **target))
    assert (found.target.compiler.name, bool(found.doubts)) == (compiler, is_guess)


def test_a_new_target_is_generic_unless_it_states_its_compiler(caplog):
    described = {"compiler": "Inductor", "device": "NVIDIA H100"}
    target = Featurizer(described).fit(None).target_
    assert (target.description["codegen"], target.rules) == ("generic", "generic")
    assert "states no 'codegen', so generic is assumed" in caplog.text


def test_timings_of_an_unknown_compiler_still_train(cli, tmp_path):
    folder = data_set(tmp_path, compiler="TVM", device="a CPU")
    for more, compiler in (([], "generic"), (["--from", "inductor-cpu"], "cpp")):
        status, _, notes = cli("train", folder, "-o", tmp_path / "m", *more)
        assert (status, f"a compiler that we do not know, so {compiler} is assumed" in notes) == (0, True)
        assert fusecost.load_model(tmp_path / "m").target.description["codegen"] == compiler


def test_timings_that_name_no_compiler_take_that_of_a_base_or_of_their_company(tmp_path):
    device = json.loads((DATASET / "target.json").read_text())["device"]
    folder = data_set(tmp_path, device=device, threads=1)
    assert [source.target.compiler.name for source in read_sources([folder])] == ["generic"]
    assert [source.target.compiler.name for source in read_sources([folder, DATASET])] == ["cpp", "cpp"]
    assert read_sources([folder], Join(codegen="triton"))[0].target.compiler.name == "triton"


def test_what_was_stored_with_no_compiler_keeps_the_one_that_it_was_counted_for():
    targets = [stored_target(each, 1) for each in ({}, {"device": "a CPU"}, {"codegen": "xla"})]
    assert [target.compiler.name for target in targets] == ["triton", "cpp", "xla"]
    assert {target.rules for target in targets} == {"inductor"}


def test_a_stored_model_of_an_unknown_compiler_keeps_its_meaning_and_says_so():
    stored, example = fusecost.load_model(FIXTURES / "model-v1-schema2.model"), fusecost.load_graph(EXAMPLE)
    target = stored_target({"compiler": "TVM", "threads": 1}, 2)
    of_tvm = fusecost.plan(example, with_digest(replace(stored, target=target)))
    assert of_tvm.groups == fusecost.plan(example, stored).groups
    assert any("'TVM'" in warning for warning in of_tvm.warnings)


@pytest.mark.parametrize(
    ("target", "model"),
    [
        ({"name": "inductor-h200"}, "inductor-h200"),
        ({"name": "mine", "compiler": "Inductor", "device": "NVIDIA A100"}, "inductor-h200"),
        ({"name": "mine", "codegen": "cpp"}, "inductor-cpu"),
        ({"name": "mine", "rules": "ascend"}, "ascend"),
    ],
)
def test_the_library_and_the_command_evaluate_the_same_model(target, model, cli, tmp_path):
    folder = data_set(tmp_path, **target)
    (folder / "regions.jsonl").unlink()
    by_command = json.loads(cli("evaluate", folder, "--json")[1])
    assert (by_command["model"]["name"], fusecost.evaluate(folder)) == (model, by_command)


def test_features_follow_the_device():
    biased = graph({"x": [1024, 24], "b": [24]}, node("y", "Add", "x", "b"))
    assert [row(biased, codegen="cpp", vector_bytes=size)["iterations"] for size in (32, 64)] == [1024 * 24, 1024 * 32]
    missed = [row(biased, codegen="cpp", cache_bytes=[size])["bytes.beyond_256K"] for size in (2**16, 2**18)]
    assert missed[0] > missed[1] == 0
    summed = graph({"x": [200, 2**14]}, node("y", "ReduceSum", "x", axes=[1]))
    assert [row(summed, cores=cores)["kernels.split"] for cores in (132, 80)] == [1, 0]


def test_a_model_stores_its_device_and_an_old_one_has_the_constants_that_it_was_trained_with(tmp_path):
    fusecost.save_model(
        fusecost.train(data_set(tmp_path, codegen="triton", device_spec={"cores": 108})), tmp_path / "m"
    )
    devices = [fusecost.load_model(name).target.device for name in (tmp_path / "m", "inductor-h200", "inductor-cpu")]
    assert [(each.cores, each.threads, each.vector_bytes) for each in devices] == [
        (108, 108 * 2048, 16),
        (132, 132 * 2048, 16),
        (1, 1, 32),
    ]


def test_rows_that_were_counted_for_two_devices_are_not_mixed(cli, tmp_path):
    for size in (32, 64):
        folder = data_set(tmp_path / str(size), codegen="cpp", device_spec={"vector_bytes": size})
        assert cli("featurize", folder, "-o", tmp_path / f"{size}.libsvm")[0] == 0
    with pytest.raises(fusecost.InputError, match="different 'device_spec's"):
        fusecost.train(tmp_path / "32.libsvm", tmp_path / "64.libsvm")


@pytest.mark.parametrize("spec", ["AVX2", {"sms": 80}, {"cores": 0}, {"vector_bytes": 32.0}, {"cache_bytes": [0]}])
def test_an_impossible_device_is_refused(spec, tmp_path):
    with pytest.raises(fusecost.InputError, match=r"target\.json.*device"):
        fusecost.train(data_set(tmp_path, device_spec=spec))


def test_a_model_goes_to_another_process_after_use():
    model, example = fusecost.load_model(), fusecost.load_graph(EXAMPLE)
    plan = fusecost.plan(example, model)
    assert fusecost.plan(example, pickle.loads(pickle.dumps(model))) == plan


class Stopwatch:
    """Stands for a scorer that measures. Its times are made up: nearly all is in `s`, and a mark halves that."""

    info = ModelInfo("stopwatch", "", "inductor", Target({"codegen": "triton"}))

    def estimate(self, graph, groups):
        times = [50.0 if ("s", "cut") in group.marks else 100.0 if 0 in group.nodes else 10.0 for group in groups]
        return [Estimate(time_us, time_us, time_us, "measured") for time_us in times]


@pytest.mark.parametrize("strategy", ["greedy", "exact", "amend"])
def test_every_strategy_takes_a_scorer_that_is_no_model(strategy):
    plan = fusecost.plan(fusecost.load_graph(BROADCAST), Stopwatch(), fusecost.Options(strategy=strategy))
    assert [group.marks for group in plan.groups] == ([{"s": "cut"}, {}] if strategy == "amend" else [{}])
    assert {group.basis for group in plan.groups} == {"measured"}


def test_amending_through_a_service_gives_the_same_plan(url):
    options, marks = fusecost.Options(strategy="amend"), 0
    with fusecost.Client(url, model="inductor-cpu") as client:
        for source in [
            BROADCAST,
            *[each for each in shipped_documents("inductor-cpu") if len(each["nodes"]) < 150][::9],
        ]:
            loaded = fusecost.load_graph(source)
            plan = fusecost.plan(loaded, "inductor-cpu", options)
            assert fusecost.plan(loaded, client, options) == plan
            marks += sum(len(group.marks) for group in plan.groups)
    assert marks > 3


def test_a_new_dialect_is_one_table(monkeypatch):
    monkeypatch.setattr(dialect, "DIALECTS", dict(dialect.DIALECTS))
    monkeypatch.setattr("fusecost.readers.graph_json.DIALECTS", dialect.DIALECTS)
    dialect.register(
        dialect.Dialect(
            name="toy",
            ops={"sum": "sum", "exp": "max"},
            attributes={"axes": ("over",)},
            conventions={"keeps_axes": True},
        )
    )
    toy = document({"x": [64, 99]}, node("e", "max", "x"), node("y", "sum", "e", over=[1])) | {"dialect": "toy"}
    onnx = document({"x": [64, 99]}, node("e", "Exp", "x"), node("y", "ReduceSum", "e", axes=[1]))
    assert row(fusecost.load_graph(toy)) == row(fusecost.load_graph(onnx))
    assert graph({"x": [64, 99]}, node("y", "ReduceSum", "x", over=[1])).tensors["y"].shape == (1, 1)
    monkeypatch.undo()
    dialect.register()  # forgets what was translated meanwhile


def test_dialects_speak_only_of_known_parameters_and_their_own_names():
    for each in dialect.DIALECTS.values():
        for parameters in (each.attributes, each.conventions, *each.defaults.values(), *each.implied.values()):
            assert parameters.keys() <= PARAMETERS.keys()
        assert {*" ".join(each.implied).split()} <= each.op_by_name.keys()
