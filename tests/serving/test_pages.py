"""The service's page, in Chromium, on a phone's screen."""

import csv
import json
import re
import shutil
from pathlib import Path

import pytest
from playwright.sync_api import expect

import sse_ray
from tests.jobs import wait_for
from tests.provider import failure
from tests.samples import KEY

pytestmark = pytest.mark.slow
MARKUP, FORMULA = "</script><img src=x onerror=alert(1)>", "=SUM(1;2)"
STORED = Path(__file__).parents[1] / "stored"
WIDTH, HEIGHT = 360, 640


@pytest.fixture
def page(browser):
    """Whatever a test does, the page loads nothing from elsewhere, takes no text for markup, and fits the screen."""
    page, faults = browser.new_page(viewport={"width": WIDTH, "height": HEIGHT}), []
    page.on("pageerror", lambda error: faults.append(error))
    page.route(re.compile(r"^https?://(?!127\.0\.0\.1:)"), lambda route: (faults.append(route), route.abort()))
    yield page
    width = page.evaluate("document.documentElement.scrollWidth")
    assert (faults, page.locator("img").count(), width) == ([], 0, page.viewport_size["width"])
    page.close()


def ask(page, question):
    page.locator("#question").fill(question)
    page.keyboard.press("Enter")


def downloaded(page):
    with page.expect_download() as download:
        page.locator("#download").click()
    with download.value.path().open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def test_a_newcomer_finds_a_question_and_can_reload_go_back_and_share_it(serve, page, clinic, tmp_path):
    (tmp_path / "a.jsonl").write_text(json.dumps({"pmid": 7, "abstract": f"Salbutamol eased asthma. {MARKUP}"}))
    page.goto(url := serve(clinic))
    expect(page.locator("#holdings")).to_contain_text("8 drugs")
    expect(page.locator("#relations")).to_contain_text("drug treats disease")
    page.keyboard.type("Which drugs treat aller")
    expect(page.get_by_role("option")).to_have_text(["allergic asthma disease"])
    for key in ("ArrowDown", "Enter", "Enter"):
        page.keyboard.press(key)
    names = page.locator("#answers strong")
    expect(names).to_have_text(["Budesonide"])

    ask(page, "Which drugs treat astma?")
    page.locator("#candidates button", has_text=re.compile("^asthma")).click()
    expect(names).to_have_text(["Salbutamol", "Budesonide"])
    expect(page.locator("#read-as")).to_have_text("Read as: drugs that treat asthma")
    assert names.first.bounding_box()["y"] < HEIGHT - 100 < page.locator("#rounds").bounding_box()["y"]
    assert page.locator("#filter").bounding_box()["width"] > 300
    expect(page.get_by_role("link", name="PMID:102")).to_have_attribute("href", "https://pubmed.ncbi.nlm.nih.gov/102")
    expect(page.locator("#method")).to_contain_text(
        re.compile(r"checker, the Critic.*graph \(kg\).*a template \(", re.S)
    )
    # Asthma is on the left, and it is the drugs that treat it.
    expect(page.locator("#drawing .relation")).to_have_text("← treats (indication)")
    expect(page.locator("#drawing > path[marker-start]")).to_have_count(2)

    shared = page.url
    page.reload()
    expect(names).to_have_count(2)
    page.go_back()
    expect(page.locator("#question")).to_have_value("Which drugs treat astma?")
    expect(page.locator("#status")).to_contain_text('no disease named "astma"')
    ask(page, odd := f"Why & how #1 + 100% {MARKUP}?")
    page.reload()
    expect(page.locator("#status")).to_contain_text("Declined")
    expect(page.locator("#question")).to_have_value(odd)
    expect(page.locator("body")).not_to_contain_text("roles=")
    page.locator("#suggestions button").first.click()
    expect(page.locator("#status")).to_contain_text("Answered")
    ask(page, "How many drugs treat asthma?")
    expect(page.locator("#status")).to_contain_text("The count is 2.")

    page.goto(shared.replace(url, serve(clinic, {"passages": tmp_path / "a.jsonl"})))
    page.locator("#answers li", has_text="Salbutamol").get_by_role("button", name="[7]").click(timeout=60_000)
    expect(page.locator("#passages li")).to_have_text(f"[7] Salbutamol eased asthma. {MARKUP}")
    expect(page.locator("#passages li")).to_be_focused()


def test_the_filter_and_the_csv_cover_every_answer_and_every_path(serve, page, tmp_path):
    signs = [MARKUP, FORMULA, *(f"Sign {at:03}" for at in range(248))]
    rows = [f"gene,FBN1,underlies,disease,Type {kind},OMIM:15470{at}" for at, kind in enumerate("ABCDE")]
    rows += [f"disease,Type {kind},presents,phenotype,Ectopia,javascript:alert(1)" for kind in "ABCDE"]
    rows += [f"disease,Type A,presents,phenotype,{sign}," for sign in signs]
    (tmp_path / "g.csv").write_text("\n".join(["head_type,head,relation,tail_type,tail,reference", *rows]))
    page.goto(serve({"graph": tmp_path / "g.csv", "retrieval": {"max_answers": 100}}))
    ask(page, "Which phenotypes occur in diseases caused by FBN1?")
    items = page.locator("#answers li")
    expect(page.locator("#count")).to_have_text("251 answers")
    expect(items.first).to_contain_text(re.compile(r"^Ectopia.*3 of 5 paths"))
    items.first.get_by_text("Show the rest").click()
    expect(items.first.locator(".path")).to_have_count(5)
    links = items.first.get_by_role("link").evaluate_all("links => links.map(link => link.href)")
    assert sorted(links) == [f"https://omim.org/entry/15470{at}" for at in range(5)]
    page.locator("#more").click()
    expect(items).to_have_count(220)

    page.reload()
    page.locator("#filter").fill("type e")  # Only a path that is not sent at first holds it.
    expect(page.locator("#count")).to_have_text("1 of 251 answers match")
    page.reload()
    expect(items.locator(".path")).to_have_text([re.compile("Type E —presents→ Ectopia")])
    assert [(row["name"], row["paths_listed"], row["path_count"]) for row in downloaded(page)] == [
        ("Ectopia", "1", "5")
    ]
    page.locator("#filter").fill("sign 24")
    expect(items).to_have_count(8)
    page.locator("#filter").fill("")
    table = downloaded(page)
    assert {row["name"] for row in table} == {"Ectopia", MARKUP, f"'{FORMULA}", *signs[2:]}
    assert (table[0]["evidence"].count("underlies"), table[0]["list_truncated"]) == (5, "false")
    expect(page.locator("#coverage")).to_be_hidden()


def test_a_key_the_proxy_s_rounds_and_the_api_s_description(serve, page, generated, tiny_model, tmp_path):
    agent = shutil.copytree(STORED / "run-1" / "agent", tmp_path / "agent", ignore=shutil.ignore_patterns("model"))
    shutil.copytree(tiny_model, agent / "model")
    page.goto(url := serve({"graph": generated}, agent=agent, key=KEY))
    expect(page.locator("#key")).to_be_focused()
    expect(page.locator("#key-fault")).to_be_hidden()
    for wrong in ("wrong", "ключ"):
        page.locator("#key").fill(wrong)
        page.keyboard.press("Enter")
        expect(page.locator("#key-fault")).to_contain_text("That key is wrong")
        expect(page.locator("#key")).to_be_visible()
    page.locator("#key").fill(KEY)
    page.keyboard.press("Enter")
    page.locator("#examples button").first.click()
    expect(page.locator("#rounds li").first.locator("progress")).to_have_count(4, timeout=60_000)
    page.reload()
    expect(page.locator("#result")).to_be_visible()
    assert KEY not in page.url

    page.set_viewport_size({"width": 1000, "height": 800})
    page.goto(f"{url}/docs")
    page.get_by_role("button", name="Authorize", exact=True).click()
    page.locator(".modal-ux input").fill(KEY)
    page.keyboard.press("Enter")
    page.locator(".modal-ux .close-modal").click()
    for label in ("/v1/answer", "Try it out", "Execute"):
        page.get_by_text(label).first.click()
    expect(page.locator(".live-responses-table")).to_contain_text('"read_as": "')
    expect(page.locator(".live-responses-table")).not_to_contain_text('"declined"')


def test_predicted_entities_stand_apart_with_their_confidence(serve, page, generated):
    agent, settings = STORED / "run-1" / "agent", {"graph": generated, "hidden_edges": 0.3, "policy": "both"}
    forms = ("Which phenotypes does GENE{} cause?", "Which genes contribute to Mark {}?")
    answers = sse_ray.load(agent, **settings).ask_many([form.format(at) for form in forms for at in range(30)])
    answer = next(one for one in answers if one.status == "answered" and one.predicted)
    page.goto(serve(settings, agent=agent))
    ask(page, answer.question)
    expect(page.locator("#answers li strong")).to_have_text([item.name for item in answer.answers])
    expect(page.locator("#predicted li strong")).to_have_text([item.name for item in answer.predicted])
    expect(page.locator("#predicted li").first).to_contain_text(f"confidence {answer.predicted[0].confidence:.0%}")
    expect(page.locator("#confidence")).to_contain_text("lacks 30% of the true facts")
    ask(page, next(one for one in answers if one.status == "inferred").question)
    expect(page.locator("#status")).to_contain_text("Inferred, not recorded")
    expect(page.locator("#drawing path.inferred").first).to_be_attached()
    expect(page.locator("#beyond")).to_be_hidden()


def test_a_provider_that_guesses_fails_or_hangs(serve, page, clinic, provider, tmp_path):
    url = serve(clinic, provider.settings(tmp_path, patience_s=0), {"serve": {"timeout_s": 3}})
    page.goto(f"{url}/?q=Which+drugs+treat+asthma")
    expect(page.locator("#status")).to_contain_text("Press Ask")
    assert not provider.requests  # Another site could have opened that address.
    replies = {"Answers": {"names": ["Unobtainium"]}, "Verdict": {"feedback": MARKUP, "verdict": "wrong"}}
    provider.script = lambda form, *_: replies.get(form)
    page.keyboard.press("Enter")
    expect(page.locator("#answers li").last).to_have_text("Unobtainiumunsupported")
    expect(page.locator("#rounds")).to_contain_text(f"The Critic judged it wrong: “{MARKUP}”")
    expect(page.locator("#notes")).to_contain_text("4 model calls")

    provider.script = lambda *_: failure(500)
    ask(page, "Which drugs treat hypertension?")
    expect(page.locator("#status")).to_contain_text("No answer: the model provider failed")
    expect(page.locator("#result")).to_be_hidden()
    provider.script, provider.delay = lambda *_: None, 30
    page.locator("#retry").click()
    wait_for(lambda: provider.in_flight)
    page.locator("#stop").click()
    expect(page.locator("#status")).to_have_text("Stopped.")
    page.reload()
    expect(page.locator("#status")).to_have_text("Working…")
    expect(page.locator("#status")).to_contain_text("no answer within 3 s")
    provider.delay = 0
    page.locator("#retry").click()
    expect(page.locator("#answers strong")).to_have_text("Propranolol")
