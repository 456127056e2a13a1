"""Fits a probe's heads where there is no probe to start from."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from featuregap_rag.probe.linear import Linear
from featuregap_rag.probe.verdict import VERDICTS
from featuregap_rag.signals.reading import Reading

from .folds import Fold
from .heads import blank_heads
from .logistic import SPREAD_OF_BIAS, Prior, fit_logistic, spread_per_value

# How many log-odds each signal is expected to add alone. Chosen on the public pretraining and calibration rows.
_SPREADS = {"tokens": 1.0, "grounding": 0.3, "question": 0.1, "attention": 1.7, "states": 1.7}
_SHRINKAGE = 0.45  # signals that were fitted alone say much the same, so their plain sum is overconfident


def fit_from_scratch(readings: Sequence[Reading], wrong: np.ndarray, folds: list[Fold]) -> tuple[Linear, np.ndarray]:
    """Fit each signal alone, and return their sum and each row's held-out log-odds.

    Fitted together, the signals lean on what tells one data set from another, which does not transfer.
    """
    held_out = np.zeros(len(wrong))
    for fitted, held in folds:
        held_out[held] = _base_log_odds(wrong[fitted])
    heads = {}
    for name, head in blank_heads(readings).items():
        values = head.standardised(readings)
        heads[name] = replace(head, weights=_fit_alone(name, values, wrong))
        for fitted, held in folds:
            held_out[held] += values[held] @ _fit_alone(name, values[fitted], wrong[fitted])
    return Linear(heads, _base_log_odds(wrong)), held_out


def _fit_alone(name: str, values: np.ndarray, wrong: np.ndarray) -> np.ndarray:
    """Return the shrunken weights of one signal's standardised values."""
    if name in VERDICTS:  # log-odds already
        return np.array([_SHRINKAGE])
    features = np.column_stack([values, np.ones(len(values), values.dtype)])
    spread = np.append(spread_per_value(_SPREADS, name, values), SPREAD_OF_BIAS)
    weights_and_bias = fit_logistic(features, wrong, Prior(np.zeros(len(spread)), spread))
    return _SHRINKAGE * weights_and_bias[:-1]


def _base_log_odds(wrong: np.ndarray) -> float:
    """Return the log-odds of a wrong answer, with one more of each class counted."""
    return float(np.log((wrong.sum() + 1) / ((~wrong).sum() + 1)))
