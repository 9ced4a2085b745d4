import json
import subprocess
import sys

import pytest

import fusecost

torch = pytest.importorskip("torch")

from torch import nn  # noqa: E402
from torch.nn import functional  # noqa: E402

pytestmark = pytest.mark.filterwarnings("ignore")


def saved(folder, module, *shapes):
    path = folder / "module.pt2"
    torch.export.save(torch.export.export(module, tuple(map(torch.randn, shapes))), path)
    return path


class Function(nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, x):
        return self.function(x)


class Block(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.linear, self.norm = torch.nn.Linear(64, 64), torch.nn.LayerNorm(64)

    def forward(self, x):
        return functional.gelu(self.norm(self.linear(x))).transpose(0, 1).flatten()


def test_export_archives(tmp_path, cli):
    program = torch.export.export(Block(), (torch.randn(8, 64),), dynamic_shapes=({0: torch.export.Dim("batch")},))
    torch.export.save(program, tmp_path / "block.pt2")
    [symbol] = json.loads(cli("inspect", tmp_path / "block.pt2", "--json")[1])["symbols"]
    assert cli("convert", tmp_path / "block.pt2", "--dim", f"{symbol}=100", "-o", tmp_path / "block.json")[0] == 0
    graph = fusecost.load_graph(tmp_path / "block.json")
    assert graph.tensors[graph.outputs[0]].shape == (6400,)
    assert not [warning for warning in fusecost.plan(graph).warnings if "unknown" in warning]
    (tmp_path / "cut.pt2").write_bytes((tmp_path / "block.pt2").read_bytes()[:500])
    status, _, error = cli("plan", tmp_path / "cut.pt2")
    assert (status, len(error.splitlines())) == (2, 1)


def test_max_pooling_is_read_in_a_process_that_has_compiled_nothing(tmp_path):
    pools = nn.Sequential(nn.MaxPool3d(2), nn.MaxPool2d(3, 2, 1), nn.AdaptiveMaxPool2d(2))
    command = [sys.executable, "-m", "fusecost", "plan", saved(tmp_path, pools, (2, 4, 16, 16)), "--json"]
    plan = json.loads(subprocess.run(command, capture_output=True, check=True).stdout)
    assert sum("max_pool_with_offsets" in name for group in plan["groups"] for name in group["nodes"]) == 3
    assert not [warning for warning in plan["warnings"] if "decompose" in warning]


@pytest.mark.parametrize(
    ("module", "shape"),
    [
        (nn.Sequential(nn.Conv2d(4, 4, 3), nn.BatchNorm2d(4), nn.Dropout(), nn.MaxPool2d(2)), (2, 4, 8, 8)),
        (nn.Sequential(nn.Upsample(scale_factor=2, mode="bilinear"), nn.GroupNorm(2, 4)), (2, 4, 8, 8)),
        (nn.TransformerEncoderLayer(16, 2, 32, batch_first=True).eval(), (2, 8, 16)),
    ],
)
def test_common_modules_are_decomposed_and_keep_their_shape(module, shape, tmp_path):
    graph = fusecost.load_graph(saved(tmp_path, module, shape))
    assert (graph.tensors[graph.outputs[-1]].shape, graph.warnings) == (module(torch.randn(shape)).shape, ())


def test_a_program_that_cannot_be_decomposed_is_read_as_it_is(tmp_path, monkeypatch):
    path = saved(tmp_path, nn.Sequential(nn.Linear(8, 4), nn.GELU()), (2, 8))
    monkeypatch.delattr("torch._inductor.decomposition.select_decomp_table")
    graph = fusecost.load_graph(path)
    assert [node.op for node in graph.nodes] == ["aten.linear.default", "aten.gelu.default"]
    assert any("select_decomp_table" in warning for warning in fusecost.plan(graph).warnings)


def stateful(module, x):
    module.steps.add_(1)
    x[1:].mul_(2)
    largest, _ = module.layers["a-b"](x).max(1)
    return {"y": torch.cond(x.sum() > 0, torch.sin, torch.cos, (largest * module.scale + module.offset,)), "n": None}


def test_the_graph_is_the_one_that_pytorch_loads(tmp_path):
    from torch._inductor.decomposition import select_decomp_table

    from fusecost.readers.torch.fx import read_fx

    module = Function(lambda x: stateful(module, x))
    module.layers, module.scale = nn.ModuleDict({"a-b": nn.Linear(8, 4)}), torch.tensor(2.0)
    module.steps, module.offset = nn.Buffer(torch.zeros(())), nn.Buffer(torch.zeros(1), persistent=False)
    path = saved(tmp_path, module, (6, 8))
    ours = fusecost.load_graph(path)
    theirs = read_fx(torch.export.load(path).run_decompositions(select_decomp_table()).graph, "module")
    assert (ours.nodes, ours.tensors, ours.outputs, ours.warnings) == (theirs.nodes, theirs.tensors, theirs.outputs, ())


def test_a_guessed_size_is_owned_up_to(tmp_path):
    graph = fusecost.load_graph(saved(tmp_path, Function(lambda x: x[x > 0].sin()), (500,)))
    assert graph.warnings == ("some sizes depend on the data, and are guessed to be 64",)
