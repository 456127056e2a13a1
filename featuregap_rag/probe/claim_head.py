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

#: Standardised inputs are clipped here.
CLIP = 6.0


@dataclass(frozen=True)
class ClaimHead:
    """A network with one hidden layer. Its inputs are a token's measures, and then its projected states."""

    projection: np.ndarray  # width, direction; without rows in the prior, which suits any model
    centre: np.ndarray  # of each input
    scale: np.ndarray
    hidden: np.ndarray  # input and then the bias, unit
    output: np.ndarray  # unit and then the bias, (not backed, answers)
    dilution: np.ndarray  # the log-odds that a claim loses by the log of its tokens, and of the answer's claims

    def __call__(self, reading: Reading) -> Verdict:
        """Return the verdict on the reading's answer."""
        return self.verdict(self.inputs(reading), reading[PLACES])

    @property
    def sources(self) -> tuple[str, ...]:
        """The values that it needs in a reading."""
        if len(self.projection):
            return MEASURES, PLACES, STATES
        return MEASURES, PLACES

    @property
    def tensors(self) -> dict[str, np.ndarray]:
        """Its arrays by name, as they are stored."""
        return {field.name: getattr(self, field.name) for field in fields(self)}

    def check(self) -> None:
        """Raise ValueError unless the arrays fit together and are finite."""
        input_count = MEASURE_COUNT + self.projection.shape[-1]
        unit_count = self.hidden.shape[-1]
        has_right_shapes = (
            self.centre.shape == (input_count,)
            and self.scale.shape == (input_count,)
            and self.hidden.shape == (input_count + 1, unit_count)
            and self.output.shape == (unit_count + 1, 2)
            and self.dilution.shape == (2,)
        )
        is_finite = all(np.isfinite(tensor).all() for tensor in self.tensors.values())
        if not (has_right_shapes and is_finite):
            raise ValueError("its claim head has the wrong shape, or values that are not finite")

    def inputs(self, reading: Reading) -> np.ndarray:
        """Return a row of inputs for each token of each claim."""
        columns = [reading[MEASURES]]
        if len(self.projection):
            columns.append(reading[STATES].astype(np.float32) @ self.projection)
        return np.column_stack(columns)

    def standardised(self, inputs: np.ndarray) -> np.ndarray:
        """Return the inputs as the network takes them."""
        return standardise(inputs, self.centre, self.scale)

    def verdict(self, inputs: np.ndarray, places: np.ndarray) -> Verdict:
        """Return the log-odds of each token, of each claim and of the whole answer."""
        by_token = token_log_odds(self.standardised(inputs), self.hidden, self.output)
        tokens, answering = by_token.astype(np.float64).T

        claim_sizes = np.bincount(places[:, 0])
        per_size, per_count = self.dilution
        dilution = per_size * np.log(claim_sizes) + per_count * np.log(len(claim_sizes))
        claims = np.logaddexp.reduceat(tokens, first_tokens(places)) - dilution

        unanswered = -np.logaddexp.reduce(answering)
        unbacked = log_odds_of_any(claims)
        wrong = log_odds_of_any(np.append(claims, unanswered))
        return Verdict(places, tokens, claims, unbacked, wrong)


def standardise(inputs: np.ndarray, centre: np.ndarray, scale: np.ndarray) -> np.ndarray:
    """Return the inputs centred, scaled and clipped."""
    return ((inputs - centre) / scale).clip(-CLIP, CLIP)


def token_log_odds(standardised: Any, hidden: Any, output: Any) -> Any:
    """Return each token's log-odds of not being backed, and of answering. It takes arrays, or tensors to fit."""
    units = (standardised @ hidden[:-1] + hidden[-1]).clip(min=0)
    return units @ output[:-1] + output[-1]


def log_odds_of_any(log_odds: np.ndarray) -> float:
    """Return the log-odds that at least one of these independent events happens."""
    surprise_if_none = max(float(np.logaddexp(0, log_odds).sum()), 1e-30)  # -log P(none)
    probability_of_any = -np.expm1(-surprise_if_none)
    return surprise_if_none + float(np.log(probability_of_any))
