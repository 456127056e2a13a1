"""Thresholds for a risk: an estimate, and a guarantee. An answer is accepted when its uncertainty is below one."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import betainc
from scipy.stats import beta

from featuregap_rag.errors import FeatureGapError

CONFIDENCE = 0.95
_MOST_LABELS = 100_000
_AIMS = (1, 0.9, 0.75, 0.5, 0.25)  # shares of the allowed risk
_ENOUGH_ACCEPTED = 10  # a clean run of fewer answers says nothing


class Graded(NamedTuple):
    uncertainty: np.ndarray
    wrong: np.ndarray
    groups: np.ndarray


def _candidates(uncertainty: np.ndarray) -> np.ndarray:
    """One threshold in each gap between the uncertainties, and 1."""
    levels = np.unique(uncertainty)
    return np.append((levels[:-1] + levels[1:]) / 2, 1.0)


def _counts(uncertainty: np.ndarray, wrong: np.ndarray, thresholds: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """How many answers each threshold accepts, and how many of those are wrong."""
    return np.searchsorted(np.sort(uncertainty), thresholds), np.searchsorted(np.sort(uncertainty[wrong]), thresholds)


def threshold_for_risk(uncertainty: np.ndarray, wrong: np.ndarray, risk: float) -> float | None:
    """The one that accepts most while at most `risk` of the accepted are wrong."""
    thresholds = _candidates(uncertainty)
    accepted, errors = _counts(uncertainty, wrong, thresholds)
    safe = thresholds[errors <= risk * accepted + 1e-9]
    return float(safe[-1]) if len(safe) else None


def estimate(
    uncertainty: np.ndarray, wrong: np.ndarray, folds: Sequence[np.ndarray], risk: float
) -> tuple[float, np.ndarray]:
    """Return a threshold for `risk`, and which rows are accepted by thresholds that the other folds chose.

    A threshold looks too good on the rows that chose it. So it aims lower and lower until the held-out rows keep to
    the risk, and raises if they never do.
    """
    enough = min(_ENOUGH_ACCEPTED, 1 / risk)
    missed = []
    for share in _AIMS:
        threshold = threshold_for_risk(uncertainty, wrong, share * risk)
        accepted = _accepted_held_out(uncertainty, wrong, folds, share * risk)
        if threshold is None or accepted.sum() < enough:
            break
        if wrong[accepted].mean() <= risk:
            return threshold, accepted
        missed.append(wrong[accepted].mean())
    found = "too few answers pass to tell"
    if missed:
        found = f"held out, {min(missed):.1%} or more of the accepted answers were wrong"
    raise FeatureGapError(
        f"no threshold keeps the risk within {risk:g} on these rows, of which {wrong.mean():.0%} are wrong: "
        f"{found}. Label more rows, allow more risk, "
        "or leave --max-risk out and see the report's curve"
    )


def _accepted_held_out(
    uncertainty: np.ndarray, wrong: np.ndarray, folds: Sequence[np.ndarray], risk: float
) -> np.ndarray:
    accepted = np.zeros(len(wrong), bool)
    for held in folds:
        threshold = threshold_for_risk(np.delete(uncertainty, held), np.delete(wrong, held), risk)
        accepted[held] = uncertainty[held] < (threshold or 0)
    return accepted


def risk_interval(wrong: np.ndarray, groups: np.ndarray) -> list[float] | None:
    """Of accepted answers: Clopper and Pearson's, for as many independent ones as their groups are seen to be worth."""
    if not len(wrong):
        return None
    _, group_of, sizes = np.unique(groups, return_inverse=True, return_counts=True)
    risk = wrong.mean()
    scatter = np.square(np.bincount(group_of, wrong - risk)).sum() / len(wrong) ** 2
    worth = min(len(wrong), risk * (1 - risk) / scatter) if scatter > 1e-12 else len(wrong) ** 2 / (sizes @ sizes)
    errors, rights, tail = risk * worth, (1 - risk) * worth, (1 - CONFIDENCE) / 2
    low = beta.ppf(tail, errors, rights + 1) if errors else 0
    return [float(low), float(beta.isf(tail, errors + 1, rights) if rights else 1)]


def certify(guide: Graded, held_out: Graded, risk: float) -> float | None:
    """A threshold whose true risk is at most `risk`, except in one calibration of twenty; or None.

    Thresholds are tested on `held_out` in rising order up to the first failure, which needs no correction for their
    number. The order must not depend on those rows, so `guide` fixes it: it begins where success looks likeliest.
    """
    thresholds = _candidates(guide.uncertainty)
    start = _p_values(*_independent_counts(guide, thresholds), risk).argmin()
    p_values = _p_values(*_independent_counts(held_out, thresholds[start:]), risk)
    passed = int(np.cumprod(p_values <= 1 - CONFIDENCE).sum())
    return float(thresholds[start + passed - 1]) if passed else None


def labels_to_certify(rows: Graded, risk: float) -> int | None:
    """About how many held-out labels would do, if rates and groups stay as they are here; None if no number would."""
    accepted, errors = _independent_counts(rows, _candidates(rows.uncertainty))
    rates = (errors + 0.5) / (accepted + 1)  # a clean run of a few rows is not a rate of zero
    for labels in np.geomspace(len(rows.wrong) / 2, _MOST_LABELS, 80):
        sizes = np.floor(labels * accepted / len(rows.wrong))
        if ((rates < risk) & (_p_values(sizes, np.ceil(rates * sizes), risk) <= 1 - CONFIDENCE)).any():
            return round(labels)
    return None


def _independent_counts(rows: Graded, thresholds: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """As `_counts`, but what they are worth if a group's answers are all right or all wrong: Kish's effective size.

    Whether they are cannot be told from the few errors of a sample that might pass, so the worst is assumed.
    """
    accepted, errors = _counts(rows.uncertainty, rows.wrong, thresholds)
    rising = rows.groups[np.argsort(rows.uncertainty)]
    order, earlier = np.argsort(rising, stable=True), np.zeros(len(rising))
    earlier[order] = np.arange(len(rising)) - np.searchsorted(rising[order], rising[order])
    squared_sizes = np.append(1, np.cumsum(2 * earlier + 1))[accepted]
    return accepted * (accepted / squared_sizes), errors * (accepted / squared_sizes)


def _p_values(accepted: np.ndarray, errors: np.ndarray, risk: float) -> np.ndarray:
    """The binomial chance of so few errors at this risk, extended to counts that are not whole."""
    return np.where(errors < accepted, betainc(accepted - errors, errors + 1, 1 - risk), 1)
