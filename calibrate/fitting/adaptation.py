"""Moves a starting probe as far as the labels justify, and over to perplexity where they show that it ranks better."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import softmax

from featuregap_rag.probe.linear import Head, Linear
from featuregap_rag.signals.reading import Reading
from featuregap_rag.signals.states import PAPER_FEATURES

from .folds import Fold
from .logistic import SPREAD_OF_BIAS, Prior, fit_logistic, log_evidence, spread_per_value

PERPLEXITY_HEAD = "perplexity"


@dataclass(frozen=True)
class _Hypothesis:
    """One account of how good the starting probe is, which the labels may bear out.

    The starting probe's log-odds and perplexity each have an expected weight, give or take a spread.
    """

    odds: float  # against the other hypotheses, before any label is seen
    start_weight: float = 0
    start_spread: float = 0
    perplexity_weight: float = 0
    perplexity_spread: float = 0
    signal_share: float = 0  # the share of `_SPREADS` that the signals may add
    keeps_scale: bool = False  # of the start's log-odds; otherwise the weights are for standardised values


# Chosen on the public calibration rows, with good, useless and inverted starts.
_HYPOTHESES = (
    _Hypothesis(odds=1, start_weight=1, start_spread=0.3, signal_share=0.05, keeps_scale=True),
    _Hypothesis(odds=1, start_weight=1, start_spread=0.3, signal_share=0.5, keeps_scale=True),
    _Hypothesis(
        odds=0.4, start_weight=0.8, start_spread=0.3, perplexity_weight=0.3, perplexity_spread=0.2, signal_share=0.4
    ),
    _Hypothesis(odds=3, perplexity_weight=0.9, perplexity_spread=0.5),
    _Hypothesis(odds=0.2, perplexity_weight=0.9, perplexity_spread=0.5, signal_share=0.7),
)
_ORDER_HOLDS = _Hypothesis(odds=1, start_weight=1, start_spread=0.3, keeps_scale=True)
_SPREADS = {"tokens": 1.0, "grounding": 0.7, "question": 0.3, "attention": 2.0, "states": 2.0}
_MOST_ROWS_TO_FACTOR = 1024  # factoring takes the cube of their number

# The regression's columns are a constant, the two predictors (the start's log-odds and perplexity), and the signals.
_PREDICTORS = slice(1, 3)
_FIRST_SIGNAL = 3


def rescale(
    heads: Mapping[str, Head], readings: Sequence[Reading], wrong: np.ndarray, folds: list[Fold]
) -> tuple[Linear, np.ndarray]:
    """Return the starting probe's heads with only their scale and bias fitted, and each row's held-out log-odds."""
    return adapt(heads, readings, wrong, folds, [_ORDER_HOLDS])


def adapt(
    heads: Mapping[str, Head],
    readings: Sequence[Reading],
    wrong: np.ndarray,
    folds: list[Fold],
    hypotheses: Sequence[_Hypothesis] = _HYPOTHESES,
) -> tuple[Linear, np.ndarray]:
    """Return the starting probe's heads adapted to the labels, and each row's held-out log-odds."""
    values = {name: head.standardised(readings) for name, head in heads.items()}
    start_logits = np.sum([values[name] @ head.weights for name, head in heads.items()], 0)
    perplexity = np.zeros(len(wrong))
    if PERPLEXITY_HEAD in values:
        perplexity = values[PERPLEXITY_HEAD][:, 0]
    for name in heads.keys() & PAPER_FEATURES:  # the direction stays, and only its weight moves
        values[name] = values[name] @ heads[name].weights[:, None]

    spreads = {name: spread_per_value(_SPREADS, name, values[name]) for name in heads}
    signals = np.hstack([values[name] * spreads[name] for name in heads], dtype=np.float32)
    components, to_signal_weights = _principal_components(signals - signals.mean(0))
    features = np.column_stack(
        [np.ones(len(wrong)), start_logits - start_logits.mean(), perplexity - perplexity.mean(), components]
    )
    weights, held_out = _average_over_hypotheses(features.astype(np.float32), wrong, folds, hypotheses)

    intercept, start_weight, perplexity_weight = weights[:_FIRST_SIGNAL]
    signal_weights = to_signal_weights(weights[_FIRST_SIGNAL:])
    bias = (
        intercept
        - start_weight * start_logits.mean()
        - perplexity_weight * perplexity.mean()
        - signals.mean(0) @ signal_weights
    )
    adapted = {}
    for name, change in _changes_by_head(signal_weights, spreads).items():
        head = heads[name]
        if name in PAPER_FEATURES:
            change = change * head.weights
        elif name == PERPLEXITY_HEAD:
            change = change + perplexity_weight
        adapted[name] = replace(head, weights=start_weight * head.weights + change)
    return Linear(adapted, float(bias)), held_out


def _changes_by_head(signal_weights: np.ndarray, spreads: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
    """Cut the weights of all signals into one part for each head, on the scale of its standardised values."""
    changes = {}
    start = 0
    for name, spread in spreads.items():
        end = start + len(spread)
        changes[name] = signal_weights[start:end] * spread
        start = end
    return changes


def _average_over_hypotheses(
    features: np.ndarray, wrong: np.ndarray, folds: list[Fold], hypotheses: Sequence[_Hypothesis]
) -> tuple[np.ndarray, np.ndarray]:
    """Fit one regression for each hypothesis, and average them by how likely each made the labels.

    Return the averaged weights, and each row's held-out log-odds.
    """
    priors = [_prior_of(hypothesis, features) for hypothesis in hypotheses]
    first_rows = slice(_MOST_ROWS_TO_FACTOR)
    evidence = [log_evidence(features[first_rows], wrong[first_rows], prior) for prior in priors]
    posterior = softmax(np.log([hypothesis.odds for hypothesis in hypotheses]) + evidence)

    mean_prior = Prior(
        mean=posterior @ [prior.mean for prior in priors],
        spread=posterior @ [prior.spread for prior in priors],
    )
    held_out = np.zeros(len(wrong))
    for fitted, held in folds:
        held_out[held] = features[held] @ fit_logistic(features[fitted], wrong[fitted], mean_prior)

    weights = posterior @ [fit_logistic(features, wrong, prior) for prior in priors]
    return weights, held_out


def _prior_of(hypothesis: _Hypothesis, features: np.ndarray) -> Prior:
    """Return the weights that a hypothesis expects for these columns. The signals are expected to add nothing."""
    deviations = features[:, _PREDICTORS].std(0)
    start_scale, perplexity_scale = np.divide(1, deviations, out=np.zeros(2), where=deviations > 1e-6)
    if hypothesis.keeps_scale:
        start_scale = 1

    mean = np.zeros(features.shape[1])
    mean[_PREDICTORS] = hypothesis.start_weight * start_scale, hypothesis.perplexity_weight * perplexity_scale
    spread = np.full(features.shape[1], hypothesis.signal_share, float)
    spread[0] = SPREAD_OF_BIAS
    spread[_PREDICTORS] = hypothesis.start_spread * start_scale, hypothesis.perplexity_spread * perplexity_scale
    return Prior(mean, spread)


def _principal_components(values: np.ndarray) -> tuple[np.ndarray, Callable[[np.ndarray], np.ndarray]]:
    """Return the values in no more columns than rows, which gives the same fit far sooner.

    Also return the function that turns the weights of those columns into weights of the original ones.
    """
    row_count, column_count = values.shape
    if row_count > min(column_count, _MOST_ROWS_TO_FACTOR):
        return values, lambda weights: weights
    eigenvalues, eigenvectors = np.linalg.eigh((values @ values.T).astype(np.float64))
    kept = eigenvalues > 1e-5 * eigenvalues[-1]
    singular_values = np.sqrt(eigenvalues[kept])
    eigenvectors = eigenvectors[:, kept]

    def to_original(weights: np.ndarray) -> np.ndarray:
        row_weights = eigenvectors @ (weights / singular_values)
        return row_weights.astype(values.dtype) @ values

    return eigenvectors * singular_values, to_original
