"""The words that raised a claim's score."""

import numpy as np

from ..text.words import Span, word_spans
from .verdict import Verdict

# Chosen on RAGTruth's calibration rows.
LEAST_SHARE_OF_THRESHOLD = 0.4  # a claim that is surer than this has no doubtful words
_BEHIND_THE_WORST = 3.5  # log-odds by which a doubtful word may trail the claim's worst
_MOST_WORDS = 3  # more than a value or a name: the claim is doubtful as a whole
_BRIDGED_WORDS = 4  # two doubtful words with at most this many between them share a span


def doubtful_words(verdict: Verdict, claim: int, answer: str) -> list[Span]:
    """Return the spans in the answer of the claim's most doubted words; the whole claim if they are many."""
    start, end = verdict.spans[claim]
    odds_by_character = np.full(end - start, -np.inf)
    rows = verdict.tokens_of(claim)
    places = verdict.places[rows].tolist()
    odds_by_token = verdict.tokens[rows].tolist()
    for (_, token_start, token_end), odds in zip(places, odds_by_token, strict=True):
        odds_by_character[token_start - start : token_end - start] = odds

    words = list(word_spans(answer[start:end]))
    odds_by_word = np.array([odds_by_character[word_start:word_end].max() for word_start, word_end in words])
    worst = odds_by_word.max(initial=-np.inf)
    doubtful = np.flatnonzero(odds_by_word >= worst - _BEHIND_THE_WORST).tolist()
    if len(doubtful) > _MOST_WORDS:
        return [(start, end)]

    spans: list[Span] = []
    previous = 0
    for index in doubtful:
        word_start, word_end = words[index]
        span_start = start + word_start
        if spans and index - previous - 1 <= _BRIDGED_WORDS:
            span_start, _ = spans.pop()
        spans.append((span_start, start + word_end))
        previous = index
    return spans
