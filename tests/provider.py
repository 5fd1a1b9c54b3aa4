"""A local server in place of a model provider, which real litellm talks to."""

import asyncio
import json
import threading

from aiohttp import web

from sse_ray.config import load_config
from sse_ray.knowledge.sources import open_graph
from sse_ray.memory.template import FIELDS
from sse_ray.roles.rules.reader import Reader

CHATTY = "Out of sheer curiosity: "
"""An opening that the rules cannot read, and that the scripted Manager can."""


class Provider:
    """Plays each role sensibly, from its prompt alone.

    `script(form, data, body)` may return a reply's fields, its raw text, or a `web.Response` in place of that.
    """

    def __init__(self, graph, delay=0.0, count_tokens=lambda text: len(text) // 4):
        self._reader, self._count = Reader(open_graph(load_config(graph))), count_tokens
        self.delay, self.script = delay, lambda form, data, body: None
        self.requests, self.headers, self.in_flight, self.most_in_flight = [], [], 0, 0

    def __enter__(self):
        self._loop = asyncio.new_event_loop()
        app = web.Application()
        app.router.add_post("/{path:.*}", self._handle)
        self._runner = web.AppRunner(app, shutdown_timeout=0.1, access_log=None)
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)
        self._thread.start()
        self._wait(self._runner.setup())
        self._wait(web.TCPSite(self._runner, "127.0.0.1", 0, backlog=1024).start())
        self.url = f"http://127.0.0.1:{self._runner.addresses[0][1]}/v1"
        return self

    def __exit__(self, *_):
        self._wait(self._runner.cleanup())
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()

    def _wait(self, work):
        asyncio.run_coroutine_threadsafe(work, self._loop).result()

    def settings(self, cache, **llm):
        """Every role is called, unless `every_role=False` is given: the rules could settle these tests' questions."""
        llm = {"model": "openai/local", "api_base": self.url, "cache": str(cache), "every_role": True, **llm}
        return {"roles": "llm", "llm": llm}

    def words(self, cache):
        return ["roles=llm", *(f"llm.{key}={value}" for key, value in self.settings(cache)["llm"].items())]

    def forms(self):
        return [body["response_format"]["json_schema"]["name"] for body in self.requests]

    def repeats(self):
        return len(self.requests) - len({json.dumps(body) for body in self.requests})

    async def _handle(self, request):
        body = await request.json()
        self.requests.append(body)
        self.headers.append(request.headers)
        self.in_flight += 1
        self.most_in_flight = max(self.most_in_flight, self.in_flight)
        try:
            await asyncio.sleep(self.delay)
        finally:
            self.in_flight -= 1
        schema = body.get("response_format", {}).get("json_schema")
        form, data = (schema["name"], json.loads(body["messages"][1]["content"])) if schema else ("", {})
        reply = self.script(form, data, body)
        if isinstance(reply, web.Response):
            return reply
        text = reply if isinstance(reply, str) else json.dumps(self._play(form, data) | (reply or {}))
        asked = self._count(" ".join([json.dumps(schema), *(message["content"] for message in body["messages"])]))
        return completion(text, tokens=(asked, self._count(text)))

    def _play(self, form, data):
        groups = [shown["group"] for shown in data.get("lookups", ()) if "group" in shown]
        if form == "Task":
            reading = self._reader.read(data["question"].removeprefix(CHATTY))
            path = [hop.label for hop in reading.task_type.pattern]
            return {
                "lookups": [lookup(named.link.mention, named.type, *path) for named in reading.names],
                "joins": [],
                "wanted": "list",
                "limit": int(reading.task_type.cardinality == "one"),
                "left_out": "",
                "topic": "other",
                "information_gap": reading.information_gap,
            }
        if form == "Plan":
            return {"lookups": [], "plan": f"Report group {groups[0]}." if groups else "The evidence is not enough."}
        if form == "Answers":
            return {"groups": groups[:1], "names": [], "bridges": [], "note": ""}
        if form.startswith("Verdict"):
            done = "graph" in data["answer"] or "passage" in data["answer"] or "inferred" in data["answer"]
            return {
                "lookups": [],
                "feedback": "The answer is backed by the graph." if done else "There is no answer yet.",
                "verdict": "right" if done else "incomplete",
                "information_gap": "",
                "faulty_fields": [],
            }
        if form == "Names":
            return {"names": ["Salbutamol"]}
        return {name: f"The {name} for {data['task_type']}." for name in FIELDS}


def guessing_dev(form, data, body):
    """A script. A real Dev answers from its own knowledge when it has no evidence, and the Critic is then called."""
    has_evidence = any("group" in shown for shown in data.get("lookups", ()))
    return {"names": ["A guess"]} if form == "Answers" and not has_evidence else None


def lookup(mention, kind, *path, name=None):
    return {"mention": mention, "name": name or mention, "type": kind, "path": list(path)}


def completion(text, finish="stop", tokens=(10, 10)):
    choice = {"index": 0, "message": {"role": "assistant", "content": text}, "finish_reason": finish}
    usage = {"prompt_tokens": tokens[0], "completion_tokens": tokens[1], "total_tokens": sum(tokens)}
    return web.json_response(
        {"id": "1", "object": "chat.completion", "created": 0, "model": "local", "choices": [choice], "usage": usage}
    )


def failure(status, message="no", **headers):
    return web.json_response({"error": {"message": message, "type": "error"}}, status=status, headers=headers)
