import asyncio
import json
from contextlib import nullcontext

import pytest

from sse_ray.errors import AccessError, BudgetError, CallError, InputError
from sse_ray.llm import provider as litellm_provider
from sse_ray.llm.budget import Budget
from sse_ray.llm.calls import ModelRequest, Purpose, Reply, _schema, calls_for
from sse_ray.llm.ledger import Ledger
from sse_ray.llm.settings import BudgetSettings, LlmSettings, ModelSettings
from sse_ray.storage import StoragePath
from tests.provider import completion, failure
from tests.samples import KEY


class Part(Reply):
    mention: str


class Note(Reply):
    text: str
    parts: list[Part]


def request(provider, text="a", **model):
    settings = ModelSettings(**{"model": "openai/local", "api_base": provider.url} | model)
    return ModelRequest(settings, (("system", "s"), ("user", json.dumps({"question": text}))), _schema(Note))


def ledger(folder, budget=None, **settings):
    return Ledger(LlmSettings(**settings), [StoragePath(str(folder))], budget)


def replies(provider, *first):
    queue = iter(first)
    provider.script = lambda *_: next(queue, "{}")


async def test_equal_requests_are_made_once_in_flight_and_across_restarts(provider, tmp_path):
    replies(provider)
    provider.delay, first = 0.05, ledger(tmp_path, concurrency=3)
    done = await asyncio.gather(*(first.complete(request(provider, str(at % 10))) for at in range(30)))
    assert (len(provider.requests), sum(not each.cached for each in done), provider.most_in_flight) == (10, 10, 3)
    assert (await ledger(tmp_path).complete(request(provider, "3", max_tokens=9999))).cached
    assert not (await ledger(tmp_path).complete(request(provider, "3", temperature=1))).cached


def test_a_request_has_the_key_under_which_release_0_2_0_stored_it():
    model = ModelSettings(model="openai/a", temperature=0, max_tokens=9)
    assert (
        ModelRequest(model, (("system", "s"), ("user", "é")), _schema(Note)).key
        == "9895c2c9751afb27c62881198d32cede644f0f581a51e66cc6035c8d6ea6e22a"
    )


async def test_rate_limits_outages_and_time_outs_are_retried(provider, tmp_path):
    replies(provider, failure(429, **{"Retry-After": "1"}), failure(503))
    await ledger(tmp_path).complete(request(provider))
    assert len(provider.requests) == 3
    provider.delay = 0.3
    with pytest.raises(CallError, match="(?i)time"):
        await ledger(tmp_path, timeout_s=0.05, patience_s=1.5).complete(request(provider, "slow"))
    assert len(provider.requests) > 4


async def test_the_rate_limit_holds_calls_back(provider, tmp_path):
    replies(provider)
    limited = ledger(tmp_path, requests_per_minute=1)
    done, waiting = await asyncio.wait(
        [asyncio.create_task(limited.complete(request(provider, str(at)))) for at in range(3)],
        return_when="FIRST_COMPLETED",
    )
    await asyncio.sleep(0.3)
    assert (len(done), len(provider.requests)) == (1, 1)
    for task in waiting:
        task.cancel()


async def test_a_wrong_key_stops_at_once_and_is_not_repeated_in_the_error(provider, tmp_path, monkeypatch):
    monkeypatch.setenv("MY_SECRET", KEY)
    replies(provider, failure(401, f"Incorrect API key: {KEY}"))
    with pytest.raises(AccessError) as caught:
        await ledger(tmp_path).complete(request(provider, api_key_env="MY_SECRET"))
    assert [headers["Authorization"] for headers in provider.headers] == [f"Bearer {KEY}"]
    assert KEY not in str(caught.value)


@pytest.mark.parametrize("finish", ["length", "content_filter"])
async def test_a_cut_or_refused_reply_is_a_failure_and_is_not_kept(provider, tmp_path, finish):
    replies(provider, completion('{"plan": "', finish))
    with pytest.raises(CallError, match="cut off|refused"):
        await ledger(tmp_path).complete(request(provider))
    assert not (await ledger(tmp_path).complete(request(provider))).cached


async def test_the_cap_holds_with_calls_in_flight_across_restarts_and_keeps_evaluation_s_share(provider, tmp_path):
    # Each call may cost $0.10, and does cost $0.05.
    provider.delay, provider.script = 0.02, lambda *_: completion("{}", tokens=(1, 50))
    priced = {"usd_per_million": (0, 1000), "max_tokens": 100}

    async def spend(cap, evaluating=False):
        budget = Budget(BudgetSettings(usd=cap, evaluation_share=0.5), StoragePath(str(tmp_path / "spend.json")))
        calls = ledger(tmp_path, budget)
        with calls_for(Purpose.EVALUATION if evaluating else Purpose.TRAINING):
            outcomes = await asyncio.gather(
                *(calls.complete(request(provider, str(at), **priced)) for at in range(60)), return_exceptions=True
            )
        assert any(isinstance(each, BudgetError) for each in outcomes)
        return len(provider.requests)

    assert [await spend(1.02), await spend(1.02), await spend(1.02, evaluating=True), await spend(3.02)] == [
        9,
        9,
        19,
        29,
    ]
    assert provider.repeats() == 0


async def test_a_call_in_flight_is_on_record_before_it_is_sent(provider, tmp_path):
    record, seen = StoragePath(str(tmp_path / "spend.json")), []
    provider.script = lambda *_: seen.append(Budget(BudgetSettings(), record).spent) or completion("{}", tokens=(1, 50))
    await ledger(tmp_path, Budget(BudgetSettings(), record)).complete(
        request(provider, usd_per_million=(0, 1000), max_tokens=100)
    )
    assert (seen, Budget(BudgetSettings(), record).spent) == ([0.1], 0.05)


@pytest.mark.parametrize(
    ("model", "message"),
    [
        ({"model": "mystery"}, "names no provider"),
        ({"model": "anthropic/claude-sonnet-4-5"}, "ANTHROPIC_API_KEY"),
        ({"model": "openai/local", "api_base": "http://127.0.0.1:1"}, "no known price"),
        ({"model": "openai/gpt-5.1", "temperature": 0, "reasoning_effort": "low"}, "take llm.temperature=0.0 with"),
        ({"model": "gemini/gemini-3.1-pro-preview", "reasoning_effort": "lwo"}, "take llm.reasoning_effort=lwo"),
    ],
)
def test_a_model_that_cannot_be_called_or_priced_is_refused_without_a_call(model, message):
    with pytest.raises(InputError, match=message):
        litellm_provider.check(ModelSettings(**model), needs_price=True)


@pytest.mark.parametrize(
    ("model", "setting", "value", "is_taken"),
    [
        ("anthropic/claude-sonnet-5-5", "temperature", 0.25, False),
        ("anthropic/claude-sonnet-4-5", "temperature", 0.25, True),
        ("openai/o3", "temperature", 0.25, False),
        ("openai/gpt-4o", "reasoning_effort", "medium", False),
        ("openai/local", "reasoning_effort", "medium", True),
    ],
)
async def test_a_setting_is_either_sent_or_refused(provider, tmp_path, monkeypatch, model, setting, value, is_taken):
    monkeypatch.setenv("MY_SECRET", KEY)
    asked = request(provider, model=model, api_key_env="MY_SECRET", **{setting: value})
    with nullcontext() if is_taken else pytest.raises(InputError, match=f"{model} cannot take llm.{setting}={value}"):
        litellm_provider.check(asked.model, needs_price=False)
    assert not provider.requests
    provider.script = lambda *_: failure(400)
    with pytest.raises(CallError):
        await ledger(tmp_path).complete(asked)
    assert provider.requests[0].get(setting) == (value if is_taken else None)


def test_a_role_on_another_provider_gets_neither_the_shared_address_nor_its_key():
    settings = LlmSettings(
        model="openai/a", api_base="http://127.0.0.1:1", api_key_env="A", temperature=0, dev={"model": "anthropic/b"}
    )
    assert settings.of("dev") == ModelSettings(model="anthropic/b", temperature=0)
    assert settings.of("critic").api_key_env == "A"


@pytest.mark.parametrize("model", ["anthropic/claude-sonnet-4-5", "gemini/gemini-2.5-pro", "hosted_vllm/local"])
async def test_litellm_hands_each_provider_the_whole_schema(provider, tmp_path, monkeypatch, model):
    monkeypatch.setenv("MY_SECRET", KEY)
    provider.script = lambda *_: failure(400)
    with pytest.raises(CallError):
        await ledger(tmp_path).complete(request(provider, model=model, api_key_env="MY_SECRET"))
    sent = json.dumps(provider.requests[0])
    assert all(f'"{name}"' in sent for name in ("text", "parts", "mention"))
    assert "$ref" not in sent
