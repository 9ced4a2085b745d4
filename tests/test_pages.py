import json
import shutil

import pytest
from helpers import DATASET, EXAMPLE, HOSTILE_NAMES, chain_of, document, node, shaped_document
from playwright.sync_api import expect, sync_playwright

expect.set_options(timeout=60_000)


@pytest.fixture(scope="module")
def browser():
    if not (chromium := shutil.which("chromium")):
        pytest.skip("needs Chromium")
    quiet = ["--disable-background-networking", "--disable-component-update", "--disable-quic"]
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=quiet)


@pytest.fixture
def tab(browser):
    page, errors = browser.new_page(viewport={"width": 1400, "height": 900}), []
    page.on("pageerror", lambda error: errors.append(error))
    yield page
    page.close()
    assert not errors


@pytest.fixture
def show(tab, cli, tmp_path):
    """Opens the page that a command writes, and gives what that printed."""

    def run(command, subject, *arguments):
        if isinstance(subject, dict):
            (tmp_path / "graph.json").write_text(json.dumps(subject))
            subject = tmp_path / "graph.json"
        path, fetched = tmp_path / "page.html", []
        status, out, err = cli(command, subject, *arguments, "--html", path, "--json")
        assert status == 0, err
        tab.on("request", lambda request: fetched.append(request.url))
        tab.context.set_offline(True)
        tab.goto(path.as_uri())
        assert fetched == [path.as_uri()]
        return json.loads(out)

    return run


def layers(count):
    nodes, last = [], "x"
    for at in range(count):
        nodes += [node(f"mm{at}", "MatMul", last, "w"), node(f"tanh{at}", "Tanh", f"mm{at}")]
        nodes.append(node(last := f"neg{at}", "Neg", f"tanh{at}"))
    return document({"x": [256, 256], "w": [256, 256]}, *nodes)


def test_a_click_shows_a_group_and_repeats_are_folded(show, tab):
    plan = show("plan", layers(4))
    expect(tab.locator(".box")).to_have_count(len(plan["groups"]))
    expect(tab.locator(".row .times")).to_have_text(["\N{MULTIPLICATION SIGN}4"] * 2)
    expect(tab.locator(".row").first).to_contain_text("MatMul")
    tab.locator(".op", has_text="tanh2").click()
    for text in ("90% interval", "float32[256, 256]", "262 kB", "'mm2'", "not allowed", "3 of 4"):
        expect(tab.locator(".details")).to_contain_text(text)


def test_a_plan_shows_what_backs_it(show, tab):
    plan = show("plan", layers(1) | {"folded": ["shape"]}, "--model", "inductor-h200")
    expect(tab.locator(".stat", has_text="backed by timings")).to_contain_text(f"{plan['backed_share']:.0%}")
    expect(tab.locator(".heading")).to_contain_text("1 more folded away")
    tab.locator(".op", has_text="mm0").click()
    expect(tab.locator(".details")).to_contain_text("no timings")


def test_search_finds_a_node_among_five_thousand(show, tab):
    show("plan", shaped_document(1, 5000))
    assert 0 < tab.locator(".box").count() <= 70
    tab.get_by_role("searchbox").fill("N4321")
    tab.locator(".row").click()
    expect(tab.locator(".op.marked")).to_contain_text("n4321")
    expect(tab.locator(".op.marked")).to_be_in_viewport()


def test_differences_come_first_with_their_cost(show, tab, tmp_path):
    (tmp_path / "other.json").write_text('{"groups": [["tanh0", "neg0"]]}')
    show("plan", layers(3), "--compare", tmp_path / "other.json")
    expect(tab.get_by_role("button", name="2 differences")).to_be_visible()
    expect(tab.locator(".difference")).to_contain_text("The other way: +")


def test_names_stay_text(show, tab):
    show("plan", chain_of(HOSTILE_NAMES))
    expect(tab.locator("h1")).to_have_text(HOSTILE_NAMES[0])
    assert set(HOSTILE_NAMES) <= set(tab.locator(".op text").all_text_contents())
    assert tab.locator("img, #made").count() == 0


def test_the_page_of_an_evaluation(show, tab):
    report = show("evaluate", DATASET)
    digits = 1 if report["mape"] < 0.1 else 0
    expect(tab.locator(".stat").first).to_contain_text(f"{report['mape']:.{digits}%}")
    assert tab.locator(".plot").first.locator("circle").count() == report["counts"]["timings"]
    expect(tab.locator(".case .op").first).to_be_visible()


def test_the_front_page_plans_examples_and_dropped_files(tab, url):
    def drop(text):
        transfer = "text => { const t = new DataTransfer(); t.items.add(new File([text], 'graph')); return t; }"
        tab.dispatch_event("body", "drop", {"dataTransfer": tab.evaluate_handle(transfer, text)})

    tab.goto(url)
    tab.get_by_role("button", name="OLMo 2").click()
    expect(tab.locator(".heading")).to_contain_text("olmo2")
    tab.get_by_label("Model").select_option("inductor-h200")
    expect(tab.locator(".heading")).to_contain_text("inductor-h200")
    drop(EXAMPLE.read_text())
    expect(tab.locator(".heading")).to_contain_text("rotary_query")
    drop('{"version": 1}')
    expect(tab.get_by_role("status")).to_have_class("status worse")
