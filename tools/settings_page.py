"""Prints docs/settings.md from the docstring under each setting: `python tools/settings_page.py > docs/settings.md`."""

from collections.abc import Iterator
from enum import EnumType
from fnmatch import fnmatch
from typing import Literal, get_args, get_origin

import yaml

from sse_ray.settings import Settings

INTRODUCTION = """\
<!-- Made by tools/settings_page.py from the docstring under each setting. Edit those, not this page. -->

# Settings

A job is a YAML file of these settings. Any of them can also follow a command as `key=value`, which wins over the file:

    sse-ray train quickstart graph=kg.csv grpo.max_steps=50 run_dir=runs/mine

An unknown key is an error. Paths are relative to where the command is run. The defaults below are the program's; a \
job such as the quickstart sets its own. A job file can have two more keys:

| Key | Meaning |
|---|---|
| `extends` | Another job file, whose settings this one starts from. |
| `for_drawn_questions` | Settings that hold only while `questions` is unset. The quickstart hides its edges here. |"""

# A title, an introduction, and patterns of keys. A key goes to the topic with the longest pattern that matches it.
TOPICS = [
    ("The run", "See [training](training.md).", "run_dir trees stop_after seed wandb"),
    ("The graph", "See [graphs](graphs.md).", "graph nodes aliases vocabulary columns.* hidden_edges"),
    (
        "Questions",
        "See [questions](questions.md) and [evaluation](evaluation.md).",
        "questions split.* matching.*",
    ),
    (
        "The agent",
        "See [concepts](concepts.md) and [roles](roles.md).",
        "roles prompts policy rounds branching_rounds later_rounds",
    ),
    (
        "Retrieval and memory",
        "See [retrieval](retrieval.md), [templates](memory.md) and [literature](passages.md).",
        "passages retrieval.* memory.*",
    ),
    (
        "Model calls",
        "These matter with `roles=llm` or `roles=direct`; see [what a job costs](costs.md). The settings from "
        "`llm.model` to `llm.usd_per_million` can also be given for one role, as in `llm.manager.model`, "
        "`llm.dev.temperature` or `llm.critic.max_tokens`. A role on another provider inherits neither the address nor "
        "the key.",
        "llm.* budget.*",
    ),
    (
        "Reward",
        "See [the reward](reward.md).",
        "reward.function reward.* reward.prune reward.keep",
    ),
    ("The Proxy", "[The Proxy](proxy.md) is the trained model that chooses what each round retrieves.", "proxy.*"),
    ("SFT, GRPO and PPO", "See [training](training.md).", "sft.* grpo.* ppo.*"),
    ("The learner", "The learner is the group of processes that updates the Proxy's weights.", "learner.*"),
    (
        "Ablations",
        "Each changes one part of the method, to measure it in [a study](studies.md#studies).",
        "state without oracle memory.update retrieval.noise llm.system_prompt llm.every_role",
    ),
    ("The cluster", "See [training on a cluster](cluster.md).", "cluster.*"),
    ("The service", "See [serving](serving.md).", "serve.*"),
]


def rows(group: type[Settings], prefix: str = "") -> Iterator[tuple[str, str]]:
    """Each setting's dotted key, and its row of the table."""
    for name, field in group.model_fields.items():
        key, default = prefix + name, field.get_default(call_default_factory=True)
        if isinstance(default, Settings):
            if not prefix:  # Deeper groups are the roles' copies of `llm.*`.
                yield from rows(type(default), f"{key}.")
            continue
        # A stage that narrows an inherited setting does not describe it again.
        inherited = [parent.model_fields.get(name) for parent in group.__mro__ if issubclass(parent, Settings)]
        meaning = next((found.description for found in inherited if found and found.description), None)
        if not meaning:
            raise SystemExit(f"{key} needs a docstring")
        values = [f"`{value}`" for value in choices(field.annotation)]
        if any(value not in meaning for value in values):
            meaning += f" Values: {', '.join(values)}."
        yield key, f"| `{key}` | {shown(default)} | {' '.join(meaning.split())} |"


def choices(annotation: object) -> list[str]:
    if get_origin(annotation) is Literal:
        return list(get_args(annotation))
    if isinstance(annotation, EnumType):
        return [member.value for member in annotation]
    return [value for inner in get_args(annotation) for value in choices(inner)]


def shown(default: object) -> str:
    if default is None:
        return "unset"
    return f"`{yaml.safe_dump([default], default_flow_style=True).strip()[1:-1]}`"


def pattern_of(key: str) -> str:
    matches = [pattern for *_, patterns in TOPICS for pattern in patterns.split() if fnmatch(key, pattern)]
    if not matches:
        raise SystemExit(f"{key} needs a topic")
    return max(matches, key=len)


def main() -> None:
    # Reading docstrings parses the source, which the commands have no time for. So it is turned on only here.
    Settings.model_config["use_attribute_docstrings"] = True
    from sse_ray.config import Config

    settings = dict(rows(Config))
    print(INTRODUCTION)
    for title, introduction, patterns in TOPICS:
        print(f"\n## {title}\n\n{introduction}\n\n| Setting | Default | Meaning |\n|---|---|---|")
        for pattern in patterns.split():
            print("\n".join(row for key, row in settings.items() if pattern_of(key) == pattern))


if __name__ == "__main__":
    main()
