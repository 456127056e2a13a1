"""`--method auto`: every signal, starting from a pretrained probe and moving as far as the labels justify."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial

import numpy as np
from scipy.special import softmax

from featuregap_rag.errors import FeatureGapError
from featuregap_rag.probe.claim_head import VERDICTS, ClaimHead
from featuregap_rag.probe.linear import Head, Linear, with_verdicts
from featuregap_rag.signals.reading import SIGNALS, Reading
from featuregap_rag.signals.states import spread_layers

from .folds import Fold, make_folds
from .heads import blank_head
from .logistic import fit_logistic, log_loss
from .paper import Directions, choose_features

#: Fits the standardised values of each signal to `wrong`, and gives each signal's weights and a bias.
Blend = Callable[[Mapping[str, np.ndarray], np.ndarray], tuple[dict[str, np.ndarray], float]]

# How many log-odds each signal is expected to add: when it is fitted alone, and when a pretrained probe is adapted.
# Chosen by cross-validation on the public pretraining and calibration rows.
_SPREAD_ALONE = {"tokens": 1.0, "grounding": 0.3, "question": 0.1, "attention": 1.7, "states": 1.7}
_SPREAD_ADAPTED = {"tokens": 1.0, "grounding": 0.7, "question": 0.3, "attention": 1.4, "states": 1.4}
_STEPS = (0.15, 0.3, 0.6)  # shares of the latter, among which the user's own labels choose
_DEFAULT_SPREAD = 0.5
_OVERLAP = 0.45  # signals that were fitted alone say much the same, so their plain sum is overconfident
_SPREAD_OF_TRUST, _SPREAD_OF_BIAS = 0.3, 2.0
_CHANCE_GAIN = 4.0  # of log-likelihood, which three useless features exceed about once in twenty fits
_LEAST_SHARE = 0.02


def fit_auto(
    readings: Sequence[Reading],
    wrong: np.ndarray,
    groups: np.ndarray,
    directions: Directions,
    depth: int,
    start: Linear | None,
    claims: ClaimHead | None = None,
) -> Linear:
    """Average a few blends by how well each predicts held-out labels, then add the paper's features."""
    readings = with_verdicts(claims, readings)
    heads, folds = _first_heads(readings, start), _inner_folds(wrong, groups)
    values = {name: head.standardised(readings) for name, head in heads.items()}
    blends: list[Blend] = [partial(_adapt, heads, step) for step in _STEPS] if start else [_pretrain]
    logits = np.array([_held_out_logits(blend, values, wrong, folds) for blend in blends])
    shares = softmax([-log_loss(each, wrong) for each in logits])
    weights, biases = zip(*(blend(values, wrong) for blend in blends), strict=True)
    heads = {name: replace(head, weights=shares @ [each[name] for each in weights]) for name, head in heads.items()}
    if directions:
        heads |= _paper_heads(directions, readings, wrong, spread_layers(depth), folds, shares @ logits)
    return Linear(heads, float(shares @ biases), claims)


def _held_out_logits(
    blend: Blend, values: Mapping[str, np.ndarray], wrong: np.ndarray, folds: list[Fold]
) -> np.ndarray:
    logits = np.zeros(len(wrong))
    for fitted, held in folds:
        weights, bias = blend({name: each[fitted] for name, each in values.items()}, wrong[fitted])
        logits[held] = bias + sum(each[held] @ weights[name] for name, each in values.items())
    return logits


def _paper_heads(
    directions: Directions,
    readings: Sequence[Reading],
    wrong: np.ndarray,
    layers: Sequence[int],
    folds: list[Fold],
    logits: np.ndarray,
) -> dict[str, Head]:
    """The paper's features get the weight that they earn beside the rest, on rows that chose neither layer nor sign."""
    features = np.zeros((len(wrong), len(directions)))
    for fitted, held in folds:
        chosen = choose_features(directions, [readings[row] for row in fitted], wrong[fitted], layers)
        features[held] = np.column_stack([*Linear(chosen, 0).contributions([readings[row] for row in held]).values()])
    chosen = choose_features(directions, readings, wrong, layers)
    earned = zip(chosen.items(), _earned_weights(logits, features, wrong), strict=True)
    return {name: replace(head, weights=head.weights * weight) for (name, head), weight in earned}


def _first_heads(readings: Sequence[Reading], start: Linear | None) -> dict[str, Head]:
    """The starting probe's heads, and blank ones for the signals that it lacks."""
    blank = {name: head for name in SIGNALS if (head := blank_head(name, readings))}
    blank |= {name: Head(name, np.zeros(1), np.ones(1), np.zeros(1), False) for name in VERDICTS if name in readings[0]}
    return {name: start.heads.get(name, head) if start else head for name, head in blank.items()}


def _pretrain(values: Mapping[str, np.ndarray], wrong: np.ndarray) -> tuple[dict[str, np.ndarray], float]:
    """Each signal alone. Fitted together they lean on what tells one data set from another, which does not transfer."""
    weights = {}
    for name, each in values.items():
        if name in VERDICTS:  # log-odds already
            weights[name] = np.array([_OVERLAP])
            continue
        spread = np.append(_per_value(_SPREAD_ALONE, name, each), _SPREAD_OF_BIAS)
        features = np.column_stack([each, np.ones(len(each), each.dtype)])
        weights[name] = _OVERLAP * fit_logistic(features, wrong, np.zeros(len(spread)), spread)[:-1]
    return weights, float(np.log((wrong.sum() + 1) / ((~wrong).sum() + 1)))


def _adapt(
    heads: Mapping[str, Head], step: float, values: Mapping[str, np.ndarray], wrong: np.ndarray
) -> tuple[dict[str, np.ndarray], float]:
    """One regression on the starting probe's log-odds, expected to hold, and on each value, expected to add nothing."""
    pretrained = sum(each @ heads[name].weights for name, each in values.items())
    features = np.column_stack([pretrained, *values.values()]).astype(np.float32)
    centre = features.mean(0)
    spreads = [step * _per_value(_SPREAD_ADAPTED, name, each) for name, each in values.items()]
    spread = np.concatenate([[_SPREAD_OF_BIAS, _SPREAD_OF_TRUST], *spreads])
    expected = np.zeros(len(spread))
    expected[1] = 1
    found = fit_logistic(np.column_stack([np.ones(len(wrong), np.float32), features - centre]), wrong, expected, spread)
    moves = np.split(found[2:], np.cumsum([len(each) for each in spreads])[:-1])
    weights = {name: found[1] * heads[name].weights + move for name, move in zip(values, moves, strict=True)}
    return weights, float(found[0] - centre @ found[1:])


def _per_value(spreads: Mapping[str, float], name: str, values: np.ndarray) -> np.ndarray:
    width = values.shape[1]
    return np.full(width, spreads.get(name, _DEFAULT_SPREAD) / np.sqrt(width))


def _inner_folds(wrong: np.ndarray, groups: np.ndarray) -> list[Fold]:
    try:
        return make_folds(wrong, groups, 4)
    except FeatureGapError:  # too few rows to judge by: the blends count alike, and the features earn nothing
        return []


def _earned_weights(logits: np.ndarray, features: np.ndarray, wrong: np.ndarray) -> np.ndarray:
    """Their regression weights, shrunk by the share of their gain that chance could explain."""
    both = np.column_stack([logits, np.ones(len(wrong)), features])
    expected, spread = np.eye(both.shape[1])[0], np.ones(both.shape[1])
    without = fit_logistic(both[:, :2], wrong, expected[:2], spread[:2])
    found = fit_logistic(both, wrong, expected, spread)
    gain = log_loss(both[:, :2] @ without, wrong) - log_loss(both @ found, wrong)
    return found[2:] * max(1 - _CHANCE_GAIN / max(gain, _CHANCE_GAIN), _LEAST_SHARE)
