"""`sse-ray replay`: what agents and checkpoints would earn on a run's stored trees, beside the fixed actions."""

import asyncio
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import chain

from sse_ray.agent.folder import open_folder
from sse_ray.config import Config, Layer, flatten, load_config, nest_all
from sse_ray.config.agents import brought_settings
from sse_ray.domain import ACTIONS
from sse_ray.errors import InputError
from sse_ray.evaluation.comparison import Comparison
from sse_ray.evaluation.results import BEST, TITLES, about_line, best_fixed, compare_policies, config_of, trees_of_run
from sse_ray.proxy.models import model_folder
from sse_ray.proxy.prompt import Prompter
from sse_ray.proxy.scorer import ProxyPolicy, Scorer, local_policy
from sse_ray.questions.splits import Part, check_unseen
from sse_ray.rollout.dataset import MANIFEST, TreeBatch, TreeDataset, off_the_loop, read_manifest, replay_all
from sse_ray.rollout.replay import Result, fixed
from sse_ray.storage import StoragePath
from sse_ray.training.checkpoints import PROGRESS


def replay_run(
    run: StoragePath,
    agents: Sequence[str],
    checkpoints: Sequence[str],
    part: Part,
    allow_trained: bool,
    overrides: Layer,
) -> Comparison:
    if others := [key for key, _ in flatten(overrides) if not key.startswith(("reward.", "proxy."))]:
        raise InputError(f"{others[0]}: the trees are already made, so replay takes only reward and proxy settings")
    is_a_runs_trees = (run / MANIFEST).exists() and (run.parent / "run.json").exists()
    config = config_of(run.parent if is_a_runs_trees else run, overrides)  # They keep the run's reward.
    dataset = TreeDataset(trees_of_run(run, config), config.reward)
    splits = list(dataset.splits.values()) if part == "all" else [dataset.splits[part]]
    if not (keys := [key for split in splits for key in split.question_keys()]):
        raise InputError(f"{run} has no {part} trees")
    if not (agents or checkpoints) and (run / "agent").exists():
        agents = [str(run / "agent")]

    def check(trained_on: list[str]) -> None:
        held_out_from = dataset.manifest.trained_on if part == "held_out" else None
        check_unseen(keys, [] if allow_trained else trained_on, held_out_from)

    # Each is loaded when its turn comes: two models may not fit, and Transformers cannot load two at once.
    policies, notes = dict[str, Callable[[], ProxyPolicy]](), _notes(config, dataset, part)
    for name in agents:
        folder = open_folder(name)
        settings = load_config(overrides, stored=nest_all(brought_settings(folder)[0]))
        check(folder.manifest.trained_on)
        if folder.memory.fingerprint != dataset.memory.fingerprint:
            notes.append(f"{name} has other templates. This is its Proxy with the templates that made these trees.")
        policies[str(folder.storage)] = partial(local_policy, folder.model, settings.proxy, settings.prompts)
    for checkpoint in map(StoragePath.named, checkpoints):
        if not (checkpoint / PROGRESS).exists():
            raise InputError(f"{checkpoint} is not a checkpoint; name a step's folder in a run's checkpoints/")
        own_run = checkpoint.parent.parent
        settings = config_of(own_run, overrides)
        check(read_manifest(trees_of_run(own_run, settings)).trained_on)
        policies[str(checkpoint)] = partial(_checkpoint_policy, checkpoint, settings)

    def batches() -> Iterator[TreeBatch]:
        return chain.from_iterable(split.in_order() for split in splits)

    results = {name: list[Result]() for name in (*map(str, ACTIONS), *policies, BEST)}
    for batch in batches():  # Reading the trees is most of the work, so all that needs no model shares one reading.
        results[BEST] += batch.best_paths(config.reward)
        for action in ACTIONS:
            results[action] += asyncio.run(batch.replay(fixed(action), config.reward))
    for name, load in policies.items():
        results[name] = asyncio.run(replay_all(off_the_loop(batches()), load().score_states, config.reward))
    rows = compare_policies(results)
    for row in rows.values():
        row.failed = len(dataset.failures) + len(keys) - row.questions
    baseline = TITLES[best_fixed(results)]
    return Comparison(title=f"Replay of {run}", notes=notes, metric="reward", baseline=baseline, rows=[*rows.values()])


def _notes(config: Config, dataset: TreeDataset, part: Part) -> list[str]:
    unused = {"source_price", "round_price"} if config.reward.function else {"function"}
    reward = ", ".join(f"{key}={value}" for key, value in config.reward.model_dump(exclude=unused).items())
    own = ["This run's own results let each policy play the later rounds."] if config.is_proxy_led else []
    return [f"{about_line(dataset.about)}; split: {part}", f"Reward: {reward}", *dataset.caveats(False), *own]


def _checkpoint_policy(checkpoint: StoragePath, config: Config) -> ProxyPolicy:
    from sse_ray.learner.checkpoint import read_weights
    from sse_ray.proxy.engines import TransformersEngine
    from sse_ray.proxy.lora import add_lora

    folder = model_folder(config.proxy.model)
    prompter = Prompter(folder, config.proxy.max_tokens, config.prompts)
    engine = TransformersEngine(folder, prompter.labels, config.proxy)
    add_lora(engine.model, config.learner.lora_rank)
    engine.load(read_weights(checkpoint))
    return ProxyPolicy(prompter, Scorer(lambda: engine).score)
