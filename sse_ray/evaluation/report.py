"""`report.html`: one page that holds its own data, styles and scripts.

All but the summary is compressed, in blocks that the page unpacks as it needs them. So a large run opens quickly.
"""

import gzip
import json
from base64 import b64encode
from functools import partial
from math import exp
from pathlib import Path
from string import Template
from typing import Any

from plotly.offline import get_plotlyjs
from pydantic_core import to_json

from sse_ray.config import Config, flatten
from sse_ray.config.agents import local_settings, stored_settings, without_paths
from sse_ray.domain import ACTIONS, NOTICE
from sse_ray.errors import InputError
from sse_ray.evaluation.conclusion import caveats, conclusion
from sse_ray.evaluation.results import (
    AFTER,
    BEFORE,
    SFT,
    VERSION,
    StoredResults,
    best_fixed,
    compare_policies,
    config_of,
    open_trees,
    read_about,
    read_templates,
    with_rewards,
)
from sse_ray.rollout.dataset import TreeDataset
from sse_ray.rollout.replay import Result
from sse_ray.rollout.settings import RewardSettings
from sse_ray.storage import StoragePath

PAGE = Path(__file__).with_name("page")
SCRIPTS = ("shared.js", "summary.js", "charts.js", "tree.js", "questions.js")
TRAINING_KEYS = ("seed", "proxy.model", "proxy.max_tokens", "reward.", "sft.", "grpo.", "ppo.", "learner.")
COLLECTION_KEYS = (*dict(flatten(stored_settings(Config()))), "hidden_edges", "oracle", "memory.")
"""The only settings that a report shows. Others, such as those passed on to vLLM, may hold a secret."""


def write_report(run: StoragePath) -> None:
    if not (run / "results" / "about.json").exists():
        raise InputError(f"{run} is not a run, or has no results yet")
    results, reward = StoredResults(run), RewardSettings(**read_about(run)["reward"])
    dataset, blocks, questions = open_trees(run, reward), [], []
    for number, (batch, rewards) in enumerate(with_rewards(run, dataset.held_out, reward) if dataset else ()):
        blocks.append(_block(f"trees-{number}", _json({"trees": batch.trees, "rewards": rewards})))
        questions += [(tree.id, tree.question, number) for tree in batch.trees]
    played = {policy: map(partial(_played, policy), own) for policy, own in results.items()}
    blocks.append(_block("questions-data", _json({"questions": questions, "played": played})))
    blocks.append(_block("plotly", get_plotlyjs().encode()))
    page = Template((PAGE / "report.html").read_text("utf-8")).substitute(
        css=(PAGE / "report.css").read_text("utf-8"),
        js="\n".join((PAGE / name).read_text("utf-8") for name in SCRIPTS),
        # With no "<" in it, the summary cannot end its script element, whatever a name says.
        summary=_json(_summary(run, results, dataset)).decode().replace("<", "\\u003c"),
        blocks="\n".join(blocks),
    )
    (run / "report.html").write(page)


def _summary(run: StoragePath, results: StoredResults, dataset: TreeDataset | None) -> dict[str, Any]:
    metrics, version = run / "metrics.jsonl", run / "results" / VERSION
    about, rows = read_about(run), compare_policies(results)
    return {
        # A failure's reason stays out, since a provider's message may name a server or an account.
        **{key: about[key] for key in ("setting", "graph", "roles", "matching_encoder", "reward", "growth")},
        "name": run.name,
        "version": version.read().decode() if version.exists() else None,
        "settings": _settings(config_of(run, {}), dataset),
        "sizes": dataset and {part: len(split) for part, split in dataset.splits.items()},
        "notice": NOTICE,
        "actions": ACTIONS,
        "conclusion": conclusion(results),
        "caveats": caveats(rows, about),
        "baseline": best_fixed(results),
        "rows": rows,
        "metrics": list(map(json.loads, metrics.read().splitlines())) if metrics.exists() else [],
        "templates": [
            {
                "id": template.id,
                "fields": {"task_type": str(template.task_type)} | template.texts(),
                "edits": [(edit.field, edit.before, edit.after) for edit in template.history if edit.kind == "edit"],
            }
            for template in read_templates(run).templates
        ],
    }


def _settings(config: Config, dataset: TreeDataset | None) -> dict[str, Any]:
    """As the run stored them, with files by their names alone and no address. Borrowed trees bring their own."""
    keys = TRAINING_KEYS if config.trees else TRAINING_KEYS + COLLECTION_KEYS
    stored = flatten(config.model_dump(mode="json", exclude_unset=True))
    settings = dict(flatten(dataset.manifest.settings if dataset else {}))
    settings |= {key: value for key, value in stored if key.startswith(keys)}
    addresses = [key for key in local_settings(settings) if key.startswith("llm.")]
    return {key: value for key, value in flatten(without_paths(settings)) if key not in addresses}


def _played(policy: str, result: Result) -> tuple[object, ...]:
    """A row without names, since a large run has hundreds of thousands. `questions.js` names its items."""
    log_probabilities = result.action_scores if policy in (BEFORE, SFT, AFTER) else ()
    probabilities = [[round(exp(score), 3) for score in row] for row in log_probabilities]
    return result.id, result.actions, result.reward, result.correct, result.tokens, probabilities


def _json(value: object) -> bytes:
    return to_json(value, inf_nan_mode="null")


def _block(name: str, content: bytes) -> str:
    packed = b64encode(gzip.compress(content, compresslevel=6, mtime=0)).decode()
    return f'<script id="{name}" type="application/gzip">{packed}</script>'
