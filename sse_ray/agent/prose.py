"""An answer as lines of plain text."""

from collections.abc import Iterator

from sse_ray.agent.answer import Answer, Edge, Entity, Item

PASSAGE_SHOWN = 300
MARKS = {"inferred": "  [inferred]", "model": "  [unsupported]"}


def prose(answer: Answer) -> Iterator[str]:
    if answer.read_as:
        yield f"Read as: {answer.read_as}"
    count = f"The count is {answer.value:,}. " if answer.value else ""
    value = "Yes. " if answer.value is True else count
    yield f"{answer.status.replace('_', ' ').capitalize()}. {value}{answer.reason}"
    for link in answer.linked:
        code = f" ({link.id})" if link.id != link.name else ""
        yield f'"{link.mention}" is the {link.type} {link.name}{code}, by {link.match}.'
    if answer.answers:
        yield f"{_extent(answer)}:\n"
    yield from (line for item in answer.answers for line in _item(item))
    if beyond := [item for item in answer.predicted if item not in answer.answers]:
        yield f"\nNot recorded, but predicted from other relations ({len(beyond):,}):\n"
        yield from (line for item in beyond for line in _item(item))
    if answer.predicted:
        yield f"\nA confidence assumes that the graph lacks {answer.predicted[0].assumed_missing:.0%} of true edges."
    if answer.passages:
        yield "\nThe nearest passages, which are not checked against the question:\n"
    for passage in answer.passages:
        text = f"{passage.title} {passage.text}".strip()
        yield f"[{passage.id}] {text[:PASSAGE_SHOWN]}{'...' if len(text) > PASSAGE_SHOWN else ''}"
    if answer.candidates:
        yield "Did you mean: " + "; ".join(map(_candidate, answer.candidates))
    if answer.similar:
        yield "\nSimilar names left out (edges): " + "; ".join(f"{near.name} ({near.edges})" for near in answer.similar)
    if answer.suggestions:
        yield from ("\nYou could ask:", *(f"- {question}" for question in answer.suggestions))
    actions = ", ".join(played.action for played in answer.rounds) or "none"
    spent = f"; {answer.usage.calls} model calls, {answer.usage.tokens:,} tokens" if answer.roles != "graph" else ""
    yield f"\nGraph: {answer.graph}; roles: {answer.roles}; policy: {answer.policy}; actions: {actions}{spent}"
    yield from (*answer.notes, answer.notice)


def _item(item: Item) -> Iterator[str]:
    mark = f"  [inferred, confidence {item.confidence:.0%}]" if item.confidence else MARKS.get(item.support, "")
    yield f"- {item.name}{mark}"
    yield from (f"    {'; '.join(map(_edge, path))}" for path in item.paths)
    if item.path_count > len(item.paths) > 0:
        yield f"    ({len(item.paths)} of {item.path_count:,} paths)"
    if item.passages:
        yield f"    Named in {', '.join(f'[{code}]' for code in item.passages)}"


def _candidate(entity: Entity) -> str:
    return f"{entity.name} ({entity.type}{'' if entity.id == entity.name else f', {entity.id}'})"


def _extent(answer: Answer) -> str:
    last, noun = answer.offset + len(answer.answers), "answer" if answer.total == 1 else "answers"
    text = f"{answer.total:,} {noun}"
    if len(answer.answers) < answer.total:
        text = f"{f'{answer.offset + 1:,} to ' if answer.offset else ''}{last:,} of {text}"
    if answer.truncated:
        text += ", cut at a limit" + (f"; for the rest, ask with the offset {last}" if last < answer.total else "")
    return text


def _edge(edge: Edge) -> str:
    sources = ", ".join(f"{key} {value[:60]}" for key, value in edge.attributes.items() if not key.endswith("_source"))
    return f"{edge.head} -[{edge.label}]-> {edge.tail}" + (f" ({sources})" if sources else "")
