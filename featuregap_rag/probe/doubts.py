"""The words that raised a claim's score."""

import numpy as np

from ..text.words import Span, word_spans
from .verdict import Verdict

# Chosen on RAGTruth's calibration rows.
LEAST_SHARE_OF_THRESHOLD = 0.4  # a claim that is surer than this has no doubtful words
_BEHIND_THE_WORST = 3.5  # log-odds
_MOST_WORDS = 3  # more than a value or a name: the claim is doubtful as a whole
_BRIDGED_WORDS = 4  # between two doubtful ones


def doubtful_words(verdict: Verdict, claim: int, answer: str) -> list[Span]:
    (start, end), own = verdict.spans[claim], verdict.places[:, 0] == claim
    odds = np.full(end - start, -np.inf)
    for (_, first, last), token in zip(verdict.places[own].tolist(), verdict.tokens[own].tolist(), strict=True):
        odds[first - start : last - start] = token
    words = list(word_spans(answer[start:end]))
    by_word = np.array([odds[first:last].max() for first, last in words])
    marked = np.flatnonzero(by_word >= by_word.max(initial=-np.inf) - _BEHIND_THE_WORST)
    if len(marked) > _MOST_WORDS:
        return [(start, end)]
    runs = np.split(marked, np.flatnonzero(np.diff(marked) > _BRIDGED_WORDS + 1) + 1)
    return [(start + words[run[0]][0], start + words[run[-1]][1]) for run in runs if len(run)]
