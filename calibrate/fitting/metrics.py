"""How good a set of uncertainties is. `wrong` is a boolean array throughout."""

from collections.abc import Callable, Sequence

import numpy as np
from scipy.stats import rankdata

Metric = Callable[[np.ndarray, np.ndarray], float]


def _by_level(uncertainty: np.ndarray, wrong: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The distinct uncertainties in rising order, with how many answers and how many wrong ones each has."""
    levels, level_of, counts = np.unique(uncertainty, return_inverse=True, return_counts=True)
    return levels, counts, np.bincount(level_of, wrong)


def _mean_running_accuracy(right: np.ndarray) -> float:
    return float((right.cumsum() / np.arange(1, len(right) + 1)).mean())


def prr(uncertainty: np.ndarray, wrong: np.ndarray) -> float:
    """Prediction-rejection ratio: 1 for the best order, 0 for a random one. Ties count as their mean."""
    if wrong.all() or not wrong.any():
        return np.nan
    _, counts, errors = _by_level(uncertainty, wrong)
    accuracy = 1 - wrong.mean()
    area = _mean_running_accuracy(np.repeat(1 - errors / counts, counts))
    return float((area - accuracy) / (_mean_running_accuracy(~np.sort(wrong)) - accuracy))


def auroc(uncertainty: np.ndarray, wrong: np.ndarray) -> float:
    """From ranks: scikit-learn's takes forty times as long, and a report needs it for each resample and each layer."""
    if wrong.all() or not wrong.any():
        return np.nan
    errors = wrong.sum()
    return float((rankdata(uncertainty)[wrong].mean() - (errors + 1) / 2) / (len(wrong) - errors))


def reliability(uncertainty: np.ndarray, wrong: np.ndarray, bins: int = 10) -> list[tuple[float, float, int]]:
    """Mean uncertainty, share wrong and size of each bin. The bins are of equal count."""
    levels, counts, errors = _by_level(uncertainty, wrong)
    said, seen = np.repeat(levels, counts), np.repeat(errors / counts, counts)
    parts = [part for part in np.array_split(np.arange(len(said)), bins) if len(part)]
    return [(float(said[part].mean()), float(seen[part].mean()), len(part)) for part in parts]


def ece(uncertainty: np.ndarray, wrong: np.ndarray) -> float:
    return sum(abs(said - seen) * size for said, seen, size in reliability(uncertainty, wrong)) / len(wrong)


def resamples(groups: Sequence[str] | np.ndarray, count: int = 400, seed: int = 0) -> list[np.ndarray]:
    """Row indices of bootstrap draws of whole groups, since rows on one passage err together."""
    _, group_of, sizes = np.unique(groups, return_inverse=True, return_counts=True)
    draws = np.random.default_rng(seed).multinomial(len(sizes), np.full(len(sizes), 1 / len(sizes)), count)
    return [np.repeat(np.arange(len(group_of)), times[group_of]) for times in draws]


def interval(values: Sequence[float] | np.ndarray) -> list[float] | None:
    """The middle 95% of the draws that gave a value."""
    known = np.array(values)[np.isfinite(values)]
    return np.quantile(known, [0.025, 0.975]).tolist() if len(known) else None
