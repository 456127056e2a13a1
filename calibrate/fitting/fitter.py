"""Fits either method on any subset of a fixed set of rows."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from featuregap_rag.errors import FeatureGapError
from featuregap_rag.probe.checker import Checker
from featuregap_rag.probe.claim_head import ClaimHead
from featuregap_rag.probe.linear import ClaimJudge, Linear, with_verdicts
from featuregap_rag.probe.probe import Method, Probe
from featuregap_rag.signals.reading import Reading

from .adaptation import rescale
from .auto import fit_auto, fit_beside_checker
from .folds import Fold, inner_folds
from .heads import starting_heads
from .marks import Faults, MarkedAnswers
from .paper import Differences, Directions, find_directions, fit_paper
from .tuning import CheckerTuner


@dataclass(frozen=True)
class Fit:
    """A fitted map, which scores the fitter's rows without running the claim head again."""

    linear: Linear
    _readings: Sequence[Reading]  # all of the fitter's, with their verdicts

    def contributions(self, rows: np.ndarray) -> dict[str, np.ndarray]:
        """Return each signal's share of these rows' log-odds."""
        return replace(self.linear, claims=None).contributions([self._readings[row] for row in rows])

    def logits(self, rows: np.ndarray) -> np.ndarray:
        """Return the log-odds that each of these rows is wrong."""
        return replace(self.linear, claims=None).logits([self._readings[row] for row in rows])


class _Judged(NamedTuple):
    """What judges the claims in one fit, and readings with their verdicts."""

    claims: ClaimJudge | None
    all_readings: Sequence[Reading]
    fitted_readings: Sequence[Reading]  # of the fit's rows; where it was tuned on them, their verdicts are held out


@dataclass(frozen=True)
class Fitter:
    """All that a fit needs. `rows` in its methods are indices into `readings`."""

    method: Method
    readings: Sequence[Reading]
    wrong: np.ndarray
    groups: np.ndarray
    depth: int
    start: Probe | None = None
    differences: Differences = field(default_factory=dict)
    known_directions: Directions = field(default_factory=dict)  # found on other rows, in place of `differences`
    claims: ClaimJudge | None = None
    faults: Sequence[Faults] = ()  # each row's, to tune `claims` by
    unlabelled: Sequence[Reading] = ()
    keeps_order: bool = False  # of `start`, so that only its scale and bias are fitted

    def directions(self, rows: np.ndarray) -> Directions:
        """Return the directions of the paper's features: the known ones, or else those that these rows give."""
        return self.known_directions or find_directions(self.differences, rows.tolist())

    def at(self, rows: np.ndarray) -> list[Reading]:
        """Return these rows' readings."""
        return [self.readings[row] for row in rows]

    def fit(self, rows: np.ndarray, directions: Directions) -> Linear:
        """Fit on these rows, and return the map from readings to log-odds."""
        return self.fitted(rows, directions).linear

    def fitted(self, rows: np.ndarray, directions: Directions) -> Fit:
        """Fit on these rows, and return the map in a form that scores any of the fitter's rows quickly."""
        if self.method == "paper":
            return self._fit_paper(rows, directions)
        return self._fit_auto(rows, directions)

    def _fit_paper(self, rows: np.ndarray, directions: Directions) -> Fit:
        if not directions:
            raise FeatureGapError("too few rows fit the model's window with the paper's contrasting prompts added")
        linear = fit_paper(directions, self.at(rows), self.wrong[rows], self.depth)
        return Fit(linear, self.readings)

    def _fit_auto(self, rows: np.ndarray, directions: Directions) -> Fit:
        wrong = self.wrong[rows]
        folds = inner_folds(wrong, self.groups[rows])
        if self.start and self.keeps_order:
            untuned = self._readings_with_verdicts
            linear, _ = rescale(self.start.heads, [untuned[row] for row in rows], wrong, folds)
            return Fit(replace(linear, claims=self.claims), untuned)

        claims, all_readings, readings = self._tuned(rows, folds)
        start = None
        if self.start:
            start = starting_heads(self.start.heads, [*readings, *self.unlabelled])
        if self.start and start and isinstance(claims, Checker):
            in_use = self.start.heads.keys()
            linear = fit_beside_checker(readings, wrong, folds, directions, self.depth, start, in_use)
        else:
            linear = fit_auto(readings, wrong, folds, directions, self.depth, start)
        return Fit(replace(linear, claims=claims), all_readings)

    def _tuned(self, rows: np.ndarray, folds: list[Fold]) -> _Judged:
        """Return what judges the claims once these rows have tuned it, if they can, and its verdicts."""
        if self._checker_tuner:
            tuned = self._checker_tuner.tune(rows, self.wrong[rows], folds)
            if tuned:
                return _Judged(tuned.checker, with_verdicts(tuned.checker, self.readings), tuned.held_out)

        marked = self._marked_answers
        head = marked.tuned_head(rows) if marked else None
        if marked and head:
            all_readings = marked.with_verdicts(head, range(len(self.readings)))
            held_out = marked.with_held_out_verdicts(rows, folds)
            return _Judged(head, all_readings, [held_out.get(row, all_readings[row]) for row in rows])

        untuned = self._readings_with_verdicts
        return _Judged(self.claims, untuned, [untuned[row] for row in rows])

    @cached_property
    def _readings_with_verdicts(self) -> Sequence[Reading]:
        return with_verdicts(self.claims, self.readings)

    @cached_property
    def _marked_answers(self) -> MarkedAnswers | None:
        """None unless there is a claim head to tune, and a mark to tune it by."""
        if isinstance(self.claims, ClaimHead) and any(self.faults):
            return MarkedAnswers(self.claims, self.readings, self.faults)
        return None

    @cached_property
    def _checker_tuner(self) -> CheckerTuner | None:
        """None unless there is a checker, and it is to be tuned."""
        if isinstance(self.claims, Checker) and self.faults:
            return CheckerTuner(self.claims, self._readings_with_verdicts, self.faults)
        return None
