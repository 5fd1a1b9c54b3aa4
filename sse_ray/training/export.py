"""Writing the agent folder."""

from sse_ray.agent.folder import MODEL, Manifest, seal
from sse_ray.config.stages import TrainStage
from sse_ray.proxy.models import SMALL_FILES, model_folder
from sse_ray.rollout.dataset import TreeDataset
from sse_ray.storage import StoragePath
from sse_ray.training.trainer import Trainer


async def export_agent(config: TrainStage, dataset: TreeDataset, trainer: Trainer, agent: StoragePath) -> None:
    agent.delete()
    await trainer.learners.export(agent / MODEL)
    source = model_folder(config.proxy.model, weights=False)
    for name in SMALL_FILES:
        if name != "config.json" and (source / name).exists():  # The learner writes that one.
            (agent / MODEL / name).write((source / name).read_bytes())
    own = config.model_dump(mode="json", include={"later_rounds": True, "proxy": {"model", "max_tokens"}})
    facts = dataset.manifest.model_dump(include={"graph_name", "graph_fingerprint", "trained_on"})
    seal(agent, Manifest(settings=dataset.manifest.settings | own, **facts), dataset.memory)
