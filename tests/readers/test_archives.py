"""Nothing in an archive runs, whatever it holds. Each payload would make one folder."""

import io
import json
import os
import pickle
import zipfile

import numpy as np
import pytest

import fusecost
from fusecost.readers.torch import archive

pytestmark = pytest.mark.filterwarnings("ignore")

PROGRAM = "archive/models/model.json"
MAKE = "__import__('os').mkdir('ran')"


class Payload:
    def __reduce__(self):
        return os.mkdir, ("ran",)


@pytest.fixture(autouse=True)
def nothing_runs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    yield
    assert not (tmp_path / "ran").exists()


@pytest.fixture(scope="module")
def members():
    torch = pytest.importorskip("torch")
    module = torch.nn.Sequential(torch.nn.Linear(4, 4), torch.nn.GELU())
    program = torch.export.export(module, (torch.ones(3, 4),), dynamic_shapes=({0: torch.export.Dim("rows")},))
    torch.export.save(program, content := io.BytesIO())
    with zipfile.ZipFile(content) as file:
        return {name: file.read(name) for name in file.namelist()}


def zipped(members, method=zipfile.ZIP_STORED):
    with zipfile.ZipFile("model.onnx", "w", method) as file:
        for name, content in members.items():
            file.writestr(name, content)
    return "model.onnx"


def ops_of(cli, path):
    [symbol] = json.loads(cli("inspect", path, "--json")[1])["symbols"]
    return [node.op for node in fusecost.load_graph(path, {symbol: 5}).nodes]


def test_no_member_but_the_program_is_read(members, cli):
    others = [*members, "archive/data/weights/model.pt", "archive/data/constants/model.pt"]
    path = zipped(dict.fromkeys(others, pickle.dumps(Payload())) | {PROGRAM: members[PROGRAM]}, zipfile.ZIP_DEFLATED)
    assert "aten.erf.default" in ops_of(cli, path)


def test_guards_and_the_types_of_inputs_are_left_alone(members, cli, tmp_path, monkeypatch):
    (tmp_path / "payload.py").write_text(MAKE)
    monkeypatch.syspath_prepend(tmp_path)
    program = json.loads(members[PROGRAM]) | {"guards_code": [MAKE]}
    context = {"default_factory_module": "payload", "default_factory_name": "f", "dict_context": []}
    spec = [1, {"type": "collections.defaultdict", "context": context, "children_spec": []}]
    program["graph_module"]["module_call_graph"][0]["signature"]["out_spec"] = json.dumps(spec)
    assert "aten.erf.default" in ops_of(cli, zipped(members | {PROGRAM: json.dumps(program)}))


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ('"expr_str": "', f'"expr_str": "{MAKE} or ', "not an expression"),
        ("integer=True", f"integer={MAKE}", "not an expression"),
        ('"expr_str": "', f'"expr_str": "Add(\\"{MAKE}\\"), ', "not an expression"),
        ('"p_0_bias"', f'"b={MAKE}"', "not an identifier"),
        ('"0.bias"', f'"0.-\\"+str({MAKE})+\\""', "name of a weight"),
        ('"0.bias"', '"__class__.bias"', "name of a weight"),
        ("torch.ops.aten.gelu.default", "torch.ops.mine.gelu.default", "custom op"),
        ('"tensor_values"', '"values"', "not a program"),
    ],
)
def test_text_never_becomes_code(members, cli, old, new, cause):
    text = json.dumps(json.loads(members[PROGRAM]))
    assert old in text
    status, _, error = cli("plan", zipped(members | {PROGRAM: text.replace(old, new)}))
    assert (status, cause in error, error.count("\n")) == (2, True, 1), error


def test_a_program_for_a_device_that_is_not_here_is_read(members, cli):
    text = json.dumps(json.loads(members[PROGRAM])).replace('"cpu", "index": null', '"xpu", "index": 1')
    path = zipped(members | {PROGRAM: text})
    [symbol] = json.loads(cli("inspect", path, "--json")[1])["symbols"]
    [warning] = fusecost.load_graph(path, {symbol: 5}).warnings
    assert "no xpu device" in warning


def with_call(members, target, **arguments):
    program = json.loads(members[PROGRAM])
    inputs = [{"name": name, "arg": value, "kind": 1} for name, value in arguments.items()]
    call = {"target": target, "inputs": inputs, "outputs": [{"as_none": True}], "metadata": {}, "name": "call"}
    program["graph_module"]["graph"]["nodes"].insert(0, call)
    return zipped(members | {PROGRAM: json.dumps(program)})


def test_a_function_that_is_no_op_is_never_called(members, cli):
    assert cli("inspect", with_call(members, "torch.os.mkdir", path={"as_string": "ran"}))[0] == 2


def test_an_op_that_opens_a_file_is_never_called(members, cli):
    arguments = {"filename": {"as_string": "ran"}, "shared": {"as_bool": True}, "size": {"as_int": 1}}
    path = with_call(members, "torch.ops.aten.from_file.default", **arguments)
    assert ops_of(cli, path) == ["aten.linear.default", "aten.gelu.default"]


@pytest.mark.parametrize("op", ["aten.from_file", "aten.from_file.default"])
def test_nor_does_the_profiler_call_it(op):
    pytest.importorskip("torch")
    from fusecost.compilers.inductor.timing.lowering import generate

    node = {
        "name": "n",
        "op": op,
        "inputs": [],
        "outputs": ["y"],
        "attrs": {"filename": "ran", "shared": True, "size": 1},
    }
    tensors = {"y": {"shape": [1], "dtype": "float32"}}
    with pytest.raises(fusecost.GraphError, match="beyond its operands"):
        generate(fusecost.load_graph({"version": 1, "tensors": tensors, "nodes": [node], "outputs": ["y"]}), "cpu")


def test_sizes_are_parsed_as_pytorch_writes_them():
    pytest.importorskip("torch")
    import sympy
    from torch.utils._sympy import functions as theirs

    from fusecost.readers.torch.size_expressions import parse_size

    s, u = sympy.Symbol("s7", positive=True, integer=True), sympy.Symbol("u0", integer=True)
    for size in (
        theirs.FloorDiv(s**2 - 3, 2) * sympy.Max(1, u),
        theirs.TruncToInt(-1.5 * theirs.ToFloat(s)),
        sympy.Piecewise((s, sympy.Eq(theirs.PythonMod(u, 2), 0) & (s >= 3)), (1, True)),
    ):
        assert parse_size(sympy.srepr(size)) == size


@pytest.mark.parametrize(
    ("names", "cause"),
    [
        (["model/data.pkl", "model/version"], "checkpoint from torch.save"),
        (["model/data.pkl", "model/constants.pkl"], "TorchScript"),
        (["model/data/aotinductor/model/model.so"], "AOTInductor"),
        (["model/models/a.json", "model/models/b.json"], "several programs"),
        (["model.onnx"], "unpack it"),
        ([], "unpack it"),
    ],
)
def test_other_archives_are_named(cli, names, cause):
    status, _, error = cli("plan", zipped(dict.fromkeys(names, pickle.dumps(Payload()))))
    assert (status, cause in error) == (2, True)


def test_arrays_are_named(cli):
    np.savez("arrays.npz", np.array([Payload()]))
    assert "NumPy" in cli("plan", "arrays.npz")[2]


def test_a_program_never_inflates_past_the_limit(cli, monkeypatch):
    monkeypatch.setattr(archive, "MAX_INFLATED_BYTES", 1000)
    assert "unpacks to 1,001 bytes" in cli("plan", zipped({PROGRAM: " " * 1001}, zipfile.ZIP_DEFLATED))[2]
    assert "other than deflate" in cli("plan", zipped({PROGRAM: " "}, zipfile.ZIP_BZIP2))[2]
    with zipfile.ZipFile("lying.pt2", "w", zipfile.ZIP_DEFLATED) as file:
        file.writestr(PROGRAM, " " * 10**6)
        file.getinfo(PROGRAM).file_size = 10
    assert "CRC" in cli("plan", "lying.pt2")[2]
