"""Tells a clause that claims something from manners and refusals, in six languages.

A logistic regression over words and pairs of words; `python -m benchmarks.manners` fits it. The question's own words
are masked, so that "the context does not mention _" is one phrase whatever was asked.
"""

import json
import math
import re
from collections.abc import Container, Iterator, Sequence
from functools import cache
from importlib.resources import files
from itertools import groupby, pairwise
from typing import Any, Literal

from ..language import STOPWORDS, Language
from ..words import HAN, Span
from .citations import ADDRESS, LOCATOR

Kind = Literal["claims", "manners", "assent", "declines"]  # assent would mean yes if it stood alone
KINDS: tuple[Kind, ...] = ("claims", "manners", "assent", "declines")
WEIGHTS_FILE = "manners.json"
TOPIC, UNKNOWN, NUMBER = "_", "?", "0"
TICKS = "[✓✔✅☑✗✘✖❌❎🚫⛔]"  # these say yes or no

_WORD = re.compile(rf"[{HAN}]|[^\W{HAN}]+(?:'[a-z]{{1,2}}\b)?")
_CLAUSE_END = re.compile(r"(?:[,;:](?=\s)|[，；：—]|\s[–-](?=\s)|[!…]{1,9}(?=\s)|\s(?=but\b))\s*")
_ATTRIBUTION = re.compile(r"(?i:according to|as per|based on) (?:[^\W\d]+ ){0,4}[^\W\d]+, ?")
_SALUTATION = re.compile(r"(?:Hi|Hello|Hey|Dear|Hallo|Hola|Bonjour)(?: [A-Z][^\W\d]+\.?){1,3}[,!.]?\s*")
# Whatever it is that they do not say, unless the clause goes on to something else.
_SILENT_SOURCES = re.compile(
    r"(?i)(?:but )?(?:the )?(?:(?:provided|given|retrieved) \w+|context|passages?)(?: provided| given)? "
    r"do(?:es)?(?: not|n[’']t) (?:\w+ly )?(?:say|state|mention|specify|provide|contain|include|give|indicate)\b"
    r"(?!.*\b(?:and|so|because|although|though|which|since|except|beyond|other than|that)\b)"
)
_SHORTEST_TOPIC_WORD = 4  # in the other languages, shorter ones are mostly articles and negations
_MOST_UNKNOWN_WORDS = 2


def clause_spans(sentence: str) -> list[Span]:
    """Each with the mark and the space after it."""
    cuts = [0, *(match.end() for match in _CLAUSE_END.finditer(sentence)), len(sentence)]
    return [(start, end) for start, end in pairwise(cuts) if start < end]


def masked_words(clause: str, question: str) -> list[str]:
    words = _words(LOCATOR.sub("document", ADDRESS.sub("document", clause)))  # "passage 2" gives no number
    asked = _words(question)
    stem = Language.of(question).stem
    stems = {stem(word) for word in asked if _is_topical(word)}
    pairs = {pair for pair in pairwise(asked) if re.match(f"[{HAN}]{{2}}", "".join(pair))}
    in_pair = {at + side for at, pair in enumerate(pairwise(words)) if pair in pairs for side in (0, 1)}
    masked = [
        TOPIC if at in in_pair or (_is_topical(word) and stem(word) in stems) else NUMBER if word[0].isdigit() else word
        for at, word in enumerate(words)
    ]
    return [word for word, run in groupby(masked) for _ in ([word] if word == TOPIC else run)]


def features(words: list[str], known: Container[str]) -> Iterator[str]:
    """`known` holds the words that manners and refusals are made of."""
    shape = ["^", *(word if word in known or word == NUMBER else UNKNOWN for word in words), "$"]
    yield from shape[1:-1]
    yield from (word for word in words if word not in known)
    yield from map(" ".join, pairwise(shape))
    yield from map(" ".join, zip(shape, shape[1:], shape[2:], strict=False))


def kinds_of(clauses: Sequence[str], question: str) -> list[tuple[Kind, float]]:
    """For each of a sentence's clauses: its likeliest kind if it claims nothing, and the probability that it does."""
    found: list[tuple[Kind, float]] = []
    for clause in clauses:
        goes_on = bool(found) and found[-1][0] == "declines" and _restates(clause, question)
        found.append(found[-1] if goes_on else _kind_of(clause, question))
    return found


def _restates(clause: str, question: str) -> bool:
    """German and Russian put a comma before "… when the ferry was built"."""
    words, masked = _words(clause), masked_words(clause, question)
    is_indirect = bool(words) and (words[0] in ("ob", *_words(question)[:1]) or "ли" in words)
    return is_indirect and all(word == TOPIC or word in _words(question) or word in _fitted()[0] for word in masked)


def _kind_of(clause: str, question: str) -> tuple[Kind, float]:
    words, (known, weights) = masked_words(clause, question), _fitted()
    if re.search(TICKS, clause) and not words:
        return "manners", 1.0
    if NUMBER not in words and _SILENT_SOURCES.match(clause):
        return "declines", 0.0
    if not words or _ATTRIBUTION.fullmatch(clause) or _SALUTATION.fullmatch(clause):
        return "manners", 0.0
    unknown = sum(1 if len(word) > 1 else 0.5 for word in words if word not in known)  # a Chinese word has two signs
    if NUMBER in words or unknown > _MOST_UNKNOWN_WORDS:
        return "manners", 1.0
    found = [weights[name] for name in {"", *features(words, known)} if name in weights]
    odds = {kind: math.exp(min(sum(each), 50)) for kind, each in zip(KINDS, zip(*found, strict=True), strict=True)}
    return max(KINDS[1:], key=lambda kind: odds[kind]), odds["claims"] / sum(odds.values())


def _words(text: str) -> list[str]:
    return _WORD.findall(text.casefold().replace("’", "'"))


def _is_topical(word: str) -> bool:
    return word[0].isdigit() or (len(word) >= _SHORTEST_TOPIC_WORD and word not in STOPWORDS and "'" not in word)


@cache
def _fitted() -> tuple[frozenset[str], dict[str, Any]]:
    stored = json.loads(files(__package__).joinpath(WEIGHTS_FILE).read_bytes())
    return frozenset(stored["known"]), stored["weights"]
