"""Tunes a claim head to the sentences that a user marked as wrong."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit

from featuregap_rag.probe.claim_head import CLIP, ClaimHead, token_log_odds
from featuregap_rag.signals.claims import PLACES
from featuregap_rag.signals.reading import Reading
from featuregap_rag.text.words import Span

from .folds import Fold
from .logistic import SPREAD_OF_BIAS, Prior, log_loss

#: An answer's wrong spans: none in a right answer, and None where they are not known.
Faults = Sequence[Span] | None

_LEAST_MARKED_ANSWERS = 3
# How far the head's log-odds, its dilution and its inputs together may move. Chosen on RAGTruth's calibration rows.
_SPREAD_OF_SLOPE = 0.2
_SPREAD_OF_DILUTION = 0.3
_SPREAD_OF_INPUTS = 1.0


class MarkedAnswers:
    """Answers and their marks. `rows` in the methods are indices into `readings`."""

    def __init__(self, head: ClaimHead, readings: Sequence[Reading], faults: Sequence[Faults]) -> None:
        self._head = head
        self._readings = readings
        self._inputs = [head.inputs(reading) for reading in readings]
        self._places = [reading[PLACES] for reading in readings]
        self._labels = [_claim_labels(places, spans) for places, spans in zip(self._places, faults, strict=True)]

    def tuned_head(self, rows: np.ndarray) -> ClaimHead | None:
        """Return the head tuned to these rows, or None if they have too few marks.

        Only answers of several claims count: a mark on a lone claim says no more than the answer's label.
        """
        usable = [row for row in rows.tolist() if len(self._labels[row]) > 1]
        if sum(self._labels[row].any() for row in usable) < _LEAST_MARKED_ANSWERS:
            return None
        inputs = np.concatenate([self._inputs[row] for row in usable])
        labels = np.concatenate([self._labels[row] for row in usable])
        claim_sizes = [np.bincount(self._places[row][:, 0]) for row in usable]
        return _tune(self._head, inputs, claim_sizes, labels)

    def with_verdicts(self, head: ClaimHead, rows: Iterable[int]) -> list[Reading]:
        """Return these rows' readings, with the verdicts of `head` added."""
        readings = []
        for row in rows:
            verdict = head.verdict(self._inputs[row], self._places[row])
            readings.append(self._readings[row] | verdict.as_reading())
        return readings

    def with_held_out_verdicts(self, rows: np.ndarray, folds: list[Fold]) -> dict[int, Reading]:
        """Return each row's reading, with the verdict of a head that did not see the row's marks.

        A probe that is fitted on these trusts the head only as far as it holds on new answers.
        """
        readings: dict[int, Reading] = {}
        for fitted, held in folds:
            head = self.tuned_head(rows[fitted]) or self._head
            held_rows = rows[held].tolist()
            readings.update(zip(held_rows, self.with_verdicts(head, held_rows), strict=True))
        return readings


def marked_tokens(places: np.ndarray, faults: Faults) -> np.ndarray:
    """Return whether each token overlaps a fault."""
    _, starts, ends = places.T
    marked = np.zeros(len(places), bool)
    for start, end in faults or ():
        marked |= (starts < end) & (ends > start)
    return marked


def _claim_labels(places: np.ndarray, faults: Faults) -> np.ndarray:
    """Return whether each claim is marked. It is empty where nothing is known, as when the marks touch no claim."""
    marked = marked_tokens(places, faults)
    if faults is None or (faults and not marked.any()):
        return np.zeros(0, bool)
    claim_of_token = places[:, 0]
    return np.bincount(claim_of_token, marked) > 0


def _tune(head: ClaimHead, inputs: np.ndarray, sizes_by_answer: Sequence[np.ndarray], labels: np.ndarray) -> ClaimHead:
    """Return a head whose token log-odds have a new intercept and slope, and a linear term in the token's inputs.

    `sizes_by_answer` holds the number of tokens in each claim of each answer. Tokens pool into claims as before.
    """
    standardised = head.standardised(inputs)
    old_log_odds, _ = token_log_odds(standardised, head.hidden, head.output).T
    claim_sizes = np.concatenate(sizes_by_answer)
    claims_in_answer = np.concatenate([np.full(len(sizes), len(sizes)) for sizes in sizes_by_answer])
    features = np.column_stack(
        [
            np.ones(len(old_log_odds)),
            old_log_odds,
            standardised,
            np.repeat(-np.log(claim_sizes), claim_sizes),
            np.repeat(-np.log(claims_in_answer), claim_sizes),
        ]
    )
    width = standardised.shape[1]
    input_spreads = np.full(width, _SPREAD_OF_INPUTS / np.sqrt(width))
    prior = Prior(
        mean=np.r_[0, 1, np.zeros(width), head.dilution],
        spread=np.r_[SPREAD_OF_BIAS, _SPREAD_OF_SLOPE, input_spreads, _SPREAD_OF_DILUTION, _SPREAD_OF_DILUTION],
    )
    intercept, slope, *input_weights, per_size, per_count = _fit_pooled(features, claim_sizes, labels, prior)
    tuned = _with_linear_term(head, intercept, slope, np.array(input_weights))
    return replace(tuned, dilution=np.array([per_size, per_count], np.float32))


def _fit_pooled(features: np.ndarray, claim_sizes: np.ndarray, labels: np.ndarray, prior: Prior) -> np.ndarray:
    """Return the most probable weights of the tokens' features, where a claim's odds are the sum of its tokens'."""
    first_tokens = claim_sizes.cumsum() - claim_sizes

    def loss_and_gradient(z_scores: np.ndarray) -> tuple[float, np.ndarray]:
        token_logits = features @ (prior.mean + prior.spread * z_scores)
        claim_logits = np.logaddexp.reduceat(token_logits, first_tokens)
        loss = log_loss(claim_logits, labels) + z_scores @ z_scores / 2
        share_of_claim = np.exp(token_logits - np.repeat(claim_logits, claim_sizes))
        residuals = np.repeat(expit(claim_logits) - labels, claim_sizes) * share_of_claim
        return loss, prior.spread * (residuals @ features) + z_scores

    best = minimize(loss_and_gradient, np.zeros(len(prior.mean)), jac=True, method="L-BFGS-B")
    return prior.mean + prior.spread * best.x


def _with_linear_term(head: ClaimHead, intercept: float, slope: float, input_weights: np.ndarray) -> ClaimHead:
    """Return the head with one more hidden unit for the linear term. Its log-odds of answering stay as they were."""
    unit_bias = CLIP * np.abs(input_weights).sum()  # keeps the unit always on, which makes it linear
    hidden = np.column_stack([head.hidden, np.append(input_weights, unit_bias)])

    rescaled = head.output * [slope, 1]
    old_units = rescaled[:-1]
    new_unit = [1, 0]
    bias = rescaled[-1] + [intercept - unit_bias, 0]
    output = np.vstack([old_units, new_unit, bias])
    return replace(head, hidden=hidden.astype(np.float32), output=output.astype(np.float32))
