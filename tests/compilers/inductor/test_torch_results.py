"""No mark changes a result under Inductor. Marks are forced, so that no test depends on a model or on a timing."""

from dataclasses import replace
from functools import partial
from types import SimpleNamespace
from unittest import mock

import pytest

torch = pytest.importorskip("torch")

import inductor_equivalence  # noqa: E402
from torch._inductor.utils import run_and_get_code  # noqa: E402
from torch.fx.experimental.proxy_tensor import make_fx  # noqa: E402

from fusecost.compilers.inductor import aliasing, hazards, in_place  # noqa: E402
from fusecost.compilers.inductor.backend import compile_with_marks  # noqa: E402
from fusecost.compilers.inductor.contest import contest  # noqa: E402
from fusecost.compilers.inductor.copies import deep_copy  # noqa: E402
from fusecost.compilers.inductor.variation import variable_inputs  # noqa: E402
from fusecost.measure.tuning import racing  # noqa: E402
from fusecost.support.errors import InputError  # noqa: E402

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning")


@pytest.fixture(autouse=True)
def fresh_compiler(monkeypatch):
    monkeypatch.setattr("fusecost.support.warning._warned_of", set())
    monkeypatch.setattr(racing, "METHOD", replace(racing.METHOD, most_rounds=1))
    torch.manual_seed(0)
    torch.set_num_threads(1)


def marked(function, marks, cache_key=None):
    torch.compiler.reset()
    marker = SimpleNamespace(cache_key=cache_key, marks=marks if callable(marks) else lambda graph: marks)
    return torch.compile(function, backend=partial(compile_with_marks, marker=marker, settings={}))


def every_update(graph):
    return {node.name: "cut" for node in graph.nodes if in_place.is_possible(node)}


def loops(source):
    return source.count("for(int64_t x0=")


def heat_step(u, heat):
    u[:, 0] = 0
    u[1:-1] = 0.5 * (u[:-2] + u[2:]) + heat[1:-1]
    return u


def mix_planes(u, v):
    old = v[:, :, 0] * 2
    u[1:-1, 1:-1, 0] += u[2:, 1:-1, 1].tanh()
    u[1:-1, 1:-1, 2] += u[:-2, 1:-1, 0].tanh()
    return old + u[:, :, 2]


def old_values_read_later(u, heat):
    first = torch.slice_scatter(u.sin(), heat[:4], 0, 2, 6)
    second = torch.slice_scatter(first, first[:-1], 0, 1)
    return torch.cat([first, second]) @ u, first[3]


@pytest.mark.parametrize("function", [heat_step, old_values_read_later])
def test_an_update_in_place_reads_only_old_values(function, caplog):
    u, heat = torch.randn(32, 32), torch.randn(32, 32)
    ours, eager = u.clone(), u.clone()
    with mock.patch.object(in_place, "_give_a_buffer", wraps=in_place._give_a_buffer) as chains:
        result = marked(function, every_update)(ours, heat)
    torch.testing.assert_close((result, ours), (function(eager, heat), eager))
    assert [len(call.args[0]) for call in chains.call_args_list] == [2]
    assert not [record for record in caplog.records if record.name == "fusecost"]


@pytest.mark.parametrize("is_prevented", [True, False])
def test_a_read_stays_between_its_two_writes(is_prevented, monkeypatch, caplog):
    def function(x, y, scale):
        first = y - x
        x[:, 1, 0] = x[:, 0, 1]
        x[1:-1, :, 0] += first[1:-1, :, -1]
        between = x * scale
        x[1:, :, -1] = y[1:, :, 0]
        return between + y

    if not is_prevented:  # then the check of the finished schedule must catch it
        monkeypatch.setattr(hazards, "would_forget_a_write", lambda *_: False)
    ours, y, scale = torch.randn(5, 5, 16), torch.randn(5, 5, 16), torch.randn(5, 1, 16)
    eager = ours.clone()
    torch.testing.assert_close(
        (marked(function, every_update)(ours, y, scale), ours), (function(eager, y, scale), eager)
    )
    assert ("wrong side of a write" in caplog.text) != is_prevented


def test_an_argument_is_updated_with_no_copy_of_it():
    def borders(u):
        u[0] = 1
        u[:, -1] += 2

    _, [source, _] = run_and_get_code(marked(borders, every_update), torch.randn(64, 64))
    assert "(64, 64)" not in "".join(line for line in source.splitlines() if "empty_strided_cpu(" in line)


SHARINGS = {
    "a view": lambda memory: memory[:-1].view(16, 16, 4),
    "a shifted view": lambda memory: memory[1:].view(16, 16, 4),
    "another storage": lambda memory: torch.from_numpy(memory.numpy())[1:].view(16, 16, 4),
}


def test_arguments_that_share_memory_later_get_inductors_result_from_a_cached_graph_too(tmp_path):
    def results(function):
        torch.manual_seed(0)
        found = [function(torch.randn(16, 16, 4), torch.randn(16, 16, 4))]
        for share in SHARINGS.values():
            memory = torch.randn(16 * 16 * 4 + 1)
            found += [function(memory[:-1].view(16, 16, 4), share(memory)), memory]
        return found

    stock = results(torch.compile(mix_planes))
    torch.testing.assert_close(stock[:3], results(mix_planes)[:3])
    for marks in (every_update, pytest.fail):  # the second compile comes from the cache
        torch.testing.assert_close(results(marked(mix_planes, marks, cache_key=str(tmp_path))), stock)


def test_a_graph_whose_first_arguments_share_memory_is_not_marked(monkeypatch, caplog):
    monkeypatch.setattr("fusecost.compilers.inductor.steering.apply_marks", pytest.fail)
    u = torch.randn(16, 16, 4)
    marked(mix_planes, every_update)(u, torch.from_numpy(u.numpy()))
    assert "may share memory" in caplog.text


def test_a_complex_array_is_not_updated_in_place():
    def function(a, b):
        a = a * 2
        a[0] = b[1] * 2
        return a

    a, b = torch.randn(2, 8, 8, dtype=torch.complex64)
    everything = marked(function, lambda graph: dict.fromkeys(map(str, graph.nodes), "cut"))
    torch.testing.assert_close(everything(a, b), function(a, b))


def test_overlap_is_of_bytes():
    memory = torch.zeros(4, 8)
    assert not aliasing.overlap([memory[0], memory[1], memory[2:].t(), memory[:0], torch.zeros(3)])
    assert aliasing.overlap([memory[:, 0], memory[3, :1]])
    assert aliasing.overlap([memory[0, 7:].view(torch.uint8)[3:], memory[0].expand(9, 8)])


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_a_cut_keeps_half_precision_as_wide_as_inductor_does(dtype):
    def scale_by_power(x, base):
        return x * (base.pow(2.5) - base * base * base.sqrt() + base)

    given = torch.full((64, 48), 1e-3, dtype=dtype), torch.linspace(0, 300, 48, dtype=dtype)
    result, [source] = run_and_get_code(marked(scale_by_power, {"pow_1": "cut"}), *given)
    torch.testing.assert_close(result, torch.compile(scale_by_power)(*given))
    assert result.isfinite().all()
    assert loops(source) == 2


@pytest.mark.parametrize("then", [lambda each: each, lambda each: each.view(8, 8) @ each.view(8, 8).t().sign()])
def test_a_cut_that_would_round_another_value_is_not_made(then, caplog):
    def function(x, y):
        large = (x * y).exp()  # a result, so it is stored; Inductor's own loop hands it on in float32
        part = large[:8]  # which it does load again, in a loop of another length
        return large, then(large * (large * 1e-7).sin()), part * (part * 1e-7).sin()

    x, y = torch.linspace(0, 4, 64).half(), torch.linspace(0, 3, 64).half()
    stock = torch.compile(function)(x, y)
    assert (stock[0].isinf().any(), stock[1].isinf().any()) == (True, False)
    torch.testing.assert_close(marked(function, {"sin": "cut"})(x, y), stock)
    assert "could round values that Inductor does not" in caplog.text


def test_random_marks_change_no_result():
    found = inductor_equivalence.check(range(5))
    assert (found["wrong"], found.get("fell back")) == ([], None)
    assert min(found[kind] for kind in ("with updates in place", "in half precision", "with gradients")) > 0


def verdict(stock, ours, *arguments, variable=()):
    return contest(lambda given: stock(*given), lambda given: ours(*given), arguments, False, variable).same_results


@pytest.mark.parametrize(
    ("dtype", "error"), [(torch.float32, 3e-4), (torch.float16, 0.01), (torch.bfloat16, 0.04), (torch.float8_e5m2, 0.3)]
)
def test_the_race_sees_an_error_of_a_few_last_places(dtype, error):
    x = torch.randn(1000)
    assert verdict(lambda x: x.to(dtype), lambda x: (x * (1 + 1e-9)).to(dtype), x)
    assert not verdict(lambda x: x.to(dtype), lambda x: (x * (1 + error)).to(dtype), x)


@pytest.mark.parametrize("fill", [0.0, 1.0])
def test_the_race_is_not_fooled_by_a_warm_up_on_constants(fill):
    x = torch.full((50,), fill)
    assert verdict(torch.sin, lambda x: x.sin().flip(0), x)
    assert not verdict(torch.sin, lambda x: x.sin().flip(0), x, variable=[0])
    assert not verdict(torch.sin, lambda x: x.sin().flip(0), x * 1j, variable=[0])
    assert verdict(torch.sin, torch.sin, x, variable=[0])
    assert (x == fill).all()


def test_floats_that_lead_to_an_index_or_a_draw_are_not_varied():
    def function(table, positions, ids, odds, scale):
        return table[(positions * 3).long()] * table[ids] * torch.bernoulli(odds), (scale * 9).long()

    inputs = torch.rand(4), torch.rand(4), torch.arange(4), torch.rand(4), torch.rand(4)
    assert variable_inputs(make_fx(function, tracing_mode="fake")(*inputs).graph) == [0, 4]


TOTAL = torch.zeros(3)


def test_compare_changes_nothing_that_a_function_holds():
    import fusecost.torch

    norm, history, calls, weight = torch.nn.BatchNorm1d(3), [], torch.zeros(()), torch.ones(3, requires_grad=True) * 2
    last = None

    @torch.no_grad()
    def count():
        calls.add_(1)

    def step(x):
        nonlocal last
        count()
        history.append(1)
        TOTAL.add_(x[0])
        last = norm(x) * weight * calls
        return last

    assert fusecost.torch.compare(step, torch.randn(8, 3)).same_results
    assert (norm.num_batches_tracked, history, calls, TOTAL.tolist(), last) == (0, [], 0, [0, 0, 0], None)


def test_compare_changes_no_argument_of_any_kind():
    import fusecost.torch

    def step(models, state, counts, x):
        state.total = state.total + x
        counts += 1
        return models[0](state.total)

    norm, state, counts = torch.nn.BatchNorm1d(3), SimpleNamespace(total=torch.zeros(8, 3)), torch.zeros(2).numpy()
    assert fusecost.torch.compare(step, [norm], state, counts, torch.randn(8, 3)).same_results
    assert (norm.num_batches_tracked, state.total.any(), counts.any()) == (0, False, False)


def test_a_copy_of_a_function_keeps_what_its_parts_share():
    history = []
    note = history.append

    def step(x, scale={"by": 2}):  # noqa: B006
        note(x * scale["by"])
        scale["by"] += 1
        return history if x == 0 else step(x - 1)

    assert (deep_copy(partial(step, 2))(), history) == ([4, 3, 0], [])
    assert step(1) == [2, 0]


def test_a_function_that_cannot_be_copied_is_refused():
    batches = (each for each in range(3))
    with pytest.raises(InputError, match=r"copy.*generator"):
        deep_copy(lambda: next(batches))
