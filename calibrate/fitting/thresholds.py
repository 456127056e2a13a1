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
    """Scored answers, each with its label and its group."""

    uncertainty: np.ndarray
    wrong: np.ndarray
    groups: np.ndarray


class _Counts(NamedTuple):
    """For each of some thresholds: how many answers it accepts, and how many of those are wrong."""

    accepted: np.ndarray
    errors: np.ndarray


def threshold_for_risk(uncertainty: np.ndarray, wrong: np.ndarray, risk: float) -> float | None:
    """Return the threshold that accepts most while at most `risk` of the accepted are wrong, or None if none does."""
    thresholds = _candidates(uncertainty)
    counts = _counts(uncertainty, wrong, thresholds)
    within_risk = thresholds[counts.errors <= risk * counts.accepted + 1e-9]
    if not len(within_risk):
        return None
    return float(within_risk[-1])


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
    """Return whether each row is accepted by the threshold that the other folds chose."""
    accepted = np.zeros(len(wrong), bool)
    for held in folds:
        threshold = threshold_for_risk(np.delete(uncertainty, held), np.delete(wrong, held), risk)
        accepted[held] = uncertainty[held] < (threshold or 0)
    return accepted


def risk_interval(wrong: np.ndarray, groups: np.ndarray) -> list[float] | None:
    """Return Clopper and Pearson's interval for the risk of these accepted answers, or None if there are none.

    It counts as many independent answers as their groups are seen to be worth.
    """
    if not len(wrong):
        return None
    risk = wrong.mean()
    size = _effective_size(wrong, groups)
    errors = risk * size
    rights = (1 - risk) * size
    tail = (1 - CONFIDENCE) / 2
    low = beta.ppf(tail, errors, rights + 1) if errors else 0
    high = beta.isf(tail, errors + 1, rights) if rights else 1
    return [float(low), float(high)]


def _effective_size(wrong: np.ndarray, groups: np.ndarray) -> float:
    """Return how many independent answers would measure the risk as closely as these grouped ones do."""
    _, group_of_row, sizes = np.unique(groups, return_inverse=True, return_counts=True)
    risk = wrong.mean()
    excess_errors = np.bincount(group_of_row, wrong - risk)
    variance_of_risk = np.square(excess_errors).sum() / len(wrong) ** 2
    if variance_of_risk <= 1e-12:  # the groups do not differ, which tells nothing: take Kish's effective size
        return float(len(wrong) ** 2 / (sizes @ sizes))
    return min(len(wrong), risk * (1 - risk) / variance_of_risk)


def certify(guide: Graded, held_out: Graded, risk: float) -> float | None:
    """Return a threshold whose true risk is at most `risk`, except in one calibration of twenty; or None.

    Thresholds are tested on `held_out` in rising order up to the first failure, which needs no correction for their
    number. The order must not depend on those rows, so `guide` fixes it: it begins where success looks likeliest.
    """
    thresholds = _candidates(guide.uncertainty)
    likeliest = _p_values(_effective_counts(guide, thresholds), risk).argmin()
    tested = thresholds[likeliest:]
    passes = _p_values(_effective_counts(held_out, tested), risk) <= 1 - CONFIDENCE
    certified = None
    for threshold, has_passed in zip(tested, passes, strict=True):
        if not has_passed:
            break
        certified = float(threshold)
    return certified


def labels_to_certify(rows: Graded, risk: float) -> int | None:
    """Return about how many held-out labels would do, if rates and groups stay as here; None if no number would."""
    counts = _effective_counts(rows, _candidates(rows.uncertainty))
    rates = (counts.errors + 0.5) / (counts.accepted + 1)  # a clean run of a few rows is not a rate of zero
    for labels in np.geomspace(len(rows.wrong) / 2, _MOST_LABELS, 80):
        accepted = np.floor(labels * counts.accepted / len(rows.wrong))
        expected = _Counts(accepted, errors=np.ceil(rates * accepted))
        passes = _p_values(expected, risk) <= 1 - CONFIDENCE
        if (passes & (rates < risk)).any():
            return round(labels)
    return None


def _candidates(uncertainty: np.ndarray) -> np.ndarray:
    """Return one threshold in each gap between the uncertainties, and 1."""
    levels = np.unique(uncertainty)
    return np.append((levels[:-1] + levels[1:]) / 2, 1.0)


def _counts(uncertainty: np.ndarray, wrong: np.ndarray, thresholds: np.ndarray) -> _Counts:
    accepted = np.searchsorted(np.sort(uncertainty), thresholds)
    errors = np.searchsorted(np.sort(uncertainty[wrong]), thresholds)
    return _Counts(accepted, errors)


def _effective_counts(rows: Graded, thresholds: np.ndarray) -> _Counts:
    """Return what the counts are worth if a group's answers are all right or all wrong: Kish's effective size.

    Whether they are cannot be told from the few errors of a sample that might pass, so the worst is assumed.
    """
    counts = _counts(rows.uncertainty, rows.wrong, thresholds)
    groups_as_accepted = rows.groups[np.argsort(rows.uncertainty)]
    # An answer that joins n others of its group adds 2n + 1 to the sum of the groups' squared sizes.
    squared_sizes = np.cumsum(2 * _earlier_in_group(groups_as_accepted) + 1)
    squared_sizes = np.append(1, squared_sizes)  # the 1 is for a threshold that accepts nothing
    worth_of_one = counts.accepted / squared_sizes[counts.accepted]
    return _Counts(counts.accepted * worth_of_one, counts.errors * worth_of_one)


def _earlier_in_group(groups: np.ndarray) -> np.ndarray:
    """Return, for each row, how many rows of its group come before it."""
    order = np.argsort(groups, stable=True)
    sorted_groups = groups[order]
    first_of_group = np.searchsorted(sorted_groups, sorted_groups)
    earlier = np.zeros(len(groups))
    earlier[order] = np.arange(len(groups)) - first_of_group
    return earlier


def _p_values(counts: _Counts, risk: float) -> np.ndarray:
    """Return the binomial chance of so few errors at this risk, extended to counts that are not whole."""
    accepted, errors = counts
    return np.where(errors < accepted, betainc(accepted - errors, errors + 1, 1 - risk), 1)
