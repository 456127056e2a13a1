"""SAPLMA and Lookback Lens, after their papers. Cross-validation on the labelled rows chooses their settings."""

import warnings
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from itertools import product
from typing import Any

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import cross_val_score
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from featuregap_rag.calibrate.fitting.folds import make_folds
from featuregap_rag.calibrate.readings.examples import Example, groups_of, readings_of, wrong_of
from featuregap_rag.signals.reading import Reading, mean_state_name
from featuregap_rag.signals.states import spread_layers

_STRENGTHS = (0.001, 0.01, 0.1, 1)


@dataclass(frozen=True)
class Classifier:
    setting: str
    features: Callable[[Reading], np.ndarray]
    pipeline: Any

    def inputs(self, readings: Sequence[Reading]) -> np.ndarray:
        return np.stack([self.features(reading) for reading in readings])

    def logits(self, readings: Sequence[Reading]) -> np.ndarray:
        right, wrong = self.pipeline.predict_log_proba(self.inputs(readings).astype(float)).T
        return (wrong - right).clip(-50, 50)


def fit_saplma(examples: Sequence[Example]) -> Classifier:
    """Fit SAPLMA (Azaria and Mitchell 2023): a small network on one layer's state at the last token.

    It may also choose the mean state, and a linear classifier, which suits few labels.
    """
    depth = len(examples[0].reading["last_states"])
    states = {}
    for layer in (*spread_layers(depth), depth - 1):
        states[f"last state, layer {layer + 1}"] = lambda reading, layer=layer: reading["last_states"][layer]
        states[f"mean state, layer {layer + 1}"] = lambda reading, layer=layer: reading[mean_state_name(layer)]
    network = MLPClassifier((256, 128, 64), batch_size=32, max_iter=5, random_state=0)
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):  # it stops after five epochs
        return _best(examples, states, {"network": network} | _linear())


def fit_lookback(examples: Sequence[Example]) -> Classifier:
    """Fit Lookback Lens (Chuang et al. 2024): a logistic regression on each head's lookback ratio."""
    return _best(examples, {"all heads": lambda reading: reading["lookback"]}, _linear())


def _linear() -> dict[str, Any]:
    return {f"linear, C = {strength}": LogisticRegression(C=strength, max_iter=500) for strength in _STRENGTHS}


def _best(examples: Sequence[Example], features: dict[str, Any], classifiers: dict[str, Any]) -> Classifier:
    """Return the pair of features and classifier with the best held-out AUROC, fitted on all examples."""
    readings = readings_of(examples)
    wrong = wrong_of(examples)
    folds = make_folds(wrong, groups_of(examples))
    candidates: Iterable[Classifier] = (
        Classifier(f"{source}, {kind}", features[source], make_pipeline(StandardScaler(), classifiers[kind]))
        for source, kind in product(features, classifiers)
    )

    def held_out_auroc(candidate: Classifier) -> float:
        return np.nanmean(
            cross_val_score(candidate.pipeline, candidate.inputs(readings), wrong, cv=folds, scoring="roc_auc")
        )

    best = max(candidates, key=held_out_auroc)
    best.pipeline.fit(best.inputs(readings).astype(float), wrong)
    return best
