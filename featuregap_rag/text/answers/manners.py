"""Tells a clause that claims something from manners and refusals, in six languages.

A logistic regression over words and pairs of words; `python -m benchmarks.shipping.manners` fits it.
The question's own words are masked, so that "the context does not mention _" is one phrase whatever was asked.
"""

import json
import math
import re
from collections.abc import Container, Iterator, Sequence
from functools import cache
from importlib.resources import files
from itertools import pairwise
from typing import Literal, NamedTuple

from ..language import STOPWORDS, Language
from ..words import HAN, Span, words_of
from .citations import ADDRESS, LOCATOR

Kind = Literal["claims", "manners", "assent", "declines"]  # assent would mean yes if it stood alone
KINDS: tuple[Kind, ...] = ("claims", "manners", "assent", "declines")
WEIGHTS_FILE = "manners.json"
TOPIC = "_"  # stands for a run of the question's words
UNKNOWN = "?"  # for a word that manners and refusals do not use
NUMBER = "0"  # for a number that the question does not give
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
_TWO_HAN = re.compile(f"[{HAN}]{{2}}")
_BIAS = ""  # the feature that every clause has
_LARGEST_LOGIT = 50


class ClauseKind(NamedTuple):
    kind: Kind  # the likeliest, if the clause claims nothing
    claim_probability: float


_SURELY_A_CLAIM = ClauseKind("manners", claim_probability=1.0)


class _Regression(NamedTuple):
    known: frozenset[str]  # the words that manners and refusals are made of
    weights: dict[str, list[float]]  # for each feature, one for each of `KINDS`


def clause_spans(sentence: str) -> list[Span]:
    """Return the spans of the sentence's clauses, each with the mark and the space after it."""
    ends = [match.end() for match in _CLAUSE_END.finditer(sentence)]
    cuts = [0, *ends, len(sentence)]
    return [(start, end) for start, end in pairwise(cuts) if start < end]


def kinds_of(clauses: Sequence[str], question: str) -> list[ClauseKind]:
    """Return the kind of each of a sentence's clauses, with the probability that it claims something."""
    kinds: list[ClauseKind] = []
    for clause in clauses:
        follows_refusal = bool(kinds) and kinds[-1].kind == "declines"
        if follows_refusal and _restates_question(clause, question):
            kinds.append(kinds[-1])
        else:
            kinds.append(_kind_of(clause, question))
    return kinds


def masked_words(clause: str, question: str) -> list[str]:
    """Return the clause's words, with `TOPIC` for each run of the question's words and `NUMBER` for other numbers."""
    clause = ADDRESS.sub("document", clause)
    clause = LOCATOR.sub("document", clause)  # "passage 2" gives no number
    words = _words(clause)
    from_question = _indices_from_question(words, question)
    masked: list[str] = []
    for index, word in enumerate(words):
        if index in from_question:
            word = TOPIC
        elif word[0].isdigit():
            word = NUMBER
        continues_topic = word == TOPIC and masked[-1:] == [TOPIC]
        if not continues_topic:
            masked.append(word)
    return masked


def features(words: list[str], known: Container[str]) -> Iterator[str]:
    """Yield the regression's features: words, pairs and triples.

    `known` holds the words that manners and refusals are made of. Any other is `UNKNOWN` in pairs and triples.
    """
    general = [word if word in known or word == NUMBER else UNKNOWN for word in words]
    yield from general
    yield from (word for word in words if word not in known)
    padded = ["^", *general, "$"]
    for length in (2, 3):
        for start in range(len(padded) - length + 1):
            yield " ".join(padded[start : start + length])


def _indices_from_question(words: Sequence[str], question: str) -> set[int]:
    """Return the indices of the words that repeat the question's topic: by stem or, in Chinese, by pair of signs."""
    question_words = _words(question)
    stem = Language.of(question).stem
    question_stems = {stem(word) for word in question_words if _is_topical(word)}
    indices = {index for index, word in enumerate(words) if _is_topical(word) and stem(word) in question_stems}

    question_pairs = {pair for pair in pairwise(question_words) if _TWO_HAN.match("".join(pair))}
    for index, pair in enumerate(pairwise(words)):
        if pair in question_pairs:
            indices.update((index, index + 1))
    return indices


def _restates_question(clause: str, question: str) -> bool:
    """Tell whether the clause is only the question in indirect form.

    German and Russian put a comma before "… when the ferry was built", which makes it a clause of its own.
    """
    words = _words(clause)
    if not words:
        return False
    question_words = _words(question)
    opens_as_question = words[:1] == question_words[:1]
    says_whether = words[0] == "ob" or "ли" in words
    if not (opens_as_question or says_whether):
        return False
    known = _regression().known
    return all(word == TOPIC or word in question_words or word in known for word in masked_words(clause, question))


def _kind_of(clause: str, question: str) -> ClauseKind:
    """Settle the clear cases by rule, and leave the rest to the regression."""
    words = masked_words(clause, question)
    if re.search(TICKS, clause) and not words:
        return _SURELY_A_CLAIM
    if NUMBER not in words and _SILENT_SOURCES.match(clause):
        return ClauseKind("declines", claim_probability=0.0)
    if not words or _ATTRIBUTION.fullmatch(clause) or _SALUTATION.fullmatch(clause):
        return ClauseKind("manners", claim_probability=0.0)
    if NUMBER in words or _count_unknown(words) > _MOST_UNKNOWN_WORDS:
        return _SURELY_A_CLAIM
    return _predict(words)


def _count_unknown(words: Sequence[str]) -> float:
    """Count the words that are not known. One sign counts as half, since a Chinese word has two."""
    known = _regression().known
    return sum(1 if len(word) > 1 else 0.5 for word in words if word not in known)


def _predict(words: list[str]) -> ClauseKind:
    known, weights = _regression()
    present = [weights[feature] for feature in {_BIAS, *features(words, known)} if feature in weights]
    odds = {}
    for column, kind in enumerate(KINDS):
        logit = sum(by_kind[column] for by_kind in present)
        odds[kind] = math.exp(min(logit, _LARGEST_LOGIT))
    other_kinds = [kind for kind in KINDS if kind != "claims"]
    likeliest = max(other_kinds, key=lambda kind: odds[kind])
    return ClauseKind(likeliest, claim_probability=odds["claims"] / sum(odds.values()))


def _words(text: str) -> list[str]:
    return words_of(text.casefold().replace("’", "'"), _WORD)


def _is_topical(word: str) -> bool:
    """Tell whether the word can name what a question is about."""
    if word[0].isdigit():
        return True
    return len(word) >= _SHORTEST_TOPIC_WORD and word not in STOPWORDS and "'" not in word


@cache
def _regression() -> _Regression:
    stored = json.loads(files(__package__).joinpath(WEIGHTS_FILE).read_bytes())
    return _Regression(frozenset(stored["known"]), stored["weights"])
