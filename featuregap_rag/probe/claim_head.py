"""From each token of an answer's claims to two things that can be wrong with it.

A claim may not be backed by the context, and it may be that none answers the question. A small network gives each token
odds for the first and against the second. Odds add up, so one doubtful token among many sound ones is not drowned.
"""

from dataclasses import dataclass, fields
from typing import NamedTuple

import numpy as np

from ..signals.claims import MEASURE_COUNT, MEASURES, PLACES, STATES
from ..signals.reading import Reading
from ..text.words import Span

#: The two values that a claim head adds to a reading. Their sum is the log-odds that the answer is wrong.
UNBACKED, UNANSWERED = VERDICTS = "unbacked", "unanswered"
CLIP = 6.0


class Verdict(NamedTuple):
    spans: list[Span]  # of the claims, in the untouched answer
    claims: np.ndarray  # the log-odds that each is not backed
    unanswered: float  # the log-odds that none answers the question
    places: np.ndarray  # as `signals.claims.claim_places`
    tokens: np.ndarray  # the log-odds that each is part of a fault

    def as_reading(self) -> Reading:
        unbacked, wrong = log_odds_of_any(self.claims), log_odds_of_any(np.append(self.claims, self.unanswered))
        return {UNBACKED: np.array([unbacked], np.float32), UNANSWERED: np.array([wrong - unbacked], np.float32)}


@dataclass(frozen=True)
class ClaimHead:
    projection: np.ndarray  # width, direction; without rows in the prior, which suits any model
    centre: np.ndarray  # of the measures and then the projected states
    scale: np.ndarray
    hidden: np.ndarray  # input and then the bias, unit
    output: np.ndarray  # unit and then the bias, (not backed, answers)
    dilution: np.ndarray  # the log-odds that a claim loses by the log of its tokens, and of the answer's claims

    @property
    def sources(self) -> tuple[str, ...]:
        return (MEASURES, PLACES, STATES) if len(self.projection) else (MEASURES, PLACES)

    @property
    def tensors(self) -> dict[str, np.ndarray]:
        return {field.name: getattr(self, field.name) for field in fields(self)}

    def check(self) -> None:
        inputs, units = MEASURE_COUNT + self.projection.shape[-1], self.hidden.shape[-1]
        shapes = [(inputs,), (inputs,), (inputs + 1, units), (units + 1, 2), (2,)]
        tensors = list(self.tensors.values())
        if [each.shape for each in tensors[1:]] != shapes or not all(np.isfinite(each).all() for each in tensors):
            raise ValueError("its claim head has the wrong shape, or values that are not finite")

    def inputs(self, reading: Reading) -> np.ndarray:
        projected = [reading[STATES].astype(np.float32) @ self.projection] if len(self.projection) else []
        return np.column_stack([reading[MEASURES], *projected])

    def __call__(self, reading: Reading) -> Verdict:
        return self.verdict(self.inputs(reading), reading[PLACES])

    def verdict(self, inputs: np.ndarray, places: np.ndarray) -> Verdict:
        standard = ((inputs - self.centre) / self.scale).clip(-CLIP, CLIP)
        units = np.maximum(standard @ self.hidden[:-1] + self.hidden[-1], 0)
        unbacked, answers = (units @ self.output[:-1] + self.output[-1]).astype(np.float64).T
        owners, starts, ends = places.T
        _, firsts, sizes = np.unique(owners, return_index=True, return_counts=True)
        diluted = self.dilution[0] * np.log(sizes) + self.dilution[1] * np.log(len(sizes))
        spans = zip(
            np.minimum.reduceat(starts, firsts).tolist(), np.maximum.reduceat(ends, firsts).tolist(), strict=True
        )
        claims = np.logaddexp.reduceat(unbacked, firsts) - diluted
        return Verdict(list(spans), claims, -np.logaddexp.reduce(answers), places, unbacked)


def log_odds_of_any(log_odds: np.ndarray) -> float:
    """Of independent events."""
    total = max(float(np.logaddexp(0, log_odds).sum()), 1e-30)
    return total + float(np.log(-np.expm1(-total)))
