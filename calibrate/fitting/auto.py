"""`--method auto`: every signal, starting from a pretrained probe and moving as far as the labels justify."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from featuregap_rag.probe.linear import Head, Linear
from featuregap_rag.probe.verdict import VERDICTS
from featuregap_rag.signals.reading import PERPLEXITY, SIGNALS, Reading
from featuregap_rag.signals.states import PAPER_FEATURES, spread_layers

from .adaptation import PERPLEXITY_HEAD, adapt
from .folds import Fold
from .heads import blank_head
from .logistic import SPREAD_OF_BIAS, fit_logistic, log_loss, spread_per_value
from .paper import Directions, choose_features

# How many log-odds each signal is expected to add alone. Chosen on the public pretraining and calibration rows.
_SPREADS = {"tokens": 1.0, "grounding": 0.3, "question": 0.1, "attention": 1.7, "states": 1.7}
_OVERLAP = 0.45  # signals that were fitted alone say much the same, so their plain sum is overconfident
_CHANCE_GAIN = 4.0  # of log-likelihood, which three useless features exceed about once in twenty fits
_LEAST_WEIGHT = 0.002  # too little to change an order, but the feature shows in a score's contributions
_WORTH_KEEPING = 0.1  # log-odds by which one of the paper's features moves a probe; below it, its layer is open


def fit_auto(
    readings: Sequence[Reading],
    wrong: np.ndarray,
    folds: list[Fold],
    directions: Directions,
    depth: int,
    start: Mapping[str, Head] | None,
) -> Linear:
    """The readings come with their claim head's verdicts, and `start` from `starting_heads`."""
    if start:
        linear, held_out = adapt(start, readings, wrong, folds)
    else:
        linear, held_out = _pretrain(_blank_heads(readings, {}), readings, wrong, folds)
    inherited = Linear({name: linear.heads[name] for name in directions if name in linear.heads}, 0)
    settled = {name for name, shares in inherited.contributions(readings).items() if shares.std() > _WORTH_KEEPING}
    if not (offered := {name: each for name, each in directions.items() if name not in settled}):
        return linear
    chosen, earned = _paper_heads(offered, readings, wrong, spread_layers(depth), folds, held_out)
    added = {
        name: replace(head, weights=head.weights * max(weight, _LEAST_WEIGHT))
        for (name, head), weight in zip(chosen.items(), earned, strict=True)
        if weight > _WORTH_KEEPING or name not in inherited.heads
    }
    return replace(linear, heads={**linear.heads, **added})


def _paper_heads(
    directions: Directions,
    readings: Sequence[Reading],
    wrong: np.ndarray,
    layers: Sequence[int],
    folds: list[Fold],
    logits: np.ndarray,
) -> tuple[dict[str, Head], np.ndarray]:
    """The paper's features get the weight that they earn beside the rest, on rows that chose neither layer nor sign."""
    features = np.zeros((len(wrong), len(directions)))
    for fitted, held in folds:
        chosen = choose_features(directions, [readings[row] for row in fitted], wrong[fitted], layers)
        features[held] = np.column_stack([*Linear(chosen, 0).contributions([readings[row] for row in held]).values()])
    return choose_features(directions, readings, wrong, layers), _earned_weights(logits, features, wrong)


def _blank_heads(readings: Sequence[Reading], known: Mapping[str, Head]) -> dict[str, Head]:
    given = (name for name in SIGNALS if any(name in reading for reading in readings))
    blank = {name: head for name in given if (head := known.get(name) or blank_head(name, readings))}
    verdicts = (name for name in VERDICTS if name in readings[0])
    return blank | {name: Head(name, np.zeros(1), np.ones(1), np.zeros(1), False) for name in verdicts}


def starting_heads(start: Mapping[str, Head], readings: Sequence[Reading]) -> dict[str, Head]:
    """The starting probe's heads, and for the signals that it lacks, blank ones on the scale of these readings."""
    blank = _blank_heads(readings, start)
    if perplexity := blank_head(PERPLEXITY, readings):
        blank[PERPLEXITY_HEAD] = replace(perplexity, clipped=False)  # ties would rank worse than the baseline
    paper = {name: start[name] for name in PAPER_FEATURES if name in start}
    return {name: start.get(name, head) for name, head in blank.items()} | paper


def _pretrain(
    heads: Mapping[str, Head], readings: Sequence[Reading], wrong: np.ndarray, folds: list[Fold]
) -> tuple[Linear, np.ndarray]:
    """Each signal alone. Fitted together they lean on what tells one data set from another, which does not transfer."""
    fitted_heads, held_out = {}, np.zeros(len(wrong))
    for fitted, held in folds:
        held_out[held] = _base_rate(wrong[fitted])
    for name, head in heads.items():
        values = head.standardised(readings)
        fitted_heads[name] = replace(head, weights=_weights_alone(name, values, wrong))
        for fitted, held in folds:
            held_out[held] += values[held] @ _weights_alone(name, values[fitted], wrong[fitted])
    return Linear(fitted_heads, _base_rate(wrong)), held_out


def _weights_alone(name: str, values: np.ndarray, wrong: np.ndarray) -> np.ndarray:
    if name in VERDICTS:  # log-odds already
        return np.array([_OVERLAP])
    spread = np.append(spread_per_value(_SPREADS, name, values), SPREAD_OF_BIAS)
    features = np.column_stack([values, np.ones(len(values), values.dtype)])
    return _OVERLAP * fit_logistic(features, wrong, np.zeros(len(spread)), spread)[:-1]


def _base_rate(wrong: np.ndarray) -> float:
    return float(np.log((wrong.sum() + 1) / ((~wrong).sum() + 1)))


def _earned_weights(logits: np.ndarray, features: np.ndarray, wrong: np.ndarray) -> np.ndarray:
    """Their regression weights, shrunk by the share of their gain that chance could explain."""
    both = np.column_stack([logits, np.ones(len(wrong)), features])
    expected, spread = np.eye(both.shape[1])[0], np.ones(both.shape[1])
    without = fit_logistic(both[:, :2], wrong, expected[:2], spread[:2])
    spread[2:] = fit_logistic(both, wrong, expected, spread)[2:] > 0  # a useless feature looks inverted out of fold
    found = fit_logistic(both, wrong, expected, spread)
    gain = log_loss(both[:, :2] @ without, wrong) - log_loss(both @ found, wrong)
    return found[2:] * (1 - _CHANCE_GAIN / max(gain, _CHANCE_GAIN))
