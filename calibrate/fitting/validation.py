"""Fits either method, and measures it on rows that took no part in the fit."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
from scipy.special import expit

from featuregap_rag.errors import FeatureGapError
from featuregap_rag.probe.claim_head import ClaimHead
from featuregap_rag.probe.linear import Linear, with_verdicts
from featuregap_rag.probe.probe import Method, Probe
from featuregap_rag.signals.reading import Reading, mean_state_name

from .auto import fit_auto
from .folds import Fold, make_folds
from .logistic import fit_logistic
from .metrics import prr
from .paper import Differences, Directions, find_directions, fit_paper, orientation, project

_CURVE_SHARES = (0.25, 0.5)
_LEAST_SLOPE = 0.01  # rescaling may flatten the scores, but never turn their order round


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
    claims: ClaimHead | None = None

    def directions(self, rows: np.ndarray) -> Directions:
        return self.known_directions or find_directions(self.differences, rows.tolist())

    @cached_property
    def _judged(self) -> Sequence[Reading]:
        return with_verdicts(self.claims, self.readings)

    def at(self, rows: np.ndarray) -> list[Reading]:
        """With the claim head's verdicts."""
        return [self._judged[row] for row in rows]

    def fit(self, rows: np.ndarray, directions: Directions) -> Linear:
        return replace(self.weigh(rows, directions), claims=self.claims)

    def weigh(self, rows: np.ndarray, directions: Directions) -> Linear:
        """Without the claim head, for readings from `at`."""
        if self.method == "auto":
            start = self.start.heads if self.start else None
            return fit_auto(self.at(rows), self.wrong[rows], self.groups[rows], directions, self.depth, start)
        if not directions:
            raise FeatureGapError("too few rows fit the model's window with the paper's contrasting prompts added")
        return fit_paper(directions, self.at(rows), self.wrong[rows], self.depth)


@dataclass(frozen=True)
class Validated:
    """A fit on some rows, and what its folds said of each of them. Every array is out of fold."""

    linear: Linear
    directions: Directions
    folds: list[Fold]
    uncertainty: np.ndarray  # on one scale for all folds, to rank by
    cross_fitted: np.ndarray  # rescaled by the other folds' map, to judge the probabilities by
    contributions: dict[str, np.ndarray]
    by_layer: dict[str, list[float]]  # the PRR of each of the paper's features alone
    by_labels: list[tuple[int, float]]  # the PRR with fewer labels


def cross_validate(fitter: Fitter, rows: np.ndarray, with_curve: bool = True) -> Validated:
    shares = _CURVE_SHARES if with_curve else ()
    wrong, readings = fitter.wrong[rows], fitter.at(rows)
    folds = make_folds(wrong, fitter.groups[rows])
    logits, aligned = np.zeros((2, len(rows)))
    contributions: dict[str, np.ndarray] = defaultdict(lambda: np.zeros(len(rows)))
    projections: dict[str, np.ndarray] = defaultdict(lambda: np.zeros((fitter.depth, len(rows))))
    with_fewer = np.zeros((len(shares), len(rows)))
    has_every_layer = mean_state_name(0) in readings[0]
    for fitted, held in folds:
        directions = fitter.directions(rows[fitted])
        linear = fitter.weigh(rows[fitted], directions)
        everywhere = linear.logits(readings)
        logits[held], aligned[held] = everywhere[held], _aligned(everywhere)[held]
        for name, values in linear.contributions(readings).items():
            contributions[name][held] = values[held] - values.mean()  # folds share the bias among signals differently
        for name, by_layer in directions.items() if has_every_layer else ():
            projections[name][:, held] = _projections(fitter, by_layer, rows[fitted], rows[held])
        for index, share in enumerate(shares):
            fewer = rows[fitted][_share_of_each_class(wrong[fitted], share)]
            with_fewer[index, held] = _aligned(fitter.weigh(fewer, directions).logits(readings))[held]

    cross_fitted = np.zeros(len(rows))
    for fitted, held in folds:
        slope, shift = _rescaling(logits[fitted], wrong[fitted])
        cross_fitted[held] = expit(slope * logits[held] + shift)
    slope, shift = _rescaling(logits, wrong)
    directions = fitter.directions(rows)
    final = fitter.weigh(rows, directions).rescaled(slope, shift)
    size = len(rows) * (1 - 1 / len(folds))
    curve = zip((*shares, 1), (*with_fewer, aligned), strict=True)
    return Validated(
        linear=replace(final, claims=fitter.claims),
        directions=directions,
        folds=folds,
        uncertainty=expit(slope * (logits.mean() + logits.std() * aligned) + shift),
        cross_fitted=cross_fitted,
        contributions={
            name: slope * contributions[name] + values.mean() for name, values in final.contributions(readings).items()
        },
        by_layer={name: [prr(layer, wrong) for layer in layers] for name, layers in projections.items()},
        by_labels=[(round(size * share), prr(scores, wrong)) for share, scores in curve],
    )


def _aligned(logits: np.ndarray) -> np.ndarray:
    """A fold's own offset and scale run against its held-out rows, and would understate the pooled folds' ranking."""
    return (logits - logits.mean()) / (logits.std() or 1)


def _rescaling(logits: np.ndarray, wrong: np.ndarray) -> tuple[float, float]:
    """Platt scaling, which expects to change nothing. It turns about the logits' mean, so that the shift is free."""
    centre = float(logits.mean())
    features = np.column_stack([logits - centre, np.ones(len(logits))])
    slope, level = fit_logistic(features, wrong, np.array([1.0, centre]), np.array([0.4, 2.0]))
    slope = max(float(slope), _LEAST_SLOPE)
    return slope, float(level - slope * centre)


def _projections(fitter: Fitter, by_layer: np.ndarray, fitted: np.ndarray, held: np.ndarray) -> np.ndarray:
    """Layer, held row: oriented and standardised on the fitted rows, so that the folds can be pooled."""
    layers = []
    for layer, direction in enumerate(by_layer):
        seen, unseen = (project(fitter.at(rows), direction, layer) for rows in (fitted, held))
        layers.append(orientation(seen, fitter.wrong[fitted]) * (unseen - seen.mean()) / (seen.std() or 1))
    return np.array(layers)


def _share_of_each_class(wrong: np.ndarray, share: float) -> np.ndarray:
    classes = (np.flatnonzero(wrong == side) for side in (False, True))
    return np.concatenate([rows[: int(np.ceil(share * len(rows)))] for rows in classes])
