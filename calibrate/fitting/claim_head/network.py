"""Trains a claim head's network."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import torch
from torch.nn.functional import binary_cross_entropy_with_logits, softplus

from featuregap_rag.probe.claim_head import ClaimHead, standardise, token_log_odds

from .answers import LabelledAnswer

# Chosen by cross-validation on the practice set's `train` part.
_HIDDEN_UNITS = 32
_EPOCHS = 25
_FAMILIES_PER_BATCH = 128
_LEARNING_RATE = 0.01
_WEIGHT_DECAY = 0.0002
_PAIR_LOSS_WEIGHT = 0.5
_TOKEN_LOSS_WEIGHT = 0.3

_FIRST_OUTPUT_BIAS = (-3, -1)  # a token's log-odds of not being backed, and of answering
_LARGEST_LOG_ODDS = 25


class _Weights(NamedTuple):
    """The fields of `ClaimHead` that are trained."""

    hidden: torch.Tensor
    output: torch.Tensor
    dilution: torch.Tensor


class _LogOdds(NamedTuple):
    """What `ClaimHead.verdict` finds, for a whole batch."""

    tokens: torch.Tensor  # that each token shows a fault
    claims: torch.Tensor  # that each claim is not backed
    unanswered: torch.Tensor  # that each answer gives nothing
    wrong: torch.Tensor  # that each answer is wrong in either way


class _Batch:
    """Several answers' tokens in one table, with their labels."""

    def __init__(self, answers: Sequence[LabelledAnswer]) -> None:
        claim_counts = np.array([answer.claim_count for answer in answers])
        first_claims = claim_counts.cumsum() - claim_counts
        claim_of_token = [answer.claim_of_token + first for answer, first in zip(answers, first_claims, strict=True)]
        _, family_of_answer = np.unique([answer.family for answer in answers], return_inverse=True)

        self.inputs = torch.from_numpy(np.concatenate([answer.inputs for answer in answers]))
        self.claim_counts = torch.from_numpy(claim_counts).float()
        self.claim_of_token = torch.from_numpy(np.concatenate(claim_of_token))
        self.answer_of_claim = torch.from_numpy(np.repeat(np.arange(len(answers)), claim_counts))
        self.answer_of_token = self.answer_of_claim[self.claim_of_token]
        self.family_of_answer = torch.from_numpy(family_of_answer)

        self.marked = torch.from_numpy(np.concatenate([answer.marked for answer in answers])).float()
        self.is_wrong = torch.tensor([answer.is_wrong for answer in answers])
        self.is_explained = torch.tensor([answer.is_explained for answer in answers])
        self.gives_nothing = torch.tensor([answer.gives_nothing for answer in answers])


def train_network(answers: Sequence[LabelledAnswer], projection: np.ndarray) -> ClaimHead:
    """Return a claim head that is trained on these answers, whose inputs already hold their projected states."""
    inputs = np.concatenate([answer.inputs for answer in answers])
    centre = inputs.mean(0, np.float64).astype(np.float32)
    scale = inputs.std(0, np.float64).astype(np.float32) + 1e-6

    by_family = defaultdict(list)  # a family stays in one batch, so that its answers can be compared
    for answer in answers:
        by_family[answer.family].append(replace(answer, inputs=standardise(answer.inputs, centre, scale)))
    families = list(by_family.values())

    rng = np.random.default_rng(0)
    weights = _first_weights(len(centre), rng)
    steps_per_epoch = math.ceil(len(families) / _FAMILIES_PER_BATCH)
    optimiser = torch.optim.Adam(weights, _LEARNING_RATE)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimiser, _EPOCHS * steps_per_epoch)
    with torch.enable_grad():
        for _ in range(_EPOCHS):
            for indices in np.array_split(rng.permutation(len(families)), steps_per_epoch):
                batch = _Batch([answer for index in indices for answer in families[index]])
                optimiser.zero_grad()
                _loss(batch, weights).backward()
                optimiser.step()
                schedule.step()

    trained = {name: tensor.detach().numpy() for name, tensor in weights._asdict().items()}
    return ClaimHead(projection, centre, scale, **trained)


def _first_weights(input_count: int, rng: np.random.Generator) -> _Weights:
    hidden = rng.normal(size=(input_count + 1, _HIDDEN_UNITS)) / np.sqrt(input_count)
    output = np.vstack([rng.normal(size=(_HIDDEN_UNITS, 2)) / _HIDDEN_UNITS, _FIRST_OUTPUT_BIAS])
    return _Weights(
        hidden=torch.tensor(hidden, dtype=torch.float32, requires_grad=True),
        output=torch.tensor(output, dtype=torch.float32, requires_grad=True),
        dilution=torch.zeros(2, dtype=torch.float32, requires_grad=True),
    )


def _forward(batch: _Batch, weights: _Weights) -> _LogOdds:
    """Pool the tokens' log-odds as `ClaimHead.verdict` does, with gradients."""
    by_token = token_log_odds(batch.inputs, weights.hidden, weights.output)
    unbacked, answering = by_token.clamp(-_LARGEST_LOG_ODDS, _LARGEST_LOG_ODDS).T

    claim_sizes = _sum_by(torch.ones_like(unbacked), batch.claim_of_token)
    claims_in_answer = batch.claim_counts[batch.answer_of_claim]
    pooled = _sum_by(unbacked.exp(), batch.claim_of_token).log()
    claims = pooled - weights.dilution @ torch.stack([claim_sizes, claims_in_answer]).log()
    unanswered = -_sum_by(answering.exp(), batch.answer_of_token).log()

    surprise_if_right = _sum_by(softplus(claims), batch.answer_of_claim) + softplus(unanswered)  # -log P(right)
    probability_wrong = -(-surprise_if_right).expm1()
    return _LogOdds(unbacked, claims, unanswered, wrong=surprise_if_right + probability_wrong.log())


def _loss(batch: _Batch, weights: _Weights) -> torch.Tensor:
    """Return the sum of the losses by token, by claim, by answer, and by the order of a family's answers."""
    log_odds = _forward(batch, weights)
    marked_claims = _sum_by(batch.marked, batch.claim_of_token) > 0
    token_loss = _cross_entropy(log_odds.tokens, batch.marked, batch.is_explained[batch.answer_of_token])
    claim_loss = _cross_entropy(log_odds.claims, marked_claims, batch.is_explained[batch.answer_of_claim])
    unanswered_loss = _cross_entropy(log_odds.unanswered, batch.gives_nothing, batch.is_explained)
    answer_loss = binary_cross_entropy_with_logits(log_odds.wrong, batch.is_wrong.float())

    # In these tables, a row is a wrong answer and a column is a right one.
    same_family = batch.family_of_answer[:, None] == batch.family_of_answer
    is_pair = same_family & batch.is_wrong[:, None] & ~batch.is_wrong
    pair_losses = softplus(log_odds.wrong - log_odds.wrong[:, None])[is_pair]
    pair_count = is_pair.sum().clamp(min=1)

    squared_weights = weights.hidden[:-1].square().sum() + weights.output[:-1].square().sum()  # without the biases
    return (
        _TOKEN_LOSS_WEIGHT * token_loss
        + claim_loss
        + unanswered_loss
        + answer_loss
        + _PAIR_LOSS_WEIGHT * pair_losses.sum() / pair_count
        + _WEIGHT_DECAY * squared_weights
    )


def _cross_entropy(log_odds: torch.Tensor, labels: torch.Tensor, is_known: torch.Tensor) -> torch.Tensor:
    """Return the mean loss, in which a label that is not known counts as no loss."""
    return binary_cross_entropy_with_logits(log_odds, labels.float(), weight=is_known.float())


def _sum_by(values: torch.Tensor, groups: torch.Tensor) -> torch.Tensor:
    """Return the sum of each group's values. The groups are numbered from 0, in rising order."""
    group_count = int(groups[-1]) + 1
    return values.new_zeros(group_count).index_add(0, groups, values)
