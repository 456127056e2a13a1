"""Thresholds for a risk: an estimate, and a guarantee. An answer is accepted when its uncertainty is below one."""

import numpy as np
from scipy.stats import binom, binomtest

CONFIDENCE = 0.95
_MOST_LABELS = 100_000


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


def risk_interval(errors: int, accepted: int) -> list[float] | None:
    return [float(end) for end in binomtest(errors, accepted).proportion_ci(CONFIDENCE)] if accepted else None


def certify(guide: tuple[np.ndarray, np.ndarray], held_out: tuple[np.ndarray, np.ndarray], risk: float) -> float | None:
    """A threshold whose true risk is at most `risk`, except in one calibration of twenty; or None.

    Each argument is uncertainties and `wrong`. Thresholds are tested on `held_out` in rising order up to the first
    failure, which needs no correction for their number. The order must not depend on those rows, so `guide` fixes
    it: it begins where success looks likeliest.
    """
    thresholds = _candidates(guide[0])
    accepted, errors = _counts(*guide, thresholds)
    start = binom.cdf(errors, accepted, risk).argmin()
    accepted, errors = _counts(*held_out, thresholds[start:])
    passed = int(np.cumprod(binom.cdf(errors, accepted, risk) <= 1 - CONFIDENCE).sum())
    return float(thresholds[start + passed - 1]) if passed else None


def labels_to_certify(uncertainty: np.ndarray, wrong: np.ndarray, risk: float) -> int | None:
    """About how many held-out labels would do, if the rates stay as they are here; None if no number would."""
    accepted, errors = _counts(uncertainty, wrong, _candidates(uncertainty))
    rates = (errors + 0.5) / (accepted + 1)  # a clean run of a few rows is not a rate of zero
    for labels in np.geomspace(len(wrong) / 2, _MOST_LABELS, 80):
        sizes = np.floor(labels * accepted / len(wrong))
        if ((rates < risk) & (binom.cdf(np.ceil(rates * sizes), sizes, risk) <= 1 - CONFIDENCE)).any():
            return round(labels)
    return None
