"""As much of an answer as fits in a chat's message or a tool's reply."""

from bisect import bisect_left
from collections.abc import Callable
from typing import Any

from sse_ray.agent.answer import Answer

MAX_CHARACTERS, MAX_ITEMS, ALWAYS_WITH_PATH = 7500, 300, 3


def excerpt(answer: Answer, offset: int, size: Callable[[Answer], int], how_to_go_on: str) -> Answer:
    """The answers and then the predictions, from `offset` on. Paths give way first, so that more names fit."""
    start, listed = offset - answer.offset, {item.id for item in answer.answers}
    items = [*answer.answers, *(item for item in answer.predicted if item.id not in listed)][start:]
    if not start and len(items) <= MAX_ITEMS and size(answer) <= MAX_CHARACTERS:
        return answer

    def shortened(step: int, clip: int) -> Answer:
        """Each step adds a name, and once all are there, a path."""
        with_path, split = ALWAYS_WITH_PATH + max(step - len(items), 0), len(answer.answers[start:])
        kept = [item.model_copy(update={"paths": item.paths[: at < with_path]}) for at, item in enumerate(items[:step])]
        has_more = len(kept) < len(items) or (answer.truncated and 0 < len(kept) < answer.total - offset)
        part = answer.model_copy(update={"answers": kept[:split], "predicted": kept[split:], "offset": offset})
        data = _clipped(part.model_dump(mode="json"), clip) | {"truncated": answer.truncated or has_more}
        advice = f" {how_to_go_on.format(offset + len(kept))}" if has_more else ""
        data["notes"].append(f"This reply is shortened.{advice}")
        return Answer.model_validate(data)

    # Passages, a model's words and even names can be of any length.
    clip = next((most for most in (2000, 300, 120, 60) if size(shortened(1, most)) <= MAX_CHARACTERS * 2 / 3), 20)
    steps = range(2, min(2 * len(items), MAX_ITEMS) + 1)
    return shortened(1 + bisect_left(steps, True, key=lambda step: size(shortened(step, clip)) > MAX_CHARACTERS), clip)


def _clipped(data: Any, most: int, key: str = "") -> Any:
    if isinstance(data, dict):
        return {name: _clipped(value, most, name) for name, value in data.items()}
    if isinstance(data, list):
        return [_clipped(value, most) for value in (data if key in ("answers", "predicted") else data[: most // 20])]
    return f"{data[:most]}..." if isinstance(data, str) and len(data) > most else data
