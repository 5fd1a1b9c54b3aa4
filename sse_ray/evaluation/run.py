"""`sse-ray eval`: one episode for each question, with memory frozen."""

import asyncio
import json
import sys
from collections import Counter
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator, Sequence
from contextlib import AsyncExitStack, asynccontextmanager, contextmanager, suppress
from dataclasses import asdict, dataclass, field
from functools import partial
from itertools import starmap
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout
from pydantic import ValidationError
from pydantic_core import to_json

from sse_ray.agent.agent import Agent
from sse_ray.agent.environment import check_models, fingerprints, setting_name, shared_calls
from sse_ray.agent.folder import MODEL, AgentFolder
from sse_ray.config import Config, Layer, load_config
from sse_ray.config.agents import configure
from sse_ray.config.stages import EvaluationStage
from sse_ray.domain import Action, FixedPolicy, Policy
from sse_ray.errors import CallError, InputError
from sse_ray.evaluation.coverage import check_coverage
from sse_ray.evaluation.failures import PREDICTIONS, as_row, check_columns, group_by, suggest_aliases, worst_cases
from sse_ray.evaluation.metrics import averages, summarise
from sse_ray.llm.budget import SPEND, Budget
from sse_ray.memory.memory import Memory
from sse_ray.progress import now_doing
from sse_ray.prompts import proxy_prompt
from sse_ray.questions.question import Question
from sse_ray.questions.sources import load_questions
from sse_ray.questions.splits import Part, check_unseen, count_seen, split
from sse_ray.rollout.episodes import Prediction, attempt, predict
from sse_ray.rollout.replay import Result
from sse_ray.settings import identity
from sse_ray.storage import StoragePath, cache_dir, digest, file_digest

Predict = Callable[[Question], Awaitable[Prediction | CallError]]
FAILED = "failed"
STAMP, ROWS, SUMMARY = "identity", "predictions.jsonl", "summary.json"
WORST = 5


@dataclass(frozen=True)
class Evaluation:
    summary: dict[str, Any]
    """What `sse-ray eval --json` prints."""
    predictions: list[dict[str, Any]] = field(repr=False)
    """The lines of predictions.jsonl, in the questions' order."""


async def run_evaluation(
    agent: str | Path | None,
    settings: Layer,
    *,
    part: Part | None = None,
    allow_trained: bool = False,
    out: Path | None = None,
    by: Sequence[str] = (),
    worst: int = WORST,
) -> Evaluation:
    """All that the command does. `settings` name the graph and the questions, or else the agent's own are used."""
    config, folder = configure(agent, settings)
    is_given = settings.get("questions") is not None
    part = part or ("held_out" if folder and not is_given else "all")
    if is_given and folder and config.questions != folder.manifest.settings.get("questions"):
        # How an agent's own questions were scored is no rule for others.
        config = config.model_copy(update={"matching": load_config(settings).matching})
    return await evaluate(config, folder, choose_questions(config, folder, part, allow_trained), out, part, by, worst)


def choose_questions(config: Config, folder: AgentFolder | None, part: Part, allow_trained: bool) -> list[Question]:
    if folder and "questions" not in config.model_fields_set and (own := folder.manifest.settings.get("questions")):
        raise InputError(f"an agent folder does not hold {Path(own).name}; pass --questions FILE --split held_out")
    questions = load_questions(config.questions, config, config.split, config.seed)
    held_out_from = None
    if part != "all":
        splits = split(questions, config.split, config.seed)
        questions, held_out_from = getattr(splits, part), splits.trained_on if part == "held_out" else None
    if not questions:
        raise InputError(f"the {part} part of the split has no questions")
    if folder and not allow_trained:
        check_unseen([question.key for question in questions], folder.manifest.trained_on, held_out_from)
    return questions


async def evaluate(
    config: Config,
    folder: AgentFolder | None,
    questions: Sequence[Question],
    out: Path | None,
    part: Part = "all",
    by: Sequence[str] = (),
    worst: int = WORST,
) -> Evaluation:
    check_columns(by, questions)
    check_models(config, config.budget.usd is not None)
    coverage = check_coverage(questions, config)
    sys.stderr.writelines(f"{line}\n" for line in coverage.lines(config))
    stamp = _stamp(config, folder, questions)
    out = out or cache_dir() / "evaluations" / stamp[:16]
    with _holding(out, stamp):
        done = _resume(out, questions, keep_finished=config.roles != "graph")
        async with _predictor(config, folder, questions, output := StoragePath(str(out.resolve()))) as (run, agent):
            await _predict_rest(questions, done, run, out, config.llm.concurrency)

        failed = {key: prediction.reason for key, prediction in done.items() if prediction.status == FAILED}
        if len(failed) == len(questions):
            raise CallError(f"every question failed: {failed[questions[0].id]}")
        scored = [(question, done[question.id]) for question in questions if question.id not in failed]
        results = list(starmap(_result, scored))
        cost, trained_on = averages(results), folder.manifest.trained_on if folder else []
        summary = {
            "setting": setting_name(config, config.oracle, any(question.request.passages for question in questions)),
            "roles": config.roles,
            "policy": agent.policy_name,
            "graph": agent.env.linker.graph.name,
            "notes": agent.notes,
            "matching_encoder": config.matching.name,
            "split": part,
            "questions": len(questions),
            "coverage": asdict(coverage),
            "trained_on": count_seen([question.key for question in questions], trained_on),
            "failed": len(failed),
            "partner_failed": sum(result.partner in failed for result in results),
            "failures": dict(Counter(failed.values()).most_common(5)),
            "statuses": dict(Counter(prediction.status for prediction in done.values())),
            **summarise(results),
            "by": {column: group_by(column, scored) for column in by},
            "worst": worst_cases(scored, worst),
            "aliases": suggest_aliases(scored, agent.env.linker),
            "per_question": {name: round(cost[name], 3) for name in ("retrievals", "rounds", "tokens")},
            "usd": Budget(config.budget, output / SPEND).spent,
            "predictions": str(out / ROWS),
        }
        (out / SUMMARY).write_text(json.dumps(summary, indent=1))
    return Evaluation(summary, [as_row(question, done[question.id]) for question in questions])


def _stamp(config: Config, folder: AgentFolder | None, questions: Sequence[Question]) -> str:
    """A hash of all that decides the predictions. A new cache of calls asks for new replies."""
    weights = sorted(folder.model.glob("*.safetensors")) if folder and not config.policy else []
    made_by = fingerprints(config, folder.memory if folder else Memory()) | {"proxy": proxy_prompt(config.prompts)}
    settings = identity(EvaluationStage, config), config.llm.cache
    return digest(made_by, list(map(file_digest, weights)), settings, questions)


@contextmanager
def _holding(out: Path, stamp: str) -> Iterator[None]:
    """A folder holds one evaluation, and one process at a time: two could each spend the cap."""
    others = [out / name for name in (ROWS, SUMMARY, SPEND) if (out / name).exists()]
    if others and not (out / STAMP).exists():
        raise InputError(f"{others[0]} is not this evaluation's, and is left as it is; choose another --out")
    out.mkdir(parents=True, exist_ok=True)
    try:
        lock = FileLock(out / ".lock").acquire(blocking=False)
    except Timeout:
        raise InputError(f"{out} is in use by another evaluation; wait for it, or choose another --out") from None
    with lock:
        if (out / STAMP).exists() and (out / STAMP).read_text() != stamp:
            raise InputError(f"{out} holds an evaluation of other questions or settings; choose another --out")
        StoragePath(str(out / STAMP)).write(stamp)
        yield


def _resume(out: Path, questions: Sequence[Question], keep_finished: bool) -> dict[str, Prediction]:
    """The predictions that need not be made again. The file is left with those alone."""
    done = {}
    if (out / ROWS).exists() and (keep_finished or not (out / SUMMARY).exists()):
        for line in (out / ROWS).read_bytes().splitlines():
            with suppress(ValidationError):  # The last line may have been cut.
                if (prediction := PREDICTIONS.validate_json(line)).status != FAILED:
                    done[prediction.id] = prediction
    kept = (_line(question, done[question.id]) for question in questions if question.id in done)
    StoragePath(str(out / ROWS)).write(b"".join(kept))
    (out / SUMMARY).unlink(missing_ok=True)
    return done


async def _predict_rest(
    questions: Sequence[Question], done: dict[str, Prediction], run: Predict, out: Path, concurrency: int
) -> None:
    """Each prediction is appended to the file as it is made, so that an evaluation that is cut short loses none."""
    pending = iter([question for question in questions if question.id not in done])
    with (out / ROWS).open("ab", buffering=0) as file:
        now_doing(lambda: f"{len(done):,} of {len(questions):,} questions answered")

        async def work() -> None:
            for question in pending:
                if isinstance(outcome := await run(question), CallError):
                    reason = str(outcome)
                    outcome = Prediction(question.id, question.request.text, FAILED, reason, gold=question.answers)
                done[question.id] = outcome
                file.write(_line(question, outcome))

        await asyncio.gather(*(work() for _ in range(concurrency)))


def _line(question: Question, prediction: Prediction) -> bytes:
    return to_json(as_row(question, prediction), inf_nan_mode="null") + b"\n"


@asynccontextmanager
async def _predictor(
    config: Config, folder: AgentFolder | None, questions: Sequence[Question], out: StoragePath
) -> AsyncIterator[tuple[Predict, Agent]]:
    """Play in this process, or on Ray when `cluster.workers` is set."""
    config = config.model_copy(update={"budget": config.budget.model_copy(update={"evaluation_share": 0})})
    ledger = None
    if config.roles != "graph":
        from sse_ray.llm.ledger import Ledger

        ledger = Ledger(config.llm, [shared_calls(config)], Budget(config.budget, out / SPEND))

    def predicting(play: Callable[..., Any], policy: Policy) -> Predict:
        return lambda question: play(predict, question, config.oracle, policy, config.matching)

    if not config.cluster.workers:
        agent = Agent.open(config, folder, caller=ledger)
        try:
            yield predicting(partial(attempt, agent.env), agent.policy), agent
        finally:
            if ledger:
                await ledger.close()
        return

    from sse_ray.actors.cluster import Need, check_fit, connected
    from sse_ray.actors.indexing import complete_index, to_stderr
    from sse_ray.actors.scorer import start_scorer
    from sse_ray.actors.workers import start_workers

    with connected():
        check_fit([Need("worker", config.cluster.workers, config.cluster.worker_cpus)], config.cluster.autoscaling)
        await complete_index(config, to_stderr, int(config.proxy.gpus or 0), questions)
        async with AsyncExitStack() as stack:
            policy: Policy = FixedPolicy(config.policy or Action.KG)
            if folder and not config.policy:
                scorer = start_scorer(config.proxy, str(folder.storage / MODEL), config.cluster, config.prompts)
                policy = await stack.enter_async_context(scorer)
            agent = Agent.open(config, folder, policy, ledger)
            pool = await stack.enter_async_context(start_workers(config, agent.env.memory, out))
            yield predicting(lambda *work: pool.run(attempt, *work), policy), agent


def _result(question: Question, prediction: Prediction) -> Result:
    return Result(
        *(question.id, question.partner, question.cluster, question.pattern, question.hops, question.cardinality),
        scores=prediction.scores,
        without_predicted=prediction.without_predicted,
        actions=tuple(played.action for played in prediction.rounds),
        tokens=prediction.usage.tokens + prediction.usage.cached_tokens,
    )
