"""Fits a claim head on answers whose faults are marked, or at least known to exist."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch.nn.functional import binary_cross_entropy_with_logits, softplus

from featuregap_rag.probe.claim_head import CLIP, ClaimHead, token_log_odds
from featuregap_rag.probe.verdict import Verdict
from featuregap_rag.signals.claims import MEASURES, PLACES, STATES

from ..readings.examples import Example

FOLDS = 4
# Chosen by cross-validation on the practice set's `train` part.
_RIDGE = 0.12
_UNITS, _EPOCHS, _BATCH, _RATE, _DECAY = 32, 25, 128, 0.01, 0.0002
_PAIR_WEIGHT, _TOKEN_WEIGHT = 0.5, 0.3
_VALUE_TOKENS = 7  # a fault of at most so many is a value, and not a phrase
_ANSWERS_AT_ONCE = 256


@dataclass(frozen=True)
class _Answer:
    inputs: np.ndarray  # token, input
    owners: np.ndarray
    marked: np.ndarray  # the tokens of its faults
    is_wrong: bool
    is_explained: bool  # it is right, or it is known what is wrong with it
    twin: str  # shared by a right answer and its corrupted copies

    @property
    def gives_nothing(self) -> bool:
        return self.is_wrong and self.is_explained and not self.marked.any()


def fit_claim_head(
    examples: Sequence[Example], with_states: bool = True, validate: bool = False
) -> tuple[ClaimHead, list[Verdict]]:
    """With `validate`, also each example's verdict from a head that saw nothing of its group."""
    groups = np.unique([each.row.group or each.context for each in examples], return_inverse=True)[1]
    folds = np.random.default_rng(0).permutation(groups.max() + 1)[groups] % FOLDS
    answers = [_answer(each) for each in examples]
    projection = np.zeros((0, 0), np.float32)
    if with_states:
        projection, projected = _project([each.reading[STATES] for each in examples], answers, folds)
        answers = [
            replace(each, inputs=np.hstack([each.inputs, more])) for each, more in zip(answers, projected, strict=True)
        ]
    verdicts = {}
    for fold in range(FOLDS if validate else 0):
        head = _train([each for each, own in zip(answers, folds, strict=True) if own != fold], projection)
        for row in np.flatnonzero(folds == fold).tolist():
            verdicts[row] = head.verdict(answers[row].inputs, examples[row].reading[PLACES])
    return _train(answers, projection), [verdicts[row] for row in sorted(verdicts)]


def _answer(example: Example) -> _Answer:
    owners, starts, ends = example.reading[PLACES].T
    marked, faults = np.zeros(len(owners), bool), example.row.faults
    for start, end in faults or []:
        marked |= (starts < end) & (ends > start)
    is_explained = not example.wrong or faults == [] or bool(marked.any())
    twin = str(example.row.id).rpartition("/")[0] or example.key
    return _Answer(example.reading[MEASURES], owners, marked, example.wrong, is_explained, twin)


def _project(
    states: Sequence[np.ndarray], answers: Sequence[_Answer], folds: np.ndarray
) -> tuple[np.ndarray, list[np.ndarray]]:
    """Ridge regressions bring the states down to a few numbers a token: is it in a fault, in a wrong value, or in an
    answer that gives nothing. The network learns from out-of-fold values, so it trusts them as far as they hold."""
    width = states[0].shape[1]
    moments = np.zeros((FOLDS, width + 1, width + 4))
    for fold in range(FOLDS):
        rows = [row for row in np.flatnonzero(folds == fold).tolist() if answers[row].is_explained]
        for first in range(0, len(rows), _ANSWERS_AT_ONCE):
            some = rows[first : first + _ANSWERS_AT_ONCE]
            targets = np.concatenate([_targets(answers[row]) for row in some])
            table = np.hstack([np.concatenate([states[row] for row in some]), targets], dtype=np.float32)
            moments[fold] += (table.T @ table)[: width + 1]

    def solved(summed: np.ndarray) -> np.ndarray:
        means = summed[width] / summed[width, width]
        covariance = summed[:width] / summed[width, width] - np.outer(means[:width], means)
        inner = covariance[:, :width]
        penalty = _RIDGE * np.diag(inner.diagonal() + 1e-6)
        return np.linalg.solve(inner + penalty, covariance[:, width + 1 :]).astype(np.float32)

    everything = moments.sum(0)
    final, mean = solved(everything), (everything[width, :width] / everything[width, width]).astype(np.float32)
    apart = [solved(everything - own) for own in moments]
    return final, [(each - mean) @ apart[fold] + mean @ final for each, fold in zip(states, folds, strict=True)]


def _targets(answer: _Answer) -> np.ndarray:
    marked, every = answer.marked, np.ones(len(answer.marked))
    return np.column_stack([every, marked, marked & (marked.sum() <= _VALUE_TOKENS), every * answer.gives_nothing])


def _train(answers: Sequence[_Answer], projection: np.ndarray) -> ClaimHead:
    inputs = np.concatenate([each.inputs for each in answers])
    centre, scale = inputs.mean(0, np.float64).astype(np.float32), inputs.std(0, np.float64).astype(np.float32) + 1e-6
    chance = np.random.default_rng(0)
    hidden = chance.normal(size=(len(centre) + 1, _UNITS)) / np.sqrt(len(centre))
    output = np.vstack([chance.normal(size=(_UNITS, 2)) / _UNITS, [-3, -1]])
    weights = [torch.tensor(each, dtype=torch.float32, requires_grad=True) for each in (hidden, output, np.zeros(2))]
    twins: dict[str, list[_Answer]] = {}
    for each in answers:
        twins.setdefault(each.twin, []).append(replace(each, inputs=((each.inputs - centre) / scale).clip(-CLIP, CLIP)))
    families, steps = list(twins.values()), -(-len(twins) // _BATCH)
    optimiser = torch.optim.Adam(weights, _RATE)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimiser, _EPOCHS * steps)
    with torch.enable_grad():
        for _ in range(_EPOCHS):
            for batch in np.array_split(chance.permutation(len(families)), steps):
                optimiser.zero_grad()
                _loss([each for at in batch for each in families[at]], *weights).backward()
                optimiser.step()
                schedule.step()
    return ClaimHead(projection, centre, scale, *(each.detach().numpy() for each in weights))


def _loss(
    answers: Sequence[_Answer], hidden: torch.Tensor, output: torch.Tensor, dilution: torch.Tensor
) -> torch.Tensor:
    """`ClaimHead.verdict` for a batch, judged by token, by claim, by answer, and by the order of twins."""
    inputs = torch.from_numpy(np.concatenate([each.inputs for each in answers]))
    unbacked, answering = token_log_odds(inputs, hidden, output).clamp(-25, 25).T
    counts = np.array([each.owners[-1] + 1 for each in answers])
    firsts = counts.cumsum() - counts
    claim_of = torch.from_numpy(
        np.concatenate([each.owners + first for each, first in zip(answers, firsts, strict=True)])
    )
    answer_of = torch.from_numpy(np.repeat(np.arange(len(answers)), counts))
    sizes = _summed(torch.ones_like(unbacked), claim_of), torch.from_numpy(counts).float()[answer_of]
    claims = _summed(unbacked.exp(), claim_of).log() - dilution @ torch.stack(sizes).log()
    unanswered = -_summed(answering.exp(), answer_of[claim_of]).log()
    total = _summed(softplus(claims), answer_of) + softplus(unanswered)
    wrong = total + (-(-total).expm1()).log()

    marked = torch.from_numpy(np.concatenate([each.marked for each in answers])).float()
    is_wrong, is_explained, gives_nothing = torch.tensor(
        [(each.is_wrong, each.is_explained, each.gives_nothing) for each in answers]
    ).T
    twin_of = torch.from_numpy(np.unique([each.twin for each in answers], return_inverse=True)[1])
    is_pair = (twin_of[:, None] == twin_of) & is_wrong[:, None] & ~is_wrong

    def judged(log_odds: torch.Tensor, truth: torch.Tensor, known: torch.Tensor) -> torch.Tensor:
        return binary_cross_entropy_with_logits(log_odds, truth.float(), known.float())

    return (
        _TOKEN_WEIGHT * judged(unbacked, marked, is_explained[answer_of[claim_of]])
        + judged(claims, _summed(marked, claim_of) > 0, is_explained[answer_of])
        + judged(unanswered, gives_nothing, is_explained)
        + binary_cross_entropy_with_logits(wrong, is_wrong.float())
        + _PAIR_WEIGHT * softplus(wrong - wrong[:, None])[is_pair].sum() / is_pair.sum().clamp(min=1)
        + _DECAY * (hidden[:-1].square().sum() + output[:-1].square().sum())
    )


def _summed(values: torch.Tensor, groups: torch.Tensor) -> torch.Tensor:
    return values.new_zeros(int(groups[-1]) + 1).index_add(0, groups, values)
