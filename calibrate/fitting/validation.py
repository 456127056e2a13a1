"""Measures a fit on rows that took no part in it, and puts its probabilities right."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy.special import expit

from featuregap_rag.probe.checker import Checker
from featuregap_rag.probe.linear import Linear
from featuregap_rag.signals.exact import exact_log_odds
from featuregap_rag.signals.reading import mean_state_name

from .fitter import Fit, Fitter
from .folds import Fold, make_folds
from .logistic import SPREAD_OF_BIAS, Prior, fit_logistic
from .metrics import auroc, prr
from .paper import Directions, orientation, project

_CURVE_SHARES = (0.25, 0.5)
_LEAST_SLOPE = 0.01  # rescaling may flatten the scores, but never turn their order round
_SPREAD_OF_SLOPE = 0.4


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


class _FoldFit(NamedTuple):
    """A fold, whose indices are positions in the `rows` being validated, and what was fitted on it."""

    fold: Fold
    directions: Directions
    fit: Fit


def cross_validate(fitter: Fitter, rows: np.ndarray, with_curve: bool = True) -> Validated:
    """Fit on `rows`, and score each of them by a fit on the other folds.

    A starting probe with a checker is only rescaled if those scores rank the rows worse than its own.
    """
    validated = _cross_validate(fitter, rows, with_curve)
    if not (fitter.start and isinstance(fitter.claims, Checker)):
        return validated
    wrong = fitter.wrong[rows]
    start_logits = fitter.start.linear.logits(fitter.at(rows))
    if auroc(validated.uncertainty, wrong) >= auroc(start_logits, wrong):
        return validated
    rescaled = _cross_validate(replace(fitter, keeps_order=True), rows, with_curve=False)
    return replace(rescaled, by_labels=validated.by_labels)  # which still tells whether more labels would help


def _cross_validate(fitter: Fitter, rows: np.ndarray, with_curve: bool) -> Validated:
    wrong = fitter.wrong[rows]
    folds = make_folds(wrong, fitter.groups[rows])
    fold_fits = []
    for fold in folds:
        fold_directions = fitter.directions(rows[fold.fitted])
        fold_fits.append(_FoldFit(fold, fold_directions, fitter.fitted(rows[fold.fitted], fold_directions)))
    logits, aligned, centred_contributions = _held_out_scores(fold_fits, rows)

    # Aligning divided by the spread of rows that were mostly fitted, which is wider than that of fresh ones.
    pooled = logits.mean() + logits.std() * _standardised(aligned)
    slope, shift = _platt_scaling(pooled, wrong)

    directions = fitter.directions(rows)
    final = fitter.fitted(rows, directions)
    contributions = {}
    for name, values in final.contributions(rows).items():
        contributions[name] = slope * (centred_contributions[name] + values.mean())

    labels_per_fit = len(rows) * (1 - 1 / len(folds))
    by_labels = []
    if with_curve:
        for share in _CURVE_SHARES:
            scores = _scores_with_fewer_labels(fitter, fold_fits, rows, share)
            by_labels.append((round(labels_per_fit * share), prr(scores, wrong)))
    by_labels.append((round(labels_per_fit), prr(aligned, wrong)))

    return Validated(
        linear=replace(final.linear.rescaled(slope, shift), adds_exact=True),
        directions=directions,
        folds=folds,
        uncertainty=_probabilities(fitter, rows, slope * pooled + shift),
        cross_fitted=_cross_fitted(fitter, folds, rows, logits),
        contributions=contributions,
        by_layer=_prr_by_layer(fitter, fold_fits, rows),
        by_labels=by_labels,
    )


def _held_out_scores(
    fold_fits: Sequence[_FoldFit], rows: np.ndarray
) -> tuple[np.ndarray, np.ndarray, dict[str, np.ndarray]]:
    """Return each row's held-out log-odds, the same aligned across the folds, and each signal's centred share.

    A fold's own offset and scale run against its held-out rows, and would understate the pooled folds' ranking. So
    the aligned log-odds are standardised in each fold.
    """
    logits = np.zeros(len(rows))
    aligned = np.zeros(len(rows))
    contributions: dict[str, np.ndarray] = defaultdict(lambda: np.zeros(len(rows)))
    for fold, _, fit in fold_fits:
        by_signal = fit.contributions(rows)
        all_logits = fit.linear.bias + np.sum(list(by_signal.values()), axis=0)
        logits[fold.held] = all_logits[fold.held]
        aligned[fold.held] = _standardised(all_logits)[fold.held]
        for name, values in by_signal.items():
            centred = values - values.mean()  # folds share the bias among signals differently
            contributions[name][fold.held] = centred[fold.held]
    return logits, aligned, contributions


def _scores_with_fewer_labels(
    fitter: Fitter, fold_fits: Sequence[_FoldFit], rows: np.ndarray, share: float
) -> np.ndarray:
    """Return each row's aligned held-out log-odds, from fits on only `share` of each fold's labels."""
    scores = np.zeros(len(rows))
    for fold, directions, _ in fold_fits:
        fitted_rows = rows[fold.fitted]
        fewer_rows = fitted_rows[_share_of_each_class(fitter.wrong[fitted_rows], share)]
        logits = fitter.fitted(fewer_rows, directions).logits(rows)
        scores[fold.held] = _standardised(logits)[fold.held]
    return scores


def _cross_fitted(fitter: Fitter, folds: Sequence[Fold], rows: np.ndarray, logits: np.ndarray) -> np.ndarray:
    """Return each row's probability, rescaled by a map that only the other folds' labels chose."""
    probabilities = np.zeros(len(rows))
    for fitted, held in folds:
        slope, shift = _platt_scaling(logits[fitted], fitter.wrong[rows[fitted]])
        probabilities[held] = _probabilities(fitter, rows[held], slope * logits[held] + shift)
    return probabilities


def _prr_by_layer(fitter: Fitter, fold_fits: Sequence[_FoldFit], rows: np.ndarray) -> dict[str, list[float]]:
    """Return the held-out PRR of each of the paper's features alone at each layer, if every layer was read."""
    if mean_state_name(0) not in fitter.readings[0]:
        return {}
    projections: dict[str, np.ndarray] = defaultdict(lambda: np.zeros((fitter.depth, len(rows))))
    for fold, directions, _ in fold_fits:
        for name, by_layer in directions.items():
            for layer, direction in enumerate(by_layer):
                projections[name][layer, fold.held] = _held_out_projections(fitter, rows, fold, direction, layer)
    wrong = fitter.wrong[rows]
    return {name: [prr(scores, wrong) for scores in by_layer] for name, by_layer in projections.items()}


def _held_out_projections(
    fitter: Fitter, rows: np.ndarray, fold: Fold, direction: np.ndarray, layer: int
) -> np.ndarray:
    """Return the held rows' projections, oriented and standardised on the fitted rows so that folds can be pooled."""
    fitted = project(fitter.at(rows[fold.fitted]), direction, layer)
    held = project(fitter.at(rows[fold.held]), direction, layer)
    sign = orientation(fitted, fitter.wrong[rows[fold.fitted]])
    return sign * (held - fitted.mean()) / (fitted.std() or 1)


def _probabilities(fitter: Fitter, rows: np.ndarray, logits: np.ndarray) -> np.ndarray:
    """Return the rows' probabilities as at run time: the exact checks take no part in a fit, and are added to it."""
    return expit(logits + exact_log_odds(fitter.at(rows), logits))


def _standardised(logits: np.ndarray) -> np.ndarray:
    return (logits - logits.mean()) / (logits.std() or 1)


def _platt_scaling(logits: np.ndarray, wrong: np.ndarray) -> tuple[float, float]:
    """Return the slope and the shift that fit the log-odds to the labels.

    The prior expects to change nothing. The line turns about the logits' mean, so that the shift is free.
    """
    centre = float(logits.mean())
    features = np.column_stack([logits - centre, np.ones(len(logits))])
    prior = Prior(mean=np.array([1.0, centre]), spread=np.array([_SPREAD_OF_SLOPE, SPREAD_OF_BIAS]))
    slope, value_at_centre = fit_logistic(features, wrong, prior)
    slope = max(float(slope), _LEAST_SLOPE)
    return slope, float(value_at_centre - slope * centre)


def _share_of_each_class(wrong: np.ndarray, share: float) -> np.ndarray:
    """Return the indices of the first `share` of the right answers, and of the wrong ones."""
    kept = []
    for indices in (np.flatnonzero(~wrong), np.flatnonzero(wrong)):
        count = int(np.ceil(share * len(indices)))
        kept.append(indices[:count])
    return np.concatenate(kept)
