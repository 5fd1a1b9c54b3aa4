"""What `import sse_ray` offers besides `load`. It is described in docs/python.md."""

import json
import os
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, field
from functools import cached_property
from itertools import zip_longest
from pathlib import Path
from typing import Any, get_args

import pandas as pd

import sse_ray
from sse_ray.agent.agent import Agent
from sse_ray.agent.answer import Answer
from sse_ray.concurrency import LoopThread
from sse_ray.config import GRAPH_KEYS, flatten, load_config, nest_all, read_layer, shipped
from sse_ray.errors import InputError
from sse_ray.evaluation.results import StoredResults, compare_policies, config_of, trees_of_run, with_rewards
from sse_ray.evaluation.run import run_evaluation
from sse_ray.progress import heartbeat
from sse_ray.questions.splits import Part
from sse_ray.rollout.dataset import TreeDataset
from sse_ray.rollout.reward import own_outcome
from sse_ray.rollout.tree import Step, Tree
from sse_ray.storage import StoragePath

Location = str | os.PathLike[str]
ANSWER_COLUMNS = ("question", "read_as", "status", "reason", "value", "total", "truncated", "suggestions")


@dataclass(frozen=True)
class Run:
    """A run's folder. The frames are read when asked for, so they also follow a run that is under way."""

    folder: StoragePath
    agent_settings: dict[str, Any] = field(repr=False, compare=False)

    def __fspath__(self) -> str:
        """So that `evaluate` and `load` take a run for its agent."""
        return self.folder.uri

    @cached_property
    def agent(self) -> Agent:
        return sse_ray.load(str(self.folder / "agent"), **self.agent_settings)

    @property
    def results(self) -> pd.DataFrame:
        """A row for each policy, on the held-out questions. `gain` is over the best fixed action."""
        stored, rows = StoredResults(self.folder), []
        for policy, row in compare_policies(stored).items() if stored else ():
            gain, gain_margin = (row.difference.mean, row.difference.margin) if row.difference else (0.0, None)
            figures = {"margin": row.value and row.value.margin, "gain": gain, "gain_margin": gain_margin}
            rows.append({"policy": policy, "name": row.name, "questions": row.questions, **row.per_question, **figures})
        return pd.DataFrame(rows)

    @property
    def metrics(self) -> pd.DataFrame:
        """A row for each step and each validation."""
        file = self.folder / "metrics.jsonl"
        return pd.DataFrame(map(json.loads, file.read().splitlines() if file.exists() else []))

    def trees(self) -> pd.DataFrame:
        """A row for each branch. Its `reward` is that of the best path through it."""
        config, rows = config_of(self.folder, {}), []
        dataset = TreeDataset(trees_of_run(self.folder, config), config.reward, with_answers=True)
        for part, split in dataset.splits.items():
            for batch, rewards in with_rewards(self.folder, split, config.reward):
                rows += [row for tree in batch.trees for row in _branch_rows(part, tree, rewards.get(tree.id, ()))]
        return pd.DataFrame(rows)


@dataclass(frozen=True)
class Evaluation:
    summary: dict[str, Any]
    """What `sse-ray eval --json` prints."""
    predictions: pd.DataFrame = field(repr=False)
    """A row for each question, in order."""


def train(job: Location = "quickstart", **settings: Any) -> Run:
    """Run or resume a job, as `sse-ray train` does. `job` is a YAML file, or a shipped job's name."""
    with heartbeat("getting ready"), closing(LoopThread()) as loop:
        config = load_config(read_layer(shipped(Path(job))), nest_all(settings))
        from sse_ray.experiments.job import run_job

        run_job(config, run_async=loop.run)
    # An agent folder brings no code, key or server, but this caller has just passed them.
    passed = config.model_dump(exclude_unset=True, include={"llm": True, "retrieval": {"retriever"}})
    return Run(StoragePath(config.run_dir), passed)


def open_run(run: Location, **settings: Any) -> Run:
    """Open a run's folder. `settings` are for its agent, as in `load`."""
    folder = StoragePath.named(os.fspath(run))
    if not any((folder / name).exists() for name in ("run.json", "results")):
        raise InputError(f"{folder} is not a run")
    return Run(folder, settings)


def evaluate(
    questions: Location | pd.DataFrame | None = None,
    agent: Location | Agent | None = None,
    graph: Location | pd.DataFrame | None = None,
    *,
    part: Part | None = None,
    allow_trained: bool = False,
    out: Location | None = None,
    by: Sequence[str] = (),
    **settings: Any,
) -> Evaluation:
    """Score an agent, or with none the fixed `kg` policy, as `sse-ray eval` does."""
    settings |= {key: value for key, value in {"questions": questions, "graph": graph}.items() if value is not None}
    if part not in (None, *get_args(Part)):
        raise InputError(f"part: expected one of {', '.join(get_args(Part))}")
    if isinstance(agent, Agent):
        agent, own = agent.loaded_with
        dropped = GRAPH_KEYS if graph is not None else ()
        settings = {key: value for key, value in flatten(own) if key.partition(".")[0] not in dropped} | settings
    evaluating = run_evaluation(
        os.fspath(agent) if agent else None,
        nest_all(settings),
        part=part,
        allow_trained=allow_trained,
        out=Path(out) if out else None,
        by=[by] if isinstance(by, str) else by,
    )
    with heartbeat("getting ready"), closing(LoopThread()) as loop:
        done = loop.run(evaluating)
    predictions = pd.DataFrame(row | row["scores"] for row in done.predictions).drop(columns="scores")
    return Evaluation(done.summary, predictions)


def to_frame(answers: Answer | Iterable[Answer]) -> pd.DataFrame:
    """A row for each question. `support` goes with `answers`, and `confidence` with `predicted`, item by item."""
    rows = [answers] if isinstance(answers, Answer) else list(answers)
    return pd.DataFrame(
        {name: [getattr(answer, name) for answer in rows] for name in ANSWER_COLUMNS}
        | {
            "answers": [[item.name for item in answer.answers] for answer in rows],
            "support": [[item.support for item in answer.answers] for answer in rows],
            "predicted": [[item.name for item in answer.predicted] for answer in rows],
            "confidence": [[item.confidence for item in answer.predicted] for answer in rows],
            "actions": [[played.action.value for played in answer.rounds] for answer in rows],
            "tokens": [answer.usage.tokens for answer in rows],
            "usd": [answer.usage.usd for answer in rows],
        }
    ).astype({"value": float})


def _branch_rows(part: str, tree: Tree, rewards: Iterable[float | None]) -> Iterator[dict[str, Any]]:
    rewards_through = defaultdict[tuple[int, Step], list[float]](list)
    for path, reward in zip_longest(tree.paths(), rewards):
        for round_and_step in enumerate(path, 1):
            rewards_through[round_and_step] += [] if reward is None else [reward]
    gold, answer_lists = tree.gold and list(tree.gold), [list(answers) for answers in tree.answer_lists or ()]
    for (number, (node, branch)), earned in sorted(rewards_through.items(), key=lambda item: item[0][1].node):
        yield {
            "split": part,
            "id": tree.id,
            "question": tree.question,
            "node": node,
            "round": number,
            **vars(tree.nodes[node].state),
            "action": branch.action.value,
            "child": branch.child,
            "reward": max(earned, default=None),
            "outcome": own_outcome(branch.reward_scores, tree.cardinality),
            "tokens": branch.tokens,
            "answers": answer_lists[branch.answer_list] if answer_lists else list(branch.answers),
            "answer_count": branch.answer_count,
            "gold": gold,
        }
