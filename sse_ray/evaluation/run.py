"""`sse-ray eval`: one episode for each question, with memory frozen."""

import asyncio
import json
from collections import Counter
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter, ValidationError
from tqdm import tqdm

from sse_ray.agent.agent import Agent
from sse_ray.agent.folder import MODEL, AgentFolder
from sse_ray.agent.world import check_models, fingerprints, setting_name, shared_calls
from sse_ray.config import Config
from sse_ray.config.stages import EvaluationStage
from sse_ray.domain import Action, FixedPolicy, Policy
from sse_ray.errors import CallError, InputError
from sse_ray.evaluation.metrics import averages, summarise
from sse_ray.llm.budget import SPEND, Budget
from sse_ray.memory.memory import Memory
from sse_ray.questions.question import Question
from sse_ray.questions.sources import load_questions
from sse_ray.questions.splits import Part, check_unseen, count_seen, split
from sse_ray.rollout.episodes import Prediction, attempt, predict
from sse_ray.rollout.replay import Result
from sse_ray.settings import identity
from sse_ray.storage import StoragePath, cache_dir, digest, file_digest

Predict = Callable[[Question], Awaitable[Prediction | CallError]]
FAILED = "failed"
PREDICTIONS = TypeAdapter(Prediction)


def choose_questions(config: Config, folder: AgentFolder | None, part: Part, allow_trained: bool) -> list[Question]:
    if folder and "questions" not in config.model_fields_set and (own := folder.manifest.settings.get("questions")):
        raise InputError(f"the agent's questions, {Path(own).name}, are not in its folder; pass --questions FILE")
    questions = load_questions(config.questions, config, config.split, config.seed)
    held_out_from = None
    if part != "all":
        splits = split(questions, config.split, config.seed)
        questions, held_out_from = getattr(splits, part), splits.trained_on if part == "held_out" else None
    if not questions:
        raise InputError(f"the {part} part of the split has no questions")
    if folder and not allow_trained:
        check_unseen([each.key for each in questions], folder.manifest.trained_on, held_out_from)
    return questions


async def evaluate(
    config: Config, folder: AgentFolder | None, questions: Sequence[Question], out: Path | None, part: Part = "all"
) -> dict[str, Any]:
    """Append each prediction to a file as it is made, so that an evaluation that was cut short goes on from there."""
    check_models(config, config.budget.usd is not None)
    made_by = fingerprints(config, folder.memory if folder else Memory())
    model = (
        [file_digest(file) for file in sorted(folder.model.glob("*.safetensors"))]
        if folder and not config.policy
        else []
    )
    stamp = digest(made_by, model, identity(EvaluationStage, config), questions)
    out = out or cache_dir() / "evaluations" / stamp[:16]
    done = _resume(out, stamp, keep_finished=config.roles != "graph")

    pending = iter([question for question in questions if question.id not in done])
    place = StoragePath(str(out.resolve()))
    async with _predictor(config, folder, questions, place) as (run, about):
        with (
            (out / "predictions.jsonl").open("ab", buffering=0) as file,
            tqdm(total=len(questions), initial=len(done), disable=None) as bar,
        ):

            async def work() -> None:
                for question in pending:
                    if isinstance(outcome := await run(question), CallError):
                        outcome = Prediction(question.id, question.request.text, FAILED, str(outcome))
                    done[question.id] = outcome
                    file.write(PREDICTIONS.dump_json(outcome) + b"\n")
                    bar.update()

            await asyncio.gather(*(work() for _ in range(config.llm.concurrency)))

    failures = [each.reason for each in done.values() if each.status == FAILED]
    if len(failures) == len(questions):
        raise CallError(f"every episode failed: {failures[0]}")
    results = [_result(question, done[question.id]) for question in questions if done[question.id].status != FAILED]
    cost = {
        name: round(value, 3) for name, value in averages(results).items() if name in ("retrievals", "rounds", "tokens")
    }
    summary = {
        "setting": setting_name(config, config.oracle, any(each.request.passages for each in questions)),
        "roles": config.roles,
        **about,
        "matching_encoder": config.matching.name,
        "split": part,
        "questions": len(questions),
        "trained_on": count_seen([each.key for each in questions], folder.manifest.trained_on) if folder else 0,
        "failed": len(failures),
        "partner_failed": sum(done[each.partner].status == FAILED for each in results if each.partner in done),
        "failures": dict(Counter(failures).most_common(5)),
        "statuses": dict(Counter(each.status for each in done.values())),
        **summarise(results),
        "per_question": cost,
        "usd": Budget(config.budget, place / SPEND).spent,
        "predictions": str(out / "predictions.jsonl"),
    }
    (out / "summary.json").write_text(json.dumps(summary, indent=1))
    return summary


def _resume(out: Path, stamp: str, keep_finished: bool) -> dict[str, Prediction]:
    record, file, done = out / "identity", out / "predictions.jsonl", {}
    if record.exists() and record.read_text() != stamp:
        raise InputError(f"{out} holds an evaluation of other questions or settings; choose another --out")
    for other in () if record.exists() else (file, out / "summary.json", out / SPEND):
        if other.exists():
            raise InputError(f"{other} is not this evaluation's, and is left as it is; choose another --out")
    out.mkdir(parents=True, exist_ok=True)
    record.write_text(stamp)
    if file.exists() and (keep_finished or not (out / "summary.json").exists()):
        for line in file.read_bytes().splitlines():
            with suppress(ValidationError):  # The last line may have been cut.
                if (prediction := PREDICTIONS.validate_json(line)).status != FAILED:
                    done[prediction.id] = prediction
    StoragePath(str(file)).write(b"".join(PREDICTIONS.dump_json(each) + b"\n" for each in done.values()))
    (out / "summary.json").unlink(missing_ok=True)
    return done


@asynccontextmanager
async def _predictor(
    config: Config, folder: AgentFolder | None, questions: Sequence[Question], out: StoragePath
) -> AsyncIterator[tuple[Predict, dict[str, Any]]]:
    """Play in this process, or on Ray when `cluster.workers` is set."""
    config = config.model_copy(update={"budget": config.budget.model_copy(update={"evaluation_share": 0})})
    ledger = None
    if config.roles != "graph":
        from sse_ray.llm.ledger import Ledger

        ledger = Ledger(config.llm, [shared_calls(config)], Budget(config.budget, out / SPEND))
    if not config.cluster.workers:
        agent = Agent.open(config, folder, caller=ledger)
        try:
            yield (
                lambda question: attempt(agent.world, predict, question, config.oracle, agent.policy, config.matching),
                _about(agent),
            )
        finally:
            if ledger:
                await ledger.close()
        return

    from sse_ray.actors.cluster import Need, check_fit, connected
    from sse_ray.actors.indexing import complete_index, to_stderr
    from sse_ray.actors.scorer import start_scorer
    from sse_ray.actors.workers import start_workers

    with connected():
        check_fit([Need("workers", config.cluster.workers, config.cluster.worker_cpus)], config.cluster.autoscaling)
        await complete_index(config, to_stderr, int(config.proxy.gpus or 0), questions)
        async with AsyncExitStack() as stack:
            policy: Policy = FixedPolicy(config.policy or Action.KG)
            if folder and not config.policy:
                scorer = start_scorer(config.proxy, str(folder.place / MODEL), config.cluster)
                policy = await stack.enter_async_context(scorer)
            agent = Agent.open(config, folder, policy, ledger)
            pool = await stack.enter_async_context(start_workers(config, agent.world.memory, out))
            yield (
                lambda question: pool.run(attempt, predict, question, config.oracle, policy, config.matching),
                _about(agent),
            )


def _about(agent: Agent) -> dict[str, Any]:
    return {"policy": agent.policy_name, "graph": agent.world.linker.graph.name, "notes": agent.notes}


def _result(question: Question, prediction: Prediction) -> Result:
    return Result(
        *(question.id, question.partner, question.cluster, question.pattern, question.hops, question.cardinality),
        scores=prediction.scores,
        actions=tuple(each.action for each in prediction.rounds),
        tokens=prediction.usage.tokens + prediction.usage.cached_tokens,
    )
