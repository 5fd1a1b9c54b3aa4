from typing import Literal

from pydantic import Field, PositiveInt

from sse_ray.settings import Settings

QuestionKind = Literal["chain", "both", "either", "without", "count", "yes_no", "most", "three"]


class SplitSettings(Settings):
    by: Literal["bridge", "row"] = "bridge"
    """`bridge` keeps questions that pass through the same intermediate entity on one side of the split. `row` splits
    the question file's rows as the paper does, which leaks answers across the split."""
    held_out: float = Field(0.3, gt=0, lt=1)
    """The share of the questions that is kept for the final results."""
    validation: float = Field(0.1, ge=0, lt=1)
    """The share of the other questions that is used to choose the best checkpoint."""
    drawn: PositiveInt = 2000
    """How many questions to draw from the graph when `questions` is unset."""
    kinds: tuple[QuestionKind, ...] = Field(("chain",), min_length=1)
    """The kinds of question to draw, in equal shares."""
    max_train: PositiveInt | None = None
    """Use at most this many training questions. The sample keeps each relation pattern's share."""
    max_held_out: PositiveInt | None = None
    """Use at most this many held-out questions, sampled in the same way."""


class MatchingSettings(Settings):
    encoder: str = "sentence-transformers/all-MiniLM-L6-v2"
    """The model that embeds names to compare them. It is loaded only if `matching.threshold` is below 1."""
    threshold: float = Field(1.0, gt=0, le=1)
    """At 1, an answer is right only by its name, an alias or its id. Below 1, a name is also right if its cosine to the
    gold answer is above this."""

    @property
    def name(self) -> str:
        return self.encoder if self.threshold < 1 else "none (names, aliases and ids)"
