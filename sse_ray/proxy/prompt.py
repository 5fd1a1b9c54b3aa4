"""A state as the token ids that the Proxy reads."""

import re
from dataclasses import asdict
from functools import lru_cache
from pathlib import Path

from tokenizers import Tokenizer

from sse_ray.domain import State
from sse_ray.errors import InputError
from sse_ray.prompts import Folders, proxy_prompt

Tokens = tuple[int, ...]
LABELS = (" A", " B", " C", " D")
FIELD, LINE_WITH_FIELD = re.compile(r"\{(\w+)\}"), re.compile(r"((?:^|\n).*\{\w+\}.*)")


class Prompter:
    """Lines with fields are tokenised apart, so each is tokenised once, and one can be cut without the rest."""

    def __init__(self, model: Path, max_tokens: int, prompts: Folders = None) -> None:
        self._tokenizer = Tokenizer.from_file(str(model / "tokenizer.json"))
        self._tokenizer.no_truncation()
        self._tokenizer.no_padding()
        self._tokenizer.encode_special_tokens = True  # "<|im_end|>" in a question is text.
        self._encode = lru_cache(1 << 12)(self._encode_anew)
        opening, *rest = _parts(proxy_prompt(prompts))
        self._opening = tuple(self._tokenizer.encode(opening).ids)
        self._lines = [(line, FIELD.findall(line)) for line in rest[::2]]
        self._after_lines = [self._encode(text) for text in rest[1::2]]
        self._room = max_tokens - len(self._opening) - sum(map(len, self._after_lines))
        if self._room < max_tokens // 4:
            raise InputError(f"prompts: proxy.txt leaves too few of {max_tokens} tokens; raise proxy.max_tokens")
        # Engines know the labels by the built-in ending, so the user's must lead to the same four tokens.
        endings = (_parts(proxy_prompt(None))[-1], rest[-1])
        self.labels = tuple(self._encode(endings[0] + label)[-1] for label in LABELS)
        for ending in endings:
            expected = [(*self._encode(ending), token) for token in self.labels]
            if [self._encode(ending + label) for label in LABELS] != expected or len(set(self.labels)) < len(LABELS):
                raise InputError(f"the tokenizer of {model} must make one token of each of the labels A, B, C and D")

    def __call__(self, state: State) -> Tokens:
        def text_of(field: re.Match[str]) -> str:
            return " ".join(getattr(state, field[1]).split())

        lines = [
            self._encode(FIELD.sub(text_of, line)) if any(getattr(state, name) for name in names) else ()
            for line, names in self._lines
        ]
        # Short lines stay whole, and the long ones share what room is left.
        room, longest = self._room, self._room
        for done, size in enumerate(sorted(map(len, lines))):
            if size > (longest := room // (len(lines) - done)):
                break
            room -= size
        return sum(
            (line[:longest] + after for line, after in zip(lines, self._after_lines, strict=True)), self._opening
        )

    def _encode_anew(self, text: str) -> Tokens:
        return tuple(self._tokenizer.encode(text, add_special_tokens=False).ids)


def _parts(prompt: str) -> list[str]:
    """Constant text and lines with fields, in turn."""
    parts, fields = LINE_WITH_FIELD.split(prompt), ", ".join(f"{{{name}}}" for name in asdict(State()))
    if unknown := set(FIELD.findall(prompt)) - asdict(State()).keys():
        raise InputError(f"prompts: proxy.txt names {{{min(unknown)}}}; the fields are {fields}")
    if len(parts) == 1 or not parts[-1]:
        raise InputError(f"prompts: proxy.txt needs one of {fields}, and a last line with none, such as `Action:`")
    return parts
