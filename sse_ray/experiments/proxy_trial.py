"""A rehearsal of the Proxy's training: its largest steps, the transfer of weights, a checkpoint and the export."""

import time
from collections.abc import Awaitable, Sequence
from pathlib import Path

import numpy as np

from sse_ray.config import Config
from sse_ray.domain import ACTIONS, State, Term
from sse_ray.errors import SseRayError
from sse_ray.experiments.forecast import TrainCost, TrainingSpeed, folder_bytes
from sse_ray.learner.batch import Batch
from sse_ray.progress import counted, say
from sse_ray.proxy.prompt import Tokens
from sse_ray.storage import StoragePath
from sse_ray.training.trainer import BF16_TOLERANCE, Trainer, disagreement, start_trainer

MICRO_BATCHES = 2
"""For each rank. The second runs beside the gradients of the first."""
RESTORED_TOLERANCE = 1e-3


async def try_proxy(
    config: Config, assumed: TrainCost, scratch: StoragePath, states: Sequence[State]
) -> tuple[TrainCost, TrainingSpeed]:
    """Return the measured figures. The caller deletes what is written under `scratch`."""
    began, checkpoint, rate = time.monotonic(), scratch / "checkpoint", config.sft.learning_rate
    async with start_trainer(config) as trainer:
        start, learners = time.monotonic() - began, trainer.learners
        say(f"Loaded {config.proxy.model} on {counted(config.learner.ranks, 'rank')}; scorer: {config.proxy.scorer}")
        prompts = [trainer.prompt(state) for state in states or [State()]]
        longest, unseen = _longest_prompts(config, trainer)

        # The first step of each size, and the first transfer, also set things up. The second is the one to time.
        await _step(trainer, longest, rate)
        await _move_visibly(trainer, prompts[0], rate)
        await trainer.sync()
        saved_scores, save = await learners.score(prompts), await _seconds(learners.save(checkpoint))
        full_step = await _seconds(_step(trainer, longest, rate))
        least_step = await _seconds(_step(trainer, prompts[:1], rate))
        say(f"Took two steps on {len(longest)} prompts of {len(longest[0]):,} tokens, the second in {full_step:.1f} s")
        sync, scoring = await _seconds(trainer.sync()), await _seconds(trainer.score(unseen))
        if config.proxy.scorer != "learner":
            say(f"Sent the weights to the scorer in {sync:.1f} s")

        await trainer.restore(checkpoint)
        if not np.allclose(await learners.score(prompts), saved_scores, rtol=0, atol=RESTORED_TOLERANCE):
            raise SseRayError(
                "the checkpoint that was restored does not give the scores of the weights that were saved"
            )
        export, memory = await _seconds(learners.export(scratch / "model")), await learners.peak_memory()
        say(f"Saved a checkpoint in {save:.1f} s, restored it, and exported the model")

    tokens = sum(map(len, longest))
    computed_tokens = len({prompt[:end] for prompt in prompts for end in range(1, len(prompt) + 1)})  # Prefixes once.
    speed = TrainingSpeed(
        tokens_a_state=computed_tokens / len(prompts),
        start_and_export=start + export,
        update=least_step,
        train_a_token=max(full_step - least_step, 0) / tokens,
        score_a_token=scoring / tokens,
        sync=sync,
        save=save,
    )
    whole = assumed.checkpoint.whole if scratch.is_remote else folder_bytes(Path(checkpoint.uri))
    return TrainCost(assumed.shape, memory, assumed.checkpoint._replace(whole=whole)), speed


def _longest_prompts(config: Config, trainer: Trainer) -> tuple[list[Tokens], list[Tokens]]:
    """Two sets that each fill every rank's micro-batches. They differ from their first tokens, so none is shared."""
    learner, longest = config.learner, trainer.prompt(State(notes="gene " * config.proxy.max_tokens))
    count = MICRO_BATCHES * learner.ranks * max(learner.tokens_per_micro_batch() // len(longest), 1)
    prompts = [(number % 256, number // 256, *longest[2:]) for number in range(2 * count)]
    return prompts[:count], prompts[count:]


async def _step(trainer: Trainer, prompts: list[Tokens], rate: float) -> None:
    terms = [Term(at, at % len(ACTIONS), 1 / len(prompts)) for at in range(len(prompts))]
    if not (await trainer.update(Batch(prompts, terms), rate)).applied:
        raise SseRayError("the loss or its gradient was not finite in one of the rehearsal's steps")


async def _move_visibly(trainer: Trainer, prompt: Tokens, rate: float) -> None:
    """Step until the scorer's old weights would fail the comparison, which otherwise could not tell."""
    old = await trainer.score_as_synced([prompt])
    for doubling in range(8):
        await trainer.update(Batch([prompt], [Term(0, int(np.argmin(old)), 1.0)]), rate * 2**doubling)
        if disagreement(await trainer.learners.score([prompt]), old) > 2 * BF16_TOLERANCE:
            return
    say("Not checked: that new weights reach the scorer, since these steps hardly changed the scores")


async def _seconds(work: Awaitable[object]) -> float:
    began = time.monotonic()
    await work
    return time.monotonic() - began
