import httpx
from conftest import running_service
from helpers import EXAMPLE, HOSTILE_NAMES, chain_of
from playwright.sync_api import expect
from waiting import eventually

from .steps import open_file


def test_the_front_page_shows_drift_and_promotions_and_still_plans(tab, cli, tmp_path):
    for model in ("inductor-h200", "inductor-cpu"):
        cli("promote", model, "--as", "team", "--store", tmp_path)
    cli("rollback", "team", "--store", tmp_path)
    timings = {"dataset": "team", "graph": chain_of(["a"]), "timings": [{"nodes": ["a"], "time_us": 1e5}]}
    with running_service("--store", tmp_path, "--log-level", "error") as url:
        eventually(
            lambda: (
                httpx.post(
                    f"{url}/v1/timings", json=timings | {"target": {"device": HOSTILE_NAMES[0]}}, timeout=60
                ).is_success
            )
        )
        tab.goto(url)
        team = tab.locator("section[aria-label=team]")
        expect(team.locator("figcaption")).to_contain_text(["Error 99%", "Bias −99%", "Coverage 0.0%", "Unbacked"])  # noqa: RUF001
        expect(team.locator("circle")).to_have_count(3)
        expect(team.locator("td:nth-child(2)")).to_have_text(["rolled back to", "promoted", "promoted"])
        expect(tab.locator(".history")).to_contain_text(HOSTILE_NAMES[0])
        open_file(tab, EXAMPLE)
        expect(tab.locator(".plan")).to_be_visible()
        expect(team).to_have_count(0)
        tab.get_by_role("link", name="Models").click()
        expect(team).to_be_visible()
