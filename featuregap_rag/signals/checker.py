"""What the checker is told about each token beside the model's states, and what it adds to a reading."""

from collections.abc import Sequence
from typing import Literal, get_args

import numpy as np

from ..text.answers.claims import Claim
from ..text.answers.excerpt import ADDED
from ..text.words import Span
from .support import CLAIM_MEASURES, WORD_MEASURES, Support, word_support

#: A reply answers the question, claims nothing (a greeting or a refusal), or misses the point.
ReplyKind = Literal["answers", "claims_nothing", "misses"]
REPLY_KINDS: tuple[ReplyKind, ...] = get_args(ReplyKind)

FAULTS = "checker_faults"  # each token's log-odds of showing a fault
FEATURES = "checker_features"  # what those log-odds are a weighted sum of; calibration keeps them in their place
PLACES = "checker_places"  # each token's claim, and its start and end in the answer
REPLY = "checker_reply"  # the log-probability of each kind of reply

MEASURE_COUNT = WORD_MEASURES + CLAIM_MEASURES + 5


def token_measures(
    question: str, context: str, claims: Sequence[Claim], token_spans: Sequence[Sequence[Span]]
) -> np.ndarray:
    """Return a row of word measures for each token. `token_spans` has each claim's tokens, as spans of its text."""
    supports = word_support(question, context, [claim.text for claim in claims])
    rows = []
    for claim, support, spans in zip(claims, supports, token_spans, strict=True):
        rows += _measures_of_claim(claim, support, spans)
    return np.array(rows, np.float32).reshape(-1, MEASURE_COUNT)


def _measures_of_claim(claim: Claim, support: Support, spans: Sequence[Span]) -> list[list[float]]:
    word_at = {}
    for number, term in enumerate(support.terms):
        word_at.update(dict.fromkeys(range(term.start, term.end), number))
    rows = []
    for start, end in spans:
        # A word's measures go to its last token, where the model has read all of it.
        words = [word_at[place] for place in range(start, end) if place in word_at]
        ends_a_word = bool(words) and support.terms[words[-1]].end <= end
        of_word = support.of_words[words[-1]] if ends_a_word else [0.0] * WORD_MEASURES
        is_label = all(origin == ADDED for origin in claim.excerpt.origins[start:end])
        ends_the_claim = end > len(claim.text)
        of_token = [ends_a_word, is_label, ends_the_claim, claim.kind == "code", claim.kind == "heading"]
        rows.append([*of_word, *support.of_claim, *of_token])
    return rows


def token_places(claims: Sequence[Claim], token_spans: Sequence[Sequence[Span]]) -> np.ndarray:
    """Return each token's claim and its span in the answer. A token of a label has an empty span."""
    places = []
    for number, (claim, spans) in enumerate(zip(claims, token_spans, strict=True)):
        position = claim.span[0]
        for start, end in spans:
            span = claim.excerpt[start:end].strip().span or (position, position)
            places.append((number, *span))
            position = span[1]
    return np.array(places, np.int64).reshape(-1, 3)
