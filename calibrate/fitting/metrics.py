"""How good a set of uncertainties is. `wrong` is a boolean array throughout."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from scipy.stats import rankdata

Metric = Callable[[np.ndarray, np.ndarray], float]


class Bin(NamedTuple):
    """Answers of about the same uncertainty."""

    mean_uncertainty: float
    share_wrong: float
    size: int


def prr(uncertainty: np.ndarray, wrong: np.ndarray) -> float:
    """Return the prediction-rejection ratio: 1 for the best order, 0 for a random one. Ties count as their mean."""
    if wrong.all() or not wrong.any():
        return np.nan
    area = _mean_running_accuracy(1 - _errors_in_rising_order(uncertainty, wrong))
    best_area = _mean_running_accuracy(~np.sort(wrong))
    random_area = 1 - wrong.mean()
    return float((area - random_area) / (best_area - random_area))


def auroc(uncertainty: np.ndarray, wrong: np.ndarray) -> float:
    """Return the area under the ROC curve.

    It comes from ranks: scikit-learn's takes forty times as long, and a report needs it for each resample and layer.
    """
    if wrong.all() or not wrong.any():
        return np.nan
    wrong_count = wrong.sum()
    right_count = len(wrong) - wrong_count
    mean_rank = rankdata(uncertainty)[wrong].mean()
    return float((mean_rank - (wrong_count + 1) / 2) / right_count)


def reliability(uncertainty: np.ndarray, wrong: np.ndarray, bins: int = 10) -> list[Bin]:
    """Return the answers in bins of equal count, from the least uncertain to the most."""
    predicted = np.sort(uncertainty)
    observed = _errors_in_rising_order(uncertainty, wrong)
    found = []
    for rows in np.array_split(np.arange(len(predicted)), bins):
        if len(rows):
            found.append(Bin(float(predicted[rows].mean()), float(observed[rows].mean()), len(rows)))
    return found


def ece(uncertainty: np.ndarray, wrong: np.ndarray) -> float:
    """Return the expected calibration error: the mean gap between a bin's uncertainty and its share of errors."""
    gaps = [abs(predicted - observed) * size for predicted, observed, size in reliability(uncertainty, wrong)]
    return sum(gaps) / len(wrong)


def resamples(groups: Sequence[str] | np.ndarray, count: int = 400, seed: int = 0) -> list[np.ndarray]:
    """Return the row indices of bootstrap draws of whole groups, since rows on one passage err together."""
    names, group_of_row = np.unique(groups, return_inverse=True)
    equal_chances = np.full(len(names), 1 / len(names))
    draws = np.random.default_rng(seed).multinomial(len(names), equal_chances, count)
    rows = np.arange(len(group_of_row))
    return [np.repeat(rows, times_drawn[group_of_row]) for times_drawn in draws]


def interval(values: Sequence[float] | np.ndarray) -> list[float] | None:
    """Return the ends of the middle 95% of the draws that gave a value, or None if none did."""
    known = np.array(values)[np.isfinite(values)]
    if not len(known):
        return None
    return np.quantile(known, [0.025, 0.975]).tolist()


def _errors_in_rising_order(uncertainty: np.ndarray, wrong: np.ndarray) -> np.ndarray:
    """Return 1 for each wrong answer and 0 for each right one, by rising uncertainty. Ties all get their mean."""
    _, level_of_row, counts = np.unique(uncertainty, return_inverse=True, return_counts=True)
    error_rates = np.bincount(level_of_row, wrong) / counts
    return np.repeat(error_rates, counts)


def _mean_running_accuracy(right: np.ndarray) -> float:
    """Return the mean accuracy of the first answer, the first two, and so on."""
    return float((right.cumsum() / np.arange(1, len(right) + 1)).mean())
