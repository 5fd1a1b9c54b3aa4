"""The service's page, in Chromium."""

import csv
import json
import shutil
from pathlib import Path

import pytest
from playwright.sync_api import expect, sync_playwright

import sse_ray
from tests.samples import KEY

pytestmark = pytest.mark.slow
STORED = Path(__file__).parents[1] / "stored"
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


def ask(page, question):
    page.locator("#question").fill(question)
    page.keyboard.press("Enter")


def test_passages_are_cited_by_id_and_stay_text(serve, page, clinic, tmp_path):
    (tmp_path / "a.jsonl").write_text(json.dumps({"pmid": 7, "abstract": f"Salbutamol eased asthma. {MARKUP}"}))
    page.goto(serve(clinic, {"passages": tmp_path / "a.jsonl"}))
    ask(page, "Which drugs treat asthma?")
    expect(page.locator("#answers li", has_text="Salbutamol")).to_contain_text("Named in [7]")
    expect(page.locator("#passages li")).to_have_text(f"[7] Salbutamol eased asthma. {MARKUP}")


def test_predicted_entities_stand_apart_with_their_confidence(serve, page, generated):
    agent, settings = STORED / "run-1" / "agent", {"graph": generated, "hidden_edges": 0.3, "policy": "both"}
    answers = sse_ray.load(agent, **settings).ask_many([f"Which phenotypes does GENE{at} cause?" for at in range(20)])
    at, answer = next((at, one) for at, one in enumerate(answers) if one.status == "answered" and one.predicted)
    page.goto(serve(settings, agent=agent))
    ask(page, f"Which phenotypes does GENE{at} cause?")
    expect(page.locator("#answers li strong")).to_have_text([item.name for item in answer.answers])
    expect(page.locator("#predicted li strong")).to_have_text([item.name for item in answer.predicted])
    expect(page.locator("#predicted li").first).to_contain_text(f"confidence {answer.predicted[0].confidence:.0%}")
    expect(page.locator("#remarks")).to_contain_text("lacks 30% of true edges")


def test_eight_hundred_answers_by_keyboard_on_a_phone_with_names_that_stay_text(serve, page, tmp_path):
    names = [MARKUP, FORMULA, *(f"Pill {at:03}" for at in range(900))]
    (tmp_path / "g.csv").write_text(
        "\n".join(["head_type,head,relation,tail_type,tail", *(f"drug,{name},treats,disease,gout" for name in names)])
    )
    page.goto(serve({"graph": tmp_path / "g.csv", "retrieval": {"max_answers": 800}}))
    page.keyboard.type("Which drugs treat gout?\n")
    expect(page.locator("#answers li")).to_have_count(800)
    expect(page.locator("#remarks")).to_contain_text("This list was cut")
    expect(page.locator("#read-as")).to_have_text("Read as: drugs that treat gout")
    expect(page.locator("#count")).to_have_text("800 of 902 answers")
    expect(page.locator("#answers li strong").first).to_have_text(MARKUP)
    expect(page.locator("#drawing path")).to_have_count(12)
    expect(page.locator("header")).to_contain_text("For research only")
    page.locator("#filter").fill("pill 12")
    expect(page.locator("#answers li:visible")).to_have_count(10)
    with page.expect_download() as download:
        page.keyboard.press("Tab")
        page.keyboard.press("Enter")
    with download.value.path().open(encoding="utf-8-sig", newline="") as file:
        rows = list(csv.DictReader(file))
    assert (len(rows), rows[0]["name"], rows[1]["name"], rows[1]["evidence"][:2]) == (800, MARKUP, f"'{FORMULA}", "'=")
    page.locator("#more").click()
    expect(page.locator("#count")).to_have_text("801 to 902 of 902 answers")
    ask(page, "Pill 007")
    page.locator("#suggestions button").first.click()
    expect(page.locator("#answers li strong")).to_have_text("gout")


def test_the_proxy_s_rounds_and_inferred_answers_are_shown(serve, page, trained):
    page.goto(serve({"hidden_edges": 0.3}, agent=trained[0], key=KEY))
    page.locator("#key").fill(KEY)
    page.keyboard.press("Enter")
    page.locator("#examples button").first.click()
    expect(page.locator("#rounds li").first.locator("progress")).to_have_count(4)
    for at in range(30):
        ask(page, f"Which genes underlie Syndrome {at}?")
        expect(page.locator("#remarks")).to_contain_text(f"Syndrome {at} ")
        if page.locator(".badge.inferred").count():
            break
    expect(page.locator("#status")).to_contain_text("Inferred")
    expect(page.locator("#drawing path.inferred").first).to_be_attached()


def test_unsupported_answers_and_failures_are_marked(serve, page, clinic, provider, tmp_path):
    provider.script = lambda form, *_: {"Answers": {"names": ["Unobtainium"]}, "Verdict": {"feedback": MARKUP}}.get(
        form
    )
    page.goto(serve(clinic, provider.settings(tmp_path)))
    ask(page, "Which drugs treat asthma?")
    expect(page.locator("#answers li").first).to_have_text("Unobtainiumunsupported")
    expect(page.locator("#rounds")).to_contain_text(MARKUP)
    provider.script = lambda *_: "nonsense"
    ask(page, "Which drugs treat hypertension?")
    expect(page.locator("#status")).to_contain_text("No answer: the model provider failed")
    expect(page.locator("#result")).to_be_hidden()
