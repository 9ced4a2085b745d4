"""Fixtures for the tests of pages. They run in Chromium and in Firefox, where those are installed."""

import json
import shutil
from itertools import count

import pytest
from playwright.sync_api import expect, sync_playwright

WAIT_MS = 60_000
WINDOW = {"width": 1400, "height": 900}
_PROGRAMS = {"chromium": ("chromium",), "firefox": ("firefox-esr", "firefox")}
_QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-quic"]

expect.set_options(timeout=WAIT_MS)


# Not for the session: while Playwright runs, no other test could start an event loop.
@pytest.fixture(scope="package", params=_PROGRAMS)
def browser(request):
    if not (program := next(filter(None, map(shutil.which, _PROGRAMS[request.param])), None)):
        pytest.skip(f"needs {request.param}")
    with sync_playwright() as playwright:
        if request.param == "chromium":
            launched = playwright.chromium.launch(executable_path=program, args=_QUIET)
        else:  # this channel drives a stock Firefox, by WebDriver BiDi
            launched = playwright.firefox.launch(executable_path=program, channel="moz-firefox")
        yield launched
        launched.close()


@pytest.fixture(scope="package")
def shared_tab(browser):
    """A new one for each test would take longer than most tests do."""
    tab = browser.new_page()
    tab.set_default_timeout(WAIT_MS)
    return tab


@pytest.fixture
def tab(shared_tab):
    errors = []

    def note(error):
        errors.append(error)

    shared_tab.set_viewport_size(WINDOW)
    shared_tab.on("pageerror", note)
    yield shared_tab
    shared_tab.remove_listener("pageerror", note)
    assert not errors


@pytest.fixture
def other_tab(browser):
    """Another user's, with storage of its own."""
    tab = browser.new_page(viewport=WINDOW)
    tab.set_default_timeout(WAIT_MS)
    yield tab
    tab.close()


@pytest.fixture
def saved(tmp_path):
    def save(content, name="graph.json"):
        (tmp_path / name).write_text(json.dumps(content))
        return tmp_path / name

    return save


@pytest.fixture
def show(tab, cli, saved, tmp_path):
    """Opens the page that a command writes, and gives what that printed."""
    numbers = count()

    def run(command, subject, *arguments):
        path = tmp_path / f"page-{next(numbers)}.html"
        subject = saved(subject) if isinstance(subject, dict) else subject
        status, out, err = cli(command, subject, *arguments, "--html", path, "--json")
        assert status == 0, err
        tab.goto(path.as_uri())
        assert tab.evaluate("performance.getEntriesByType('resource').length") == 0
        return json.loads(out)

    return run
