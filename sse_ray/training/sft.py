"""SFT: teach the Proxy each state's best action."""

from collections.abc import Sequence
from itertools import islice, tee

from sse_ray.config.stages import TrainStage
from sse_ray.domain import ACTIONS, State, Term
from sse_ray.learner.batch import Batch
from sse_ray.progress import say
from sse_ray.proxy.prompt import Tokens
from sse_ray.rollout.advantages import labels
from sse_ray.training.schedule import Schedule, cosine
from sse_ray.training.sources import BatchSource
from sse_ray.training.tracker import Metrics, Tracker
from sse_ray.training.trainer import Trainer


async def sft(config: TrainStage, schedule: Schedule, source: BatchSource, trainer: Trainer, tracker: Tracker) -> None:
    done, steps = tracker.progress.step, schedule.sft_steps(config.sft)
    if not done:
        say(f"SFT labels: {', '.join(f'{action} {schedule.labels_by_action[action]:,}' for action in ACTIONS)}")
    for_source, for_steps = tee(islice(schedule.sft_batches(config.sft), done, None))
    batches = source.batches(rows for rows, _ in for_source)
    tracker.begin_steps(steps - done)
    for step, (_, share) in enumerate(for_steps, done):
        groups = (await anext(batches)).groups(config.reward)
        examples = [(group.tree.nodes[label.state].state, label.action) for group in groups for label in labels(group)]
        metrics = await sft_step(trainer, examples[share], cosine(config.sft.learning_rate, step, steps))
        await tracker.end_step("sft", step + 1, steps, metrics)


async def sft_step(trainer: Trainer, examples: Sequence[tuple[State, int]], learning_rate: float) -> Metrics:
    row_of: dict[Tokens, int] = {}
    terms = [
        Term(row_of.setdefault(trainer.prompt(state), len(row_of)), action, 1 / len(examples))
        for state, action in examples
    ]
    update = await trainer.update(Batch(list(row_of), terms), learning_rate)
    return {"loss": update.loss, "learning_rate": learning_rate, "grad_norm": update.grad_norm, "tokens": update.tokens}
