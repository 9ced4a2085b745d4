import pytest
from helpers import HOSTILE_NAMES, chain_of, document, node
from playwright.sync_api import expect

from fusecost.report import plan_view

from .steps import TIMES, expect_chosen, find, in_one_browser, kernel_of, layers

MIDDLE_OF_PICTURE = """() => {
  const canvas = document.querySelector(".canvas"), frame = canvas.getBoundingClientRect();
  const { x, y, width } = canvas.firstChild.getBoundingClientRect();
  const zoom = width / canvas.firstChild.viewBox.baseVal.width;
  return [(frame.x + canvas.clientWidth / 2 - x) / zoom, (frame.y + canvas.clientHeight / 2 - y) / zoom];
}"""


def test_a_click_shows_a_group_and_the_address_keeps_it(show, tab):
    plan = show("plan", layers(4))
    expect(tab.locator(".box")).to_have_count(len(plan["groups"]))
    expect(tab.locator(".row .times")).to_contain_text([f"{TIMES}4"] * 2)
    tab.locator(".op", has_text="tanh1").click()
    tab.reload()
    for text in ("90% interval", "float32[256, 256]", "262 kB", "'mm1'", "not allowed", "2 of 4"):
        expect(tab.locator(".details")).to_contain_text(text)
    expect(tab.locator(".row[aria-current]")).to_contain_text("Tanh Neg")
    tab.evaluate("location.hash = 'kernel=kernel_3'")
    expect_chosen(tab, "kernel_3")
    tab.evaluate("location.hash = 'kernel=none&node=none&name=none'")
    expect_chosen(tab, "kernel_1")


@in_one_browser
def test_the_head_says_what_was_planned_and_what_backs_it(show, tab):
    graph = layers(1, "batch") | {"folded": ["shape"]}
    plan = show("plan", graph, "--model", "inductor-h200", "--dim", "batch=1..256", "--dim", "unknown=3")
    expect(tab.locator("h1")).to_have_text("graph.json")
    for text in (
        "At batch = 1..256; times are",
        "NVIDIA H200",
        "1 more folded away",
        f"{int(100 * plan['backed_share'])}%",
    ):
        expect(tab.locator("header")).to_contain_text(text)
    expect(tab.locator(".details")).to_contain_text("no timings")


def test_the_costliest_kernel_is_named_listed_first_and_opened(show, tab):
    graph = layers(6)
    graph["tensors"]["wide"] = {"shape": [256, 768], "dtype": "float32"}
    graph["nodes"].append(node("head", "MatMul", "neg5", "wide"))
    costliest = kernel_of(show("plan", graph | {"outputs": ["head"]}), "head")
    expect(tab.locator(".gap")).to_contain_text("We would change nothing")
    expect(tab.locator(".costliest button")).to_have_text(costliest)
    expect_chosen(tab, costliest)
    expect(tab.locator(".row").first).to_contain_text("head")
    tab.get_by_label("Add up repeats").check()
    expect(tab.locator(".row").first).to_contain_text(f"{TIMES}6")


def test_names_stay_text(show, tab):
    show("plan", chain_of(HOSTILE_NAMES))
    assert set(HOSTILE_NAMES) <= set(tab.locator(".op text").all_text_contents())
    find(tab, HOSTILE_NAMES[1])
    tab.reload()
    expect(tab.locator(".row[aria-current] .what")).to_have_text(HOSTILE_NAMES[1])
    assert tab.locator("img, #made").count() == 0


def test_no_pane_is_squeezed_or_covered_in_a_narrow_window(show, tab):
    show("plan", layers(3))
    for width in (900, 640, 320):
        tab.set_viewport_size({"width": width, "height": 600})
        tab.wait_for_function("width => innerWidth === width", arg=width)
        canvas, tools, details = (tab.locator(pane).bounding_box() for pane in (".canvas", ".tools", ".details"))
        assert min(canvas["width"], details["width"]) >= 300
        assert canvas["height"] >= 200
        assert tools["y"] + tools["height"] <= details["y"] + 1
        assert tab.evaluate("document.documentElement.scrollWidth") <= width


def test_the_keyboard_reaches_the_details_and_keeps_its_place(show, tab):
    plan = show("plan", layers(12))
    tab.get_by_role("searchbox").fill("tanh")
    for key in ("ArrowDown", "ArrowDown", "Enter"):
        tab.keyboard.press(key)
    expect(tab.locator(".row[aria-current]")).to_be_focused()
    expect_chosen(tab, kernel_of(plan, "tanh1"))
    for _ in range(5):
        tab.keyboard.press("Tab")
    expect(tab.locator(".details")).to_be_focused()
    tab.get_by_label("Next repeat").focus()
    tab.keyboard.press("Enter")
    tab.keyboard.press("Enter")
    expect_chosen(tab, kernel_of(plan, "tanh3"))
    tab.locator(".verdict button").first.press("Enter")
    expect(tab.locator(".verdict button:focus")).to_contain_text(kernel_of(plan, "tanh3"))


def test_a_drag_from_a_box_and_a_zoom_keep_the_place(show, tab):
    plan = show("plan", layers(12))
    find(tab, "tanh6")
    before, box = tab.evaluate(MIDDLE_OF_PICTURE), tab.locator(".op", has_text="mm6").bounding_box()
    tab.mouse.move(x := box["x"] + 20, y := box["y"] + 20)
    tab.mouse.down()
    tab.mouse.move(x + 30, y + 200, steps=4)
    tab.mouse.up()
    dragged = tab.evaluate(MIDDLE_OF_PICTURE)
    assert dragged == pytest.approx([before[0] - 30, before[1] - 200], abs=2)
    expect_chosen(tab, kernel_of(plan, "tanh6"))
    for key in "-----++++++":
        tab.locator(".canvas").press(key)
    tab.get_by_label("Zoom out").click()
    assert tab.evaluate(MIDDLE_OF_PICTURE) == pytest.approx(dragged, abs=15)


@in_one_browser
def test_a_kernel_too_large_to_show_says_so_and_any_op_of_it_can_be_reached(show, tab):
    names = [f"n{at}" for at in range(280)]
    show("plan", chain_of(names), "--force", ",".join(names), "--max-nodes", 300)
    expect(tab.locator(".extent")).to_have_text("260 of this kernel's 280 ops")
    tab.get_by_role("button", name="240 of 280 left").click()
    expect(tab.get_by_role("button", name="200 of 280 left")).to_be_visible()
    find(tab, "n279")
    expect(tab.locator(".op.marked")).to_contain_text("n279")


@in_one_browser
def test_every_verdict_can_be_reached(show, tab):
    readers = [node(f"mm{at}", "MatMul", "first", "x") for at in range(50)]
    joined = node("joined", "Sum", *(each["name"] for each in readers))
    show("plan", document({"x": [64, 64]}, node("first", "Relu", "x"), *readers, joined))
    find(tab, "first")
    expect(tab.locator(".verdict")).to_have_count(40)
    tab.get_by_role("button", name="10 of 50 left").click()
    expect(tab.locator(".verdict")).to_have_count(50)


@in_one_browser
def test_any_neighbour_has_a_verdict_or_the_command_that_gives_it(show, tab, monkeypatch):
    firsts = [node(f"mm{at}", "MatMul", "x", "x") for at in range(8)]
    sums = [node(f"sum {at}", "Sum", *(each["name"] for each in firsts)) for at in range(8)]
    graph = document({"x": [64, 64]}, *firsts, *sums, outputs=[each["name"] for each in sums])
    for most, tags in ((plan_view.MOST_FAR_PAIRS, ["not allowed"] * 8), (0, ["not allowed"] * 6 + ["not judged"] * 2)):
        monkeypatch.setattr(plan_view, "MOST_FAR_PAIRS", most)
        show("plan", graph, "--budget-steps", 0)
        find(tab, "mm0")
        expect(tab.locator(".verdict .tag")).to_have_text(tags)
    expect(tab.locator(".verdict code").last).to_have_text("fusecost explain graph.json mm0 'sum 7'")
