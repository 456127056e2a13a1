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
        """A reread's tokens are of the plain sentences, and a generation's of the untouched answer."""
        origins, plain = claims.plain.origins, claims.plain.text
        places = {at if is_reread else origin: at for at, origin in enumerate(origins) if origin != ADDED}
        tokens, spans = [], []
        for token, (start, end) in enumerate(token_spans):
            if inside := [places[at] for at in range(start, end) if at in places]:
                inside = [at for at in inside if not plain[at].isspace()] or inside
                tokens.append(token)
                spans.append((inside[0], inside[-1] + 1))
        owners = np.searchsorted([start for start, _ in claims.plain_spans], [end for _, end in spans]) - 1
        in_answer = [(origins[start], origins[end - 1] + 1) for start, end in spans]
        return cls(plain, claims.plain_spans, np.array(tokens), owners, np.array(spans), np.array(in_answer))
