"""Finding the JSON that is a model's reply, among its thinking, drafts and notes."""

import json
import re
from collections.abc import Set
from contextlib import suppress

MARK = re.compile(r"\{|[<\[]/?(?:think|thinking|thought|reasoning)[>\]]", re.IGNORECASE)
"""Where an object may begin, or a tag that opens or closes thinking."""
LINE_START = re.compile(r"(?:^|\n|```\w*|>|\])[ \t]*\Z")


def reply_in(text: str, fields: Set[str]) -> str:
    """Of the objects outside the thinking, the last with the most `fields`. One in mid-sentence comes second."""
    found: list[tuple[int, bool, int, str]] = []
    at = thought_to = 0
    thinking_from = 0  # Some servers put the opening tag in the prompt, so that only the closing one is sent.
    while mark := MARK.search(text, at):
        start, at = mark.span()
        if mark[0] == "{":
            with suppress(ValueError, RecursionError):
                value, at = json.JSONDecoder().raw_decode(text, start)
                found.append((len(fields & value.keys()), bool(LINE_START.search(text[:start])), start, text[start:at]))
        elif "/" in mark[0]:
            del found[thinking_from:]
            thought_to = at
        else:
            thinking_from = len(found)
    if found and (best := max(found))[0]:
        return best[-1]
    # The parser's complaint about the outermost braces tells the model what to repair.
    return text[max(text.find("{", thought_to), thought_to) : text.rfind("}") + 1]
