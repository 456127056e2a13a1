"""Which of a pass's tokens belong to which claim."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ..text.answers.claims import SplitAnswer
from ..text.answers.excerpt import ADDED
from ..text.words import Span


@dataclass(frozen=True)
class ClaimTokens:
    """Arrays have one entry for each token that is part of a claim."""

    plain: str  # the claims as plain sentences
    claim_spans: list[Span]  # in `plain`
    tokens: np.ndarray  # its index among all of the pass's tokens
    owners: np.ndarray  # its claim
    spans: np.ndarray  # in `plain`
    origins: np.ndarray  # its span in the untouched answer

    @classmethod
    def of(cls, claims: SplitAnswer, token_spans: Sequence[Span], is_reread: bool) -> "ClaimTokens":
        """Return the claims' tokens. A reread's are of the plain sentences, and a generation's of the answer."""
        plain = claims.plain
        place_in_plain = {}  # by the place in the text that the tokens are of
        for place, origin in enumerate(plain.origins):
            if origin != ADDED:
                place_in_plain[place if is_reread else origin] = place
        tokens = []
        spans = []
        for token, (start, end) in enumerate(token_spans):
            inside = [place_in_plain[place] for place in range(start, end) if place in place_in_plain]
            solid = [place for place in inside if not plain.text[place].isspace()] or inside
            if solid:
                tokens.append(token)
                spans.append((solid[0], solid[-1] + 1))
        claim_spans = claims.plain_spans
        owners = np.searchsorted([start for start, _ in claim_spans], [end for _, end in spans]) - 1
        origins = [(plain.origins[start], plain.origins[end - 1] + 1) for start, end in spans]
        return cls(plain.text, claim_spans, np.array(tokens), owners, np.array(spans), np.array(origins))
