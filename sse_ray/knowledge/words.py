"""How names and phrases are cut into comparable words."""

import re
import unicodedata

# Signs tell stereoisomers and cell types apart, so they are words. A possessive's ending is not.
WORD = re.compile(r"(\([-+±]\)|\+|(?<=\w)[-\u2212](?![^\s.,;?!])|[^\W_]+)(?:['\u2019]s\b)?", re.IGNORECASE)
SUFFIX = re.compile(r"\s*\(disease\)\s*$", re.IGNORECASE)


def fold(text: str) -> str:
    return unicodedata.normalize("NFKC", text).casefold()


def words(text: str) -> list[str]:
    return WORD.findall(fold(text))


def name_key(name: str) -> str:
    """A name without its letter case, its punctuation or the "(disease)" that ontologies append."""
    return " ".join(words(SUFFIX.sub("", name)))


def stem(word: str) -> str:
    """Drop an English inflection: treats, treated and treating are one word, and treatment another."""
    return re.sub(r"(?<=..)(ing|ed|es|(?<!s)s|e)$", "", re.sub(r"(?<=..)ie[sd]?$", "y", word))
