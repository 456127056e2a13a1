"""`--method auto`: every signal, starting from a pretrained probe and moving as far as the labels justify."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace

import numpy as np

from featuregap_rag.probe.linear import Head, Linear
from featuregap_rag.signals.reading import Reading
from featuregap_rag.signals.states import spread_layers

from .adaptation import adapt, rescale
from .folds import Fold
from .from_scratch import fit_from_scratch
from .logistic import Prior, fit_logistic, log_loss
from .metrics import auroc
from .paper import Directions, choose_features, feature_values

_CHANCE_GAIN = 4.0  # of log-likelihood, which three useless features exceed about once in twenty fits
_CHANCE_AUROC = 0.25  # over the root of the rows: roughly the standard error of a gap between two like rankings
_LEAST_WEIGHT = 0.002  # too little to change an order, but the feature shows in a score's contributions
_WORTH_KEEPING = 0.1  # log-odds by which one of the paper's features moves a probe; below it, its layer is open


def fit_auto(
    readings: Sequence[Reading],
    wrong: np.ndarray,
    folds: list[Fold],
    directions: Directions,
    depth: int,
    start: Mapping[str, Head] | None,
) -> Linear:
    """Fit the signals, then add the paper's features with the weight that they earn beside them.

    The readings already hold their verdicts, and `start` comes from `starting_heads`.
    """
    if start:
        linear, held_out_logits = adapt(start, readings, wrong, folds)
    else:
        linear, held_out_logits = fit_from_scratch(readings, wrong, folds)

    heads = dict(linear.heads)
    for name, head, weight in _paper_features(linear, held_out_logits, readings, wrong, folds, directions, depth):
        if weight > _WORTH_KEEPING or name not in linear.heads:
            heads[name] = replace(head, weights=head.weights * max(weight, _LEAST_WEIGHT))
    return replace(linear, heads=heads)


def fit_beside_checker(
    readings: Sequence[Reading],
    wrong: np.ndarray,
    folds: list[Fold],
    directions: Directions,
    depth: int,
    start: Mapping[str, Head],
    in_use: Collection[str],
) -> Linear:
    """As `fit_auto`, but keep the order of the starting probe unless held-out rows show a better one.

    `in_use` names that probe's own heads. Any other signal costs a second pass over each answer, and must earn it.
    """
    own_heads = {name: head for name, head in start.items() if name in in_use}
    linear, held_out_logits = rescale(own_heads, readings, wrong, folds)
    adapted, adapted_logits = adapt(start, readings, wrong, folds)
    gain = auroc(adapted_logits, wrong) - auroc(held_out_logits, wrong)
    if gain > _CHANCE_AUROC / np.sqrt(len(wrong)):
        linear = adapted
        held_out_logits = adapted_logits

    heads = dict(linear.heads)
    for name, head, weight in _paper_features(linear, held_out_logits, readings, wrong, folds, directions, depth):
        if weight > _WORTH_KEEPING:
            heads[name] = replace(head, weights=head.weights * weight)
    return replace(linear, heads=heads)


def _paper_features(
    linear: Linear,
    held_out_logits: np.ndarray,
    readings: Sequence[Reading],
    wrong: np.ndarray,
    folds: list[Fold],
    directions: Directions,
    depth: int,
) -> list[tuple[str, Head, float]]:
    """Return each of the paper's features that `linear` makes no use of, with the weight that it earns beside it."""
    offered = _open_directions(linear, directions, readings)
    if not offered:
        return []
    layers = spread_layers(depth)
    features = _held_out_features(offered, readings, wrong, layers, folds)
    weights = _earned_weights(held_out_logits, features, wrong)
    chosen = choose_features(offered, readings, wrong, layers)
    return list(zip(chosen, chosen.values(), weights, strict=True))


def _open_directions(linear: Linear, directions: Directions, readings: Sequence[Reading]) -> Directions:
    """Return the directions of those features that the probe does not already make use of."""
    inherited = {name: linear.heads[name] for name in directions if name in linear.heads}
    contributions = Linear(inherited, bias=0).contributions(readings)
    in_use = {name for name, log_odds in contributions.items() if log_odds.std() > _WORTH_KEEPING}
    return {name: by_layer for name, by_layer in directions.items() if name not in in_use}


def _held_out_features(
    directions: Directions, readings: Sequence[Reading], wrong: np.ndarray, layers: Sequence[int], folds: list[Fold]
) -> np.ndarray:
    """Return each row's value of each feature, with the layer and the sign that the other folds chose."""
    features = np.zeros((len(wrong), len(directions)))
    for fitted, held in folds:
        heads = choose_features(directions, [readings[row] for row in fitted], wrong[fitted], layers)
        features[held] = feature_values(heads, [readings[row] for row in held])
    return features


def _earned_weights(logits: np.ndarray, features: np.ndarray, wrong: np.ndarray) -> np.ndarray:
    """Return the features' regression weights beside `logits`, less the share of their gain that chance explains."""
    baseline = np.column_stack([logits, np.ones(len(wrong))])
    baseline_weights = fit_logistic(baseline, wrong, _prior_beside_logits(np.zeros(0)))

    both = np.column_stack([baseline, features])
    of_features = slice(baseline.shape[1], None)
    trial_weights = fit_logistic(both, wrong, _prior_beside_logits(np.ones(features.shape[1])))
    is_useful = trial_weights[of_features] > 0  # a useless feature looks inverted out of fold
    weights = fit_logistic(both, wrong, _prior_beside_logits(is_useful))

    gain = log_loss(baseline @ baseline_weights, wrong) - log_loss(both @ weights, wrong)
    return weights[of_features] * (1 - _CHANCE_GAIN / max(gain, _CHANCE_GAIN))


def _prior_beside_logits(feature_spreads: np.ndarray) -> Prior:
    """Return the prior for log-odds that are expected to hold, a constant, and features expected to add nothing."""
    return Prior(mean=np.r_[1.0, 0.0, np.zeros(len(feature_spreads))], spread=np.r_[1.0, 1.0, feature_spreads])
