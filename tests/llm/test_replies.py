"""What servers really send back, through real litellm."""

import json

import pytest
from aiohttp import web

from sse_ray.errors import AccessError, CallError, OutageError
from sse_ray.llm.calls import ask
from sse_ray.llm.settings import ModelSettings
from tests.llm.test_ledger import Note, ledger, replies, request
from tests.provider import completion, failure

RIGHT = json.dumps({"text": "right } </think> {", "parts": [{"mention": "a"}]})
DRAFT = json.dumps({"text": "draft", "parts": []})


def answer(message=None, usage=None, **fields):
    choices = [{"index": 0, "message": {"role": "assistant", **message}, "finish_reason": "stop"}] if message else []
    return web.json_response({"id": "1", "created": 0, "model": "local", "choices": choices, "usage": usage} | fields)


async def read(provider, caller, question="a"):
    model = ModelSettings(model="openai/local", api_base=provider.url)
    return await ask(caller, model, "s", {"question": question}, Note, lambda note: note.text.split()[0])


@pytest.mark.parametrize(
    "message",
    [
        {"content": f"The set {{a, b}} gives\n{DRAFT}\n</think>\n\n{RIGHT}"},
        {"content": f"\n<think>\n{DRAFT}\n{{unclosed </think>Here: {RIGHT}"},
        {"content": f"[THINK]\n{DRAFT}[/THINK]{RIGHT}"},
        {"content": f"{RIGHT}\n<thinking>\n{DRAFT}\n</thinking>"},
        {"content": f'```json\n{RIGHT}\n```\nNote: {{text}} is free.\n{{"text": "a part"}}\nOr else {DRAFT}.'},
        {"content": f"First try:\n```json\n{DRAFT}\n```\nNo, rather:\n```json\n{RIGHT}\n```"},
        {"content": f"Draft: {DRAFT} Final: {RIGHT}"},
        {"content": '{"a":' * 1500 + f"\n{RIGHT} is it"},
        {"content": None, "reasoning_content": f"Perhaps {DRAFT}, or:\n{RIGHT}"},
        {"content": "\n", "reasoning": RIGHT},
        {"content": RIGHT, "reasoning_content": DRAFT},
    ],
    ids=range(11),
)
async def test_the_reply_is_found_among_thinking_drafts_and_notes_with_no_repair(provider, tmp_path, message):
    replies(provider, answer(message))
    assert (await read(provider, ledger(tmp_path)), len(provider.requests)) == ("right", 1)


async def test_a_draft_never_stands_in_for_a_broken_reply_and_the_repair_says_the_form(provider, tmp_path):
    broken = '{"text": "right", "parts": [{"mention": "a"}],}'
    replies(provider, f"{DRAFT}{' hm' * 1000}</think>{broken}", RIGHT)
    assert await read(provider, ledger(tmp_path)) == "right"
    system, _, quoted, complaint = (message["content"] for message in provider.requests[1]["messages"])
    assert ('"mention"' in system, quoted, "trailing comma" in complaint) == (True, broken, True)


@pytest.mark.parametrize(
    ("message", "fault"),
    [(None, "empty"), ({"content": None}, "empty"), ({"refusal": "No.", "reasoning_content": DRAFT}, "refused")],
)
async def test_no_reply_is_a_failure_that_names_its_cause(provider, tmp_path, message, fault):
    replies(provider, answer(message))
    with pytest.raises(CallError, match=f"the reply was {fault}"):
        await read(provider, ledger(tmp_path))


@pytest.mark.parametrize(
    ("refused", "sent"),
    [
        (["json_schema"], ["json_schema", "json_object", "json_object"]),
        (["json_schema", "json_object"], ["json_schema", "json_object", None, None]),
    ],
)
async def test_a_server_that_refuses_a_schema_is_told_it_in_words_from_then_on(provider, tmp_path, refused, sent):
    def format_of(body):
        return body.get("response_format", {}).get("type")

    def script(form, data, body):
        return failure(400, "This response_format type is unavailable now") if format_of(body) in refused else RIGHT

    provider.script, caller = script, ledger(tmp_path)
    assert [await read(provider, caller, "a"), await read(provider, caller, "b")] == ["right", "right"]
    assert await read(provider, ledger(tmp_path), "b") == "right"  # It is cached as the request that was asked.
    assert list(map(format_of, provider.requests)) == sent
    assert all(word in provider.requests[-1]["messages"][0]["content"] for word in ("JSON", '"parts"', '"mention"'))


QUOTA = "You exceeded your current quota, please check your plan and billing details."


def gemini_quota(period):
    details = [{"violations": [{"quotaId": f"GenerateRequestsPer{period}PerProjectPerModel"}]}, {"retryDelay": "36s"}]
    return {"message": QUOTA, "status": "RESOURCE_EXHAUSTED", "details": details}


@pytest.mark.parametrize("model", ["openai/local", "anthropic/claude-sonnet-4-5", "gemini/gemini-2.5-pro"])
async def test_a_key_or_credit_that_is_gone_is_told_from_a_busy_server_and_a_bad_request(provider, tmp_path, model):
    cases = [
        (AccessError, 400, {"message": "Your credit balance is too low to access the Anthropic API."}),
        (AccessError, 400, {"message": "You have reached your specified workspace API usage limits."}),
        (AccessError, 400, {"message": "no", "details": [{"reason": "API_KEY_INVALID"}]}),
        (AccessError, 400, {"message": "API key expired. Please renew the API key."}),
        (AccessError, 400, {"message": "Incorrect API key provided: xa***bc."}),
        (AccessError, 400, {"message": "Budget has been exceeded! Current cost: 10.1, Max budget: 10.0"}),
        (AccessError, 402, {"message": "no"}),
        (AccessError, 429, {"message": "no", "code": "insufficient_quota"}),
        (AccessError, 429, {"message": "no", "code": "credit_balance_exhausted"}),
        (AccessError, 429, {"message": QUOTA}),
        (AccessError, 429, {"message": "Your billing account has exceeded its monthly spending cap."}),
        (AccessError, 429, gemini_quota("Day")),
        (OutageError, 429, gemini_quota("Minute")),
        (OutageError, 429, {"message": "Rate limit reached. Upgrade at /settings/billing"}),
        (OutageError, 529, {"message": "Overloaded"}),
        (AccessError, 403, {"message": "no"}),
        (CallError, 403, {"message": "The model requires moderation. Your input was flagged for self-harm."}),
        (CallError, 400, {"message": "prompt is too long"}),
    ]
    for kind, status, error in cases:
        provider.requests.clear()
        replies(provider, web.json_response({"error": error}, status=status))
        with pytest.raises((AccessError, CallError)) as caught:
            await ledger(tmp_path, patience_s=0).complete(request(provider, model=model))
        assert (caught.type, len(provider.requests)) == (kind, 1), error
        assert getattr(caught.value, "wait_s", 0) == (36 if error == gemini_quota("Minute") else 0)


async def test_an_error_inside_a_200_stops_the_run_too(provider, tmp_path):
    replies(provider, answer(error={"code": 402, "message": "no"}), completion(RIGHT))
    with pytest.raises(AccessError):
        await read(provider, ledger(tmp_path))
