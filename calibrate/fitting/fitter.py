"""Fits either method on any subset of a fixed set of rows."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from featuregap_rag.errors import FeatureGapError
from featuregap_rag.probe.claim_head import ClaimHead
from featuregap_rag.probe.linear import ClaimJudge, Linear, with_verdicts
from featuregap_rag.probe.probe import Method, Probe
from featuregap_rag.signals.reading import Reading

from .auto import fit_auto, starting_heads
from .folds import inner_folds
from .marks import Faults, MarkedAnswers
from .paper import Differences, Directions, find_directions, fit_paper


@dataclass(frozen=True)
class Fit:
    """Scores the fitter's rows without running the claim head again."""

    linear: Linear
    _judged: Sequence[Reading]

    def contributions(self, rows: np.ndarray) -> dict[str, np.ndarray]:
        return replace(self.linear, claims=None).contributions([self._judged[row] for row in rows])

    def logits(self, rows: np.ndarray) -> np.ndarray:
        return replace(self.linear, claims=None).logits([self._judged[row] for row in rows])


@dataclass(frozen=True)
class Fitter:
    method: Method
    readings: Sequence[Reading]
    wrong: np.ndarray
    groups: np.ndarray
    depth: int
    start: Probe | None = None
    differences: Differences = field(default_factory=dict)
    known_directions: Directions = field(default_factory=dict)  # found on other rows, in place of `differences`
    claims: ClaimJudge | None = None
    faults: Sequence[Faults] = ()  # each row's, to tune the claim head by
    unlabelled: Sequence[Reading] = ()

    def directions(self, rows: np.ndarray) -> Directions:
        return self.known_directions or find_directions(self.differences, rows.tolist())

    def at(self, rows: np.ndarray) -> list[Reading]:
        return [self.readings[row] for row in rows]

    def fit(self, rows: np.ndarray, directions: Directions) -> Linear:
        return self.fitted(rows, directions).linear

    def fitted(self, rows: np.ndarray, directions: Directions) -> Fit:
        if self.method == "paper":
            if not directions:
                raise FeatureGapError("too few rows fit the model's window with the paper's contrasting prompts added")
            return Fit(fit_paper(directions, self.at(rows), self.wrong[rows], self.depth), self.readings)
        wrong, claims, apart = self.wrong[rows], self.claims, {}
        folds = inner_folds(wrong, self.groups[rows])
        if self._marked and (tuned := self._marked.tuned(rows)):
            claims, apart = tuned, self._marked.judged_apart(rows, folds)
            judged: Sequence[Reading] = self._marked.judged_by(tuned, range(len(self.readings)))
        else:
            judged = self._judged
        readings = [apart.get(row, judged[row]) for row in rows]
        start = starting_heads(self.start.heads, [*readings, *self.unlabelled]) if self.start else None
        linear = fit_auto(readings, wrong, folds, directions, self.depth, start)
        return Fit(replace(linear, claims=claims), judged)

    @cached_property
    def _judged(self) -> Sequence[Reading]:
        return with_verdicts(self.claims, self.readings)

    @cached_property
    def _marked(self) -> MarkedAnswers | None:
        if isinstance(self.claims, ClaimHead) and any(self.faults):
            return MarkedAnswers(self.claims, self.readings, self.faults)
        return None
