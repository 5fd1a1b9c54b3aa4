"""The command line: a thin shell, which imports only what its command uses."""

import gc
import json
import os
import signal
import sys
import threading
from collections.abc import Iterable
from contextlib import redirect_stdout
from pathlib import Path
from typing import Annotated

import typer

from sse_ray.cli import terminal
from sse_ray.cli.data import data
from sse_ray.cli.memory import memory
from sse_ray.cli.options import (
    AgentDir,
    AllowTrained,
    DryRun,
    GraphName,
    Job,
    Json,
    Overrides,
    Rehearse,
    Split,
    check_one_mode,
    job_config,
    settings_of,
)
from sse_ray.errors import InputError, InputErrors, Interrupted, SseRayError
from sse_ray.progress import QUIET_S, heartbeat
from sse_ray.storage import StoragePath

app = typer.Typer(
    help="Train, evaluate and serve a biomedical QA agent that learns when to retrieve.",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
app.add_typer(data, name="data")
app.add_typer(memory, name="memory")

RESUMABLE = 75
"""The exit status of a run that stopped at a checkpoint because it was sent SIGUSR1."""


def _show_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print(f"sse-ray {version('sse-ray')}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Show the version and exit.")
    ] = False,
) -> None:
    pass


@app.command()
@heartbeat("getting ready")
def train(job: Job, overrides: Overrides = None, dry_run: DryRun = False, rehearse: Rehearse = False) -> None:
    """Train an agent, or resume its run. Uses the Ray cluster at RAY_ADDRESS, or else this machine."""
    config = job_config(job, overrides)
    check_one_mode(dry_run, rehearse)
    if dry_run:
        from sse_ray.experiments.dry_run import dry_run_report

        _show_each(dry_run_report({"": config}))
        return
    if rehearse:
        signal.signal(signal.SIGUSR1, lambda *_: sys.exit(RESUMABLE))  # It has nothing to save.
        from sse_ray.experiments.rehearsal import run_rehearsal

        _show_each(run_rehearsal(config))
        return
    stop = _stop_on_signal()
    from sse_ray.experiments.job import run_job

    run_job(config, stop)
    terminal.show_run(StoragePath(config.run_dir))


@app.command()
@heartbeat("waiting for Ray", QUIET_S + 3)  # The job has a heartbeat of its own.
def submit(job: Job, overrides: Overrides = None, dry_run: DryRun = False, rehearse: Rehearse = False) -> None:
    """Train as a Ray job. It goes to the job server at RAY_ADDRESS, or else to a local Ray that is started for it."""
    from sse_ray.cli.launch import machine_checks, submit

    config = job_config(job, overrides)
    check_one_mode(dry_run, rehearse)
    if dry_run and not os.environ.get("RAY_ADDRESS"):  # The cluster would be this machine.
        from sse_ray.experiments.dry_run import dry_run_report

        _show_each(dry_run_report({"": config}, machine_checks(config)))
        return
    _end_on_signals()
    flags = [flag for flag, is_given in (("--dry-run", dry_run), ("--rehearse", rehearse)) if is_given]
    raise typer.Exit(submit(config, job.with_suffix(".yaml").name, flags))


@app.command()
def study(
    file: Annotated[Path, typer.Argument(help="A study's YAML file, or a shipped one such as studies/laptop.")],
    overrides: Overrides = None,
    only: Annotated[list[str] | None, typer.Option(help="Run only the row of this name. Repeat for more.")] = None,
    run: Annotated[bool, typer.Option(help="Run the rows that have no result yet. --no-run only prints.")] = True,
    dry_run: DryRun = False,
    as_json: Json = False,
) -> None:
    """Run variants of a job, and compare them as rows of one table."""
    from sse_ray.config import shipped
    from sse_ray.experiments.study import estimate_study, run_study

    if dry_run:
        _show_each(estimate_study(shipped(file), settings_of(overrides), only))
        return
    with redirect_stdout(sys.stderr if as_json else sys.stdout), heartbeat("getting ready"):
        comparison = run_study(shipped(file), settings_of(overrides), only if run else [], _stop_on_signal())
    print(comparison.model_dump_json()) if as_json else terminal.show_comparison(comparison)


@app.command()
def replay(
    run: Annotated[str, typer.Argument(help="A run's folder, or its trees/ folder.")],
    overrides: Overrides = None,
    agent: Annotated[
        list[str] | None, typer.Option(help="An agent's folder. Repeat for more. By default, the run's own.")
    ] = None,
    checkpoint: Annotated[
        list[str] | None, typer.Option(help="A step's folder in a run's checkpoints/. Repeat for more.")
    ] = None,
    split: Split = "held_out",
    allow_trained: AllowTrained = False,
    as_json: Json = False,
) -> None:
    """Compare agents, checkpoints and fixed actions on a stored run. No role's model is called."""
    from sse_ray.experiments.replay import replay_run

    with redirect_stdout(sys.stderr), heartbeat("replaying"):
        comparison = replay_run(
            StoragePath.named(run),
            agent or (),
            checkpoint or (),
            split or "held_out",
            allow_trained,
            settings_of(overrides),
        )
    print(comparison.model_dump_json()) if as_json else terminal.show_comparison(comparison)


@app.command()
def ask(
    words: Annotated[
        list[str] | None,
        typer.Argument(help="The question in quotes, then any settings.", metavar="QUESTION [KEY=VALUE]..."),
    ] = None,
    agent: AgentDir = None,
    graph: GraphName = None,
    entity: Annotated[str, typer.Option(help="In place of a question: the entity to start from.")] = "",
    path: Annotated[
        list[str] | None, typer.Option(help="With --entity: a relation to follow. Repeat for each hop.")
    ] = None,
    entity_type: Annotated[str, typer.Option("--type", help="With --entity: its type.")] = "",
    offset: Annotated[int, typer.Option(help="Skip this many answers, to see the rest of a long list.")] = 0,
    as_json: Json = False,
) -> None:
    """Answer one question, with its evidence."""
    from sse_ray.agent.agent import Agent
    from sse_ray.agent.prose import prose
    from sse_ray.config.agents import configure

    question, *overrides = ["", *(words or [])] if entity or not words else words
    with redirect_stdout(sys.stderr):
        answer = Agent.open(*configure(agent, settings_of(overrides, graph=graph))).ask(
            question, entity=entity, path=path or (), entity_type=entity_type, offset=offset
        )
    print(answer.model_dump_json()) if as_json else terminal.show(*prose(answer))


@app.command("eval")
def evaluate(
    overrides: Overrides = None,
    agent: AgentDir = None,
    graph: GraphName = None,
    questions: Annotated[
        str | None, typer.Option(help="A file of questions, or biohopr. By default, the agent's held-out ones.")
    ] = None,
    split: Split = None,
    allow_trained: AllowTrained = False,
    out: Annotated[Path | None, typer.Option(help="The folder for predictions. By default, one in the cache.")] = None,
    by: Annotated[list[str] | None, typer.Option(help="A column to group the scores by. Repeat for more.")] = None,
    worst: Annotated[int, typer.Option(min=0, help="How many of the lowest-scoring questions to show.")] = 5,
    as_json: Json = False,
) -> None:
    """Score an agent, or a fixed policy, on a set of questions."""
    import asyncio

    from sse_ray.evaluation.run import run_evaluation

    layer = settings_of(overrides, graph=graph, questions=questions)
    with redirect_stdout(sys.stderr), heartbeat("getting ready"):
        summary = asyncio.run(
            run_evaluation(agent, layer, part=split, allow_trained=allow_trained, out=out, by=by or (), worst=worst)
        ).summary
    print(json.dumps(summary)) if as_json else terminal.show_evaluation(summary)


@app.command()
def serve(
    overrides: Overrides = None,
    agent: AgentDir = None,
    graph: GraphName = None,
    port: Annotated[int | None, typer.Option(help="The port. By default, 8000.")] = None,
    host: Annotated[str | None, typer.Option(help="By default, 127.0.0.1. Others need SSE_RAY_API_KEY.")] = None,
) -> None:
    """Serve an agent's web page and HTTP API, with Ray Serve."""
    from sse_ray.serving.deployment import run_server

    _end_on_signals()
    options = [f"serve.{name}={value}" for name, value in (("port", port), ("host", host)) if value is not None]
    run_server(agent, settings_of([*(overrides or []), *options], graph=graph))


@app.command()
def report(run: Annotated[str, typer.Argument(help="A run's folder.")]) -> None:
    """Write a run's report.html again, and print its results."""
    from sse_ray.evaluation.report import write_report

    write_report(folder := StoragePath.named(run))
    terminal.show_run(folder)


@app.command()
def prompts(folder: Annotated[Path, typer.Argument(help="A new folder.")]) -> None:
    """Write the built-in prompts, to edit and pass as prompts=FOLDER."""
    from sse_ray.prompts import BUILT_IN

    folder.mkdir(parents=True, exist_ok=True)
    if any(folder.iterdir()):
        raise InputError(f"{folder} is not empty; name a new folder")
    for name, text in BUILT_IN.items():
        (folder / f"{name}.txt").write_text(f"{text}\n", encoding="utf-8")
    terminal.show(f"Wrote {len(BUILT_IN)} prompts. Edit any of them, and pass prompts={folder}")


def _show_each(lines: Iterable[str]) -> None:
    """As they come, so that an error after them loses none."""
    for line in lines:
        terminal.show(line)


def _stop_on_signal() -> threading.Event:
    """SIGUSR1 asks training to save a checkpoint and end."""
    stop = threading.Event()
    signal.signal(signal.SIGUSR1, lambda *_: stop.set())
    return stop


def _end_on_signals() -> None:
    """Clean up on `kill` and on a closed terminal, as on Ctrl-C."""
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, signal.default_int_handler)


def _fail(*messages: str, status: int = 1) -> None:
    for message in messages:
        print(f"Error: {' '.join(message.split())}", file=sys.stderr)
    sys.exit(status)


def main() -> None:
    gc.set_threshold(50_000)  # At Python's default, looking for garbage takes half the time of reading trees.
    os.environ.setdefault("HF_HUB_DISABLE_PROGRESS_BARS", str(int(not sys.stderr.isatty())))
    try:
        sys.exit(app(prog_name="sse-ray", standalone_mode=False))
    except Interrupted as error:
        _fail(str(error), status=RESUMABLE)
    except InputErrors as errors:
        _fail(*errors.args)
    except (SseRayError, OSError) as error:
        _fail(str(error))
    except typer.Abort:
        sys.exit(130)
    except typer.TyperException as error:
        message = error.format_message()
        sys.exit(message) if "\n" in message else _fail(message, status=2)
