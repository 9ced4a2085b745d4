from helpers import DATASET
from playwright.sync_api import expect


def test_errors_are_of_one_measure_and_a_family_leads_to_its_worst_cases(show, tab):
    report = show("evaluate", DATASET, "--families", "broadcast")
    error = f"{report['mape']:.{1 if report['mape'] < 0.1 else 0}%}"
    expect(tab.locator(".stat b").first).to_have_text(error)
    cells = tab.locator(".families td")
    expect(cells.nth(3)).to_have_text(error)
    assert int(cells.nth(2).inner_text()) < report["counts"]["timings"]  # so all timings would give another figure
    expect(tab.locator(".plot").first.locator("circle")).to_have_count(report["counts"]["timings"])
    tab.get_by_role("button", name="broadcast").click()
    expect(tab.locator(".worst h2")).to_be_in_viewport()
    expect(tab.locator(".case")).to_have_count(5)
    tab.reload()
    expect(tab.locator(".worst h2")).to_contain_text("in broadcast")
    expect(tab.locator(".case .op").first).to_be_visible()
    tab.set_viewport_size({"width": 360, "height": 600})
    tab.wait_for_function("() => innerWidth === 360")
    assert tab.evaluate("document.documentElement.scrollWidth") <= 360
