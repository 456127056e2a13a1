"""A linear map from readings to log-odds: what each method fits, and what a probe applies."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from ..signals.exact import EXACT, exact_log_odds
from ..signals.reading import Reading
from .checker import Checker
from .claim_head import ClaimHead
from .verdict import VERDICTS

#: What gives a reading its verdict on each claim.
ClaimJudge = Checker | ClaimHead

#: Standardised values are clipped here, so that one wild value cannot outvote the rest.
CLIP = 4.0


@dataclass(frozen=True)
class Head:
    """One signal's share of the log-odds."""

    source: str  # the reading's value that it looks at
    centre: np.ndarray
    scale: np.ndarray
    weights: np.ndarray
    clipped: bool = True

    def standardised(self, readings: Sequence[Reading]) -> np.ndarray:
        """A reading that lacks the signal counts as average, which is to say not at all."""
        standard = (
            np.stack([reading.get(self.source, self.centre) for reading in readings]) - self.centre
        ) / self.scale
        return standard.clip(-CLIP, CLIP) if self.clipped else standard


@dataclass(frozen=True)
class Linear:
    heads: Mapping[str, Head]
    bias: float
    claims: ClaimJudge | None = None
    adds_exact: bool = False  # the exact checks' findings count, as they do at run time; they take no part in a fit

    @property
    def sources(self) -> list[str]:
        """What it reads from the model's own pass over the answer. With none, only the checker runs."""
        sources = [head.source for head in self.heads.values() if head.source not in VERDICTS]
        if isinstance(self.claims, ClaimHead):
            sources += self.claims.sources
        return list(dict.fromkeys(sources))

    def logits(self, readings: Sequence[Reading]) -> np.ndarray:
        """Return the log-odds that each reading's answer is wrong."""
        return self.bias + sum(self.contributions(readings).values(), np.zeros(len(readings)))

    def contributions(self, readings: Sequence[Reading]) -> dict[str, np.ndarray]:
        """Return each signal's share of each reading's log-odds."""
        readings = with_verdicts(self.claims, readings)
        shares = {name: head.standardised(readings) @ head.weights for name, head in self.heads.items()}
        if self.adds_exact and any(EXACT in reading for reading in readings):
            shares[EXACT] = exact_log_odds(readings, self.bias + sum(shares.values(), np.zeros(len(readings))))
        return shares

    def rescaled(self, slope: float, shift: float) -> "Linear":
        """Return the map whose log-odds are `slope` times these, plus `shift`."""
        heads = {name: replace(head, weights=head.weights * slope) for name, head in self.heads.items()}
        return replace(self, heads=heads, bias=float(self.bias * slope + shift))


def with_verdicts(claims: ClaimJudge | None, readings: Sequence[Reading]) -> Sequence[Reading]:
    return [reading | claims(reading).as_reading() for reading in readings] if claims else readings
