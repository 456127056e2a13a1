"""The claim head, which judges an answer's claims where a probe has no checker.

A claim may not be backed by the context, and it may be that none answers the question. A small network gives each token
odds for the first and against the second. Odds add up, so one doubtful token among many sound ones is not drowned.
"""

from dataclasses import dataclass, fields
from typing import Any

import numpy as np

from ..signals.claims import MEASURE_COUNT, MEASURES, PLACES, STATES
from ..signals.reading import Reading
from .verdict import Verdict, first_tokens

CLIP = 6.0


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

    def standardised(self, inputs: np.ndarray) -> np.ndarray:
        return ((inputs - self.centre) / self.scale).clip(-CLIP, CLIP)

    def verdict(self, inputs: np.ndarray, places: np.ndarray) -> Verdict:
        tokens, answering = token_log_odds(self.standardised(inputs), self.hidden, self.output).astype(np.float64).T
        sizes = np.bincount(places[:, 0])
        diluted = self.dilution[0] * np.log(sizes) + self.dilution[1] * np.log(len(sizes))
        claims = np.logaddexp.reduceat(tokens, first_tokens(places)) - diluted
        unanswered = -np.logaddexp.reduce(answering)
        return Verdict(places, tokens, claims, log_odds_of_any(claims), log_odds_of_any(np.append(claims, unanswered)))


def token_log_odds(standard: Any, hidden: Any, output: Any) -> Any:
    """Return each token's log-odds of not being backed, and of answering. It takes arrays, or tensors to fit."""
    units = (standard @ hidden[:-1] + hidden[-1]).clip(min=0)
    return units @ output[:-1] + output[-1]


def log_odds_of_any(log_odds: np.ndarray) -> float:
    """Of independent events."""
    total = max(float(np.logaddexp(0, log_odds).sum()), 1e-30)
    return total + float(np.log(-np.expm1(-total)))
