"""Tunes a claim head to the sentences that a user marked as wrong."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit

from featuregap_rag.probe.claim_head import CLIP, ClaimHead, token_log_odds
from featuregap_rag.signals.claims import PLACES
from featuregap_rag.signals.reading import Reading
from featuregap_rag.text.words import Span

from .folds import Fold
from .logistic import SPREAD_OF_BIAS, log_loss

#: An answer's wrong spans: none in a right answer, and None where they are not known.
Faults = Sequence[Span] | None

_LEAST_MARKED = 3
# How far the head's log-odds, its dilution and its inputs together may move. Chosen on RAGTruth's calibration rows.
_SPREAD_OF_TRUST, _SPREAD_OF_DILUTION, _SPREAD_OF_INPUTS = 0.2, 0.3, 1.0


class MarkedAnswers:
    """Only answers of several claims teach: a mark on a lone claim says no more than the answer's label."""

    def __init__(self, head: ClaimHead, readings: Sequence[Reading], faults: Sequence[Faults]) -> None:
        self._head, self._readings = head, readings
        self._inputs = [head.inputs(reading) for reading in readings]
        self._truth = [_marked_claims(each[PLACES], spans) for each, spans in zip(readings, faults, strict=True)]

    def tuned(self, rows: np.ndarray) -> ClaimHead | None:
        """None if these rows have too few marks."""
        known = [row for row in rows.tolist() if len(self._truth[row]) > 1]
        if sum(self._truth[row].any() for row in known) < _LEAST_MARKED:
            return None
        sizes = [np.bincount(self._readings[row][PLACES][:, 0]) for row in known]
        inputs, truth = (np.concatenate([each[row] for row in known]) for each in (self._inputs, self._truth))
        return _tuned(self._head, inputs, sizes, truth)

    def judged_by(self, head: ClaimHead, rows: Iterable[int]) -> list[Reading]:
        verdicts = ((row, head.verdict(self._inputs[row], self._readings[row][PLACES])) for row in rows)
        return [self._readings[row] | verdict.as_reading() for row, verdict in verdicts]

    def judged_apart(self, rows: np.ndarray, folds: list[Fold]) -> dict[int, Reading]:
        """Each by a head that did not see its marks, so that the probe trusts the head as far as it holds."""
        judged: dict[int, Reading] = {}
        for fitted, held in folds:
            head = self.tuned(rows[fitted]) or self._head
            judged |= zip(rows[held].tolist(), self.judged_by(head, rows[held]), strict=True)
        return judged


def _marked_claims(places: np.ndarray, faults: Faults) -> np.ndarray:
    """Empty where nothing is known, as when the marks touch no claim."""
    owners, starts, ends = places.T
    tokens = np.zeros(len(owners), bool)
    for start, end in faults or ():
        tokens |= (starts < end) & (ends > start)
    return np.bincount(owners, tokens) > 0 if faults is not None and tokens.any() == bool(faults) else np.zeros(0, bool)


def _tuned(head: ClaimHead, inputs: np.ndarray, by_answer: Sequence[np.ndarray], truth: np.ndarray) -> ClaimHead:
    """Each token's log-odds get a new level and slope and a linear term in its inputs; then they pool as before."""
    standard = head.standardised(inputs)
    before = token_log_odds(standard, head.hidden, head.output)[:, 0]
    sizes = np.concatenate(by_answer)
    counts = np.concatenate([np.full(len(each), len(each)) for each in by_answer])
    diluting, firsts = np.log([sizes, counts]).T, sizes.cumsum() - sizes
    features = np.column_stack([np.ones(len(before)), before, standard, *np.repeat(-diluting, sizes, 0).T])
    width = standard.shape[1]
    expected = np.r_[0, 1, np.zeros(width), head.dilution]
    of_inputs = np.full(width, _SPREAD_OF_INPUTS / np.sqrt(width))
    spread = np.r_[SPREAD_OF_BIAS, _SPREAD_OF_TRUST, of_inputs, _SPREAD_OF_DILUTION, _SPREAD_OF_DILUTION]

    def loss(move: np.ndarray) -> tuple[float, np.ndarray]:
        tokens = features @ (expected + spread * move)
        claims = np.logaddexp.reduceat(tokens, firsts)
        blame = np.repeat(expit(claims) - truth, sizes) * np.exp(tokens - np.repeat(claims, sizes))
        return log_loss(claims, truth) + move @ move / 2, spread * (blame @ features) + move

    found = expected + spread * minimize(loss, np.zeros(len(spread)), jac=True, method="L-BFGS-B").x
    (level, slope), weights, dilution = found[:2], found[2:-2], found[-2:]
    lift = CLIP * np.abs(weights).sum()  # keeps one more unit always on, which makes it linear
    output = head.output * [slope, 1]
    return replace(
        head,
        hidden=np.column_stack([head.hidden, np.append(weights, lift)]).astype(np.float32),
        output=np.vstack([output[:-1], [1, 0], output[-1] + [level - lift, 0]]).astype(np.float32),
        dilution=dilution.astype(np.float32),
    )
