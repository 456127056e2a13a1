"""Cross-validation that keeps groups together."""

from typing import NamedTuple

import numpy as np
from sklearn.model_selection import StratifiedGroupKFold

from featuregap_rag.errors import FeatureGapError

_INNER_FOLDS = 4
_MOST_BUNDLES = 256
_TOO_FEW_GROUPS = (
    "nearly all the right answers, or all the wrong ones, share a group or a context; add more varied rows"
)


class Fold(NamedTuple):
    """The indices of the rows to fit on, and of those held out."""

    fitted: np.ndarray
    held: np.ndarray


def make_folds(wrong: np.ndarray, groups: np.ndarray, count: int = 5) -> list[Fold]:
    """Return up to `count` folds, each with right and wrong answers to fit on. Raise if the groups allow none."""
    right_groups = set(groups[~wrong])
    wrong_groups = set(groups[wrong])
    count = min(count, len(right_groups), len(wrong_groups))
    if count < 2:
        raise FeatureGapError(_TOO_FEW_GROUPS)
    bundles = deal_groups(groups, _MOST_BUNDLES)  # the splitter's time grows with the number of groups
    splits = StratifiedGroupKFold(count).split(wrong, wrong, bundles)
    folds = [Fold(fitted, held) for fitted, held in splits if len(held)]
    if any(len(set(wrong[fold.fitted])) < 2 for fold in folds):
        raise FeatureGapError(_TOO_FEW_GROUPS)
    return folds


def inner_folds(wrong: np.ndarray, groups: np.ndarray) -> list[Fold]:
    """Return the folds for choices within one fit, or none if its rows are too few to judge by."""
    try:
        return make_folds(wrong, groups, _INNER_FOLDS)
    except FeatureGapError:
        return []


def deal_groups(groups: np.ndarray, count: int) -> np.ndarray:
    """Deal whole groups at random into `count` piles, and return each row's pile."""
    names, group_of_row = np.unique(groups, return_inverse=True)
    pile_of_group = np.random.default_rng(0).permutation(len(names)) % count
    return pile_of_group[group_of_row]
