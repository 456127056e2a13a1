"""Ridge regressions that bring a token's hidden states down to three numbers.

They say whether the token is in a fault, in a wrong value, or in an answer that gives nothing.
"""

from collections.abc import Sequence

import numpy as np

from .answers import LabelledAnswer

_RIDGE = 0.12  # chosen by cross-validation on the practice set's `train` part
_VALUE_TOKENS = 7  # a fault of at most so many is a value, and not a phrase
_ANSWERS_AT_ONCE = 256
_TARGET_COUNT = 3


def fit_projection(
    states: Sequence[np.ndarray], answers: Sequence[LabelledAnswer], fold_of_row: np.ndarray, fold_count: int
) -> tuple[np.ndarray, list[np.ndarray]]:
    """Return the projection, and each answer's states as the other folds would project them.

    The network learns from those out-of-fold values, so it trusts them only as far as they hold.
    """
    moments_by_fold = []
    for fold in range(fold_count):
        rows = [row for row in np.flatnonzero(fold_of_row == fold).tolist() if answers[row].is_explained]
        moments_by_fold.append(_moments(states, answers, rows))
    all_moments = np.sum(moments_by_fold, axis=0)

    projection = _solve_ridge(all_moments)
    without_fold = [_solve_ridge(all_moments - moments) for moments in moments_by_fold]
    width = len(projection)
    mean_state = _column_means(all_moments)[:width].astype(np.float32)
    projected = []
    for own_states, fold in zip(states, fold_of_row, strict=True):
        projected.append((own_states - mean_state) @ without_fold[fold] + mean_state @ projection)
    return projection, projected


def _moments(states: Sequence[np.ndarray], answers: Sequence[LabelledAnswer], rows: list[int]) -> np.ndarray:
    """Return the sums of products, over these rows' tokens, of (states, 1) with (states, 1, targets)."""
    width = states[0].shape[1]
    moments = np.zeros((width + 1, width + 1 + _TARGET_COUNT))
    for first in range(0, len(rows), _ANSWERS_AT_ONCE):
        batch = rows[first : first + _ANSWERS_AT_ONCE]
        batch_states = np.concatenate([states[row] for row in batch])
        ones = np.ones((len(batch_states), 1))
        targets = np.concatenate([_targets(answers[row]) for row in batch])
        table = np.hstack([batch_states, ones, targets], dtype=np.float32)
        moments += (table.T @ table)[: width + 1]
    return moments


def _targets(answer: LabelledAnswer) -> np.ndarray:
    """Return the three targets of each token."""
    in_wrong_value = answer.marked & (answer.marked.sum() <= _VALUE_TOKENS)
    gives_nothing = np.full(len(answer.marked), answer.gives_nothing)
    return np.column_stack([answer.marked, in_wrong_value, gives_nothing])


def _column_means(moments: np.ndarray) -> np.ndarray:
    """Return the mean of each of (states, 1, targets)."""
    width = len(moments) - 1
    token_count = moments[width, width]
    return moments[width] / token_count


def _solve_ridge(moments: np.ndarray) -> np.ndarray:
    """Return the weights that predict the targets from the states."""
    width = len(moments) - 1
    token_count = moments[width, width]
    means = _column_means(moments)
    covariance = moments[:width] / token_count - np.outer(means[:width], means)
    among_states = covariance[:, :width]
    with_targets = covariance[:, -_TARGET_COUNT:]
    penalty = _RIDGE * np.diag(among_states.diagonal() + 1e-6)
    return np.linalg.solve(among_states + penalty, with_targets).astype(np.float32)
