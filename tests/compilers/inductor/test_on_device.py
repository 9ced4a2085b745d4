"""The backend and the profiler on a real GPU. With FUSECOST_TEST_DEVICE=cpu, the same tests run without one.

This file needs no conftest.py, and so none of the service's packages.
"""

import logging
import os
from functools import partial
from types import SimpleNamespace
from unittest.mock import Mock

import pytest

torch = pytest.importorskip("torch")

import inductor_equivalence  # noqa: E402
from torch._inductor import metrics  # noqa: E402
from torch.fx.experimental.proxy_tensor import make_fx  # noqa: E402
from torch.nn import functional  # noqa: E402

from fusecost.compilers.inductor.backend import compile_with_marks  # noqa: E402
from fusecost.compilers.inductor.timing.attention import run_like  # noqa: E402
from fusecost.compilers.inductor.timing.timer import InductorTimer  # noqa: E402
from fusecost.readers.torch.fx import read_fx  # noqa: E402

DEVICE = os.environ.get("FUSECOST_TEST_DEVICE", "cuda")
UNCACHED = {"fx_graph_cache": False}
TUNED = {"tune": 2}
randn = partial(torch.randn, device=DEVICE)

pytestmark = pytest.mark.skipif(DEVICE == "cuda" and not torch.cuda.is_available(), reason="needs a GPU")


@pytest.fixture(autouse=True)
def compiles_without_a_warning(caplog, monkeypatch, tmp_path):
    monkeypatch.setenv("FUSECOST_CACHE", str(tmp_path))
    monkeypatch.setattr("fusecost.support.warning._warned_of", set())
    torch.compiler.reset()
    torch.manual_seed(0)
    metrics.reset()
    yield
    ours = [record for record in caplog.get_records("call") if record.name == "fusecost"]
    warnings = [record.message for record in ours if record.levelno >= logging.WARNING]
    assert not [message for message in warnings if "nothing was worth a trial" not in message]


def broadcast(x, b):
    return x * b.atan().erf().tan().atan().sin().erf().tan().atan()


@pytest.mark.parametrize(("mark", "count"), [("inline", 1), ("store", 1), ("cut", 2)])
def test_a_cut_is_a_cut(mark, count):
    def chain(x, y):
        return ((x + y).sin() * y).relu()

    marker = SimpleNamespace(cache_key=None, marks=lambda graph: {"sin": mark})
    compiled = torch.compile(chain, backend=partial(compile_with_marks, marker=marker, settings={}))
    inputs = randn(999), randn(999)
    torch.testing.assert_close(compiled(*inputs), chain(*inputs))
    assert metrics.generated_kernel_count == count


@pytest.mark.skipif(DEVICE == "cpu", reason="the model's marks stand there")
@pytest.mark.parametrize("options", [{}, {"tune": 0}])
def test_no_mark_is_made_without_a_timing(options, caplog):
    inputs = randn(16384, 4096), randn(4096)
    compiled = torch.compile(broadcast, backend="fusecost", options=UNCACHED | options)
    torch.testing.assert_close(compiled(*inputs), broadcast(*inputs), rtol=1e-3, atol=1e-3)
    assert metrics.generated_kernel_count == 1
    assert "tune" in caplog.text
    caplog.clear()


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_tuning_cuts_a_costly_broadcast(dtype, capfd):
    inputs = randn(16384, 4096, dtype=dtype), randn(4096, dtype=dtype)
    tuned = torch.compile(broadcast, backend="fusecost", options={"tune": 5, "report": True})
    torch.testing.assert_close(tuned(*inputs), torch.compile(broadcast)(*inputs))
    assert "fusecost made" in capfd.readouterr().err


def test_a_tuned_step_updates_slices_after_a_warm_up_on_zeros():
    def heat_step(u, heat):
        u[:, 0] = 0
        u[1:-1] = 0.5 * (u[:-2] + u[2:]) + heat[1:-1]
        u[0] = heat[0]

    tuned = torch.compile(heat_step, backend="fusecost", options={"tune": 2})
    tuned(*torch.zeros(2, 4096, 4096, device=DEVICE).clone().unbind())
    ours, heat = randn(4096, 4096), randn(4096, 4096)
    eager = ours.clone()
    tuned(ours, heat)
    heat_step(eager, heat)
    torch.testing.assert_close(ours, eager)


def test_random_marks_change_no_result(caplog):
    found = inductor_equivalence.check(range(5), DEVICE)
    assert (found["wrong"], found.get("fell back")) == ([], None)
    assert found["with updates in place"]
    caplog.clear()


def test_a_training_step_matches_eager():
    layer = torch.nn.TransformerEncoderLayer(64, 4, 128, dropout=0, activation="gelu", device=DEVICE)
    x, target = randn(32, 8, 64), randn(32, 8, 64)
    ours, theirs = (
        torch.autograd.grad((function(x).softmax(-1) * target).sum(), list(layer.parameters()))
        for function in (torch.compile(layer, backend="fusecost", options=TUNED), layer)
    )
    torch.testing.assert_close(ours, theirs, rtol=1e-2, atol=1e-3)


def test_dropout_mutation_and_dynamic_shapes():
    def step(x, b, total):
        total.add_(broadcast(x, b).softmax(-1).sum(0))
        return functional.dropout(x, 0.5)

    compiled = torch.compile(step, backend="fusecost", dynamic=True, fullgraph=True, options=TUNED)
    for rows in (2048, 300):
        x, b, total = randn(rows, 512), randn(512), torch.zeros(512, device=DEVICE)
        assert 0.45 < (compiled(x, b, total) == 0).float().mean() < 0.55
        torch.testing.assert_close(total, broadcast(x, b).softmax(-1).sum(0), rtol=1e-3, atol=1e-3)


@pytest.mark.parametrize(
    ("dtype", "has_mask"), [(torch.float32, False), (torch.bfloat16, False), (torch.float32, True)]
)
def test_the_profilers_attention_is_attention(dtype, has_mask):
    operands = [randn(2, 4, 49, 32, dtype=dtype).transpose(1, 2).contiguous().transpose(1, 2) for _ in range(4)]
    given = dict(zip(("grad_out", "query", "key", "value"), operands))
    given["attn_mask"] = randn(2, 1, 49, 49, dtype=dtype) if has_mask else None
    given["out"], given["logsumexp"] = run_like("attention", given)
    gradients = run_like("attention_backward", given)
    leaves = [each.detach().requires_grad_() for each in operands[1:]]
    expected = functional.scaled_dot_product_attention(*leaves, given["attn_mask"])
    theirs = expected, *torch.autograd.grad(expected, leaves, given["grad_out"])
    torch.testing.assert_close((given["out"], *gradients), theirs, rtol=0.05, atol=0.05)


def test_the_profiler_times_each_kind_of_work():
    functions = [
        lambda x, ids: x.softmax(-1),
        lambda x, ids: torch.native_dropout(x, 0.1, True)[0],
        lambda x, ids: x.index_put([ids], x.sin(), accumulate=True),
        lambda x, ids: (x @ x).relu(),
        lambda x, ids: functional.scaled_dot_product_attention(*[x.view(2, 4, 128, 64)] * 3),
    ]
    inputs = torch.rand(256, 256), torch.zeros(256, dtype=torch.int64)
    graphs = [read_fx(make_fx(function, tracing_mode="fake")(*inputs).graph, "case") for function in functions]
    timer, progress = InductorTimer(DEVICE, 1), Mock()
    timer.time([dict(enumerate(graphs))], progress)
    times, _ = progress.timed.call_args.args
    assert (progress.failed.call_args_list, list(times)) == ([], [0, 1, 2, 3, 4])
    assert min(times.values()) > 0
    assert timer.machine()["device_spec"]["cores"] >= 1
