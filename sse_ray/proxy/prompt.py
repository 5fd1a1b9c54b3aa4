"""A state as the token ids that the Proxy reads."""

from functools import lru_cache
from pathlib import Path

from tokenizers import Tokenizer

from sse_ray.domain import State
from sse_ray.errors import InputError

Tokens = tuple[int, ...]
INSTRUCTION = "Choose what to retrieve next to answer a biomedical question: A nothing, B graph, C template, D both."
ENDING = "\nAction:"
LABELS = (" A", " B", " C", " D")
HEADINGS = {
    "task_type": "Task",
    "information_gap": "Gap",
    "feedback": "Feedback",
    "retrieval_state": "Retrieved",
    "notes": "Notes",
}


class Prompter:
    """Fields are tokenised apart, so each is tokenised once, and one can be cut without touching the ending."""

    def __init__(self, model: Path, max_tokens: int) -> None:
        self._tokenizer = Tokenizer.from_file(str(model / "tokenizer.json"))
        self._tokenizer.no_truncation()
        self._tokenizer.no_padding()
        self._tokenizer.encode_special_tokens = True  # "<|im_end|>" in a question is text.
        self._encode = lru_cache(1 << 12)(self._encode_anew)
        self._opening, self._ending = tuple(self._tokenizer.encode(INSTRUCTION).ids), self._encode(ENDING)
        self._room = max_tokens - len(self._opening) - len(self._ending)
        labelled = [self._encode(ENDING + label) for label in LABELS]
        self.labels = tuple(tokens[-1] for tokens in labelled)
        if any(tokens[:-1] != self._ending for tokens in labelled) or len(set(self.labels)) < len(LABELS):
            raise InputError(f"the tokenizer of {model} does not make one token of each of A, B, C and D")

    def __call__(self, state: State) -> Tokens:
        fields = [
            self._encode(f"\n{heading}: {' '.join(text.split())}")
            for name, heading in HEADINGS.items()
            if (text := getattr(state, name))
        ]
        # Short fields stay whole, and the long ones share what room is left.
        room, longest = self._room, self._room
        for done, size in enumerate(sorted(map(len, fields))):
            if size > (longest := room // (len(fields) - done)):
                break
            room -= size
        return (*self._opening, *(token for field in fields for token in field[:longest]), *self._ending)

    def _encode_anew(self, text: str) -> Tokens:
        return tuple(self._tokenizer.encode(text, add_special_tokens=False).ids)
