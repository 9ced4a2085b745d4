import base64
import json
import os
import re
import zipfile

import numpy as np
import onnx
import pytest
from conftest import running_service
from helpers import EXAMPLE, document, node
from onnx import helper, numpy_helper
from playwright.sync_api import expect

from .steps import expect_chosen, find, in_one_browser, layers, open_file

# Playwright is not told of Firefox's downloads, so this takes what the page hands to the browser.
CATCH_DOWNLOAD = """() => {
  const blobs = new Map(), create = URL.createObjectURL;
  URL.createObjectURL = (blob) => { const address = create(blob); blobs.set(address, blob); return address; };
  window.caught = new Promise((resolve) => {
    HTMLAnchorElement.prototype.click = function () {
      const reader = new FileReader();
      reader.onload = () => resolve([this.download, reader.result.split(",").at(-1)]);
      reader.readAsDataURL(blobs.get(this.href));
    };
  });
}"""
# Answers from routes that match wait for `release()`, and then come even if they were given up.
HOLD_ANSWERS = """(pattern) => {
  const plainFetch = (window.plainFetch ??= fetch), released = new Promise((resolve) => (window.release = resolve));
  window.fetch = async (route, request) => {
    if (!route.includes(pattern)) return plainFetch(route, request);
    window.held = plainFetch(route, { ...request, signal: undefined });
    await released;
    return window.held;
  };
}"""
UNCOUNTED_LOOP = """HloModule uncounted
body { p = f32[] parameter(0)
  ROOT sine = f32[] sine(p) }
condition { q = f32[] parameter(0)
  ROOT more = pred[] compare(q, q), direction=LT }
ENTRY main { x = f32[] parameter(0)
  ROOT loop = f32[] while(x), condition=condition, body=body }
"""


@pytest.fixture
def front(tab, url):
    tab.goto(url)
    return tab


@pytest.fixture(scope="package")
def strict_url():
    env = os.environ | {"FUSECOST_TOKEN": "sesame"}
    with running_service("--max-body-bytes", "50kB", "--log-level", "error", env=env) as address:
        yield address


def expect_plan(tab, text):
    expect(tab.locator("[aria-busy=false] header")).to_contain_text(text)


def choose_to_save(tab, label):
    tab.locator(".save summary").click()
    tab.get_by_role("button", name=label).click()


def saved_as(tab, label):
    tab.evaluate(CATCH_DOWNLOAD)
    choose_to_save(tab, label)
    name, content = tab.evaluate("caught")
    return name, base64.b64decode(content)


def weighty_model(path, columns):
    """It has weights as an initializer, and in a Constant as floats. Its shape is a constant that must be read."""
    weight = numpy_helper.from_array(np.arange(512 * columns, dtype=np.float32).reshape(512, columns), "w")
    bias = helper.make_tensor("b", onnx.TensorProto.FLOAT, [64, 512], np.arange(64 * 512.0))
    shape = numpy_helper.from_array(np.array([-1, 512]), "shape")
    nodes = [
        helper.make_node("Constant", [], ["b"], value=bias),
        helper.make_node("Reshape", ["x", "shape"], ["flat"]),
        helper.make_node("Add", ["flat", "b"], ["sum"]),
        helper.make_node("Relu", ["sum"], ["relu"]),
        helper.make_node("MatMul", ["relu", "w"], ["y"]),
    ]
    x, y = (helper.make_tensor_value_info(name, 1, sizes) for name, sizes in (("x", [8, 8, 512]), ("y", None)))
    onnx.save(helper.make_model(helper.make_graph(nodes, "torch_jit", [x], [y], [weight, shape])), path)
    return path


def test_each_form_is_saved_as_the_command_writes_it(front, cli, tmp_path):
    path = weighty_model(tmp_path / "my model.onnx", 64)
    flags = {"This page": "html", "Graphviz": "dot", "Model Explorer": "model-explorer", "ONNX": "onnx"}
    plan = cli("plan", path, "--json", *(f"--{flag}={tmp_path / flag}" for flag in flags.values()))[1]
    open_file(front, path)
    expect_plan(front, "my model.onnx")
    assert saved_as(front, "JSON") == ("my_model.plan.json", plan.strip().encode())
    for label in ("This page", "Graphviz", "Model Explorer"):
        assert saved_as(front, label)[1] == (tmp_path / flags[label]).read_bytes()
    assert onnx.load_from_string(saved_as(front, "ONNX")[1]) == onnx.load(tmp_path / "onnx")
    front.reload()
    choose_to_save(front, "ONNX")
    expect(front.get_by_role("alert")).to_contain_text("open the file again")


@in_one_browser
def test_a_save_waits_for_the_plan_that_was_last_asked_for(front, saved):
    open_file(front, saved(layers(1, "batch")))
    front.get_by_label("batch").fill("8")
    front.keyboard.press("Enter")
    expect_plan(front, "batch = 8")

    def save_while_planning(size):
        front.evaluate(HOLD_ANSWERS, "v1/view")
        front.get_by_label("batch").fill(size)
        choose_to_save(front, "JSON")
        front.evaluate("release()")

    front.evaluate(CATCH_DOWNLOAD)
    save_while_planning("16")
    assert json.loads(base64.b64decode(front.evaluate("caught")[1]))["dims"] == {"batch": 16}
    save_while_planning("0")
    expect(front.get_by_role("alert")).to_contain_text(["Not saved: there is no plan", "With batch=0"])


@in_one_browser
def test_a_save_says_what_went_wrong_and_what_it_lacks(front, tmp_path):
    path = weighty_model(tmp_path / "whole.onnx", 64)
    onnx.save(onnx.load(path), tmp_path / "parted.onnx", save_as_external_data=True, location="weights.bin")
    open_file(front, path)
    expect_plan(front, "whole.onnx")
    path.unlink()
    choose_to_save(front, "ONNX")
    expect(front.get_by_role("alert")).to_contain_text("Not saved: whole.onnx has changed or moved")
    front.get_by_label("Model").select_option("inductor-h200")
    expect_plan(front, "inductor-h200")
    expect(front.get_by_role("alert")).to_contain_text("Not saved")
    open_file(front, tmp_path / "parted.onnx")
    expect_plan(front, "parted.onnx")
    assert saved_as(front, "ONNX")[0] == "parted.fused.onnx"
    expect(front.get_by_role("alert")).to_contain_text(re.compile("does not hold its weights.*'weights.bin'"))


@in_one_browser
def test_a_model_that_stays_chosen_for_another_compilers_file_is_warned_of(front):
    front.get_by_label("Model").select_option("inductor-h200")
    open_file(front, EXAMPLE.with_name("diffuse.hlo"))
    expect(front.locator("header .notice")).to_contain_text("XLA on a CPU, but inductor-h200 predicts for Inductor")
    front.get_by_label("Model").select_option("xla-cpu")
    expect_plan(front, "by xla-cpu")
    expect(front.locator("header .notice")).to_have_count(0)


def test_an_onnx_file_far_over_the_limit_plans_and_a_cut_one_is_refused(front, tmp_path):
    path = weighty_model(tmp_path / "large.onnx", 75_000)
    assert path.stat().st_size > 150e6
    open_file(front, path)
    expect_plan(front, "4 nodes")
    os.truncate(path, 10**6)
    open_file(front, path)
    expect(front.get_by_role("alert")).to_contain_text("cut short")


def test_the_address_brings_a_plan_back_here_and_for_another_user(front, other_tab, saved):
    open_file(front, saved(layers(3, "batch")))
    front.get_by_label("batch").fill("8")
    front.get_by_label("Model").select_option("inductor-h200")
    expect_plan(front, "inductor-h200")
    front.locator(".op", has_text="mm1").click()
    address = front.url
    front.reload()
    other_tab.goto(address)
    for tab in (front, other_tab):
        expect_plan(tab, "At batch = 8. Predicted by inductor-h200")
        expect_chosen(tab, "kernel_3")
    other_tab.goto(re.sub(r"graph=\w+", "graph=gone", address))
    expect(other_tab.get_by_role("alert")).to_contain_text("Open that file")


def test_each_symbol_has_a_field_that_takes_a_range(front, saved):
    symbol = "past_sequence_length + 1"
    open_file(front, saved(document({"x": ["batch", symbol]}, node("y", "Relu", "x"))))
    expect(front.locator(".welcome")).to_contain_text(f"fill in batch, {symbol}")
    expect(front.get_by_label("batch")).to_be_focused()
    front.get_by_label("batch").fill("many")
    front.get_by_label(symbol).fill("1..64")
    front.keyboard.press("Enter")
    expect(front.get_by_role("alert")).to_contain_text("takes a whole number")
    front.get_by_label("batch").fill("8")
    front.keyboard.press("Enter")
    expect_plan(front, f"batch = 8, {symbol} = 1..64")
    front.evaluate("location.hash += '&size.bacth=4'")
    expect(front.get_by_role("status")).to_contain_text("no size called bacth")


@in_one_browser
def test_a_guessed_size_gets_a_field_and_no_flag_is_named(front, tmp_path):
    (path := tmp_path / "loop.hlo").write_text(UNCOUNTED_LOOP)
    open_file(front, path)
    expect(front.locator(".warnings")).to_contain_text("Set it under Sizes, as loop:trips")
    front.get_by_label("loop:trips").fill("50")
    front.keyboard.press("Enter")
    expect_plan(front, "loop:trips = 50")
    expect(front.get_by_role("status")).to_be_empty()


def test_the_last_choice_is_planned_however_late_an_earlier_one_loads(front):
    front.evaluate(HOLD_ANSWERS, "examples/olmo2")
    front.get_by_role("button", name="OLMo 2").click()
    front.wait_for_function("() => window.held")
    drop = "text => { const t = new DataTransfer(); t.items.add(new File([text], 'dropped')); return t; }"
    front.dispatch_event("body", "drop", {"dataTransfer": front.evaluate_handle(drop, EXAMPLE.read_text())})
    expect_plan(front, "dropped")
    front.evaluate("async () => { await held; release(); }")
    front.get_by_label("Model").select_option("inductor-h200")
    expect_plan(front, "inductor-h200")
    expect_plan(front, "15 nodes")
    front.get_by_label("Example").select_option("rotary")
    expect_plan(front, "rotary.16")


def test_another_model_keeps_the_place_and_a_failure_leaves_no_plan(front, saved, tmp_path):
    open_file(front, EXAMPLE)
    find(front, "rotate")
    front.get_by_label("Model").select_option("inductor-h200")
    expect_plan(front, "inductor-h200")
    expect(front.get_by_role("searchbox")).to_have_value("rotate")
    expect(front.locator(".op.marked")).to_contain_text("rotate")
    open_file(front, saved({"version": 1}, "bad.json"))
    expect(front.locator("h1")).to_have_text("No plan for bad.json")
    expect(front.locator(".plan, .save:visible")).to_have_count(0)
    (tmp_path / "model.pt2").write_bytes(b"PK\3\4")
    open_file(front, tmp_path / "model.pt2")
    expect(front.get_by_role("alert")).to_contain_text("command line opens it: fusecost plan model.pt2")
    with zipfile.ZipFile(tmp_path / "notes.docx", "w") as archive:
        archive.writestr("picture", bytes(10**5))
        archive.writestr("word/document.xml", "")
    open_file(front, tmp_path / "notes.docx")
    expect(front.get_by_role("alert")).to_contain_text("office document; bring a graph")


def test_a_token_and_a_limit_are_told_in_the_pages_words(tab, strict_url, saved):
    tab.goto(strict_url)
    expect(tab.get_by_role("alert")).to_have_text("This service needs its token; enter it in the Token field above")
    expect(tab.get_by_label("Token")).to_be_focused()
    for token, text in (("sesam", "does not accept this token"), ("sesame", "Drop a graph here")):
        tab.get_by_label("Token").fill(token)
        tab.keyboard.press("Enter")
        expect(tab.locator(".welcome")).to_contain_text(text)
    tab.reload()
    open_file(tab, saved(layers(300)))
    expect(tab.get_by_role("alert")).to_contain_text("larger than this service takes: 50 kB")


@in_one_browser
def test_the_api_page_loads_nothing_from_elsewhere_and_sends_the_token(other_tab, strict_url):
    tab, foreign = other_tab, []
    tab.route(re.compile(f"^(?!{re.escape(strict_url)})http"), lambda route: (foreign.append(route), route.abort()))
    tab.goto(f"{strict_url}/docs")
    tab.locator(".btn.authorize").click()
    tab.locator(".modal-ux input").press_sequentially("sesame")
    tab.locator(".modal-ux .authorize").click()
    tab.locator(".modal-ux .btn-done").click()
    tab.locator("[data-path='/v1/plan']").click()
    tab.locator(".execute").click()
    expect(tab.locator(".live-responses-table tbody .response-col_status")).to_have_text("200")
    assert not foreign
