"""Measures a fit on rows that took no part in it, and puts its probabilities right."""

from collections import defaultdict
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import expit

from featuregap_rag.probe.linear import Linear
from featuregap_rag.signals.exact import exact_log_odds
from featuregap_rag.signals.reading import mean_state_name

from .fitter import Fitter
from .folds import Fold, make_folds
from .logistic import SPREAD_OF_BIAS, Prior, fit_logistic
from .metrics import prr
from .paper import Directions, orientation, project

_CURVE_SHARES = (0.25, 0.5)
_LEAST_SLOPE = 0.01  # rescaling may flatten the scores, but never turn their order round


@dataclass(frozen=True)
class Validated:
    """A fit on some rows, and what its folds said of each of them. Every array is out of fold."""

    linear: Linear
    directions: Directions
    folds: list[Fold]
    uncertainty: np.ndarray  # on the scale of `linear` in use, to rank by and to set thresholds on
    cross_fitted: np.ndarray  # rescaled by the other folds' map, to judge the probabilities by
    contributions: dict[str, np.ndarray]
    by_layer: dict[str, list[float]]  # the PRR of each of the paper's features alone
    by_labels: list[tuple[int, float]]  # the PRR with fewer labels


def cross_validate(fitter: Fitter, rows: np.ndarray, with_curve: bool = True) -> Validated:
    """Fit on `rows`, and score each of them by a fit on the other folds."""
    shares = _CURVE_SHARES if with_curve else ()
    wrong = fitter.wrong[rows]
    folds = make_folds(wrong, fitter.groups[rows])
    logits, aligned = np.zeros((2, len(rows)))
    contributions: dict[str, np.ndarray] = defaultdict(lambda: np.zeros(len(rows)))
    projections: dict[str, np.ndarray] = defaultdict(lambda: np.zeros((fitter.depth, len(rows))))
    with_fewer = np.zeros((len(shares), len(rows)))
    has_every_layer = mean_state_name(0) in fitter.readings[0]
    for fitted, held in folds:
        directions = fitter.directions(rows[fitted])
        fit = fitter.fitted(rows[fitted], directions)
        by_signal = fit.contributions(rows)
        everywhere = fit.linear.bias + np.sum(list(by_signal.values()), 0)
        logits[held], aligned[held] = everywhere[held], _aligned(everywhere)[held]
        for name, values in by_signal.items():
            contributions[name][held] = values[held] - values.mean()  # folds share the bias among signals differently
        for name, by_layer in directions.items() if has_every_layer else ():
            projections[name][:, held] = _projections(fitter, by_layer, rows[fitted], rows[held])
        for index, share in enumerate(shares):
            fewer = rows[fitted][_share_of_each_class(wrong[fitted], share)]
            with_fewer[index, held] = _aligned(fitter.fitted(fewer, directions).logits(rows))[held]

    def probabilities(chosen: np.ndarray, log_odds: np.ndarray) -> np.ndarray:
        """As at run time: the exact checks take no part in a fit, and are added to it."""
        return expit(log_odds + exact_log_odds(fitter.at(chosen), log_odds))

    cross_fitted = np.zeros(len(rows))
    for fitted, held in folds:
        slope, shift = _rescaling(logits[fitted], wrong[fitted])
        cross_fitted[held] = probabilities(rows[held], slope * logits[held] + shift)
    # Aligning divided by the spread of rows that were mostly fitted, which is wider than that of fresh ones.
    pooled = logits.mean() + logits.std() * _aligned(aligned)
    slope, shift = _rescaling(pooled, wrong)
    directions = fitter.directions(rows)
    final = fitter.fitted(rows, directions)
    size = len(rows) * (1 - 1 / len(folds))
    curve = zip((*shares, 1), (*with_fewer, aligned), strict=True)
    return Validated(
        linear=replace(final.linear.rescaled(slope, shift), adds_exact=True),
        directions=directions,
        folds=folds,
        uncertainty=probabilities(rows, slope * pooled + shift),
        cross_fitted=cross_fitted,
        contributions={
            name: slope * (contributions[name] + values.mean()) for name, values in final.contributions(rows).items()
        },
        by_layer={name: [prr(layer, wrong) for layer in layers] for name, layers in projections.items()},
        by_labels=[(round(size * share), prr(scores, wrong)) for share, scores in curve],
    )


def _aligned(logits: np.ndarray) -> np.ndarray:
    """A fold's own offset and scale run against its held-out rows, and would understate the pooled folds' ranking."""
    return (logits - logits.mean()) / (logits.std() or 1)


def _rescaling(logits: np.ndarray, wrong: np.ndarray) -> tuple[float, float]:
    """Platt scaling, which expects to change nothing. It turns about the logits' mean, so that the shift is free."""
    centre = float(logits.mean())
    features = np.column_stack([logits - centre, np.ones(len(logits))])
    slope, level = fit_logistic(features, wrong, Prior(np.array([1.0, centre]), np.array([0.4, SPREAD_OF_BIAS])))
    slope = max(float(slope), _LEAST_SLOPE)
    return slope, float(level - slope * centre)


def _projections(fitter: Fitter, by_layer: np.ndarray, fitted: np.ndarray, held: np.ndarray) -> np.ndarray:
    """Layer, held row: oriented and standardised on the fitted rows, so that the folds can be pooled."""
    layers = []
    for layer, direction in enumerate(by_layer):
        seen, unseen = (project(fitter.at(rows), direction, layer) for rows in (fitted, held))
        layers.append(orientation(seen, fitter.wrong[fitted]) * (unseen - seen.mean()) / (seen.std() or 1))
    return np.array(layers)


def _share_of_each_class(wrong: np.ndarray, share: float) -> np.ndarray:
    classes = (np.flatnonzero(wrong == side) for side in (False, True))
    return np.concatenate([rows[: int(np.ceil(share * len(rows)))] for rows in classes])
