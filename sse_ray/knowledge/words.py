"""How names and phrases are cut into comparable words."""

import re
import unicodedata
from functools import lru_cache
from pathlib import Path

# Signs tell stereoisomers and cell types apart, so they are words. A possessive's ending is not.
WORD = re.compile(r"(\([-+±]\)|\+|(?<=\w)[-\u2212](?![^\s.,;?!])|[^\W_]+)(?:['\u2019]s\b)?", re.IGNORECASE)
SUFFIX = re.compile(r"\s*\(disease\)\s*$", re.IGNORECASE)
GENERIC = frozenset(("disease", "disorder", "syndrome", "mellitus"))
BODY = frozenset(Path(__file__).with_name("body_words.txt").read_text("utf-8").split())
"""Parts and workings of a healthy body. "Migraine" is short for migraine disorder, but "liver" is no liver disease."""
ROMAN = {"i": "1", "ii": "2", "iii": "3", "iv": "4"}
NUMBERS = {"two": 2, "three": 3, "four": 4, "five": 5, "six": 6, "seven": 7, "eight": 8, "nine": 9, "ten": 10}
IRREGULAR = {
    **{"has": "have", "had": "have", "bound": "bind", "given": "give", "taken": "take", "shown": "show"},
    **{"hit": "hit", "led": "lead", "broken": "break", "seen": "see", "found": "find", "underlying": "underlie"},
}


def fold(text: str) -> str:
    return unicodedata.normalize("NFKC", text).casefold()


def words(text: str) -> list[str]:
    return WORD.findall(fold(text))


def spoken(name: str) -> str:
    """The words of a type's or a relation's name: `biolink:PhenotypicFeature` is "phenotypic feature"."""
    return " ".join(words(re.sub(r"^biolink:|(?<=[a-z]{2})(?=[A-Z][a-z])", " ", name)))


def name_key(name: str) -> str:
    """A name without its letter case, its punctuation or the "(disease)" that ontologies append."""
    return " ".join(words(SUFFIX.sub("", name)))


def is_wordlike_symbol(name: str) -> bool:
    """The gene WAS is not the word "was", so such a name counts only in capitals."""
    return name.isupper() and name.isalpha() and len(name) <= 4


def common_key(said: list[str]) -> str:
    """What the everyday forms of one name share: "diabetes mellitus, type II" and "type 2 diabetes mellitus".

    Words may be rotated, as in an index, but not shuffled: "T-cell positive, B-cell negative" keeps its meaning.
    """
    if len(said) == 2 and said[0].isalpha() and len(said[0]) <= 4 and said[1][0].isdigit():
        said = ["".join(said)]  # IL-6 is IL6.
    numbered = (ROMAN.get(word, word) if before == "type" else word for before, word in zip(["", *said], said))  # noqa: B905
    kept = [_plain(word) for word in numbered if word not in ("of", "the", "type")]
    if sum(word.isdigit() or len(word) <= 2 for word in kept) > 1:  # In a chemical's name, places matter.
        return "~" + " ".join(kept)
    return "~" + " ".join(min((kept[at:] + kept[:at] for at in range(len(kept))), default=[]))


def short_name(said: list[str]) -> list[str]:
    """ "Migraine disorder" as people say it, "migraine", or nothing if the name has no such word to drop."""
    short = [word for word in said if word not in GENERIC]
    is_adjective = len(short) == 1 and short[0].endswith(("ic", "al", "ar", "ry", "ous", "ive", "une"))
    names_an_illness = len("".join(short)) > 3 and not is_adjective and not BODY.issuperset(short)
    return short if len(short) == len(said) - 1 and names_an_illness else []


@lru_cache(1 << 16)
def _plain(word: str) -> str:
    """A long word in the singular, and in American spelling."""
    if len(word) <= 5 or not word.isalpha():
        return word
    word = re.sub(r"(?<=...i)s(?=(ed?|ing|ation)s?$)", "z", word)
    return re.sub(r"[ao](?=e.)|(?<=o)u(?=rs?$)|(?<![sui])s$", "", word)


@lru_cache(1 << 16)
def stem(word: str) -> str:
    """Drop an English inflection: treats, treated and treating are one word, and treatment another."""
    word = re.sub(r"(?<=..)ie[sd]?$", "y", IRREGULAR.get(word, word))
    word = re.sub(r"(?<=...i)z(?=e[sd]?$|ing$)", "s", word)  # Oxidize is oxidise.
    return re.sub(r"([lprt])\1$", r"\1", re.sub(r"(?<=..)(ing|ed|es|(?<!s)s|e)$", "", word))


def participle(verb: str) -> str:
    """Of a verb in the third person: "targets" gives "targeted"."""
    irregular = {f"{plain}s": form for form, plain in IRREGULAR.items() if is_participle(form)}
    doubled = re.sub(r"(?:(?<=[^i]mi)t|(?<=tro)l|(?<=nsfe)r)(?=s$)", r"\g<0>\g<0>", verb)  # emitted, controlled
    return irregular.get(verb) or re.sub(r"e?s$", "ed", doubled)


def is_participle(word: str) -> bool:
    return word.endswith("ed") or (word in IRREGULAR and word not in ("has", "had", "underlying"))
