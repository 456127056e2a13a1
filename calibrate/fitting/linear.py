"""What each method fits: heads and a bias."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from featuregap_rag.probe import Head, Probe
from featuregap_rag.reading import Reading


@dataclass(frozen=True)
class Linear:
    heads: Mapping[str, Head]
    bias: float

    @classmethod
    def of(cls, probe: Probe) -> "Linear":
        return cls(probe.heads, probe.info.bias)

    def logits(self, readings: Sequence[Reading]) -> np.ndarray:
        return self.bias + sum(self.contributions(readings).values(), np.zeros(len(readings)))

    def contributions(self, readings: Sequence[Reading]) -> dict[str, np.ndarray]:
        return {name: standardised(head, readings) @ head.weights for name, head in self.heads.items()}

    def rescaled(self, slope: float, shift: float) -> "Linear":
        heads = {name: replace(head, weights=head.weights * slope) for name, head in self.heads.items()}
        return Linear(heads, float(self.bias * slope + shift))


def standardised(head: Head, readings: Sequence[Reading]) -> np.ndarray:
    """A reading that lacks the signal counts as average, as it does at run time."""
    return head.standardise(np.stack([reading.get(head.source, head.centre) for reading in readings]))


def blank_head(source: str, readings: Sequence[Reading]) -> Head | None:
    """A head with these readings' centre and scale, and no weights yet; None if none of them has the source."""
    values = np.array([reading[source] for reading in readings if source in reading])
    if not len(values):
        return None
    spread = values.std(0)
    # A value that hardly varies here must not explode when it varies elsewhere.
    scale = np.maximum(spread, max(0.1 * float(np.median(spread)), 1e-6))
    return Head(source, values.mean(0), scale, np.zeros_like(scale))
