"""Moves a starting probe as far as the labels justify, and over to perplexity where they show that it ranks better."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.special import softmax

from featuregap_rag.probe.linear import Head, Linear
from featuregap_rag.signals.reading import Reading
from featuregap_rag.signals.states import PAPER_FEATURES

from .folds import Fold
from .logistic import SPREAD_OF_BIAS, fit_logistic, log_evidence, spread_per_value

PERPLEXITY_HEAD = "perplexity"


class _Belief(NamedTuple):
    """What the labels may bear out. Each pair is for the start's log-odds and for perplexity."""

    odds: float
    expected: tuple[float, float]  # weights
    spread: tuple[float, float]  # give or take
    step: float  # the share of `_SPREADS` that the signals may add
    keeps_scale: bool = False  # otherwise the weights are for standardised values


# Chosen on the public calibration rows, with good, useless and inverted starts.
_BELIEFS = (
    _Belief(1, (1, 0), (0.3, 0), 0.05, keeps_scale=True),
    _Belief(1, (1, 0), (0.3, 0), 0.5, keeps_scale=True),
    _Belief(0.4, (0.8, 0.3), (0.3, 0.2), 0.4),
    _Belief(3, (0, 0.9), (0, 0.5), 0),
    _Belief(0.2, (0, 0.9), (0, 0.5), 0.7),
)
_SPREADS = {"tokens": 1.0, "grounding": 0.7, "question": 0.3, "attention": 2.0, "states": 2.0}
_MOST_ROWS_TO_FACTOR = 1024  # factoring takes the cube of their number


def adapt(
    heads: Mapping[str, Head], readings: Sequence[Reading], wrong: np.ndarray, folds: list[Fold]
) -> tuple[Linear, np.ndarray]:
    """One regression for each belief, averaged by how likely it made the labels. Also gives held-out log-odds."""
    values = {name: head.standardised(readings) for name, head in heads.items()}
    start = np.sum([values[name] @ head.weights for name, head in heads.items()], 0)
    perplexity = values[PERPLEXITY_HEAD][:, 0] if PERPLEXITY_HEAD in values else np.zeros(len(wrong))
    for name in heads.keys() & PAPER_FEATURES:  # the direction stays, and only its weight moves
        values[name] = values[name] @ heads[name].weights[:, None]
    spreads = [spread_per_value(_SPREADS, name, each) for name, each in values.items()]
    scaled = np.hstack([each * spread for each, spread in zip(values.values(), spreads, strict=True)], dtype=np.float32)
    narrow, widen = _narrowed(scaled - scaled.mean(0))
    features = np.column_stack([np.ones(len(wrong)), start - start.mean(), perplexity - perplexity.mean(), narrow])
    found, held_out = _averaged(features.astype(np.float32), wrong, folds)

    (level, trust, lean), moves = found[:3], widen(found[3:])
    bias = level - trust * start.mean() - lean * perplexity.mean() - scaled.mean(0) @ moves
    by_head = np.split(moves * np.concatenate(spreads), np.cumsum([len(each) for each in spreads])[:-1])
    adapted = {}
    for (name, head), move in zip(heads.items(), by_head, strict=True):
        own = move * head.weights if name in PAPER_FEATURES else move + lean * (name == PERPLEXITY_HEAD)
        adapted[name] = replace(head, weights=trust * head.weights + own)
    return Linear(adapted, float(bias)), held_out


def _averaged(features: np.ndarray, wrong: np.ndarray, folds: list[Fold]) -> tuple[np.ndarray, np.ndarray]:
    """The features are a constant, the start's log-odds, perplexity, and values that are expected to add nothing."""
    deviations, others = features[:, 1:3].std(0), np.ones(features.shape[1] - 3)
    units = np.divide(1, deviations, out=np.zeros(2), where=deviations > 1e-6)
    scales = np.array([[1, units[1]] if each.keeps_scale else units for each in _BELIEFS])
    expected = np.array([np.r_[0, each.expected, 0 * others] for each in _BELIEFS])
    spreads = np.array([np.r_[SPREAD_OF_BIAS, each.spread, each.step * others] for each in _BELIEFS])
    expected[:, 1:3] *= scales
    spreads[:, 1:3] *= scales
    priors, some = list(zip(expected, spreads, strict=True)), slice(_MOST_ROWS_TO_FACTOR)
    evidence = [log_evidence(features[some], wrong[some], *prior) for prior in priors]
    shares = softmax(np.log([each.odds for each in _BELIEFS]) + evidence)
    held_out = np.zeros(len(wrong))
    for fitted, held in folds:
        weights = fit_logistic(features[fitted], wrong[fitted], shares @ expected, shares @ spreads)
        held_out[held] = features[held] @ weights
    return shares @ [fit_logistic(features, wrong, *prior) for prior in priors], held_out


def _narrowed(values: np.ndarray) -> tuple[np.ndarray, Callable[[np.ndarray], np.ndarray]]:
    """No more columns than rows, which gives the same fit far sooner; and the way from its weights to the values'."""
    if len(values) > min(values.shape[1], _MOST_ROWS_TO_FACTOR):
        return values, lambda weights: weights
    squares, mixtures = np.linalg.eigh((values @ values.T).astype(np.float64))
    kept = squares > 1e-5 * squares[-1]
    lengths, mixtures = np.sqrt(squares[kept]), mixtures[:, kept]
    return mixtures * lengths, lambda weights: (mixtures @ (weights / lengths)).astype(values.dtype) @ values
