"""Fixtures for the tests of pages. They run in Chromium and in Firefox, where those are installed."""

import json
import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

WAIT_MS = 60_000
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


@pytest.fixture
def new_tab(browser):
    """Each is another user's: they share no storage."""
    tabs, errors = [], []

    def make():
        tabs.append(tab := browser.new_page(viewport={"width": 1400, "height": 900}))
        tab.set_default_timeout(WAIT_MS)
        tab.on("pageerror", lambda error: errors.append(error))
        return tab

    yield make
    for tab in tabs:
        tab.close()
    assert not errors


@pytest.fixture
def tab(new_tab):
    return new_tab()


@pytest.fixture
def saved(tmp_path):
    def save(content, name="graph.json"):
        (tmp_path / name).write_text(json.dumps(content))
        return tmp_path / name

    return save


@pytest.fixture
def show(tab, cli, saved, tmp_path):
    """Opens the page that a command writes, and gives what that printed."""

    def run(command, subject, *arguments):
        path, fetched = tmp_path / "page.html", []
        subject = saved(subject) if isinstance(subject, dict) else subject
        status, out, err = cli(command, subject, *arguments, "--html", path, "--json")
        assert status == 0, err
        tab.goto("about:blank")
        tab.on("request", lambda request: fetched.append(request.url))
        tab.goto(path.as_uri())
        assert {*fetched} <= {path.as_uri(), "data:,"}
        return json.loads(out)

    return run
