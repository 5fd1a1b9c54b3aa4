"""Writing the agent folder, which may be published: it holds no path of this machine and no training question."""

import json
from pathlib import Path
from string import Template
from typing import Any

import yaml
from tabulate import tabulate

from sse_ray.agent.folder import MODEL, AgentManifest, copied_inputs, copy_inputs, finish_folder
from sse_ray.config.agents import LOCAL_SETTINGS, local_settings, without_paths
from sse_ray.config.stages import TrainStage
from sse_ray.domain import NOTICE
from sse_ray.evaluation.results import StoredResults, compare_policies
from sse_ray.prompts import PROXY, own_prompts, proxy_prompt
from sse_ray.proxy.models import SMALL_FILES, model_folder
from sse_ray.rollout.dataset import TreeDataset
from sse_ray.storage import StoragePath, digest
from sse_ray.training.collect import CARRIED
from sse_ray.training.trainer import Trainer


async def export_agent(config: TrainStage, dataset: TreeDataset, trainer: Trainer, run: StoragePath) -> None:
    (run / "agent").delete()
    await trainer.learners.export(run / "agent" / MODEL)
    complete_agent(config, dataset, run)


def complete_agent(config: TrainStage, dataset: TreeDataset, run: StoragePath) -> None:
    """Write all but the weights and their `config.json`, which the learner has written."""
    agent, source = run / "agent", model_folder(config.proxy.model, weights=False)
    for name in SMALL_FILES:
        file = agent / MODEL / name if name == "config.json" else StoragePath(str(source / name))
        if file.exists():
            content = file.read()
            is_settings = name.endswith("config.json")
            (agent / MODEL / name).write(_without_origin(content) if is_settings else content)
    own = config.model_dump(mode="json", include={"later_rounds": True, "proxy": {"model", "max_tokens"}})
    settings = dataset.manifest.settings | own
    files = _inputs_to_copy(dataset)
    prompts = own_prompts(files.get("prompts")) | own_prompts(config.prompts)
    # The Proxy's prompt is the one that these weights learnt from.
    copy_inputs(files, prompts | {PROXY: proxy_prompt(config.prompts)}, agent)
    (run / LOCAL_SETTINGS).write(json.dumps(local_settings(settings), indent=1))
    facts = dataset.manifest.model_dump(include={"graph_name", "graph_fingerprint", "trained_on"})
    manifest = AgentManifest(settings=without_paths(settings), **facts)
    (agent / "README.md").write(_model_card(config, manifest, dataset, run))
    finish_folder(agent, manifest, dataset.memory)


def _without_origin(content: bytes) -> str:
    """Transformers notes in a model's settings where it was loaded from."""

    def kept(entries: dict[str, Any]) -> dict[str, Any]:
        return {key: value for key, value in entries.items() if not key.endswith(("name_or_path", "_file"))}

    return json.dumps(json.loads(content, object_hook=kept), indent=1)


def _inputs_to_copy(dataset: TreeDataset) -> dict[str, Any]:
    """The trees' own copies. Trees of earlier releases have none, and name files that may still be there."""
    if (dataset.folder / CARRIED).exists():
        return copied_inputs((dataset.folder / CARRIED).mirror(digest(dataset.manifest.provenance)))
    named = local_settings(dataset.manifest.settings)
    paths = {key: value if isinstance(value, list) else [value] for key, value in named.items()}
    return {key: named[key] for key in named if all(Path(file).exists() for file in paths[key])}


def _model_card(config: TrainStage, manifest: AgentManifest, dataset: TreeDataset, run: StoragePath) -> str:
    settings, local = manifest.settings, local_settings(manifest.settings)
    header = {"library_name": "sse-ray", "pipeline_tag": "question-answering", "tags": ["biomedical", "sse-ray"]}
    header |= {} if "proxy.model" in local else {"base_model": settings["proxy"]["model"]}
    rows = compare_policies(StoredResults(run)).values()
    results = [[row.name, *(row.per_question[name] for name in ("reward", "correct", "retrievals"))] for row in rows]
    held = {name.partition(".")[0] for name in (run / "agent").names()}
    contents = {
        "vocabulary": "- `vocabulary.yaml`: the words for the graph's types and relations.\n",
        "aliases": "- `aliases/`: whole copies of the alias files, which hold names of the graph's entities.\n",
    }
    return Template(Path(__file__).with_name("model_card.md").read_text("utf-8")).substitute(
        header=yaml.safe_dump(header).strip(),
        notice=NOTICE,
        graph=_as_code(manifest.graph_name),
        graph_option=" --graph FILE" if "graph" in local else "",
        model=_as_code(settings["proxy"]["model"]),
        roles=settings["roles"],
        setting=_as_code(dataset.manifest.setting),
        reward=_as_code(config.reward.function.name) if config.reward.function else "the built-in one",
        held_out=f"{len(dataset.held_out):,}",
        trained_on=f"{len(manifest.trained_on):,}",
        results=tabulate(results, ["Policy", "Reward", "Correct", "Retrievals"], "github", floatfmt=".3f"),
        caveats=" ".join(dataset.caveats(settings["later_rounds"] == "policy")),
        contents="".join(line for name, line in contents.items() if name in held),
    )


def _as_code(name: str) -> str:
    """A user's name for something, which Markdown must show as text."""
    return f"`{' '.join(name.removeprefix('./').replace('`', ' ').split())}`"
