import ge_files
from helpers import EXAMPLE, document, node, shaped_document
from playwright.sync_api import expect

from .steps import expect_chosen, find, in_one_browser, kernel_of

LONG = "/encoder/layer.3/attention/output/LayerNorm/"


@in_one_browser
def test_a_node_is_found_among_thousands(show, tab):
    show("plan", shaped_document(1, 1500))
    expect(tab.locator(".extent")).to_contain_text("nearest of")
    find(tab, "N1321")
    expect(tab.locator(".op.marked")).to_contain_text("n1321")
    expect(tab.locator(".op.marked")).to_be_in_viewport()


def test_every_kind_of_name_is_found_and_an_exact_one_is_first(show, tab):
    nodes = [
        node(f"{LONG}Sub", "MatMul", "x", "weight"),
        node("mm_1", "MatMul", f"{LONG}Sub", "x"),
        node("turned", "aten.t.default", "mm_1"),
        node("mm", "MatMul", "turned", "late") | {"outputs": ["product"]},
        node(f"{LONG}Div", "aten._to_copy.default", "product", dtype="float16"),
    ]
    graph = document({"x": [64, 64], "weight": [64, 64], "late": [64, 48]}, *nodes) | {"folded": ["gone"]}
    plan = show("plan", graph)
    drawn = tab.locator(".op text").all_text_contents()
    leads = {"mm": "mm", "weight": f"{LONG}Sub", "turned": "mm", "product": "mm", "nel_2": "mm_1", "f32[64x48]": "mm"}
    leads |= {drawn[0]: f"{LONG}Sub", drawn[-1]: f"{LONG}Div", tab.locator(".title").nth(1).text_content(): "mm_1"}
    for text, name in leads.items():
        find(tab, text)
        expect_chosen(tab, kernel_of(plan, name))
    find(tab, "gone")
    tab.reload()
    expect(tab.locator(".details")).to_contain_text("gone is folded away")
    find(tab, "LayerNorm")
    expect(tab.locator(".row .what")).to_have_text([f"{LONG}Sub", f"{LONG}Div"])
    assert tab.locator(".row .what").first.evaluate("label => label.scrollWidth <= label.clientWidth")
    assert LONG in tab.locator(".row[aria-current]").get_attribute("title")
    find(tab, "nowhere")
    expect(tab.locator(".list")).to_have_text("Nothing matches.")


@in_one_browser
def test_ops_that_ge_fused_are_found(show, tab):
    plan = show("plan", ge_files.convolutions(fused=True))
    expect(tab.locator(".gap")).to_contain_text("the compiler's own plan")
    find(tab, "bias3")
    expect_chosen(tab, kernel_of(plan, "conv3"))
    find(tab, "out")
    expect(tab.locator(".found")).to_contain_text("out is in the file")


@in_one_browser
def test_an_op_of_optimised_hlo_is_found_as_it_is_copied(show, tab):
    plan = show("plan", EXAMPLE.with_name("diffuse.hlo"))
    line = "  ROOT %add.2 = f32[256,256]{1,0} add(%param_0.1, %mul.4)"
    leads = {"add.2": "multiply_add_fusion", "%tanh.2,": "tanh.2", "%reduce_sum.0": "ynn_fusion"}
    for text, name in (leads | {line: "multiply_add_fusion"}).items():
        find(tab, text)
        expect_chosen(tab, kernel_of(plan, name))
    tab.reload()
    expect(tab.locator(".found")).to_have_text("add.2 stands for multiply_add_fusion.")


def test_each_place_of_a_recomputed_node_is_a_result_of_its_own(show, tab):
    nodes, last = [node("shared", "Neg", "x")], "x"
    for at in range(3):
        nodes += [node(f"mm{at}", "MatMul", last, "x"), node(last := f"add{at}", "Add", f"mm{at}", "shared")]
    graph = document({"x": [512, 512]}, *nodes) | {"fused": {f"k{at}": ["shared", f"add{at}"] for at in range(3)}}
    plan = show("plan", graph, "--strategy", "amend", "--model", "xla-cpu")
    tab.get_by_role("searchbox").fill("shared")
    tab.locator(".row").nth(2).click()
    kernel = kernel_of(plan, "add2")
    expect(tab.locator(".row[aria-current]")).to_contain_text(f"{kernel}, again")
    expect(tab.locator(".contents:has(.op.marked) .title")).to_contain_text(kernel)
    expect(tab.locator(".op.marked")).to_be_in_viewport()
