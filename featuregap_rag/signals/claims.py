"""What is kept of each token of each claim. A probe's claim head pools these, so a new pooling needs no new pass."""

import numpy as np

from .states import spread_layers
from .support import CLAIM_MEASURES, WORD_MEASURES, word_support
from .trace import Trace

MEASURES, STATES, PLACES = SOURCES = "claim_measures", "claim_states", "claim_places"
MEASURE_COUNT = WORD_MEASURES + CLAIM_MEASURES + 14


def claim_layers(depth: int) -> tuple[int, ...]:
    """At 5/8 and 6/8 of the depth."""
    return spread_layers(depth)[-3:-1] or spread_layers(depth)


def claim_measures(trace: Trace) -> np.ndarray | None:
    """Token, measure: how its word stands in the context, and how sure the model was of it. The same on any model."""
    if (claims := trace.claims) is None or trace.statistics is None:
        return None
    by_character = np.zeros((len(claims.plain), WORD_MEASURES + 1), np.float32)
    opens_a_word, by_claim = np.zeros(len(claims.plain) + 1), []
    texts = [claims.plain[start:end] for start, end in claims.claim_spans]
    for (start, _), support in zip(claims.claim_spans, word_support(trace.question, trace.context, texts), strict=True):
        by_claim.append(support.of_claim)
        for term, measures in zip(support.terms, support.of_words, strict=True):
            by_character[start + term.start : start + term.end] = [*measures, 1]
            opens_a_word[start + term.start + 1] = 1
    opened, (starts, ends) = opens_a_word.cumsum(), claims.spans.T
    log_p, entropy, best, _, _ = trace.statistics[claims.tokens].T
    _, next_entropy, _, _, end_log_p = trace.statistics[claims.tokens + 1].T
    gap, order = best - log_p, np.arange(len(log_p))
    of_tokens = [
        opened[ends] > opened[starts],
        order == 0,
        order == order[-1],
        np.log1p(order),
        -log_p,
        np.log(0.05 - log_p),
        gap,
        np.log(0.05 + gap),
        np.append(0, gap[:-1]),
        np.exp(best),
        entropy,
        next_entropy,
        end_log_p,
    ]
    return np.column_stack([by_character[ends - 1], np.array(by_claim)[claims.owners], *of_tokens]).astype(np.float32)


def claim_states(trace: Trace) -> np.ndarray | None:
    """Token, width: the states once the model has read it, scaled to a length that half precision can hold."""
    if trace.claims is None:
        return None
    layers = [trace.layers.index(layer) for layer in claim_layers(trace.depth)]
    states = trace.states[layers][:, (trace.claims.tokens + 1).tolist()].float().cpu().numpy()
    return np.hstack(states / np.sqrt(np.square(states).mean(-1, keepdims=True) + 1e-12)).astype(np.float16)


def claim_places(trace: Trace) -> np.ndarray | None:
    """Token, 3: its claim, numbered from 0 without gaps, and its start and end in the untouched answer."""
    if trace.claims is None:
        return None
    return np.column_stack([np.unique(trace.claims.owners, return_inverse=True)[1], trace.claims.origins])
