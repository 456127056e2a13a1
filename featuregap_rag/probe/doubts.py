"""The words that raised a claim's score."""

import numpy as np

from ..text.words import Span, word_spans
from .claim_head import Verdict

# Chosen on RAGTruth's calibration rows.
LEAST_SHARE_OF_THRESHOLD = 0.4  # a claim that is surer than this has no doubtful words
_BEHIND_THE_WORST = 2.5  # log-odds
_BRIDGED_WORDS = 4  # between two doubtful ones


def doubtful_words(verdict: Verdict, claim: int, answer: str) -> list[Span]:
    (start, end), own = verdict.spans[claim], verdict.places[:, 0] == claim
    odds = np.full(end - start, -np.inf)
    for (_, first, last), token in zip(verdict.places[own].tolist(), verdict.tokens[own].tolist(), strict=True):
        odds[first - start : last - start] = token
    words = list(word_spans(answer[start:end]))
    by_word = np.array([odds[first:last].max() for first, last in words])
    marked = np.flatnonzero(by_word >= by_word.max(initial=-np.inf) - _BEHIND_THE_WORST)
    runs = np.split(marked, np.flatnonzero(np.diff(marked) > _BRIDGED_WORDS + 1) + 1)
    return [(start + words[run[0]][0], start + words[run[-1]][1]) for run in runs if len(run)]
