"""The manual's commands run, and its results are the stored ones. tests/store runs the service's tutorial."""

import re
import runpy
from importlib.util import find_spec

import pytest
from helpers import ROOT
from manual import blocks, follow

TUNED = ("the same results", "fusecost, by function")


@pytest.mark.parametrize(
    ("page", "library", "words"),
    [("pytorch", "torch", TUNED), ("jax", "jax", TUNED), ("own-compiler", "tvm", ("[[pairs]]", "the results agree"))],
    ids=["pytorch", "jax", "own-compiler"],
)
def test_a_tutorial_runs(tmp_path, page, library, words):
    if not find_spec(library):
        pytest.skip(f"needs {library}")
    printed = follow("".join(blocks(f"tutorials/{page}.md")), tmp_path, {"FUSECOST_CACHE": str(tmp_path / "cache")})
    assert all(each in printed for each in words), printed


def test_the_python_in_the_reference_and_the_rules_runs(monkeypatch):
    monkeypatch.chdir(ROOT)
    names = {}
    for page in ("reference/python.md", "rules.md"):
        for block in blocks(page, "python"):
            exec(block, names)
        assert names.pop("plan").groups


def test_the_results_are_written_from_the_stored_output(monkeypatch):
    monkeypatch.syspath_prepend(folder := ROOT / "benchmarks" / "results")
    for path, text in runpy.run_path(str(folder / "write.py"))["texts"]().items():
        assert path.read_text() == text, "run benchmarks/results/write.py"


@pytest.mark.parametrize("page", ["README.md", "CHANGELOG.md", "CONTRIBUTING.md"])
def test_links_from_outside_the_site_lead_somewhere(page):
    for path, _, anchor in (link.partition("#") for link in re.findall(r"\]\(([^):]+)\)", (ROOT / page).read_text())):
        assert (ROOT / path).is_file()
        if anchor:
            headings = re.findall(r"^#+ (.*)", (ROOT / path).read_text().lower(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", heading).replace(" ", "-") for heading in headings]
