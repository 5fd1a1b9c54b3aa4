"""`--dry-run`: every check, and what runs will take, with nothing spent or written."""

from collections.abc import Iterator, Mapping

from sse_ray.actors.cluster import connected
from sse_ray.actors.placement import place_on_cluster
from sse_ray.config import Config
from sse_ray.domain import ACTIONS
from sse_ray.llm.settings import ROLES
from sse_ray.questions.splits import Splits
from sse_ray.training.preflight import check_inputs

INPUT_TOKENS, OUTPUT_TOKENS = 600, 100
"""Allowed for each call, without any thinking."""


def estimate(runs: Mapping[str, Config]) -> Iterator[str]:
    """`runs` are by heading. Their prices come first, so that a laptop too small for them can still show those."""
    bills, cap = list[tuple[float, float] | None](), None
    for heading, config in runs.items():
        if heading:
            yield from ("", heading)
        waits_for_trees = any(config.trees == other.run_dir for other in runs.values())
        inputs = check_inputs(config.model_copy(update={"trees": None}) if waits_for_trees else config)
        splits = None if waits_for_trees else inputs.splits
        if splits:
            yield f"Questions: {splits}"
        if splits and config.roles != "graph":
            least, most = _calls(config, splits)
            each, cap = _price_of_a_call(config), config.budget.usd
            bills.append(None if each is None else (least * each, most * each))
            yield f"Model calls: {least:,} to {most:,}, less those that are cached"
        else:
            yield "Model calls: none, $0"
        yield from _memory(config, inputs.parameters / 1e9)
    if len(runs) > 1:
        yield ""
    yield from _dollars(bills, cap)
    with connected():
        scorers = dict.fromkeys(place_on_cluster(config).proxy.scorer for config in runs.values())
    held = "the job" if len(runs) == 1 else "each run"
    yield f"The cluster can hold {held}. Scorer: {', '.join(scorers)}. Nothing was spent."


def _calls(config: Config, splits: Splits) -> tuple[int, int]:
    """From every first round being accepted, to every path going on to the round limit with no two alike."""
    trees, lessons = sum(map(len, splits)), round(config.memory.share * len(splits.train))
    rounds = sum(len(ACTIONS) ** min(depth, config.branching_rounds) for depth in range(1, config.rounds + 1))
    tail = rounds - sum(len(ACTIONS) ** depth for depth in range(1, min(config.branching_rounds, config.rounds) + 1))
    regrown = 3 * tail * (config.grpo.epochs * len(splits.train) + 7 * len(splits.held_out)) * config.is_proxy_led
    least = trees * (1 + 3 * len(ACTIONS)) + 3 * lessons
    return least, trees * (1 + 3 * rounds) + lessons * (1 + 3 * config.rounds) + regrown


def _price_of_a_call(config: Config) -> float | None:
    from sse_ray.llm.provider import price

    prices = [price(config.llm.of(role), INPUT_TOKENS, OUTPUT_TOKENS) for role in ROLES]
    return None if None in prices else sum(filter(None, prices)) / len(prices)


def _dollars(bills: list[tuple[float, float] | None], cap: float | None) -> Iterator[str]:
    if None in bills:
        yield "Dollars: unknown, since a model has no known price; set llm.usd_per_million=[IN,OUT]"
    elif bills:
        least, most = map(sum, zip(*filter(None, bills), strict=True))
        yield f"Dollars: ${least:,.2f} to ${most:,.2f}; {'no cap is set' if cap is None else f'the cap is ${cap:,.2f}'}"
        yield f"  That is at {INPUT_TOKENS} + {OUTPUT_TOKENS} tokens a call. Models that think cost more."
        if len(bills) > 1:
            yield "  Each run is priced alone. A call that several of them make is paid for once."


def _memory(config: Config, billions: float) -> Iterator[str]:
    if not billions:
        return
    device, host = (billions * each / config.learner.ranks for each in config.learner.bytes_per_parameter())
    yield f"Proxy: {billions:.2f}B parameters. Each of {config.learner.ranks} rank(s) holds, before activations:"
    yield (
        f"  {device:.1f} GB on its GPU and {host:.1f} GB in main memory"
        if config.learner.gpus
        else f"  {device + host:.1f} GB"
    )
    if config.proxy.scorer != "learner":
        yield f"  The scorer holds {billions * (2 if config.learner.gpus else 4):.1f} GB more, before its cache"
