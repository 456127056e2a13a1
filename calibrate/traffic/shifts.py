"""Whether a measure's values differ between two samples by more than chance, and by enough to matter."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.stats import norm, rankdata

_LEVELS = (np.arange(50) + 0.5) / 50
_TAILS = (0.1, 0.25, 0.5)  # the shares of the earlier values that lie beyond each cut, on either side
_LEAST_DISTANCE = 0.2  # a long log makes any difference significant; a smaller one than this does not matter


@dataclass(frozen=True)
class Sample:
    values: np.ndarray  # or their quantiles
    size: float  # how many independent values they are worth

    @classmethod
    def of(cls, values: Sequence[float], groups: Sequence[str]) -> "Sample":
        """Values of one group count for less, as far as they are seen to be alike, but together for at least one."""
        ranks = rankdata(values) - (len(values) + 1) / 2
        names, group_of = np.unique(groups, return_inverse=True)
        scatter_of_groups = np.square(np.bincount(group_of, ranks)).sum()
        if not scatter_of_groups:
            return cls(np.asarray(values, float), len(names))
        design_effect = max(scatter_of_groups / np.square(ranks).sum(), 1)
        return cls(np.asarray(values, float), float(max(len(values) / design_effect, len(names))))

    @property
    def quantiles(self) -> list[float]:
        return np.quantile(self.values, _LEVELS, method="inverted_cdf").round(4).tolist()


@dataclass(frozen=True)
class Shift:
    """`distance` is how much the share of values beyond a cut has grown. More than `limit` is drift."""

    measure: str
    before: float  # the median
    now: float
    distance: float
    limit: float

    @property
    def has_moved(self) -> bool:
        return self.distance > self.limit


def compare(measure: str, before: Sample, now: Sample, tolerance: float, false_alarms: float) -> Shift:
    """Return the shift at the cut where it is clearest. Values within `tolerance` of a cut have not passed it."""
    medians = float(np.median(before.values)), float(np.median(now.values))
    shifts = []
    for side in (1, -1):
        for tail in _TAILS:
            cut = np.quantile(side * before.values, 1 - tail)
            share_before = float(np.mean(side * before.values > cut))
            share_now = float(np.mean(side * now.values > cut + tolerance))
            limit = least_growth(share_before, before.size, now.size, false_alarms / (2 * len(_TAILS)))
            shifts.append(Shift(measure, *medians, max(share_now - share_before, 0), limit))
    return max(shifts, key=lambda shift: shift.distance / shift.limit)


def compare_shares(measure: str, before: Sample, now: Sample, false_alarms: float) -> Shift:
    """Return the shift of a measure that is 0 or 1 for each row. `before` and `now` are then its means."""
    share_before = float(before.values.mean())
    share_now = float(now.values.mean())
    growing = share_before if share_now >= share_before else 1 - share_before
    limit = least_growth(growing, before.size, now.size, false_alarms / 2)
    return Shift(measure, share_before, share_now, abs(share_now - share_before), limit)


def least_sign_of_a_tail(before: Sample, now: Sample, false_alarms: float) -> float:
    """Return how much the share beyond the outermost cut must grow for `compare` to notice."""
    return least_growth(_TAILS[0], before.size, now.size, false_alarms / (2 * len(_TAILS)))


def least_growth(share: float, size_before: float, size_now: float, false_alarms: float) -> float:
    """Return how much a share must grow to count, by Anscombe's arcsine test of two proportions."""
    angle = np.arcsin(np.sqrt((share * size_before + 3 / 8) / (size_before + 3 / 4)))
    margin = norm.isf(false_alarms) * np.sqrt(1 / size_before + 1 / size_now) / 2
    needed = np.sin(min(angle + margin, np.pi / 2)) ** 2
    return max(float(needed - share), _LEAST_DISTANCE)
