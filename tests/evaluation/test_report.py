"""The run's report, in Chromium."""

import csv
import shutil
from dataclasses import replace
from itertools import combinations
from pathlib import Path
from xml.etree import ElementTree

import pytest
from playwright.sync_api import expect
from scipy.stats import ttest_rel

import sse_ray
from sse_ray.cli.terminal import show_run
from sse_ray.domain import Action, Cardinality
from sse_ray.evaluation.report import write_report
from sse_ray.evaluation.results import StoredResults, write_results
from sse_ray.rollout.tree import UNPARSED
from sse_ray.storage import StoragePath
from tests.runs import choosing, report_blocks, write_run
from tests.trees import leaf, to, tree

pytestmark = pytest.mark.slow
STORED = Path(__file__).parents[1] / "stored"
MARKUP, FORMULA = "</script><img src=x onerror=alert(1)>", '=SUM(1;"2")'
GOLD = (FORMULA, MARKUP, *(f"Drug {at}" for at in range(18)))
LLM = {"roles": "llm", "llm.model": "openai/small"}
GRPO_STEP = {"stage": "grpo", "reward": 0.8, "kl": 0.1, "entropy": 1, "clipped": 0}
GRPO_STEP |= {"share_none": 0.1, "share_kg": 0.6, "share_template": 0.1, "share_both": 0.2}
METRICS = [
    {"step": 1, "stage": "sft", "loss": 1.23456},
    {"step": 2, "stage": "sft", "loss": float("nan")},
    {"step": 3, "stage": "sft", "loss": 0.5},
    {"step": 3, "stage": "validation", "reward": 0.7},
    *(GRPO_STEP | {"step": step} for step in (4, 5)),
    {"step": 5, "stage": "validation", "reward": 0.75},
]


def question(number, tokens=0):
    """`both` finds every gold answer. So does `kg`, but in every tenth question none, and five later only half."""
    found = {0: 0, 5: 10}.get(number % 10, 20)
    lists = ((), GOLD, (*GOLD[:found], *(f"Other {at}" for at in range(20 - found))))

    def answer(outcome, answer_list):
        shown = {"answers": lists[answer_list][:5], "answer_count": 20, "answer_list": answer_list}
        return leaf(outcome, backing=(1.0, 0.5), tokens=tokens, evidence=(MARKUP,), feedback=MARKUP, **shown)

    graph, both = answer(found / 20, 2), answer(1.0, 1)
    rounds = [to(1), graph, to(1), both], [leaf(0.0), graph, leaf(0.0), both]
    made = tree(*rounds, id=f"q{number}", cluster=str(number), gold=GOLD, answer_lists=lists)
    text = {0: MARKUP, 10: FORMULA}.get(number, f"Which drugs treat disease {number}?")
    return replace(made, question=text, cardinality=Cardinality.ALL)


def always(action):
    return choosing(lambda _: action)


BY_NEED = choosing(lambda state: "both" if state.notes.split("/")[0][-1] in "05" else "kg")
MISSES_SOME = choosing(lambda state: "both" if state.notes.startswith("q20/") else "kg")


@pytest.fixture
def opened(browser):
    """Writes a run's report and opens it on a phone. No report may load anything, fail, or be wider than the screen."""
    page, faults = browser.new_page(viewport={"width": 360, "height": 700}), []
    page.on("pageerror", lambda error: faults.append(error))
    page.on("console", lambda message: message.type == "error" and faults.append(message.text))
    page.on("request", lambda request: request.url.startswith(("file:", "blob:")) or faults.append(request.url))

    def opened(run):
        write_report(StoragePath(str(run)))
        page.goto(Path(str(run), "report.html").as_uri())
        expect(page.locator("#count")).not_to_contain_text("Loading")
        expect(page.locator(".plot:not(:has(.main-svg))")).to_have_count(0, timeout=30_000)
        return page

    yield opened
    width = page.evaluate("document.documentElement.scrollWidth")
    assert (faults, page.locator("img").count(), width) == ([], 0, page.viewport_size["width"])
    page.close()


def table(place):
    header, *rows = (row.split("\t") for row in place.locator("tr").all_inner_texts())
    return {row[0]: dict(zip(header[1:], row[1:], strict=True)) for row in rows}


def facts(place):
    return dict(zip(*(place.locator(tag).all_text_contents() for tag in ("dt", "dd")), strict=True))


def downloaded(page, button):
    with page.expect_download() as download:
        button.click()
    return download.value.path().read_text("utf-8-sig")


def downloaded_rows(page, button):
    return list(csv.DictReader(downloaded(page, button).splitlines()))


def open_question(page, words):
    page.locator("#search").fill(words)
    (row := page.locator(".question").first).locator("summary").click()
    expect(row.locator("table")).to_be_visible()
    return row


def overlapping_labels(page):
    script = """plots => plots.map(plot => [...plot.querySelectorAll("svg text")].filter(text => text.textContent)
        .map(text => ({text: text.textContent, ...text.getBoundingClientRect().toJSON()})))"""
    return [
        (one["text"], other["text"])
        for labels in page.locator(".plot").evaluate_all(script)
        for one, other in combinations(labels, 2)
        if min(one["right"], other["right"]) > max(one["left"], other["left"])
        and min(one["bottom"], other["bottom"]) > max(one["top"], other["top"])
    ]


def test_a_run_that_wins_opens_with_its_conclusion_its_tests_and_what_made_it(opened, tmp_path, capsys):
    policies = {"untrained": always("none"), "sft": always("both"), "grpo": BY_NEED}
    settings = {"seed": 7, "proxy.model": "lab/tiny", "grpo.kl": 0.125}
    run = write_run(tmp_path / "a", list(map(question, range(40))), policies, settings, metrics=METRICS)
    page = opened(run)
    gain = ttest_rel([0.93 - 0.01 * (number % 5 == 0) for number in range(40)], [0.92] * 40)
    low, high = gain.confidence_interval()
    conclusion = [
        "In reward, the trained policy beats the best fixed action.",
        "It is as accurate as always retrieving both sources (100.0%), with 40% fewer retrievals.",
        f"Its reward is higher by 0.0080 (95% interval {low:.4f} to {high:.4f}).",
    ]
    expect(page.locator("h1")).to_have_text(conclusion[0])
    expect(page.locator("#conclusion")).to_have_text(" ".join(conclusion[1:]))
    expect(page.locator("#conclusion")).to_be_in_viewport(ratio=1)
    assert table(page.locator("#table"))["GRPO"] == {
        **{"Reward": "0.9280", "Difference": "+0.0080", "95% interval": f"{low:+.4f} to {high:+.4f}", "p": "<0.001"},
        **{"Correct": "100.0%", "Retrievals": "1.20", "Rounds": "1.00"},
    }
    exported = downloaded_rows(page, page.locator("#table-csv"))
    assert (float(exported[2]["p"]), exported[0]["Reward"]) == (pytest.approx(gain.pvalue, rel=1e-6, abs=0), "-0.02")
    made = facts(page.locator("#facts"))
    assert (made["Proxy model"], made["Seed"], made["sse-ray version"]) == ("lab/tiny", "7", sse_ray.__version__)
    assert made["Questions"] == "Drawn from the graph: 0 for training, 0 for validation, 40 held out"
    assert facts(page.locator("#settings"))["grpo.kl"] == "0.125"
    assert {"Correct", "Reward", "Difference, p", "SFT", "GRPO", "Per-state best"} <= set(facts(page.locator("#terms")))

    capsys.readouterr()
    show_run(run)
    printed = capsys.readouterr().out
    assert printed.strip().splitlines()[:3] == conclusion
    assert "70% / 10% / 10% / 10%  10% / 70% / 10% / 10%" in printed


def test_a_run_that_loses_says_so_and_lists_every_question_with_its_gold_and_its_reward(opened, tmp_path):
    policies = {"untrained": always("none"), "grpo": MISSES_SOME}
    page = opened(write_run(tmp_path / "a", list(map(question, range(400))), policies))
    expect(page.locator("h1")).to_contain_text("loses to the best fixed action")
    # This is 85.25% exactly, which Python and JavaScript would each round their own way.
    expect(page.locator("#conclusion")).to_contain_text(
        "less accurate than always retrieving both sources (85.2% against"
    )
    assert table(page.locator("#table"))["GRPO"]["Correct"] == "85.2%"
    assert page.locator("#show option").all_text_contents() == [
        *("All (400)", "Right (321)", "Partly right (40)", "Wrong (39)", "Policies differ in actions (399)"),
        *("Policies differ: more correct (0)", "Policies differ: less correct (79)"),
    ]
    page.locator("#show").select_option("wrong")
    expect(page.locator(".question summary").first).to_have_text(
        f"{MARKUP}Wrong · Reward 0.1300 · Before training: none → none · After training: kg · Fixed both: both"
    )
    rows = downloaded_rows(page, page.locator("#questions-csv"))
    assert [row["Id"] for row in rows] == [f"q{number}" for number in range(0, 400, 10) if number != 20]
    assert (rows[1]["Question"], rows[-1]["Gold"]) == (f"'{FORMULA}", "'" + "; ".join(GOLD))
    for _ in range(2):
        page.locator("#next").click()
    expect(page.locator("#count")).to_have_text("31 to 39 of 39 questions")
    expect(page.locator("#next")).to_be_disabled()

    page.locator("#show").select_option("all")
    row = open_question(page, "DISEASE 395")
    row.get_by_text("Show all 20").first.click()
    assert facts(row)["Gold"] == "; ".join(GOLD)
    assert f"Missed: {'; '.join(GOLD[10:])}Not in the gold: Other 0;" in facts(row)["Answer of GRPO"]
    assert table(row)["GRPO"] == {
        **{"Actions": "kg", "Correct": "50.0%", "Reward": "0.5300"},
        **{"0.8 × outcome": "+0.4000", "0.2 × support": "+0.1500", "Price": "-0.0200"},  # noqa: RUF001
    }
    expect(row.locator("h4")).to_have_text(["noneup to 0.9100", "kg0.5300", "templateup to 0.9000", "both0.9200"])
    expect(row.locator(".branch").first).to_contain_text("Before training: 70.0%, chosenAfter training: 10.0%")
    expect(row.locator(".chosen")).to_contain_text(f"After training: 70.0%, chosen{MARKUP}")
    row.get_by_text("Next round").last.click()
    expect(row.locator("h3").last).to_have_text("Round 2, after template")
    expect(row.locator("h4").last).to_have_text("both0.9000")
    page.locator("#search").fill("no such words")
    expect(page.locator("#count")).to_have_text("No question matches")


def test_charts_with_ppo_and_tokens_give_exact_values_export_and_follow_the_theme(opened, tmp_path):
    policies = {"untrained": always("none"), "sft": BY_NEED, "grpo": BY_NEED, "ppo": always("kg")}
    trees = [question(number, tokens=1500) for number in range(20)]
    page = opened(write_run(tmp_path / "a", trees, policies, LLM, metrics=METRICS))
    assert table(page.locator("#table"))["PPO, no LLM"]["Tokens"] == "1,500"
    expect(page.locator("figure")).to_have_count(9)
    assert overlapping_labels(page) == []
    assert min(page.locator(".nsewdrag").evaluate_all("areas => areas.map(area => area.getBBox().width)")) > 180
    expect(page.locator(".modebar-btn")).to_have_count(0)

    def hover(title, point):
        (figure := page.locator("figure", has_text=title)).scroll_into_view_if_needed()
        figure.locator(".scatterlayer .point").nth(point).hover(force=True)
        return figure

    expect(hover("against tokens", 2).locator(".hoverlayer")).to_contain_text("SFT: 100.0%, 1,500 tokensGRPO: 100.0%")
    expect((loss := hover("SFT: loss", 0)).locator(".hoverlayer")).to_contain_text("1.2346")
    assert downloaded_rows(page, loss.get_by_text("CSV")) == [
        {"Series": "SFT", "Step": step, "Cross-entropy": value} for step, value in (("1", "1.23456"), ("3", "0.5"))
    ]

    page.emulate_media(color_scheme="dark")
    page.set_viewport_size({"width": 1280, "height": 800})
    expect(page.locator("body")).to_have_css("background-color", "rgb(20, 24, 31)")
    expect(page.locator(".xtick text").last).to_have_css("fill", "rgb(228, 233, 240)")
    expect(page.locator(".main-svg").last).to_have_attribute("width", "544")
    assert overlapping_labels(page) == []
    drawing = downloaded(page, page.locator("figure", has_text="through GRPO").get_by_text("SVG"))
    labels = set(ElementTree.fromstring(drawing).itertext())
    assert {"Reward, from SFT through GRPO", "SFT, validation", "GRPO, validation"} <= labels
    assert "rgb(228, 233, 240)" not in drawing


def test_failed_calls_are_counted_and_the_file_holds_no_secret_address_or_path(opened, tmp_path):
    settings = LLM | {"llm.api_base": "http://127.0.0.1:9/private", "llm.api_key_env": "PRIVATE_KEY"}
    settings |= {"llm.dev.model": "openai/http://127.0.0.1:9/private", "proxy.vllm": {"hf_token": "private"}}
    settings |= {"graph": tmp_path / "private" / "g.csv", "questions": tmp_path / "private" / "<img src=x>.csv"}
    settings |= {"llm.cache": tmp_path / "private", "reward.prune": True, "grpo.advantage": "zscore"}
    broken = tree([leaf(0.0, flaw=UNPARSED), *[leaf(1.0)] * 3], id="broken", gold=("A",), answer_lists=((),))
    trees, failures = [*map(question, range(1, 9)), broken], {"q9": "key private was refused"}
    run = write_run(tmp_path / "a", trees, {"grpo": BY_NEED}, settings, failures)
    page = opened(run)
    expect(page.locator("#caveats li").first).to_have_text("Questions left out of the run because a call failed: 1.")
    expect(page.locator("#caveats li").nth(1)).to_contain_text("Every policy leaves out 1 of 9 questions")
    made = facts(page.locator("#facts"))
    assert (made["Roles"], made["Questions"].split(":")[0]) == ("llm, openai/small", "<img src=x>.csv")
    row = open_question(page, "broken")
    expect(row.locator("summary")).to_contain_text("Left out")
    expect(row.locator("h4").first).to_have_text("nonereply did not parse")
    content = (run / "report.html").read().decode() + str(report_blocks(run) | {"plotly": ""})
    assert [word for word in ("private", "PRIVATE", "127.0.0.1", str(tmp_path)) if word in content] == []


def test_the_paired_reward_s_parts_and_rounds_that_were_played_live(opened, tmp_path):
    rounds = [to(1), leaf(1.0, backing=(0.5,)), to(1), leaf(1.0)], [leaf(1.0)]
    near, far = tree(*rounds, id="near", partner="far"), tree([leaf(0.0)] * 3 + [leaf(1.0)], id="far", partner="near")
    run = write_run(tmp_path / "a", [near, far], {"grpo": always("none")}, {"reward.outcome": "pair"})
    first, second = StoredResults(run)["grpo"]
    write_results(run, "grpo", [replace(first, actions=(Action.NONE, Action.KG)), second])
    row = open_question(opened(run), "near")
    assert list(table(row)["Fixed kg"].values()) == ["kg", "100.0%", "0.0800", "0.0000", "+0.1000", "-0.0200"]
    assert list(table(row)["Fixed both"].values())[2:] == ["0.7700", "+0.8000", "0.0000", "-0.0300"]
    assert "played live" in facts(row)["Answer of GRPO"]


def test_a_user_s_reward_is_shown_as_stored_and_a_run_without_its_trees_still_opens(opened, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    (tmp_path / "own_reward.py").write_text("def reward(path): return 7 + path.rounds")
    run = write_run(tmp_path / "a", list(map(question, range(1, 4))), {}, {"reward.function": "own_reward:reward"})
    (tmp_path / "own_reward.py").unlink()
    row = open_question(page := opened(run), "q1")
    assert table(row)["Fixed kg"] == {"Actions": "kg", "Correct": "100.0%", "Reward": "8.0000"}
    expect(row.locator("h4").first).to_have_text("noneup to 9.0000")
    expect(page.locator("#reward-term")).to_contain_text("own_reward:reward, so its parts are not known")
    (run / "trees").delete()
    assert table(open_question(opened(run), "q1"))["Fixed kg"]["Reward"] == "8.0000"
    expect(page.locator("#not-held")).to_contain_text("moved or deleted")


def test_runs_of_earlier_releases_say_what_they_do_not_hold(opened, tmp_path):
    page = opened(shutil.copytree(STORED / "run-1", tmp_path / "finished"))
    expect(page.locator("#count")).to_have_text("1 to 15 of 42 questions")
    expect(page.locator("#not-held")).to_contain_text("do not hold the gold")
    expect(page.locator("#not-held")).to_contain_text("but not its probabilities")
    assert facts(page.locator("#facts"))["sse-ray version"].startswith("not recorded")
    row = open_question(page, "51/all/2")
    assert facts(row)["Gold"] == "not stored in this run"
    assert "and 2 more that this run did not store" in facts(row)["Answer of GRPO"]
    expect(row.locator(".chosen")).to_contain_text("After training: chosen")
    opened(shutil.copytree(STORED / "run-1-stopped", tmp_path / "stopped"))
    expect(page.locator("h1")).to_have_text("This run has no results for a trained policy yet.")


def test_a_trained_run_shows_the_proxy_s_probabilities(opened, trained, tmp_path):
    page = opened(shutil.copytree(trained[0], tmp_path / "run", ignore=shutil.ignore_patterns("checkpoints")))
    expect(page.locator("figure")).to_have_count(9)
    assert page.locator("h1").inner_text() in trained[1]
    cards = open_question(page, "").locator(".branches").first.locator(".branch")
    after = [float(text.split("After training: ")[1].split("%")[0]) for text in cards.all_text_contents()]
    assert sum(after) == pytest.approx(100, abs=0.3)
    assert "chosen" in cards.nth(after.index(max(after))).get_attribute("class")
