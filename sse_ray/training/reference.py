"""The frozen SFT policy, as four numbers a state. No second model stays in memory."""

import asyncio
import json
from array import array
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from io import BytesIO
from itertools import islice

import numpy as np
import xxhash

from sse_ray.config.stages import TrainStage
from sse_ray.domain import ACTIONS, Scores, State
from sse_ray.errors import InputError
from sse_ray.knowledge.arrays import Ints
from sse_ray.progress import now_doing
from sse_ray.proxy.prompt import Tokens
from sse_ray.rollout.dataset import WINDOW, TreeSplit
from sse_ray.rollout.reward import Group
from sse_ray.storage import StoragePath
from sse_ray.training.trainer import Trainer

FILE, FORMAT_1_FILE = "reference.npz", "reference.json"


def decision_prompts(group: Group, prompt: Callable[[State], Tokens]) -> dict[int, Tokens]:
    """The prompt of each node in which all four actions were tried."""
    return {at: prompt(node.state) for at, node in enumerate(group.tree.nodes) if group.tree.branches_at(at)}


class Reference:
    """Log-probabilities, sorted by a hash of their prompt: 24 bytes a state."""

    def __init__(self, trainer: Trainer, train: TreeSplit, config: TrainStage, folder: StoragePath) -> None:
        self._trainer, self._train, self._config, self._folder = trainer, train, config, folder
        self._keys, self._scores = np.empty(0, np.uint64), np.empty((0, len(ACTIONS)), np.float32)
        self._job_of_step: list[asyncio.Task[None]] = []

    async def compute(self, first_epoch: Iterable[Ints]) -> None:
        """Call while the weights are SFT's. The first steps' states come first, so that GRPO can start on those."""
        now_doing("scoring the training states with the SFT policy")
        batches = iter(first_epoch)
        for first in batches:
            window = [first, *islice(batches, (WINDOW - 1) // len(first))]
            job = await self._trainer.in_background(partial(self._score, np.concatenate(window)))
            self._job_of_step += [job] * len(window)
        await self._trainer.in_background(self._save)

    def load(self, first_epoch: Iterable[Ints]) -> None:
        if (self._folder / FILE).exists():
            arrays = np.load(BytesIO((self._folder / FILE).read()))
            self._keys, self._scores = arrays["keys"], arrays["scores"]
            return
        # Format 1 lists the scores in the order of their prompts.
        prompts = self._prompts(np.concatenate(list(first_epoch)))
        if len(scores := (self._folder / FORMAT_1_FILE).parsed(json.loads)) != len(prompts):
            raise self._mismatch()
        self._add(prompts, scores)

    async def cover(self, step: int, groups: Sequence[Group]) -> tuple[list[Group], dict[Tokens, Scores]]:
        """Those of a step's groups whose states the SFT policy scored, and its scores for them.

        In live trees, a call that failed at first and succeeds now can open states that it never saw.
        """
        if self._job_of_step:
            await self._job_of_step[min(step, len(self._job_of_step) - 1)]
        needed = [set(decision_prompts(group, self._trainer.prompt).values()) for group in groups]
        prompts = list(set[Tokens]().union(*needed))
        keys = _keys_of(prompts)
        positions = self._keys.searchsorted(keys).clip(max=len(self._keys) - 1)
        found = zip(prompts, self._keys[positions] == keys, self._scores[positions].tolist(), strict=True)
        known = {prompt: tuple(scores) for prompt, is_known, scores in found if is_known}
        if len(known) < len(prompts) and not (known and self._config.is_proxy_led):
            raise self._mismatch()
        return [group for group, own in zip(groups, needed, strict=True) if own <= known.keys()], known

    def _mismatch(self) -> InputError:
        return InputError(
            f"the reference scores in {self._folder} are of other prompts: the tokenizer or the release has changed. "
            f"Train again on the same trees, with a new run_dir and trees={self._folder.parent}"
        )

    async def _score(self, rows: Ints) -> None:
        prompts = await asyncio.to_thread(self._prompts, rows)
        prompts = [prompts[at] for at in np.flatnonzero(~np.isin(_keys_of(prompts), self._keys))]
        self._add(prompts, await self._trainer.score_as_synced(prompts))

    def _prompts(self, rows: Ints) -> list[Tokens]:
        prompts = set[Tokens]()
        for batch in self._train.in_order(rows):
            for group in batch.groups(self._config.reward):
                prompts.update(decision_prompts(group, self._trainer.prompt).values())
        return sorted(prompts)

    def _add(self, prompts: Sequence[Tokens], scores: Sequence[Scores]) -> None:
        keys = np.concatenate([self._keys, _keys_of(prompts)])
        rows = np.concatenate([self._scores, np.array(scores, np.float32).reshape(len(prompts), len(ACTIONS))])
        order = keys.argsort(kind="stable")
        self._keys, self._scores = keys[order], rows[order]

    async def _save(self) -> None:
        with (self._folder / FILE).writing() as draft, draft.open("wb") as file:
            np.savez(file, keys=self._keys, scores=self._scores)


def _keys_of(prompts: Sequence[Tokens]) -> Ints:
    return np.array([xxhash.xxh3_64_intdigest(array("I", prompt).tobytes()) for prompt in prompts], np.uint64)
