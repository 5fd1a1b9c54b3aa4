"""Prometheus metrics, kept in one place so that a scrape sees every replica's requests."""

from typing import NamedTuple

from prometheus_client import CollectorRegistry, Counter, Histogram, generate_latest

from sse_ray.llm.calls import Usage


class ServedRequest(NamedTuple):
    code: int
    seconds: float
    actions: list[str]
    usage: Usage


class Meter:
    def __init__(self) -> None:
        self._registry = registry = CollectorRegistry()
        buckets = (0.005, 0.02, 0.1, 0.5, 1, 2, 5, 10, 20, 60, 120)
        self._latency = Histogram(
            "sse_ray_request_seconds", "Time to answer.", ["code"], registry=registry, buckets=buckets
        )
        self._actions = Counter("sse_ray_actions", "Rounds, by retrieval action.", ["action"], registry=registry)
        self._spent = {
            name: Counter(f"sse_ray_model_{name}", f"The roles' model {name}.", registry=registry)
            for name in ("calls", "tokens", "usd")
        }

    def record(self, observations: list[ServedRequest]) -> None:
        for request in observations:
            self._latency.labels(request.code).observe(request.seconds)
            for action in request.actions:
                self._actions.labels(action).inc()
            for name, counter in self._spent.items():
                counter.inc(getattr(request.usage, name))

    def scrape(self) -> bytes:
        return generate_latest(self._registry)
