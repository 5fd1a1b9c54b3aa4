"""The run's report, in Chromium."""

import json
import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

from sse_ray.evaluation.report import write_report
from sse_ray.storage import StoragePath

pytestmark = pytest.mark.slow
MARKUP, FORMULA = "</script><img src=x onerror=alert(1)>", "=SUM(1;2)"


@pytest.fixture
def page():
    if not (chromium := shutil.which("chromium") or shutil.which("google-chrome")):
        pytest.skip("needs Chromium")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(
            executable_path=chromium, args=["--disable-background-networking", "--disable-component-update"]
        )
        page, faults = browser.new_page(viewport={"width": 375, "height": 700}), []
        page.on("pageerror", lambda error: faults.append(error))
        page.on(
            "request",
            lambda request: (
                request.url.startswith(("http://127.0.0.1", "file:", "blob:")) or faults.append(request.url)
            ),
        )
        yield page
        assert (faults, page.locator("img").count(), page.evaluate("document.documentElement.scrollWidth")) == (
            [],
            0,
            375,
        )


def test_the_report_draws_the_run_and_opens_a_tree_round_by_round(page, trained, tmp_path):
    run = shutil.copytree(trained[0], tmp_path / "run")
    shown = json.loads((run / "results" / "shown.json").read_text())
    shown["trees"][0]["question"] = MARKUP
    (run / "results" / "shown.json").write_text(json.dumps(shown))
    write_report(StoragePath(str(run)))
    page.goto((run / "report.html").as_uri())
    expect(page.locator("#table tr")).to_have_count(9)
    expect(page.locator("figure")).to_have_count(8)
    expect(page.locator("#question option").first).to_have_text(MARKUP)
    first = page.locator(".branches").first
    expect(first.locator("h3")).to_contain_text(["none", "kg", "template", "both"])
    expect(first.locator(".branch").nth(1)).to_contain_text(f"Proxy: {100 * shown['probabilities']['grpo'][0][1]:.1f}%")
    first.get_by_text("Next round").first.click()
    expect(page.locator(".state").nth(1)).to_contain_text("feedback: No evidence yet.")
