"""What is kept of each token of each claim. A probe's claim head pools these, so a new pooling needs no new pass."""

import numpy as np

from .claim_tokens import ClaimTokens
from .measures import ClaimMeasures, TokenMeasures, WordMeasures
from .states import spread_layers
from .support import WORD_MEASURES, word_support
from .trace import Trace

MEASURES = "claim_measures"
STATES = "claim_states"
PLACES = "claim_places"
SOURCES = (MEASURES, STATES, PLACES)
#: The columns of `claim_measures`.
MEASURE_NAMES = (*WordMeasures._fields, "is_in_a_word", *ClaimMeasures._fields, *TokenMeasures._fields)
MEASURE_COUNT = len(MEASURE_NAMES)


def claim_layers(depth: int) -> tuple[int, ...]:
    """Return the layers at 5/8 and 6/8 of the depth."""
    return spread_layers(depth)[-3:-1] or spread_layers(depth)


def claim_measures(trace: Trace) -> np.ndarray | None:
    """Return a row of `MEASURE_NAMES` for each token. They mean the same on any model."""
    claims = trace.claims
    if claims is None or trace.statistics is None:
        return None
    texts = [claims.plain[start:end] for start, end in claims.claim_spans]
    supports = word_support(trace.question, trace.context, texts)
    by_character = np.zeros((len(claims.plain), WORD_MEASURES + 1), np.float32)
    by_claim = []
    word_starts = []
    for (claim_start, _), support in zip(claims.claim_spans, supports, strict=True):
        by_claim.append(support.of_claim)
        for term, measures in zip(support.terms, support.of_words, strict=True):
            by_character[claim_start + term.start : claim_start + term.end] = [*measures, 1]
            word_starts.append(claim_start + term.start)
    last_characters = claims.spans[:, 1] - 1
    of_tokens = _token_measures(claims, trace.statistics, word_starts)
    columns = [by_character[last_characters], np.array(by_claim)[claims.owners], *of_tokens]
    return np.column_stack(columns).astype(np.float32)


def _token_measures(claims: ClaimTokens, statistics: np.ndarray, word_starts: list[int]) -> TokenMeasures:
    words_before_start, words_before_end = np.searchsorted(word_starts, claims.spans.T)
    log_p, entropy, best_log_p, _, _ = statistics[claims.tokens].T
    _, next_entropy, _, _, next_end_log_p = statistics[claims.tokens + 1].T
    gap = best_log_p - log_p
    position = np.arange(len(log_p))
    return TokenMeasures(
        opens_a_word=words_before_end > words_before_start,
        is_first=position == 0,
        is_last=position == position[-1],
        log_position=np.log1p(position),
        surprise=-log_p,
        log_surprise=np.log(0.05 - log_p),
        gap=gap,
        log_gap=np.log(0.05 + gap),
        previous_gap=np.append(0, gap[:-1]),
        best_probability=np.exp(best_log_p),
        entropy=entropy,
        next_entropy=next_entropy,
        next_end_log_p=next_end_log_p,
    )


def claim_states(trace: Trace) -> np.ndarray | None:
    """Return each token's states once the model has read it, scaled to a length that half precision can hold."""
    if trace.claims is None:
        return None
    layers = [trace.layers.index(layer) for layer in claim_layers(trace.depth)]
    rows = (trace.claims.tokens + 1).tolist()
    states = trace.states[layers][:, rows].float().cpu().numpy()
    lengths = np.sqrt(np.square(states).mean(-1, keepdims=True) + 1e-12)
    return np.hstack(states / lengths).astype(np.float16)


def claim_places(trace: Trace) -> np.ndarray | None:
    """Return each token's claim, numbered from 0 without gaps, and its start and end in the untouched answer."""
    if trace.claims is None:
        return None
    _, claim_numbers = np.unique(trace.claims.owners, return_inverse=True)
    return np.column_stack([claim_numbers, trace.claims.origins])
