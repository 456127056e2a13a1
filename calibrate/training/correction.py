"""Fits the correction by the word measures, on what the checker said of answers before it had learned from them.

One pass is enough for the adapter, but leaves the word measures too little weight. They are cheap, so they get many.
"""

from collections.abc import Sequence
from dataclasses import astuple
from typing import TypedDict

import torch

from featuregap_rag.engine.checking.head import Correction

from .batches import Batch, Fault
from .losses import fault_losses, total_loss

_STEPS = 300
_RATE = 0.01
_PENALTY = 1e-3  # on the squared weights, against the mean loss of a claim


class Guess(TypedDict):
    """The checker's log-odds for one batch, with its labels, in types that a checkpoint can hold."""

    log_odds: torch.Tensor
    measures: torch.Tensor
    right_claims: list[list[int]]
    faults: list[tuple[list[int], ...]]


def guess_of(batch: Batch, log_odds: torch.Tensor, measures: torch.Tensor) -> Guess:
    faults = [astuple(fault) for fault in batch.faults]
    return Guess(
        log_odds=log_odds.detach().cpu(), measures=measures.cpu(), right_claims=batch.right_claims, faults=faults
    )


def fit_correction(correction: Correction, guesses: Sequence[Guess]) -> None:
    """Fit it in place. Without any claim to learn from, it goes on changing nothing."""
    right_claims, faults = _joined_labels(guesses)
    if not (right_claims and faults):
        return
    log_odds = torch.cat([guess["log_odds"] for guess in guesses])
    measures = torch.cat([guess["measures"] for guess in guesses])
    optimiser = torch.optim.Adam(correction.parameters(), _RATE)
    schedule = torch.optim.lr_scheduler.LinearLR(optimiser, 1.0, 0.0, _STEPS)
    for _ in range(_STEPS):
        losses = fault_losses(correction(log_odds, measures), right_claims, faults)
        penalty = correction.hidden.weight.square().sum() + correction.output.weight.square().sum()
        (total_loss(losses) / (len(right_claims) + len(faults)) + _PENALTY * penalty).backward()
        optimiser.step()
        optimiser.zero_grad()
        schedule.step()


def _joined_labels(guesses: Sequence[Guess]) -> tuple[list[list[int]], list[Fault]]:
    """Return all right claims and faults, with their tokens counted through all the guesses."""
    right_claims = []
    faults = []
    start = 0
    for guess in guesses:
        right_claims += [_shifted(tokens, start) for tokens in guess["right_claims"]]
        faults += [Fault(*(_shifted(tokens, start) for tokens in fault)) for fault in guess["faults"]]
        start += len(guess["log_odds"])
    return right_claims, faults


def _shifted(tokens: list[int], start: int) -> list[int]:
    return [start + token for token in tokens]
