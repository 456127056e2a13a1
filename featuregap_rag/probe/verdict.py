"""What the checker, or a claim head, finds in one answer."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ..signals.reading import Reading
from ..text.words import Span

#: The two values that a verdict adds to a reading. Their sum is the log-odds that the answer is wrong.
UNBACKED = "unbacked"
UNANSWERED = "unanswered"
VERDICTS = (UNBACKED, UNANSWERED)


@dataclass(frozen=True)
class Verdict:
    """All values are log-odds."""

    places: np.ndarray  # each token's claim, and its start and end in the untouched answer
    tokens: np.ndarray  # that each token shows a fault
    claims: np.ndarray  # that each claim is not backed
    unbacked: float  # that some claim is not backed
    wrong: float  # that either this is so, or the question is not answered

    @cached_property
    def spans(self) -> list[Span]:
        """Where each claim stands in the untouched answer."""
        _, starts, ends = self.places.T
        firsts = first_tokens(self.places)
        claim_starts = np.minimum.reduceat(starts, firsts).tolist()
        claim_ends = np.maximum.reduceat(ends, firsts).tolist()
        return list(zip(claim_starts, claim_ends, strict=True))

    def tokens_of(self, claim: int) -> slice:
        """Return the rows of `places` and `tokens` that belong to a claim."""
        start, end = np.searchsorted(self.places[:, 0], [claim, claim + 1]).tolist()
        return slice(start, end)

    def as_reading(self) -> Reading:
        return {
            UNBACKED: np.array([self.unbacked], np.float32),
            UNANSWERED: np.array([self.wrong - self.unbacked], np.float32),
        }


def first_tokens(places: np.ndarray) -> np.ndarray:
    """Return the index of each claim's first token."""
    return np.unique(places[:, 0], return_index=True)[1]
