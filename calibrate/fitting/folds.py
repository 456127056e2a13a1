"""Cross-validation that keeps groups together."""

from collections.abc import Iterator

import numpy as np
from sklearn.model_selection import StratifiedGroupKFold

from featuregap_rag.errors import FeatureGapError

Fold = tuple[np.ndarray, np.ndarray]  # the rows to fit on, and the rows held out


def make_folds(wrong: np.ndarray, groups: np.ndarray, count: int = 5) -> list[Fold]:
    count = min(count, *(len(set(groups[wrong == side])) for side in (False, True)))
    folds = [fold for fold in _split(wrong, groups, count) if len(fold[1])] if count > 1 else []
    if not folds or any(len(set(wrong[fitted])) < 2 for fitted, _ in folds):
        raise FeatureGapError(
            "nearly all the right answers, or all the wrong ones, share a group or a context; add more varied rows"
        )
    return folds


def inner_folds(wrong: np.ndarray, groups: np.ndarray) -> list[Fold]:
    """For choices within one fit; none if its rows are too few to judge by."""
    try:
        return make_folds(wrong, groups, 4)
    except FeatureGapError:
        return []


def _split(wrong: np.ndarray, groups: np.ndarray, count: int) -> Iterator[Fold]:
    # The splitter's time grows with the number of groups, so many small ones are first dealt into fewer.
    names, group_of = np.unique(groups, return_inverse=True)
    bundles = np.random.default_rng(0).permutation(len(names))[group_of] % 256
    return StratifiedGroupKFold(count).split(wrong, wrong, bundles)
