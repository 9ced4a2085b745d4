"""The backend under the model alone. test_tuned_torch.py has it measure."""

import logging
import random
import re
import socket
import subprocess
import sys
from functools import partial
from importlib import import_module

import pytest
from conftest import free_port
from helpers import FIXTURES

import fusecost
from fusecost.compilers.summary import OVERRIDES

torch = pytest.importorskip("torch")

from torch._dynamo.utils import counters  # noqa: E402
from torch._inductor import custom_graph_pass  # noqa: E402
from torch._inductor.utils import run_and_get_code  # noqa: E402
from torch.nn import functional  # noqa: E402

from fusecost.compilers.inductor.backend import compile_with_marks  # noqa: E402

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning")


@pytest.fixture(autouse=True)
def fresh_compiler(monkeypatch):
    monkeypatch.setattr("fusecost.support.warning._warned_of", set())
    monkeypatch.setitem(OVERRIDES, "tune", 0)
    torch.compiler.reset()
    torch.manual_seed(0)
    torch.set_num_threads(1)


def broadcast(x, b):
    return x * functional.gelu(b).sin()


HOOK = "post_grad_custom_post_pass"
INPUTS = torch.randn(512, 256), torch.randn(256)


def nests(function, *inputs, **arguments):
    """The outermost loops of the generated C++, once the results have been checked against eager's."""
    result, sources = run_and_get_code(torch.compile(function, **arguments), *inputs)
    torch.testing.assert_close(result, function(*inputs))
    return re.split(r"for\(int64_t x0=", "".join(re.findall(r"r'''(.*?)'''", sources[0], re.DOTALL)))[1:]


def logged(caplog):
    return [record.message for record in caplog.records if record.name == "fusecost"]


class Fixed:
    cache_key = None

    def __init__(self, **marks):
        self.marks = lambda graph: marks


@pytest.mark.parametrize(("mark", "count"), [("inline", 1), ("store", 1), ("cut", 2)])
def test_a_cut_is_a_cut(mark, count):
    backend = partial(compile_with_marks, marker=Fixed(sin=mark), settings={})
    found = nests(lambda x, y: ((x + y).sin() * y).relu(), torch.randn(999), torch.randn(999), backend=backend)
    assert len(found) == count
    assert ["sin(" in nest for nest in found] == [True, False][:count]


@pytest.mark.parametrize(("mark", "count"), [("inline", 2), ("store", 1)])
def test_a_stored_value_is_computed_once(mark, count):
    def two_readers(x):
        shared = x.sin()
        return shared[:40] + 1, shared * 2

    backend = partial(compile_with_marks, marker=Fixed(sin=mark), settings={})
    assert sum("sin(" in nest for nest in nests(two_readers, torch.randn(64, 64), backend=backend)) == count


def test_the_model_cuts_a_costly_broadcast_and_other_compiles_are_unaffected():
    assert ["erf(" in nest for nest in nests(broadcast, *INPUTS, backend="fusecost")] == [True, False]
    assert len(nests(broadcast, *INPUTS)) == 1


def test_a_good_default_is_left_alone():
    def chain(x, b):
        return (x + b).relu() * 2

    assert nests(chain, *INPUTS, backend="fusecost") == nests(chain, *INPUTS)


def test_the_backend_needs_no_import():
    code = "import torch; print(torch.compile(torch.sin, backend='fusecost')(torch.zeros(2)))"
    assert "0., 0." in subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout


def test_gradients_match_eager(caplog):
    caplog.set_level(logging.INFO, "fusecost")
    inputs = [value.clone().requires_grad_() for value in INPUTS]
    with torch._inductor.config.patch(fx_graph_cache=False):
        compiled = torch.compile(broadcast, backend="fusecost")(*inputs)
        ours = torch.autograd.grad(compiled.square().sum(), inputs)
    theirs = torch.autograd.grad(broadcast(*inputs).square().sum(), inputs)
    torch.testing.assert_close(ours, theirs, rtol=1e-4, atol=1e-3)
    assert ["cut" in message for message in logged(caplog) if "marks" in message] == [True, True]


@torch.library.custom_op("fusecost_test::twice", mutates_args=())
def twice(x: torch.Tensor) -> torch.Tensor:
    return x * 2


twice.register_fake(torch.empty_like)


def test_mutation_randomness_unknown_ops_and_dynamic_shapes(caplog):
    def awkward(x, b, total):
        y = twice(broadcast(x, b)) + torch.rand_like(x)
        total.add_(y.sum(0))
        x[1:3] = b.cos()
        return y.flatten()[: x.shape[0] * 3]

    caplog.set_level(logging.INFO, "fusecost")
    options = {"fallback_random": True, "fx_graph_cache": False}
    compiled = torch.compile(awkward, backend="fusecost", dynamic=True, fullgraph=True, options=options)
    for rows in (512, 300):
        results = []
        for function in (compiled, awkward):
            torch.manual_seed(1)
            inputs = torch.randn(rows, 256), torch.randn(256), torch.zeros(256)
            results.append((function(*inputs), *inputs))
        torch.testing.assert_close(*results, rtol=1e-4, atol=1e-3)
    assert ["cut" in message for message in logged(caplog)] == [True]  # one compile serves both sizes


def test_nested_results_and_shapes_that_depend_on_data_are_read():
    from torch.fx.experimental.proxy_tensor import make_fx

    from fusecost.readers.torch.fx import read_fx

    library = torch.library.Library("fusecost_nested", "DEF")
    library.define("pieces(Tensor x) -> (Tensor, Tensor[])")
    library.impl("pieces", lambda x: (x + 1, [x + 2, x + 3]), "CompositeExplicitAutograd")

    def awkward(x):
        found = torch.ops.fusecost_nested.pieces(x)[1][1].nonzero()
        return torch.cat([found, found])

    graph = read_fx(make_fx(awkward, tracing_mode="symbolic")(torch.ones(8)).graph, "awkward")
    assert graph.tensors[graph.outputs[0]].shape == (128, 1)
    assert "pieces" in fusecost.plan(graph).warnings[0]


def test_a_fault_in_planning_does_not_fail_the_compile(monkeypatch, caplog):
    monkeypatch.setattr("fusecost.compilers.inductor.offers.read_fx", lambda *_: {}["oops"])
    assert len(nests(broadcast, *INPUTS, backend="fusecost", options={"fx_graph_cache": False})) == 1
    assert "oops" in caplog.text


def test_the_cache_serves_a_plan_only_to_the_settings_that_made_it():
    def count(**options):
        torch.compiler.reset()
        counters.clear()
        return len(nests(broadcast, *INPUTS, backend="fusecost", options=options)), counters["inductor"][
            "fxgraph_cache_hit"
        ]

    assert count()[0] == 2
    assert count(confidence=1)[0] == 1
    assert count() == (2, 1)


def test_another_model_has_another_cache_key():
    from fusecost.compilers.planner import Host, Planner
    from fusecost.measure.tuning.results import Machine

    host = Host(Machine("torch", "a CPU", threads=1))
    assert Planner("inductor-cpu", host).cache_key != Planner(FIXTURES / "model-v1.model", host).cache_key


def test_a_users_own_pass_still_runs():
    seen = []
    assert len(nests(broadcast, *INPUTS, backend="fusecost", options={HOOK: seen.append})) == 2
    assert len(seen) == 1


def test_a_pass_that_asks_whether_it_is_inference_is_told():
    if not hasattr(custom_graph_pass, "CustomInferenceAwareGraphPass"):
        pytest.skip("this release has no such pass")
    told, plain = [], []

    class Aware(custom_graph_pass.CustomInferenceAwareGraphPass):
        def __call__(self, graph, is_inference):
            told.append(is_inference)

        def uuid(self):
            return None

    options = {HOOK: [Aware(), plain.append]}
    assert len(nests(broadcast, *INPUTS, backend="fusecost", options=options)) == 2
    with torch._inductor.config.patch(post_grad_custom_post_pass=Aware()):
        result = torch.compile(broadcast, backend="fusecost")(*(value.clone().requires_grad_() for value in INPUTS))
    result.sum().backward()
    assert (told, len(plain)) == ([True, False, False], 1)


class SinToCos(custom_graph_pass.CustomGraphPass):
    """As a hasty pass would, it gives its new node no example value."""

    def __init__(self, is_on):
        self.is_on = is_on

    def __call__(self, graph):
        for node in graph.find_nodes(op="call_function", target=torch.ops.aten.sin.default) if self.is_on else ():
            with graph.inserting_before(graph.output_node()):
                node.replace_all_uses_with(graph.call_function(torch.ops.aten.cos.default, node.args))
            graph.erase_node(node)

    def uuid(self):
        return type(self), self.is_on


def test_the_graph_is_planned_as_a_users_pass_leaves_it_and_cached_under_its_key(caplog):
    assert len(nests(broadcast, *INPUTS, backend="fusecost", options={HOOK: SinToCos(False)})) == 2
    compiled = torch.compile(broadcast, backend="fusecost", options={HOOK: SinToCos(True)})
    result, [source] = run_and_get_code(compiled, *INPUTS)
    torch.testing.assert_close(result, INPUTS[0] * functional.gelu(INPUTS[1]).cos())
    assert (source.count("for(int64_t x0="), logged(caplog)) == (2, [])


def test_passes_at_every_other_hook_run_once():
    seen = []

    def noting(hook):
        def run(subject):
            seen.append(hook)
            return subject

        return run

    hooks = ["pre_grad_custom_pass", "joint_custom_pre_pass", "joint_custom_post_pass", "post_grad_custom_pre_pass"]
    hooks += [HOOK, "_pre_fusion_custom_pass", "_post_fusion_custom_pass"]
    assert len(nests(broadcast, *INPUTS, backend="fusecost", options={hook: noting(hook) for hook in hooks})) == 2
    assert seen == hooks


def test_a_fault_in_a_users_pass_is_theirs_to_see(caplog):
    with pytest.raises(Exception, match="my own"):
        torch.compile(broadcast, backend="fusecost", options={HOOK: lambda graph: {}["my own"]})(*INPUTS)
    assert not logged(caplog)


def moved(*_, **__):
    raise AttributeError("it has moved")


def break_import(monkeypatch):
    monkeypatch.delitem(sys.modules, f"{OURS}.marking")
    monkeypatch.delattr(custom_graph_pass, "CustomGraphPass")


OURS = "fusecost.compilers.inductor"
BREAKAGES = {
    "import": break_import,
    "setting": lambda patch: patch.setattr(f"{OURS}.marking.HOOK", "a_hook_that_is_gone"),
    "signature": lambda patch: patch.setattr(f"{OURS}.marking.compile_fx", lambda module, inputs: None),
    "choices": lambda patch: patch.setattr("torch._inductor.virtualized.V.set_choices_handler", moved),
    "pass": lambda patch: patch.setattr(f"{OURS}.marking._MarkingPass.__call__", lambda self: None),
    "lowering": lambda patch: patch.setitem(torch._inductor.lowering.lowerings, torch.ops.fusecost.mark.default, moved),
    "scheduler": lambda patch: patch.setattr(f"{OURS}.enforcement._Choices.can_fuse", moved),
}


@pytest.mark.parametrize("where", BREAKAGES)
def test_a_moved_api_gives_one_warning_and_stock_inductor_which_is_not_cached(where, monkeypatch, caplog):
    import_module(f"{OURS}.marking")
    options = {"confidence": random.SystemRandom().uniform(0.89, 0.9)}  # a cache key that no run has had
    with monkeypatch.context() as patch:
        BREAKAGES[where](patch)
        assert nests(broadcast, *INPUTS, backend="fusecost", options=options) == nests(broadcast, *INPUTS)
        inputs = [value.clone().requires_grad_() for value in INPUTS]
        compiled = torch.compile(broadcast, backend="fusecost", options=options)
        ours, theirs = (torch.autograd.grad(function(*inputs).sum(), inputs) for function in (compiled, broadcast))
        torch.testing.assert_close(ours, theirs, rtol=1e-4, atol=1e-3)
    assert ["as stock Inductor" in message for message in logged(caplog)] == [True]
    torch.compiler.reset()
    assert len(nests(broadcast, *INPUTS, backend="fusecost", options=options)) == 2


def test_the_fallback_keeps_branches_mutations_and_the_users_pass(monkeypatch, caplog):
    def branching(x, b, total):
        total.add_(b.sin())
        return torch.cond(x.sum() > -1e9, broadcast, torch.add, (x, b))

    import_module(f"{OURS}.marking")
    BREAKAGES["lowering"](monkeypatch)
    (x, b), total = INPUTS, torch.zeros(256)
    options = {HOOK: SinToCos(True), "fx_graph_cache": False}
    result = torch.compile(branching, backend="fusecost", fullgraph=True, options=options)(x, b, total)
    torch.testing.assert_close((result, total), (x * functional.gelu(b).cos(), b.cos()))
    assert ["it has moved" in message for message in logged(caplog)] == [True]


def test_a_dead_service_warns_once_and_is_not_cached(url, caplog):
    options = {"url": f"http://127.0.0.1:{free_port()}"}
    assert len(nests(broadcast, *INPUTS, backend="fusecost", options=options)) == 1
    nests(torch.cos, INPUTS[1], backend="fusecost", options=options)
    assert sum("down or slow" in message for message in logged(caplog)) == 1
    assert len(nests(broadcast, *INPUTS, backend="fusecost", options={"url": url, "timeout": 60})) == 2


def test_a_silent_service_is_given_up_on(caplog):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        options = {"url": f"http://127.0.0.1:{silent.getsockname()[1]}", "timeout": 0.2}
        assert len(nests(broadcast, *INPUTS, backend="fusecost", options=options)) == 1
    assert "down or slow" in caplog.text


def test_each_graph_gets_a_page_even_when_it_was_compiled_before(tmp_path):
    for compiles in (1, 2):
        torch.compiler.reset()
        torch.compile(broadcast, backend="fusecost", options={"html": tmp_path / "pages"})(*INPUTS)
        pages = list((tmp_path / "pages").glob("*.html"))
        assert len(pages) == compiles
    assert '"op":"aten.sin.default"' in pages[0].read_text()
