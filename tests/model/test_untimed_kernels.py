"""Kernels of kinds that no model has timings of: their prices, their basis, and their share of a plan."""

import json

import pytest
from helpers import FIXTURES, graph, node
from hlo_files import SUM, module, read
from onnx_models import as_text, from_text

import fusecost
from fusecost.model.kinds import Kinds
from fusecost.report.plan_view import Subject, plan_view
from fusecost.search import planning

MODELS = ["xla-cpu", "inductor-cpu", "inductor-h200", "ascend", FIXTURES / "model-v1.model"]
SOFTMAX = (
    "x = f32[12288,128] parameter(0)",
    "zero = f32[] constant(0)",
    "top = f32[12288] reduce(x, zero), dimensions={1}, to_apply=max",
    "tops = f32[12288,128] broadcast(top), dimensions={0}",
    "shifted = f32[12288,128] subtract(x, tops)",
    "e = f32[12288,128] exponential(shifted)",
    "total = f32[12288] reduce(e, zero), dimensions={1}, to_apply=sum",
    "totals = f32[12288,128] broadcast(total), dimensions={0}",
    "ROOT y = f32[12288,128] divide(e, totals)",
)
FOLDS = SUM + SUM.replace("sum", "max").replace("add", "maximum")
BRANCH = """g (float[512, 512] x, bool c) => (y) {
    i = If <then_branch = t () => (a) { e = Exp(x)  a = Sin(e) }, else_branch = f () => (b) { b = Neg(x) }> (c)
    y = Erf(i) }"""


def softmax_as_fusion(kind):
    inside = "inside {\n" + "\n".join(SOFTMAX) + "\n}\n"
    fusion = f"ROOT whole = f32[12288,128] fusion(p), kind={kind}, calls=inside"
    return read(module("p = f32[12288,128] parameter(0)", fusion, before=FOLDS + inside))


def test_each_reduction_in_a_librarys_fusion_or_a_composite_runs_once():
    """As separate kernels, which were timed, the same work gives the order of the price."""
    apart = fusecost.plan(read(module(*SOFTMAX, before=FOLDS)), "xla-cpu")
    assert apart.backed_share == 1
    composites = [graph({"x": [12288, 128]}, node("y", op, "x")) for op in ("Softmax", "LogSoftmax")]
    for loaded in (softmax_as_fusion("kCustom"), *composites):
        assert 0.3 < fusecost.plan(loaded, "xla-cpu").time_us / apart.time_us < 3


@pytest.mark.parametrize("model", MODELS, ids=lambda model: getattr(model, "name", model))
def test_a_librarys_fusion_or_a_branch_is_never_learned(model):
    for loaded in (softmax_as_fusion("kCustom"), from_text(BRANCH)):
        group = fusecost.plan(loaded, model).groups[0]
        assert (group.basis, group.unplanned) == ("analytical", True)
        assert "control flow or library fusions" in group.note


def test_a_loop_has_the_note_of_a_branch():
    loop = """g (float[512] x, bool c) => (y) <int64 trips = {3}> {
        y = Loop <body = b (int64 i, bool go, float[512] v) => (on, w) {
            on = Identity(go)  w = Erf(v) }> (trips, c, x) }"""
    notes = {fusecost.plan(from_text(text)).groups[0].note for text in (loop, BRANCH)}
    assert notes == {"the model has no timings of control flow or library fusions; the cost is a guess"}


def test_a_librarys_fusion_is_told_from_a_loop_that_does_the_same():
    inside = "inside {\n q = f32[4096] parameter(0)\n ROOT r = f32[4096] exponential(q)\n}\n"
    lines = "a = f32[4096] exponential(x)", "ROOT b = f32[4096] fusion(a), kind=kCustom, calls=inside"
    plan = fusecost.plan(read(module("x = f32[4096] parameter(0)", *lines, before=inside)), "xla-cpu")
    assert [group.basis for group in plan.groups] == ["learned", "analytical"]


def test_a_loop_with_nested_reductions_is_dear_and_not_learned():
    loaded = softmax_as_fusion("kLoop")
    [score] = fusecost.score(loaded, [{"nodes": loaded.fused["whole"]}], "xla-cpu")
    assert (score.basis, "a reduction inlined" in score.note) == ("analytical", True)
    assert 3 < score.time_us / score.baseline_us < 50


def test_a_reduction_of_each_row_is_hoisted_out_of_the_loop_along_that_row():
    loaded = graph({"x": [2048, 768]}, node("t", "ReduceSum", "x", axes=[1]), node("y", "Mul", "x", "t"))
    [score] = fusecost.score(loaded, [{"nodes": ["t", "y"]}], "xla-cpu")
    assert score.basis == "analytical"
    assert score.time_us < 2 * score.baseline_us


def test_timings_of_inlined_reductions_are_recorded():
    timed = Kinds.of_row({"op.sum", "dtype.float32", "reduction.broadcast"})
    assert Kinds.from_json(timed.to_json()).lacks_patterns(timed) == []
    assert len(Kinds.of_row({"op.sum", "dtype.float32"}).lacks_patterns(timed)) == 1


@pytest.mark.parametrize(("model", "basis"), [("xla-cpu", "analytical"), ("inductor-cpu", "learned")])
def test_a_sum_does_not_back_a_reduction_that_keeps_positions(model, basis):
    [group] = fusecost.plan(graph({"x": [256, 256]}, node("y", "ArgMax", "x", axis=1)), model).groups
    assert group.basis == basis


def test_the_backed_share_leaves_out_what_lies_beyond_the_timings():
    nodes = node("near", "Relu", "x"), node("far", "Relu", "z")
    plan = fusecost.plan(graph({"x": [2**22], "z": [2**26]}, *nodes, outputs=["near", "far"]))
    near, far = sorted(plan.groups, key=lambda group: group.time_us)
    assert (far.basis, bool(far.unfamiliar)) == ("learned", True)
    assert plan.backed_share == pytest.approx(near.time_us / plan.time_us)


def test_the_page_and_the_command_line_give_the_same_shares(cli, tmp_path):
    (path := tmp_path / "branch.onnxtxt").write_text(as_text(BRANCH))
    model = fusecost.load_model()
    outcome = planning.search(fusecost.load_graph(path), model, fusecost.Options())
    plan, view = outcome.plan, plan_view(outcome, model, Subject(path.name))
    assert 0.1 < plan.unplanned_share == plan.groups[0].time_us / plan.time_us < 0.99
    assert fusecost.Plan.from_json(json.loads(json.dumps(plan.to_json()))) == plan
    _, printed, warned = cli("plan", path)
    assert f"timings back {view['backed_text']} of" in printed
    assert f"{view['unplanned_text']} of it is in bodies that are not planned" in printed
    assert f"(If) ({plan.unplanned_share:.0%} of the time)" in warned
