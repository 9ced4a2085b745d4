"""Graphs, and what a user does, for several tests of pages."""

import pytest
from helpers import document, node
from playwright.sync_api import expect

TIMES = "\N{MULTIPLICATION SIGN}"
# To save time, where another test takes Firefox through the same parts of a page.
in_one_browser = pytest.mark.parametrize("browser", ["chromium"], indirect=True)


def layers(count, rows=256):
    nodes, last = [], "x"
    for at in range(count):
        nodes += [node(f"mm{at}", "MatMul", last, "w"), node(f"tanh{at}", "Tanh", f"mm{at}")]
        nodes.append(node(last := f"neg{at}", "Neg", f"tanh{at}"))
    return document({"x": [rows, 256], "w": [256, 256]}, *nodes)


def kernel_of(plan, name):
    return next(group["kernel"] for group in plan["groups"] if name in group["nodes"])


def expect_chosen(tab, kernel):
    expect(tab.locator(".details h2 span")).to_have_text(kernel)


def find(tab, text):
    tab.get_by_role("searchbox").fill(text)
    tab.get_by_role("searchbox").press("Enter")


def open_file(tab, path):
    tab.set_input_files("input[type=file]", path)
