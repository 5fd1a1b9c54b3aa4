import asyncio
import json
import re
import subprocess
import sys
import threading
from collections import Counter
from datetime import datetime, timedelta
from pathlib import Path

import httpx
import mcp
import openai
import pytest

import sse_ray
from sse_ray.agent.retrieval import Retriever
from sse_ray.concurrency import TimeSlicer
from sse_ray.serving import spending
from tests.provider import CHATTY, failure
from tests.samples import KEY, cli

COLUMNS = ("head_type", "head", "relation", "tail_type", "tail")
ASK = {"question": "Which drugs treat asthma?"}


def post(url, body=ASK, **headers):
    return httpx.post(f"{url}/v1/answer", json=body, headers=headers, timeout=30)


def test_http_python_and_the_command_line_give_the_same_object(serve, clinic):
    over_http = post(serve(clinic)).json()
    assert over_http == sse_ray.load(**clinic).ask(ASK["question"]).model_dump(mode="json")
    assert over_http == json.loads(cli("ask", ASK["question"], "--graph", clinic["graph"], "--json").stdout)
    assert (
        over_http["answers"][0]["paths"][0][0] | {"head": "Salbutamol", "relation": "indication", "tail": "asthma"}
        == over_http["answers"][0]["paths"][0][0]
    )


def test_a_query_is_taken_as_data_within_limits_and_the_rest_of_a_list_can_be_had(serve, clinic):
    url, asthma = serve(clinic, {"retrieval": {"max_answers": 1}}), {"entity": "asthma", "path": ["indication"]}
    both = {"and": [asthma, {"entity": "ADRB2", "path": ["drug_protein:target"]}], "count": True}
    counted = post(url, {"query": both}).json()
    assert counted["read_as"] == "the number of drugs that treat asthma and target ADRB2"
    assert counted["value"] == 1
    pages = [post(url, {"query": asthma, "offset": offset}).json() for offset in (0, 1)]
    assert [(page["answers"][0]["name"], page["total"], page["truncated"]) for page in pages] == [
        ("Salbutamol", 2, True),
        ("Budesonide", 2, False),
    ]
    deep = '{"query": ' + '{"or": [' * 400 + "{}" + "]}" * 400 + "}"
    assert httpx.post(f"{url}/v1/answer", content=deep, headers={"Content-Type": "application/json"}).status_code == 422
    for body in ({"query": {"or": [asthma] * 17}}, {"query": asthma, "entity": "asthma"}, ASK | {"offset": -1}):
        assert post(url, body).status_code == 422


def test_rounds_are_streamed_and_counted(serve, clinic):
    url = serve(clinic, {"policy": "none", "later_rounds": "both"})
    blocks = [block.split("\n") for block in post(url, ASK | {"stream": True}).text.strip().split("\n\n")]
    assert [name for name, _ in blocks] == ["event: round"] * 3 + ["event: answer"]
    assert [json.loads(data[6:]) for _, data in blocks[:3]] == json.loads(blocks[3][1][6:])["rounds"]
    metrics = httpx.get(f"{url}/metrics").text
    assert 'sse_ray_actions_total{action="none"} 2.0' in metrics
    assert 'sse_ray_request_seconds_count{code="200"} 1.0' in metrics


def test_the_openai_client_gets_the_answer_whole_and_streamed(serve, clinic):
    client = openai.OpenAI(base_url=f"{serve(clinic, key=KEY)}/v1", api_key=KEY)
    chat = {
        "model": client.models.list().data[0].id,
        "messages": [{"role": "system", "content": "Hi"}, {"role": "user", "content": ASK["question"]}],
    }
    text = client.chat.completions.create(**chat).choices[0].message.content
    assert (
        text.startswith("Read as: drugs that treat asthma\n") and "Salbutamol -[treats (indication)]-> asthma" in text
    )
    assert (
        "".join(chunk.choices[0].delta.content or "" for chunk in client.chat.completions.create(**chat, stream=True))
        == text
    )
    with pytest.raises(openai.AuthenticationError) as refused:
        client.with_options(api_key="wrong").chat.completions.create(**chat)
    assert (refused.value.type, refused.value.body["message"]) == ("invalid_request_error", "the API key is wrong")
    for messages in ([], [{"role": "user", "content": "x" * 3000}], [{"content": 1}], [{"content": "x" * (2 << 20)}]):
        with pytest.raises(openai.APIStatusError) as refused:
            client.chat.completions.create(**chat | {"messages": messages})
        assert refused.value.body.keys() == {"message", "type", "param", "code"}
    chat["messages"].insert(1, {"role": "assistant", "content": "x" * (1 << 20)})
    assert client.chat.completions.create(**chat).choices[0].message.content == text


def test_a_chat_counts_the_tokens_sent_and_written(serve, clinic, provider, tmp_path):
    client = openai.OpenAI(base_url=f"{serve(clinic, provider.settings(tmp_path))}/v1", api_key=KEY)
    provider._count = lambda text: 100 if '"schema"' in text else 7
    chat = {"model": "sse-ray", "messages": [{"role": "user", "content": ASK["question"]}]}
    *_, last = client.chat.completions.create(**chat, stream=True, stream_options={"include_usage": True})
    assert (last.choices, len(provider.requests)) == ([], 4)
    assert (last.usage.prompt_tokens, last.usage.completion_tokens, last.usage.total_tokens) == (400, 28, 428)


async def test_a_chat_and_the_tool_reach_every_answer_in_replies_of_under_8000_characters(serve, tmp_path):
    names = [f'Pill {at:03} "é"{" and more" * (at % 9)}' for at in range(330)]
    rows = [("drug", name, "treats", "disease", "gout", "PMID:1" * 99) for name in names]
    rows.append(("drug", "Long " * 5000, "treats", "disease", "acne", "y" * 9000))
    (tmp_path / "g.tsv").write_text("\n".join(map("\t".join, [(*COLUMNS, "reference"), *rows])))
    url, question = serve({"graph": tmp_path / "g.tsv", "retrieval": {"max_answers": 250}}), "Which drugs treat gout?"
    client, messages, listed = openai.OpenAI(base_url=f"{url}/v1", api_key=KEY), [], []
    while not messages or 'Say "more"' in messages[-1]["content"]:
        messages.append({"role": "user", "content": "More." if messages else question})
        reply = client.chat.completions.create(model="sse-ray", messages=messages)
        messages.append({"role": "assistant", "content": (text := reply.choices[0].message.content)})
        assert len(text) < 8000 and "of 330 answers" in text and "-[treats]-> gout" in text
        assert len(reply.sse_ray["answers"]) in (250, 80)
        listed += re.findall("^- (.*)", text, re.M)
    assert listed == names

    async with mcp.Client(f"{url}/mcp") as tool:
        listed, offsets = [], ["0"]
        while offsets:
            result = await tool.call_tool("answer", {"question": question, "offset": int(offsets[0])})
            assert len(result.model_dump_json()) < 8000 and json.loads(result.content[0].text)["total"] == 330
            listed += [item["name"] for item in result.structured_content["answers"]]
            offsets = re.findall(r"offset=(\d+)", result.structured_content["notes"][-1])
        assert listed == names
        one = await tool.call_tool("answer", {"question": "Name 100 drugs that treat gout.", "offset": 99})
        assert [item["name"] for item in one.structured_content["answers"]] == names[99:100]
        assert "offset=" not in one.structured_content["notes"][-1]
        for odd in ("Which drugs treat acne?", 'Which drugs treat "' + "\\é" * 900 + '"?'):
            result = await tool.call_tool("answer", {"question": odd})
            assert not result.is_error and len(result.model_dump_json()) < 8000


def test_the_day_s_cap_holds_across_processes_and_spares_questions_that_need_no_model(
    serve, clinic, provider, tmp_path, monkeypatch
):
    provider._count = lambda text: 1000  # Each call costs $1, and reserves as much.
    llm = provider.settings(tmp_path, every_role=False, usd_per_million=[0, 1000], max_tokens=1000)
    urls = [serve(clinic, llm, {"budget": {"usd": 3.5}}, ledger=spending.DailyLedger) for _ in range(3)]
    free_form = {"question": CHATTY + ASK["question"]}
    statuses = [post(url, free_form).status_code for url in (*urls[:2], *urls)]
    assert (statuses, len(provider.requests)) == ([200, 200, 200, 429, 429], 3)
    refusal = post(urls[2], free_form)
    assert "spending cap" in refusal.json()["detail"] and 0 < int(refusal.headers["Retry-After"]) <= 86_400
    assert post(urls[2]).json()["total"] == 2

    class Tomorrow:
        now = staticmethod(lambda zone: datetime.now(zone) + timedelta(days=1))

    monkeypatch.setattr(spending, "datetime", Tomorrow)
    assert post(urls[0], free_form).status_code == 200


async def test_a_small_question_is_answered_during_a_long_search(serve, clinic, monkeypatch):
    url, retrieve, begun, released = serve(clinic), Retriever.retrieve, threading.Event(), threading.Event()

    def held_back(self, episode, *rest):
        if episode.request.query:
            begun.set()
            released.wait(20)
        return retrieve(self, episode, *rest)

    monkeypatch.setattr(Retriever, "retrieve", held_back)
    three_hops = {"entity": "hypertension", "path": ["indication", "drug_protein", "disease_protein"]}
    long = asyncio.create_task(asyncio.to_thread(post, url, three_hops))
    await asyncio.to_thread(begun.wait, 20)
    assert (await asyncio.to_thread(post, url)).json()["total"] == 2 and not long.done()
    released.set()
    assert (await long).json()["total"] == 2


def test_a_retriever_that_hangs_gives_504_and_the_service_stays_up(serve, clinic):
    released, calls = threading.Event(), []

    def hangs(entities, relation):
        calls.append(relation)
        released.wait(20)
        yield sse_ray.Triplet(sse_ray.Entity("Tezepelumab", "DB15090", "drug"), relation, entities[0])

    url = serve(clinic, {"retrieval": {"retriever": hangs}, "serve": {"timeout_s": 1}})
    assert [post(url).status_code for _ in range(2)] == [504, 504]
    assert httpx.get(f"{url}/healthz").status_code == 200
    assert calls == ["indication"]  # Its calls never overlap, and one whose client has gone is never made.
    released.set()
    assert [item["name"] for item in post(url).json()["answers"]] == ["Tezepelumab"]
    assert len(calls) == 2


async def test_a_short_list_is_built_before_a_long_one_that_began_first():
    slicer, short = TimeSlicer(), []
    long = asyncio.create_task(slicer.collect(iter(lambda: len(short), 3)))  # It ends only once the short one has.
    await asyncio.sleep(0)
    short += await slicer.collect("abc")
    assert set(await long) == {0}


async def test_the_mcp_client_calls_the_tool(serve, clinic):
    async with mcp.Client(f"{serve(clinic)}/mcp") as client:
        answer = (await client.call_tool("answer", ASK | {"offset": 1})).structured_content
        assert (answer["read_as"], answer["total"]) == ("drugs that treat asthma", 2)
        assert [item["name"] for item in answer["answers"]] == ["Budesonide"]
        refused = await client.call_tool("answer", {"question": "x" * 3000})
        assert (refused.is_error, "limit is 2,000" in refused.content[0].text) == (True, True)


def test_another_site_s_page_cannot_ask(serve, clinic):
    url = serve(clinic)
    assert post(url, Origin=url).status_code == 200
    assert [
        post(url, **header).status_code
        for header in ({"Origin": "https://other.example"}, {"Origin": "null"}, {"Host": "other.example"})
    ] == [403] * 3


def test_with_a_key_only_the_page_and_the_health_checks_are_open(serve, clinic):
    url = serve(clinic, key=KEY)
    statuses = {
        path: httpx.get(url + path).status_code
        for path in ("/", "/healthz", "/readyz", "/v1/about", "/metrics", "/mcp")
    }
    assert statuses == {"/": 200, "/healthz": 200, "/readyz": 200, "/v1/about": 401, "/metrics": 401, "/mcp": 401}
    assert (post(url).status_code, post(url, Authorization=f"Bearer {KEY}").status_code) == (401, 200)


@pytest.mark.parametrize(
    ("body", "status", "reason"),
    [
        ({"question": "x" * 2001}, 422, "limit is 2,000"),
        ({"question": "x" * 70_000}, 413, "over 65,536 bytes"),
        ({"question": " "}, 422, "give a question"),
        ({"questoin": "x"}, 422, "questoin"),
        ({"entity": "asthma", "path": ["cures"], "stream": True}, 422, "no step 'cures'"),
    ],
    ids=range(5),
)
def test_bad_requests_are_refused_with_a_reason(serve, clinic, body, status, reason):
    response = post(serve(clinic), body)
    assert (response.status_code, reason in response.json()["detail"]) == (status, True)


async def test_overload_slowness_and_a_provider_s_failure_are_never_answers(serve, clinic, provider, tmp_path):
    url = serve(
        clinic, provider.settings(tmp_path, patience_s=0), {"serve": {"concurrency": 1, "queue": 1, "timeout_s": 1.5}}
    )
    provider.delay = 5
    async with httpx.AsyncClient() as client:
        responses = await asyncio.gather(*(client.post(f"{url}/v1/answer", json=ASK) for _ in range(5)))
        assert Counter(each.status_code for each in responses) == {504: 2, 429: 3}
        provider.delay, provider.script = 0, lambda *_: failure(500)
        assert (await client.post(f"{url}/v1/answer", json=ASK)).status_code == 502


def test_schemathesis_finds_no_fault(serve, clinic, tmp_path):
    # An empty question fits the schema and is still rightly refused.
    options = [
        "--exclude-checks",
        "positive_data_acceptance",
        "--max-examples",
        "40",
        "--seed",
        "1",
        "--generation-database",
        "none",
    ]
    done = subprocess.run(
        [Path(sys.executable).with_name("st"), "run", f"{serve(clinic)}/openapi.json", *options],
        cwd=tmp_path,
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stdout[-5000:]
