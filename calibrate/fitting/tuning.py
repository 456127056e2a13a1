"""Tunes the last layer of the checker's token head to a user's labels, on the features that their readings keep.

A claim's log-odds are the log-sum-exp of its tokens'. Near the starting weights they move as the weighted mean of its
tokens' do, so the fit is one logistic regression with a row for each label.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import softmax

from featuregap_rag.probe.checker import Checker
from featuregap_rag.probe.verdict import UNANSWERED, UNBACKED, first_tokens
from featuregap_rag.signals.checker import FEATURES, MEASURE_COUNT, PLACES
from featuregap_rag.signals.reading import Reading

from .folds import Fold
from .logistic import SPREAD_OF_BIAS, Prior, fit_logistic
from .marks import Faults, marked_tokens
from .metrics import auroc

# How far one weight may move; checked on RAGTruth's calibration rows. The head scales any model's states to one length.
_SPREAD_OF_STATE = 0.1
_SPREAD_OF_MEASURE = 0.1
_SPREAD_OF_UNIT = 0.1
_SPREAD_OF_SLOPE = 0.3
_LEAST_SLOPE = 0.5


class Tuned(NamedTuple):
    checker: Checker
    held_out: list[Reading]  # the rows that it was tuned on, each with the verdict of a checker that was not


class _Labelled(NamedTuple):
    """The labelled parts of answers, with one row for each. A part is a claim or a whole answer."""

    log_odds: np.ndarray  # by the starting checker
    features: np.ndarray
    wrong: np.ndarray


class CheckerTuner:
    """Answers and their labels. `rows` in the methods are indices into `readings`, which have their verdicts."""

    def __init__(self, checker: Checker, readings: Sequence[Reading], faults: Sequence[Faults]) -> None:
        self._checker = checker
        self._readings = readings
        self._parts = []
        for reading, spans in zip(readings, faults, strict=True):
            self._parts.append(_labelled_parts(checker, reading, spans))

    def tune(self, rows: np.ndarray, wrong: np.ndarray, folds: list[Fold]) -> Tuned | None:
        """Return the checker tuned to these rows, or None unless that ranks the folds' held-out rows better."""
        before = [self._readings[row] for row in rows]
        after = list(before)
        for fitted, held in folds:
            checker = self._fit(rows[fitted])
            for index in held:
                after[index] = before[index] | checker(before[index]).as_reading()
        if auroc(_log_odds(after), wrong) <= auroc(_log_odds(before), wrong):
            return None
        return Tuned(self._fit(rows), after)

    def _fit(self, rows: np.ndarray) -> Checker:
        """Return the checker with the most probable last layer, given these rows' labels.

        The regression has an intercept and a slope, which the checker does not keep: the probe sets the probabilities,
        and the checker's other findings are weighed against log-odds on their old scale.
        """
        parts = [self._parts[row] for row in rows]
        log_odds = np.concatenate([part.log_odds for part in parts])
        features = np.concatenate([part.features for part in parts])
        wrong = np.concatenate([part.wrong for part in parts])
        centre = features.mean(0)
        columns = np.column_stack([np.ones_like(log_odds), log_odds, features - centre])
        weights = fit_logistic(columns, wrong, _prior_for(self._checker))
        change = weights[2:] / max(weights[1], _LEAST_SLOPE)
        return self._checker.with_last_layer(self._checker.last_layer + np.append(change, -centre @ change))


def _labelled_parts(checker: Checker, reading: Reading, faults: Faults) -> _Labelled:
    """Return each claim with its label; or the answer as one wrong part, if no mark tells which claim is wrong."""
    places = reading[PLACES]
    marked = marked_tokens(places, faults)
    if faults is None or (faults and not marked.any()):
        parts = [np.arange(len(places))]
        wrong = [True]
    else:
        parts = np.split(np.arange(len(places)), first_tokens(places)[1:])
        wrong = [bool(marked[tokens].any()) for tokens in parts]

    token_log_odds = checker.faults(reading)
    token_features = reading[FEATURES].astype(np.float32)
    log_odds = [np.logaddexp.reduce(token_log_odds[tokens]) for tokens in parts]
    features = [softmax(token_log_odds[tokens]) @ token_features[tokens] for tokens in parts]
    return _Labelled(np.array(log_odds), np.array(features), np.array(wrong))


def _prior_for(checker: Checker) -> Prior:
    """Return the prior for a constant, the starting log-odds, and features that are expected to add nothing."""
    counts = [len(checker.head["centre"]) - MEASURE_COUNT, MEASURE_COUNT, len(checker.head["hidden.bias"])]
    spreads = np.repeat([_SPREAD_OF_STATE, _SPREAD_OF_MEASURE, _SPREAD_OF_UNIT], counts)
    return Prior(mean=np.r_[0, 1, np.zeros(len(spreads))], spread=np.r_[SPREAD_OF_BIAS, _SPREAD_OF_SLOPE, spreads])


def _log_odds(readings: Sequence[Reading]) -> np.ndarray:
    """Return the checker's log-odds that each answer is wrong."""
    return np.concatenate([reading[UNBACKED] + reading[UNANSWERED] for reading in readings])
