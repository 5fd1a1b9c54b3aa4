"""The command line: a thin shell, which imports only what its command uses."""

import json
import os
import signal
import sys
import threading
from contextlib import redirect_stdout
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from sse_ray import terminal
from sse_ray.errors import InputError, SseRayError
from sse_ray.storage import Place

if TYPE_CHECKING:
    from sse_ray.config import Config
    from sse_ray.memory.memory import Memory

app = typer.Typer(
    help="Train, evaluate and serve a biomedical QA agent that learns when to retrieve.",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
data = typer.Typer(help="Download and inspect graphs and question sets.", no_args_is_help=True)
memory = typer.Typer(help="Inspect an agent's or a run's templates.", no_args_is_help=True)
app.add_typer(data, name="data")
app.add_typer(memory, name="memory")

Job = Annotated[Path, typer.Argument(help="A YAML file of settings, or a shipped job's name such as quickstart.")]
Overrides = Annotated[list[str] | None, typer.Argument(help="Settings, as key=value.", metavar="[KEY=VALUE]...")]
AgentDir = Annotated[
    str | None, typer.Option("--agent", help="A trained agent's folder. Without one, the policy is fixed at kg.")
]
GraphName = Annotated[str | None, typer.Option("--graph", help="An edge table, or hpo or primekg.")]
Json = Annotated[bool, typer.Option("--json", help="Print one JSON object and nothing else.")]
RESUMABLE = 75
"""The exit status of a run that stopped at a checkpoint because it was sent SIGUSR1."""


@app.command()
def train(
    job: Job,
    overrides: Overrides = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Check and estimate, and spend nothing.")] = False,
) -> None:
    """Run or resume a training job in this process's cluster."""
    config = _job_config(job, overrides)
    if dry_run:
        from sse_ray.training.estimate import estimate

        for line in estimate(config):
            terminal.show(line)
        return
    stop = threading.Event()
    signal.signal(signal.SIGUSR1, lambda *_: stop.set())
    from sse_ray.training.fitting import Interrupted
    from sse_ray.training.train import train

    try:
        train(config, stop)
    except Interrupted as error:
        _fail(str(error), RESUMABLE)
    terminal.show_run(Place(config.run_dir))


@app.command()
def submit(job: Job, overrides: Overrides = None) -> None:
    """Train through `ray job submit`: on RAY_ADDRESS, or on a local Ray that lasts as long as the job."""
    from sse_ray.launch import submit

    _end_on_signals()
    raise typer.Exit(submit(_job_config(job, overrides), job.with_suffix(".yaml").name))


@app.command()
def study(
    file: Job,
    overrides: Overrides = None,
    only: Annotated[list[str] | None, typer.Option(help="Run this row alone. Repeat for more.")] = None,
    run: Annotated[bool, typer.Option(help="Run the rows that have no result yet.")] = True,
) -> None:
    """Run a study's variants and print one table that compares them."""
    from sse_ray.config import parse_overrides
    from sse_ray.training.study import run_study

    title, headers, rows = run_study(_shipped(file), parse_overrides(overrides or []), only if run else [])
    terminal.show("", *title, "")
    terminal.show_table(headers, rows)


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
    as_json: Json = False,
) -> None:
    """Answer one question, with its evidence."""
    from sse_ray.agent.agent import Agent
    from sse_ray.agent.prose import prose
    from sse_ray.opening import configure

    question, *overrides = ["", *(words or [])] if entity or not words else words
    with redirect_stdout(sys.stderr):
        answer = Agent.open(*configure(agent, _layer(overrides, graph=graph))).ask(
            question, entity=entity, path=path or (), entity_type=entity_type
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
    split: Annotated[
        Literal["all", "train", "validation", "held_out"] | None, typer.Option(help="Score one part alone.")
    ] = None,
    allow_trained: Annotated[
        bool, typer.Option("--allow-trained", help="Score questions that the agent trained on.")
    ] = False,
    out: Annotated[Path | None, typer.Option(help="The folder for predictions. By default, one in the cache.")] = None,
    as_json: Json = False,
) -> None:
    """Score an agent, or a fixed policy, on a set of questions."""
    import asyncio

    from sse_ray.evaluation.run import choose_questions, evaluate
    from sse_ray.opening import configure

    layer = _layer(overrides, graph=graph, questions=questions)
    config, folder = configure(agent, layer)
    part = split or ("held_out" if folder and "questions" not in layer else "all")
    with redirect_stdout(sys.stderr):
        summary = asyncio.run(evaluate(config, folder, choose_questions(config, folder, part, allow_trained), out)) | {
            "split": part
        }
    print(json.dumps(summary)) if as_json else terminal.show_evaluation(summary)


@app.command()
def serve(
    overrides: Overrides = None,
    agent: AgentDir = None,
    graph: GraphName = None,
    port: int | None = None,
    host: str | None = None,
) -> None:
    """Serve an agent over HTTP with Ray Serve."""
    from sse_ray.serving.deployment import run_server

    _end_on_signals()
    options = [f"serve.{name}={value}" for name, value in (("port", port), ("host", host)) if value is not None]
    run_server(agent, _layer([*(overrides or []), *options], graph=graph))


@app.command()
def report(run: Annotated[str, typer.Argument(help="A run's folder.")]) -> None:
    """Write a run's report.html again, and print its results."""
    from sse_ray.evaluation.report import write_report

    write_report(place := Place.named(run))
    terminal.show_run(place)


@data.command()
def download(names: Annotated[list[str], typer.Argument(help="primekg, biohopr")]) -> None:
    """Fetch public data sets into the cache, checking their checksums."""
    from sse_ray.knowledge.datasets import DATA_SETS, locate

    if unknown := [name for name in names if name not in DATA_SETS]:
        raise InputError(f"{unknown[0]}: no such data set; there are {', '.join(DATA_SETS)}")
    for name in names:
        terminal.show(f"{locate(name)}: {DATA_SETS[name].credit}")


@data.command()
def describe(graph: str, overrides: Overrides = None) -> None:
    """Print a graph's types, relations and counts."""
    from sse_ray.config import load_config
    from sse_ray.knowledge.sources import open_graph

    terminal.show_graph(open_graph(load_config(_layer(overrides, graph=graph))).graph)


@data.command()
def vocabulary(
    graph: str,
    overrides: Overrides = None,
    out: Annotated[Path | None, typer.Option(help="A new file. By default, standard output.")] = None,
) -> None:
    """Write the words for a graph's types and relations, to be edited and passed as vocabulary=FILE."""
    from sse_ray.config import load_config
    from sse_ray.knowledge.sources import open_graph

    _write_new(out, open_graph(load_config(_layer(overrides, graph=graph))).graph.schema.vocabulary.to_yaml())


@memory.command("list")
def list_templates(folder: str) -> None:
    """List the templates."""
    terminal.show_templates(_memory(folder).templates)


@memory.command()
def history(folder: str, template: int) -> None:
    """Show a template, and each change with the question and the Critic's comment behind it."""
    if not (found := [each for each in _memory(folder).templates if each.id == template]):
        raise InputError(f"{folder} has no template {template}")
    terminal.show_history(found[0])


@memory.command()
def export(
    folder: str, out: Annotated[Path | None, typer.Option(help="A new file. By default, standard output.")] = None
) -> None:
    """Write the templates, with their history, as JSON."""
    _write_new(out, _memory(folder).to_json() + "\n")


def _layer(overrides: list[str] | None, **options: str | None) -> dict[str, Any]:
    from sse_ray.config import parse_overrides

    return parse_overrides(overrides or []) | {name: value for name, value in options.items() if value is not None}


def _shipped(job: Path) -> Path:
    """A job that is not a file here may be one of ours, which a wheel keeps inside the package."""
    name = Path(*job.with_suffix(".yaml").parts[job.parts[0] == "jobs" :]) if job.name else job
    places = [job, Path(__file__).parent / "jobs" / name, Path(__file__).parent.parent / "jobs" / name]
    return next((place for place in places if place.is_file()), job)


def _job_config(job: Path, overrides: list[str] | None) -> "Config":
    from sse_ray.config import load_config, read_layer

    config = load_config(read_layer(_shipped(job)), _layer(overrides))
    here = Path.cwd()
    if "runtime_resources" in here.parts and Path(config.run_dir).is_relative_to(here):
        # Ray deletes an uploaded working directory when the job ends, and would take the run with it.
        return config.model_copy(
            update={"run_dir": str(Path.home() / "sse-ray" / Path(config.run_dir).relative_to(here))}
        )
    return config


def _memory(folder: str) -> "Memory":
    from sse_ray.memory.memory import Memory

    for file in (
        Place.named(folder) / name for name in ("templates.json", "agent/templates.json", "trees/templates.json")
    ):
        if file.exists():
            return Memory.from_json(file.read())
    raise InputError(f"{folder} is not an agent folder, a run or a folder of trees")


def _write_new(file: Path | None, text: str) -> None:
    if not file:
        sys.stdout.write(text)
    elif file.exists():
        raise InputError(f"{file} exists, and is left as it is")
    else:
        file.write_text(text, encoding="utf-8")


def _end_on_signals() -> None:
    """Clean up on `kill` and on a closed terminal, as on Ctrl-C."""
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, signal.default_int_handler)


def _fail(message: str, status: int = 1) -> None:
    print(f"Error: {' '.join(message.split())}", file=sys.stderr)
    sys.exit(status)


def main() -> None:
    os.environ.setdefault("HF_HUB_DISABLE_PROGRESS_BARS", str(int(not sys.stderr.isatty())))
    try:
        sys.exit(app(prog_name="sse-ray", standalone_mode=False))
    except (SseRayError, OSError) as error:
        _fail(str(error))
    except typer.Abort:
        sys.exit(130)
    except typer.TyperException as error:
        _fail(error.format_message(), 2) if "\n" not in error.format_message() else sys.exit(error.format_message())
