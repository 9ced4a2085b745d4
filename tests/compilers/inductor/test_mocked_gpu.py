"""The CUDA path without a GPU: the Triton code that Inductor writes, and what the timer asks of the device."""

import multiprocessing
import re
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from importlib.util import find_spec
from types import SimpleNamespace

import pytest
from helpers import document, node

import fusecost
from fusecost.graph.ops.dialect import op_of

torch = pytest.importorskip("torch")

import mocked_gpu  # noqa: E402
from mocked_gpu import kernels  # noqa: E402

from fusecost.compilers.inductor.timing import cuda  # noqa: E402

ROWS = [4096, 8192]


@pytest.fixture(scope="module")
def mocked():
    if not (torch.version.cuda and find_spec("triton")):
        pytest.skip("needs a CUDA build of torch, with Triton")
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), mocked_gpu.pretend) as process:
        yield lambda function, *arguments: process.submit(function, *arguments).result()


def loops(source):
    return len(re.findall(r"for r0_offset in", source))


def test_a_softmax_is_predicted_to_be_the_one_kernel_that_it_is(mocked):
    result = mocked(mocked_gpu.compiled, mocked_gpu.softmax, [ROWS], "fusecost")
    graph = fusecost.load_graph(result.graph)
    plan = fusecost.plan(graph, model="inductor-h200", options=fusecost.Options(strategy="amend"))
    assert "prims.prepare_softmax_online.default" in [each.op for each in graph.nodes]
    assert (len(plan.groups), len(kernels(result.source))) == (1, 1)
    assert ["pass the option 'tune'" in warning for warning in result.warnings] == [True]
    assert not [warning for warning in plan.warnings if "unknown" in warning]


def test_the_backend_makes_no_mark_in_triton_that_it_has_not_timed(mocked):
    shapes = [(16384, 4096), (4096,)]
    ours = mocked(mocked_gpu.compiled, mocked_gpu.costly_broadcast, shapes, "fusecost")
    plan = fusecost.plan(fusecost.load_graph(ours.graph), "inductor-h200", fusecost.Options(strategy="amend"))
    assert (len(plan.groups), len(kernels(ours.source))) == (2, 1)


def test_the_profiler_times_the_softmax_that_users_get(mocked):
    theirs = mocked(mocked_gpu.compiled, mocked_gpu.softmax, [ROWS], "inductor")
    for graph in (document({"x": ROWS}, node("y", "Softmax", "x")), theirs.graph):
        source = mocked(mocked_gpu.candidate, graph)
        assert (len(kernels(source)), loops(source)) == (1, loops(theirs.source)) == (1, 2)


def test_the_profiler_times_the_dropout_that_users_get(mocked):
    theirs = mocked(mocked_gpu.compiled, mocked_gpu.dropout, [ROWS], "fusecost")
    nodes = node("r", "aten.rand.default", size=ROWS), node("y", "aten.mul.Tensor", "x", "r")
    ours = [mocked(mocked_gpu.candidate, graph) for graph in (document({"x": ROWS}, *nodes), theirs.graph)]
    for source in (theirs.source, *ours):
        assert ["rand" in kernel.partition("@triton.jit")[2] for kernel in kernels(source)] == [True]


def test_the_attention_of_the_gpu_suite_runs_as_ops_that_a_gpu_has(mocked):
    code = "".join(mocked(mocked_gpu.suite_attention))
    called = set(re.findall(r"= torch\.ops\.aten\._scaled_dot_product_(\w+)", code))
    assert called == {f"{kind}_attention{way}" for kind in ("flash", "efficient") for way in ("", "_backward")}


def test_the_gpu_command_traces_the_kinds_that_have_no_timings(mocked):
    documents, sources = zip(*mocked(mocked_gpu.untimed_kinds))
    ops = {op_of(each).name for graph in map(fusecost.load_graph, documents) for each in graph.nodes}
    assert {"softmax_statistics", "random", "scatter", "matmul"} <= ops
    assert "unknown" not in ops
    assert all(map(kernels, sources))


class Stream:
    """A GPU's queue, on which a launch reaches an idle device 10 us late. The host is ahead until it waits."""

    def __init__(self):
        self.now_us, self.is_idle, self.captured, self.replayed = 0, True, None, []

    def launch(self, microseconds):
        if self.captured is not None:
            self.captured.append(microseconds)
            return
        self.now_us += microseconds + (10 if self.is_idle else 0)
        self.is_idle = False

    def graph(self):
        def replay():
            self.replayed.append(len(graph.kernels))
            self.launch(sum(graph.kernels))

        graph = SimpleNamespace(kernels=[], replay=replay)
        return graph

    @contextmanager
    def capture(self, graph):
        self.captured = graph.kernels
        yield
        self.captured = None

    def event(self, enable_timing):
        event = SimpleNamespace(
            record=lambda: setattr(event, "at_us", self.now_us),
            synchronize=lambda: setattr(self, "is_idle", True),
            elapsed_time=lambda end: (end.at_us - event.at_us) / 1000,
        )
        return event


def test_replays_are_queued_as_for_the_shipped_timings(monkeypatch):
    stream = Stream()
    for name, stand_in in {"CUDAGraph": stream.graph, "graph": stream.capture, "Event": stream.event}.items():
        monkeypatch.setattr(torch.cuda, name, stand_in)
    timed = cuda.times_us([lambda: stream.launch(1.25), lambda: stream.launch(5000)])
    assert [time_us for time_us, _ in timed] == pytest.approx([1.25, 5000])
    assert stream.replayed == [24] * 9 + [3] * 9


def test_a_worker_gives_its_memory_back_before_its_turn_ends(monkeypatch, tmp_path):
    from filelock import FileLock, Timeout

    def empty_cache():
        with pytest.raises(Timeout), FileLock(next(tmp_path.glob("*.lock")), timeout=0):
            pass
        emptied.append(True)

    emptied = []
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    monkeypatch.setattr(torch.cuda, "current_device", lambda: 0)
    monkeypatch.setattr(torch.cuda, "get_device_properties", lambda _: mocked_gpu.H200)
    monkeypatch.setattr(torch.cuda, "empty_cache", empty_cache)
    with pytest.raises(KeyError), cuda.exclusive():
        raise KeyError
    assert emptied == [True]
