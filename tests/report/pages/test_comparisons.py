import re

from helpers import EXAMPLE, chain_of, document, node
from playwright.sync_api import expect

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


@in_one_browser
def test_a_long_difference_says_how_much_is_left(show, tab, saved):
    show("plan", chain_of([f"n{at}" for at in range(50)]), "--compare", saved({"groups": []}, "other.json"))
    tab.get_by_role("button", name="45 of 50 left").click()
    expect(tab.locator(".difference")).to_contain_text("40 of 50 left")
