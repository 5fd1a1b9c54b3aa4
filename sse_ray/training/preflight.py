"""All that can be refused before any actor starts."""

from dataclasses import dataclass

from sse_ray.agent.world import check_models, fingerprints
from sse_ray.config import Config
from sse_ray.errors import InputError
from sse_ray.memory.memory import Memory
from sse_ray.proxy.models import check_model, model_folder
from sse_ray.proxy.prompt import Prompter
from sse_ray.proxy.scorer import engine_name
from sse_ray.questions.sources import load_questions
from sse_ray.questions.splits import Splits, split
from sse_ray.retrieval.encoder import check_encoder
from sse_ray.storage import StoragePath, digest
from sse_ray.training.collecting import read_manifest, trees_in


@dataclass(frozen=True)
class Inputs:
    splits: Splits | None
    """None when training starts from stored trees."""
    trees: StoragePath
    data: dict[str, str]
    """Hashes of what the run reads."""
    parameters: int


def check_inputs(config: Config) -> Inputs:
    if config.policy:
        raise InputError("policy= is for ask, eval and serve; a run reports every fixed action by itself")
    if config.trees:
        trees = trees_in(StoragePath(config.trees))
        splits, data = None, {"trees": digest(read_manifest(trees).model_dump(exclude={"settings"}))}
    else:
        check_models(config, needs_price=config.budget.usd is not None)
        data, trees = fingerprints(config, Memory()), StoragePath(config.run_dir) / "trees"
        questions = load_questions(config.questions, config, config.split.drawn, config.seed)
        splits, data["questions"] = (
            split(questions, config.split, config.seed),
            digest([(each.id, each.query.text, each.query.passages, each.answers, each.cluster) for each in questions]),
        )
        check_encoder(config.retrieval.encoder)
        if config.matching.threshold < 1:
            check_encoder(config.matching.encoder)
    parameters = 0
    if not config.stop_after:
        engine_name(config.proxy)
        if any(key.endswith("_parallel_size") and size != 1 for key, size in config.proxy.vllm.items()):
            raise InputError("proxy.vllm: in training, score a model that needs several GPUs with proxy.scorer=learner")
        parameters = check_model(config.proxy.model)
        Prompter(model_folder(config.proxy.model, weights=False), config.proxy.max_tokens)
    return Inputs(splits, trees, data, parameters)
