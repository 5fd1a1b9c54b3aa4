"""`--dry-run`: every check, and what the run will take, with nothing spent or written."""

from collections.abc import Iterator

from sse_ray.actors.cluster import connected
from sse_ray.config import Config
from sse_ray.domain import ACTIONS
from sse_ray.llm.settings import ROLES
from sse_ray.questions.splits import Splits
from sse_ray.training.preflight import check_inputs, place_on_cluster

INPUT_TOKENS, OUTPUT_TOKENS = 600, 100
"""Allowed for each call, without any thinking."""


def estimate(config: Config) -> Iterator[str]:
    inputs = check_inputs(config)
    if splits := inputs.splits:
        yield f"Questions: {splits}"
    yield from _calls(config, splits) if splits and config.roles != "graph" else ["Model calls: none, $0"]
    if parameters := inputs.parameters / 1e9:
        device, host = (parameters * each / config.learner.ranks for each in config.learner.bytes_per_parameter())
        yield f"Proxy: {parameters:.2f}B parameters. Each of {config.learner.ranks} rank(s) holds, before activations:"
        yield (
            f"  {device:.1f} GB on its GPU and {host:.1f} GB in main memory"
            if config.learner.gpus
            else f"  {device + host:.1f} GB"
        )
        if config.proxy.scorer != "learner":
            yield f"  The scorer holds {parameters * (2 if config.learner.gpus else 4):.1f} GB more, before its cache"
    with connected():
        placed = place_on_cluster(config)
    yield f"The cluster can hold the job. Scorer: {placed.proxy.scorer}. Nothing was spent."


def _calls(config: Config, splits: Splits) -> Iterator[str]:
    """From every first round being accepted, to every path going on to the round limit with no two alike."""
    from sse_ray.llm.provider import price

    trees, lessons = sum(map(len, splits)), round(config.memory.share * len(splits.train))
    rounds = sum(len(ACTIONS) ** min(depth, config.branching_rounds) for depth in range(1, config.rounds + 1))
    tail = rounds - sum(len(ACTIONS) ** depth for depth in range(1, min(config.branching_rounds, config.rounds) + 1))
    regrown = 3 * tail * (config.grpo.epochs * len(splits.train) + 7 * len(splits.held_out)) * config.is_proxy_led
    least = trees * (1 + 3 * len(ACTIONS)) + 3 * lessons
    most = trees * (1 + 3 * rounds) + lessons * (1 + 3 * config.rounds) + regrown
    yield f"Model calls: {least:,} to {most:,}, less those that are cached"
    prices = [price(config.llm.of(role), INPUT_TOKENS, OUTPUT_TOKENS) for role in ROLES]
    if None in prices:
        yield "Dollars: unknown, since a model has no known price; set llm.usd_per_million=[IN,OUT]"
    else:
        each = sum(filter(None, prices)) / len(prices)
        cap = "no cap is set" if config.budget.usd is None else f"the cap is ${config.budget.usd:,.2f}"
        yield f"Dollars: ${least * each:,.2f} to ${most * each:,.2f}; {cap}"
        yield f"  That is at {INPUT_TOKENS} + {OUTPUT_TOKENS} tokens a call. Models that think cost more."
