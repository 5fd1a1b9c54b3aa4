"""The Ray Serve app. `serve run sse_ray.serving.deployment:build agent=DIR` and RayService start it through `build`."""

import asyncio
import gc
import socket
import threading
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Any

from ray import serve

from sse_ray.actors.cluster import OWN_GPUS_ENV, Need, answer_of, bundles, check_fit, connected, last_line
from sse_ray.actors.indexing import build_index, to_stderr
from sse_ray.actors.scorer import SCORER_CPUS, place_scorer, scorer_need, scorer_options, start_engine_in_actor
from sse_ray.agent.agent import Agent
from sse_ray.agent.environment import check_models
from sse_ray.agent.folder import MODEL, open_folder
from sse_ray.config import Config, Layer, ServeSettings, flatten, nest
from sse_ray.config.agents import configure
from sse_ray.domain import Scores, State
from sse_ray.errors import InputError, SseRayError
from sse_ray.knowledge.sources import open_graph
from sse_ray.llm.calls import Completion, ModelRequest
from sse_ray.proxy.prompt import Prompter
from sse_ray.proxy.scorer import ProxyPolicy, Scorer
from sse_ray.retrieval.encoder import encoder_named
from sse_ray.serving.guard import api_key
from sse_ray.serving.http import build_api
from sse_ray.serving.metrics import Meter, ServedRequest
from sse_ray.serving.service import Service

REPLICA_CPUS = 0.25
FLUSH_S = 1
APP = "sse-ray"
QUIET = {"enable_access_log": False, "log_level": "WARNING"}


class ProxyReplica(Scorer):
    async def __init__(self, config: Config, agent: str) -> None:  # type: ignore[misc]
        Scorer.__init__(self, partial(start_engine_in_actor, config.proxy, str(open_folder(agent).storage / MODEL)))
        await self.ready()


@dataclass
class SharedLedger:
    """Under a cap, every replica's calls go through the one `DailyLedger`."""

    handle: Any

    async def complete(self, request: ModelRequest) -> Completion:
        response = self.handle.complete.remote(request)
        try:
            return await answer_of("ledger", response)
        except asyncio.CancelledError:
            response.cancel()
            raise

    async def forget(self, key: str) -> None:
        """No call is kept."""


@serve.ingress()
class AgentReplica:
    def __init__(self, config: Config, agent: str | None, keyed: bool, proxy: Any, meter: Any, ledger: Any) -> None:
        # The address that Serve really listens on, whoever started it.
        self._key = api_key("this cluster" if keyed else serve.context._get_global_client().http_config.host)
        folder, policy, caller = open_folder(agent) if agent else None, None, ledger and SharedLedger(ledger)
        if folder and proxy:
            policy = ProxyPolicy(Prompter(folder.model, config.proxy.max_tokens, config.prompts), proxy.score.remote)
        if config.roles != "graph" and not caller:
            from sse_ray.llm.ledger import Ledger

            check_models(config)
            caller = Ledger(config.llm)  # It keeps nothing, so nothing passes from one request to another.
        self._meter, self._unsent = meter, list[ServedRequest]()
        self._service = Service(Agent.open(config, folder, policy, caller), config.serve, self._observe)
        if folder and folder.memory.templates:
            with suppress(InputError):  # A new kind of question needs the encoder, whose loading would stall all.
                encoder_named(config.retrieval.encoder).encode([str(old.task_type) for old in folder.memory.templates])
        gc.freeze()  # Or a large answer sets off a collection that reads every imported module.

    def __serve_build_asgi_app__(self) -> Any:
        return build_api(self._service, self._key, self._scrape, self._probe)

    def _observe(self, observation: ServedRequest) -> None:
        if not self._unsent:
            asyncio.get_running_loop().call_later(FLUSH_S, self._flush)
        self._unsent.append(observation)

    def _flush(self) -> Any:
        batch, self._unsent = self._unsent, []
        return self._meter.record.remote(batch)

    async def _scrape(self) -> bytes:
        await self._flush()
        return await self._meter.scrape.remote()

    async def _probe(self) -> Scores:
        return await asyncio.wait_for(self._service.agent.policy.probabilities(State(task_type="ready")), 10)


def build(args: dict[str, Any]) -> Any:
    """`agent` names the folder. Every other argument is a setting, dotted or nested."""
    layers = [nest(key, value) for key, value in flatten(args) if key != "agent"]
    return _bind(*_configure(args.get("agent"), *layers), keyed=False)


def run_server(location: str | None, layer: Layer) -> None:
    config, agent = _configure(location, layer)
    settings, keyed = config.serve, bool(api_key(config.serve.host))
    check_models(config, needs_price=config.budget.usd is not None)
    open_graph(config)
    try:
        family = socket.getaddrinfo(settings.host, None)[0][0]
        socket.create_server((settings.host, settings.port), family=family).close()
    except OSError as error:
        raise InputError(f"cannot listen on {settings.host}:{settings.port}: {error.strerror}") from None
    with connected(), suppress(KeyboardInterrupt):
        scoring = [scorer_need(place_scorer(config.proxy))] if agent and not config.policy else []
        check_fit([Need("replica", settings.replicas, REPLICA_CPUS), *scoring], config.cluster.autoscaling)
        build_index(config, to_stderr)  # Any question can come, and none should wait for its relation.
        serve.start(http_options={"host": settings.host, "port": settings.port}, logging_config=QUIET)
        try:
            serve.run(_bind(config, agent, keyed), name=APP, logging_config=QUIET)
            served = agent or "the fixed kg policy, with no trained agent,"
            print(f"Serving {served} on http://{settings.host}:{settings.port}", flush=True)
            threading.Event().wait()
        except RuntimeError as error:
            raise SseRayError(f"the service did not start: {last_line(error)}") from None
        finally:
            serve.delete(APP)  # Lets the questions in hand finish.


def _configure(location: str | None, *layers: Layer) -> tuple[Config, str | None]:
    config, folder = configure(location, *layers)
    if config.proxy.scorer == "learner":
        raise InputError("proxy.scorer=learner works only in training; use auto, vllm or transformers")
    return config, folder.storage.uri if folder else None


def _bind(config: Config, agent: str | None, keyed: bool) -> Any:
    settings, proxy, ledger = config.serve, None, None
    if agent and not config.policy:
        config = config.model_copy(update={"proxy": place_scorer(config.proxy)})
        resources = {"num_cpus": SCORER_CPUS, **scorer_options(config.proxy)}
        options = _options(settings, 1, settings.max_proxy_replicas)
        if config.proxy.spans_nodes:
            options["placement_group_bundles"] = bundles([scorer_need(config.proxy)])
        proxy = serve.deployment(ProxyReplica, name="proxy", ray_actor_options=resources, **options).bind(config, agent)
    if config.roles != "graph" and config.budget.usd is not None:
        from sse_ray.serving.spending import DailyLedger

        on_head = {"num_cpus": 0, "resources": {"node:__internal_head__": 0.001}}  # So a restart finds its records.
        ledger = serve.deployment(DailyLedger, "ledger", ray_actor_options=on_head, **_options(settings)).bind(config)
    meter = serve.deployment(Meter, name="meter", ray_actor_options={"num_cpus": 0}, logging_config=QUIET).bind()
    options = _options(settings, settings.replicas, settings.max_replicas or settings.replicas)
    resources = {"num_cpus": REPLICA_CPUS, "runtime_env": {"env_vars": OWN_GPUS_ENV}}
    replica = serve.deployment(AgentReplica, name="agent", ray_actor_options=resources, **options)
    return replica.bind(config, agent, keyed, proxy, meter, ledger)


def _options(settings: ServeSettings, least: int = 1, most: int = 1) -> dict[str, Any]:
    scaling = {"min_replicas": least, "max_replicas": most, "target_ongoing_requests": settings.concurrency // 2 or 1}
    return {
        **({"autoscaling_config": scaling} if most > least else {"num_replicas": least}),
        # Far more than the service admits, so that the excess reaches it and is refused at once, with a reason.
        "max_ongoing_requests": 16 * (settings.concurrency + settings.queue),
        "max_queued_requests": 16 * (settings.concurrency + settings.queue),
        "backpressure_config": {"status_code": 429},
        "max_surge_percent": 100,  # A new agent's replicas are ready before the old ones go.
        "graceful_shutdown_timeout_s": settings.timeout_s + 5,
        "graceful_shutdown_wait_loop_s": 0.5,
        "logging_config": QUIET,
    }
