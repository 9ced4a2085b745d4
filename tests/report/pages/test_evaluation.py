import json
import re
import shutil

from helpers import DATASET, chain_of
from playwright.sync_api import expect

from .steps import in_one_browser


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


@in_one_browser
def test_corrections_for_drift_and_dropped_rows_are_told(show, tab, tmp_path):
    (folder := tmp_path / "timings").mkdir()
    shutil.copy(DATASET / "target.json", folder)
    (folder / "graphs.jsonl").write_text(json.dumps(chain_of(["a", "b", "c"])))
    (folder / "timings.csv").write_text("graph,nodes,time_us,batch\na,a,9,1\na,a b,12,2\na,c,1e12,2\n")
    show("evaluate", folder)
    expect(tab.locator(".basis")).to_contain_text("No measured time is corrected")
    expect(tab.locator(".basis li")).to_have_text(re.compile(r"timings.csv: dropped 1 row: .*over an hour.*\(at 4\)"))
    (folder / "references.csv").write_text("graph,batch,reference_us\na,0,10\na,1,10\na,2,20\n")
    show("evaluate", folder)
    expect(tab.locator(".basis")).to_contain_text(re.compile("are corrected for .* drift.* 1 timing by 1.52"))
