import re

from helpers import EXAMPLE, chain_of, document, node
from playwright.sync_api import expect

import fusecost
from fusecost.compilers.decision import Decision
from fusecost.compilers.telling import Teller

from .steps import expect_chosen, in_one_browser, kernel_of, layers


def test_a_compiled_module_opens_on_the_change_with_its_gain_and_lines(show, tab):
    plan = show("plan", EXAMPLE.with_name("diffuse.hlo"))
    expect(tab.locator(".stat", has_text="as compiled")).to_be_visible()
    expect(tab.locator(".gap .better")).to_contain_text("saves")
    expect(tab.locator(".gap")).to_contain_text(f"({1 - plan['time_us'] / plan['baseline_us']:.0%})")
    expect(tab.locator(".largest")).to_contain_text("diffuse.py:8")
    expect(tab.locator(".difference")).to_contain_text("diffuse.py:8")
    expect(tab.locator(".details")).to_contain_text("while.5/body")


@in_one_browser
def test_inductors_own_plan_is_predicted_and_a_mark_is_the_change(show, tab):
    graph = document({"x": [512, 4096], "b": [4096]}, node("sin", "Sin", "b"), node("mul", "Mul", "x", "sin"))
    show("plan", graph | {"sources": {"sin": {"file": "/src/model.py", "line": 7}}}, "--strategy", "amend")
    expect(tab.locator(".largest")).to_contain_text("Store sin at model.py:7, which saves")


@in_one_browser
def test_a_gain_and_a_loss_are_this_plans_in_one_colour_each(show, tab, saved):
    other = saved({"groups": [["tanh0", "neg0"]]}, "other.json")
    plan = show("plan", layers(3), "--compare", other)
    expect(tab.get_by_role("button", name="2 differences")).to_be_visible()
    gap = plan["comparison"]["time_us"] - plan["time_us"]
    expect(tab.locator(".gap .better")).to_have_text(f"saves {gap:.3g} µs")
    expect(tab.locator(".row b .better, .difference .better")).to_contain_text(["saves"] * 2)
    show("plan", layers(1), "--compare", other, "--budget-steps", 0)
    expect(tab.locator(".gap .worse, .row b .worse, .difference .worse")).to_contain_text(["costs"] * 3)


def test_a_refused_partition_is_marked_and_opens_on_its_main_kernel(show, tab, saved):
    other = saved({"groups": [["mm0", "tanh0"]]}, "other.json")
    plan = show("plan", layers(1), "--compare", other)
    expect(tab.locator(".tag.refused")).to_have_count(3)
    expect(tab.locator(".gap, .list, .difference").locator(".better, .worse")).to_have_count(0)
    expect(tab.locator(".difference")).to_contain_text(re.compile("refuse.*'mm0'"))
    expect_chosen(tab, kernel_of(plan, "tanh0"))
    gap = plan["comparison"]["time_us"] - plan["time_us"]
    cost = f"{'saves' if gap > 0 else 'costs'} {abs(gap):.3g} µs"
    expect(tab.locator(".row b .neutral, .difference b.neutral")).to_have_text([cost] * 2)


@in_one_browser
def test_a_long_difference_says_how_much_is_left(show, tab, saved):
    show("plan", chain_of([f"n{at}" for at in range(50)]), "--compare", saved({"groups": []}, "other.json"))
    tab.get_by_role("button", name="45 of 50 left").click()
    expect(tab.locator(".difference")).to_contain_text("40 of 50 left")
    facts = tab.get_by_text("90% interval")
    assert facts.bounding_box()["y"] < tab.locator(".difference").bounding_box()["y"]


@in_one_browser
def test_a_regrouping_is_named_by_what_it_does(show, tab, saved):
    readers = [node(name, "Add", "c", "x") for name in "ab"]
    chain = [node("p", "Neg", "y"), node("q", "Relu", "p"), node("r", "Abs", "q")]
    graph = document({"x": [64, 64], "y": [64, 64]}, node("c", "Neg", "x"), *readers, *chain, outputs=["a", "b", "r"])
    other = saved({"groups": [["c", "a"], ["c", "b"], ["p"], ["q", "r"]]}, "other.json")
    show("plan", graph, "--budget-steps", 0, "--force", "p,q", "--compare", other)
    actions = tab.locator(".row .what").all_text_contents()
    assert sorted(actions) == ["Move q to another kernel", "Split 1 kernel into 2", "Stop recomputing c"]


def marked_graphs():
    """For each kind of mark: a model, a graph that is offered it, and the tensor."""
    tensors, sine = {"x": [512, 4096], "b": [4096]}, node("sin", "Sin", "b")
    shared = document(tensors, sine, node("mul", "Mul", "x", "sin"), node("add", "Add", "mul", "sin"))
    call = node("soft", "Softmax", "x", library_call='["_softmax.default"]', library_operands=[[0]])
    loop = node("loop", "hlo.while", tally={"kernels": 9000, "scalar": 9000})
    loops = document({"loop": {"shape": [], "dtype": "bool"}}, loop) | {"fused": {"loop": ["loop"]}}
    hlo = EXAMPLE.with_name("diffuse.hlo")
    return {
        ("inductor-cpu", "cut"): (shared, "sin", "Store sin", "never in one loop"),
        ("inductor-cpu", "store"): (shared, "sin", "Compute sin once", "may still share a loop"),
        ("inductor-cpu", "library"): (document(tensors, call), "soft", "Call ATen for soft", "does not price"),
        ("xla-cpu", "cut"): (hlo, "tanh.2", "Store tanh.2", "a kernel of its own"),
        ("xla-cpu", "loop"): (hlo, "ynn_fusion", "Make a loop of ynn_fusion", "hand it to its library"),
        ("xla-cpu", "whole"): (loops, "loop", "Run loop as one kernel", "no kernel in it is dispatched"),
    }


@in_one_browser
def test_every_kind_of_mark_is_drawn_and_explained_on_a_backends_page(tab, tmp_path):
    cases, models = marked_graphs(), {name: fusecost.load_model(name) for name in ("inductor-cpu", "xla-cpu")}
    assert cases.keys() == {(name, kind.name) for name in models for kind in models[name].target.compiler.change_kinds}
    for (model, mark), (source, tensor, action, meaning) in cases.items():
        (folder := tmp_path / model / mark).mkdir(parents=True)
        Teller(models[model], False, folder, False).tell(fusecost.load_graph(source), Decision({tensor: mark}))
        tab.goto(next(folder.iterdir()).as_uri())
        expect(tab.locator(".row .what")).to_have_text([action])
        expect(tab.locator(".difference")).to_contain_text(meaning)
        expect(tab.locator(".op:has(.mark) > text").first).to_have_text(tensor)
        expect(tab.locator(".op .mark")).to_have_text([mark])
        expect(tab.locator(".box.chosen.library")).to_have_count(0)
