"""Ops that stay ATen's own kernels. Marks are forced, so that no test depends on a timing."""

from functools import partial
from types import SimpleNamespace
from uuid import uuid4

import pytest

import fusecost
from fusecost.compilers.inductor.library.attributes import called_op
from fusecost.graph.subgraph import anonymous, extract_group
from fusecost.measure.tuning.confirmed import Confirmed
from fusecost.measure.tuning.measured import Effort
from fusecost.measure.tuning.trials import Trials
from fusecost.readers.graph_json import graph_to_json, read_json_graph
from fusecost.search.own_plan import own_plan

torch = pytest.importorskip("torch")

from torch._inductor.utils import run_and_get_code  # noqa: E402
from torch.nn import functional  # noqa: E402

from fusecost.compilers.inductor.backend import compile_with_marks  # noqa: E402
from fusecost.compilers.inductor.library import decomposed  # noqa: E402
from fusecost.compilers.inductor.library.calls import DECOMPOSED, LOWERED  # noqa: E402
from fusecost.compilers.inductor.library.finding import with_library_calls  # noqa: E402
from fusecost.compilers.inductor.timing.lowering import generate  # noqa: E402
from fusecost.readers.torch.fx import read_fx, tensor_name  # noqa: E402

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning")


class Seen(BaseException):
    """Ends a compile before it builds anything."""


@pytest.fixture(autouse=True)
def fresh_compiler(caplog):
    torch.manual_seed(0)
    torch.set_num_threads(1)
    yield
    assert not [record for record in caplog.get_records("call") if record.name == "fusecost"]


def marked(function, marks, cache_key=None, **how):
    torch.compiler.reset()
    marker = SimpleNamespace(cache_key=cache_key, marks=marks)
    return torch.compile(function, backend=partial(compile_with_marks, marker=marker, settings={}), **how)


def everywhere(graph):
    return {tensor_name(node): "library" for node in graph.nodes}


def as_tuning_sees(function, *arguments, **how):
    def stop(graph):
        raise Seen(with_library_calls(read_fx(graph, "post_grad"), graph))

    with pytest.raises(Seen) as seen:
        marked(function, stop, **how)(*arguments)
    return seen.value.args[0]


def offered(graph):
    return set(map(called_op, graph.nodes)) - {""}


def composites(x, grid, weight, bias):
    return (
        functional.grid_sample(x, grid, padding_mode="border", align_corners=True),
        functional.interpolate(x, scale_factor=1.7, mode="bilinear"),
        functional.pad(x, (1, 2, 2, 1), mode="reflect"),
        functional.max_pool2d(x, 3, stride=2),
        functional.avg_pool2d(x, 2),
        functional.layer_norm(x, (10,), bias, weight, eps=0.1),
        x.transpose(1, 3).softmax(2),
        functional.pad(x, (1, 2, 2, 1), mode="replicate"),
        x.log_softmax(1),
        x.logit(),
        x.pow(-1.5),
        (2**x).contiguous(),  # Inductor's own strides for it are not eager's
    )


@pytest.mark.parametrize("layout", [torch.contiguous_format, torch.channels_last])
def test_calls_give_eagers_values_and_strides(layout):
    x = torch.rand(2, 4, 9, 10).contiguous(memory_format=layout)
    x[0, 0, 0, :3] = torch.tensor([torch.nan, torch.inf, 0])
    given = x, torch.randn(2, 5, 6, 2), torch.randn(10), torch.randn(10)
    results, [source] = run_and_get_code(marked(composites, everywhere), *given)
    torch.testing.assert_close(results, composites(*given), equal_nan=True, check_stride=True)
    ops = "grid_sampler_2d upsample_bilinear2d reflection_pad2d max_pool2d_with_indices avg_pool2d native_layer_norm"
    for op in [*ops.split(), "_softmax", "logit", "pow"]:
        assert f"= torch.ops.aten.{op}." in source


def test_elementwise_calls_give_inductors_own_values_for_nan_infinities_and_extremes():
    windowed = {name for name in LOWERED | DECOMPOSED if "pool" in name or "pad" in name}
    others = {name for name in DECOMPOSED if name.startswith(("upsample", "grid", "_", "native"))} | {"pow", "atan2"}
    maps = [getattr(torch.ops.aten, name) for name in sorted((LOWERED | DECOMPOSED) - windowed - others)]

    def function(x, y):
        return torch.stack([*(op(x) for op in maps), *(x**e for e in (-0.5, -1.5, 1.5)), x**y, x.atan2(y)])

    odd = torch.tensor([0, -0.0, 1, -1, 0.5, 2.5, 89, -104, 1e-40, 1e9, 3e38, -3e38, torch.inf, -torch.inf, torch.nan])
    given = [each.flatten() for each in torch.meshgrid(odd, odd, indexing="ij")]
    ours, [source] = run_and_get_code(marked(function, everywhere), *given)
    torch.testing.assert_close(ours, torch.compile(function)(*given), equal_nan=True, rtol=1e-4, atol=1e-6)
    assert source.count("= torch.ops.aten.") >= len(maps)


def test_only_the_marked_op_changes_hands_at_any_size_and_with_gradients():
    def function(x):
        return x.softmax(0).tanh() + x.softmax(1).tanh()

    def marks(graph):
        return dict.fromkeys(["div", "tanh"], "library")

    compiled = marked(function, marks, dynamic=True)
    x = torch.randn(5, 7, requires_grad=True)
    result, sources = run_and_get_code(compiled, x)
    assert sources[0].count("= torch.ops.aten.tanh.") == 1
    with torch.compiler.set_stance("fail_on_recompile"):
        for each in (x, torch.randn(9, 4, requires_grad=True)):
            result = compiled(each)
            torch.testing.assert_close(result, function(each))
            gradients = [torch.autograd.grad(value.square().sum(), each) for value in (result, function(each))]
            torch.testing.assert_close(*gradients)


def test_a_graph_with_a_call_comes_back_from_inductors_cache():
    def function(x):
        return x.softmax(0)

    x, key = torch.randn(5, 7), str(uuid4())
    marked(function, everywhere, key)(x)
    result, [source] = run_and_get_code(marked(function, pytest.fail, key), x)
    assert "= torch.ops.aten._softmax." in source
    assert torch.equal(result, function(x))


def test_what_could_change_a_result_is_not_offered():
    def function(x, grid, half, image):
        return (
            half.softmax(1),
            half.tanh(),
            functional.interpolate(image, size=(4, 4), mode="bilinear"),
            functional.interpolate(x, scale_factor=1.7),
            functional.grid_sample(x, grid, mode="nearest", align_corners=False),
            functional.max_pool2d(x, 2, return_indices=True),
            functional.dropout(x),
            x.sin(),
        )

    x = torch.rand(1, 2, 6, 6)
    graph = as_tuning_sees(function, x, torch.rand(1, 3, 3, 2), x.half(), x.byte())
    assert offered(graph) == {"sin", "exp"}  # the softmax takes that in float32


def test_resizing_is_not_offered_where_a_scale_leaves_a_size_as_it_is():
    def function(x):
        return (
            functional.interpolate(x, scale_factor=(1.1, 2), mode="bilinear"),
            functional.interpolate(x, scale_factor=(2, 1.1), mode="bilinear"),
            functional.interpolate(x[0], scale_factor=1.1, mode="linear"),
            functional.interpolate(x, scale_factor=(1, 1.2), mode="bilinear"),
        )

    graph = as_tuning_sees(function, torch.rand(1, 2, 5, 6))
    assert list(filter(None, map(called_op, graph.nodes))) == ["upsample_bilinear2d"]


def test_a_call_with_sizes_is_not_offered_where_they_may_change():
    def function(x):
        return functional.interpolate(x, scale_factor=2, mode="bilinear"), x.softmax(1)

    assert offered(as_tuning_sees(function, torch.rand(2, 3, 5, 7), dynamic=True)) == {"_softmax", "exp"}


def test_a_wrong_guess_at_a_call_matches_nothing(monkeypatch):
    calls_of = decomposed._calls_of

    def along_another_axis(line):
        return [(text.replace('"dim": 1', '"dim": 0'), operands) for text, operands in calls_of(line)]

    monkeypatch.setattr(decomposed, "_calls_of", along_another_axis)
    assert offered(as_tuning_sees(lambda x: x.softmax(1), torch.rand(8, 8))) == {"exp"}


def test_tuning_tries_a_call_first_and_the_timer_builds_it():
    graph = as_tuning_sees(lambda x: (x + 1).softmax(0), torch.rand(256, 512))
    model = fusecost.load_model("inductor-cpu")
    plan = own_plan(graph, model.target)

    def changes():
        edits = dict.fromkeys(edit for place in plan.at for edit in plan.edits_in(place))
        return {(edit.name, plan.flow.nodes[edit.node].name): plan.change([edit]) for edit in edits}

    cost, call = Confirmed(plan, model, Trials(graph, None), Effort(1)), changes()["library", "div"]
    assert cost.ranked(cost.proposals(list(changes().values())))[0].edits[0].name == "library"
    parts = [read_json_graph(graph_to_json(anonymous(extract_group(graph, side)))).bind() for side in plan.sides(call)]
    before, after = (generate(part, "cpu") for part in parts)
    assert "torch.ops.aten._softmax" not in before
    assert "torch.ops.aten._softmax" in after
    assert "exp(" not in after
    plan.make_all(call.edits)
    assert plan.marks == {"div": "library"}
    assert {change for change in changes() if change[1] != "add"} == {("inline", "div")}
