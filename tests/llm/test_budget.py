"""No dollar past the cap, as the server's own bill counts it."""

import asyncio
import random
import socket
from contextlib import suppress

import litellm
import pytest
from aiohttp import web

import sse_ray
from sse_ray.errors import AccessError, BudgetError, CallError, InputError, SseRayError
from sse_ray.llm import ledger as ledger_module
from sse_ray.llm.budget import Budget
from sse_ray.llm.prices import highest_price
from sse_ray.llm.settings import BudgetSettings, ModelSettings
from sse_ray.storage import StoragePath
from tests.llm.test_ledger import ledger, replies, request
from tests.llm.test_replies import answer
from tests.provider import failure

RATES = {
    "litellm_provider": "openai",
    "mode": "chat",
    "input_cost_per_token": 1e-5,
    "cache_read_input_token_cost": 1e-6,
    "cache_creation_input_token_cost": 2e-5,
    "output_cost_per_token": 1e-4,
    "output_cost_per_reasoning_token": 3e-4,
}
LIMITED = {"model": "openai/priced", "max_tokens": 100}


@pytest.fixture(autouse=True)
def priced(monkeypatch):
    monkeypatch.setitem(litellm.model_cost, "priced", RATES)
    monkeypatch.setattr(ledger_module, "BACK_OFF", lambda _: 0)


def capped(folder, usd):
    return Budget(BudgetSettings(usd=usd, evaluation_share=0), StoragePath(str(folder / "spend.json")))


class Hangs(web.Response):
    """The connection breaks after the model has written its reply."""

    async def prepare(self, request):
        request.transport.close()
        raise ConnectionResetError


class Biller:
    """Answers in a random one of the ways that cost money, and keeps the bill. It may write past `max_tokens`."""

    def __init__(self, seed, longest, record):
        self._random, self._longest, self._record = random.Random(seed), longest, record
        self.usd, self.uncovered = 0.0, 0

    def __call__(self, form, data, body):
        is_honest = self._longest <= body["max_tokens"]
        ways = ["plain", "only in the total", "cut off", "empty", "busy"]
        # What a server writes past its limit can be known only if it says so.
        way = self._random.choice(ways + is_honest * ["no usage", "zeros", "unreadable", "broken", "time-out"])
        if way == "busy":
            return failure(self._random.choice([429, 500, 503]))
        sent, written = self._random.randint(100, 200), self._random.randint(self._longest * 3 // 4, self._longest)
        cached, stored = self._random.choice([(0, 0), (sent, 0), (0, sent)])
        thought = self._random.choice([0, written - 1]) if is_honest and way != "only in the total" else 0
        self.usd += 1e-5 * (sent - cached - stored) + 1e-6 * cached + 2e-5 * stored
        self.usd += 1e-4 * (written - thought) + 3e-4 * thought
        self.uncovered += is_honest and Budget(BudgetSettings(), self._record).spent < self.usd - 1e-9
        usage = {
            "prompt_tokens": sent,
            "completion_tokens": 1 if way == "only in the total" else written,
            "total_tokens": sent + written,
            "prompt_tokens_details": {"cached_tokens": cached, "cache_creation_tokens": stored},
            "completion_tokens_details": {"reasoning_tokens": thought},
        }
        cut = [{"index": 0, "message": {"role": "assistant", "content": "{"}, "finish_reason": "length"}]
        return {
            "cut off": answer(usage=usage, choices=cut),
            "empty": answer(usage=usage),
            "no usage": answer({"content": "{}"}),
            "zeros": answer({"content": "{}"}, {"prompt_tokens": sent, "completion_tokens": 0, "total_tokens": 0}),
            "unreadable": web.Response(text="<html>"),
            "broken": Hangs(),
            "time-out": failure(504),
        }.get(way, answer({"content": "{}"}, usage))


@pytest.mark.parametrize("seed", range(8))
async def test_the_bill_never_passes_the_cap_or_the_record_whatever_the_server_does(provider, tmp_path, seed):
    chance, record = random.Random(seed), StoragePath(str(tmp_path / "spend.json"))
    provider.script = biller = Biller(seed, longest=100 if seed % 2 else 900, record=record)
    cap = chance.uniform(0.4, 0.7)
    for restart in range(4):
        calls = ledger(tmp_path, capped(tmp_path, cap), concurrency=chance.choice([2, 64]))
        tasks = [
            asyncio.create_task(calls.complete(request(provider, f"{restart} {at}", **LIMITED))) for at in range(50)
        ]
        if restart == 0:  # It is stopped with calls in flight.
            await asyncio.wait(tasks, return_when="FIRST_COMPLETED")
            for task in tasks if seed % 2 else ():
                task.cancel()
            await calls.close()
        outcomes = await asyncio.gather(*tasks, return_exceptions=True)
        await calls.close()
    assert all(isinstance(outcome, SseRayError) for outcome in outcomes)
    assert any(isinstance(outcome, BudgetError) for outcome in outcomes)
    assert (0 < biller.usd <= cap, biller.uncovered) == (True, 0)
    assert biller.usd <= capped(tmp_path, cap).spent + 1e-9


@pytest.mark.parametrize(
    ("usage", "usd"),
    [
        ({"prompt_tokens_details": {"cached_tokens": 60}}, 40e-5 + 60e-6 + 50e-4),
        ({"completion_tokens_details": {"reasoning_tokens": 40}}, 100e-5 + 10e-4 + 120e-4),
        ({"total_tokens": 170}, 100e-5 + 70e-4),
        ({"total_tokens": 230, "completion_tokens_details": {"reasoning_tokens": 80}}, 100e-5 + 50e-4 + 240e-4),
        ({"total_tokens": 170, "completion_tokens_details": {"reasoning_tokens": 20}}, 100e-5 + 50e-4 + 60e-4),
        ({"total_tokens": 170, "completion_tokens_details": {"text_tokens": 50}}, 100e-5 + 70e-4),
        ({"cost": 0.02}, 0.02),
        ({"cost": 1}, 1),
    ],
)
async def test_a_reply_is_charged_as_worked_by_hand(provider, tmp_path, usage, usd):
    replies(provider, answer({"content": "{}"}, {"prompt_tokens": 100, "completion_tokens": 50} | usage))
    assert (await ledger(tmp_path).complete(request(provider, **LIMITED))).usd == pytest.approx(usd)


def test_a_long_prompt_is_reserved_at_its_tier():
    model = ModelSettings(model="gemini/gemini-2.5-pro")
    assert highest_price(model, 200_000, 1000) == pytest.approx(0.25 + 0.010)
    assert highest_price(model, 400_000, 1000) == pytest.approx(1.00 + 0.015)


async def test_a_call_that_was_turned_away_or_never_sent_is_free(provider, tmp_path):
    calls = ledger(tmp_path, capped(tmp_path, 1), patience_s=0)
    replies(provider, failure(429), failure(503), failure(400))
    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        for address in (*[provider.url] * 3, f"http://127.0.0.1:{unheard.getsockname()[1]}"):
            with pytest.raises(CallError):
                await calls.complete(request(provider, api_base=address, **LIMITED))
    with pytest.raises(AccessError, match="needs UNSET_KEY"):
        await calls.complete(request(provider, api_key_env="UNSET_KEY", **LIMITED))
    assert (len(provider.requests), capped(tmp_path, 1).spent) == (3, 0)


def test_a_damaged_record_is_never_taken_for_no_spending(tmp_path):
    (tmp_path / "spend.json").write_text('{"usd": 1')
    with pytest.raises(InputError, match="spend.json is damaged"):
        capped(tmp_path, 1)


def test_the_cap_holds_for_an_agent_that_is_asked_directly(clinic, provider, tmp_path):
    provider.script = lambda *_: answer({"content": '{"names": ["Salbutamol"]}'})
    settings = provider.settings(tmp_path, usd_per_million=[0, 1000], max_tokens=100) | {"roles": "direct"}
    agent = sse_ray.load(**clinic, **settings, budget={"usd": 0.35})
    for number in range(9):
        with suppress(BudgetError):
            agent.ask(f"Which drugs treat disease {number}?")
    assert len(provider.requests) == 3
