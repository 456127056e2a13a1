"""Fits a claim head on answers whose faults are marked, or at least known to exist."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from featuregap_rag.probe.claim_head import ClaimHead
from featuregap_rag.probe.verdict import Verdict
from featuregap_rag.signals.claims import PLACES, STATES

from ...readings.examples import Example
from ..folds import deal_groups
from .answers import LabelledAnswer
from .network import train_network
from .projection import fit_projection

_FOLDS = 4


def fit_claim_head(
    examples: Sequence[Example], with_states: bool = True, validate: bool = False
) -> tuple[ClaimHead, list[Verdict]]:
    """Return a claim head and, with `validate`, each example's verdict from a head that saw nothing of its group."""
    groups = np.array([example.row.group or example.context for example in examples])
    fold_of_row = deal_groups(groups, _FOLDS)
    answers = [LabelledAnswer.of(example) for example in examples]

    projection = np.zeros((0, 0), np.float32)
    if with_states:
        states = [example.reading[STATES] for example in examples]
        projection, projected = fit_projection(states, answers, fold_of_row, _FOLDS)
        for row, answer in enumerate(answers):
            answers[row] = replace(answer, inputs=np.hstack([answer.inputs, projected[row]]))

    head = train_network(answers, projection)
    if not validate:
        return head, []

    verdicts = {}
    for fold in range(_FOLDS):
        other_folds = [answers[row] for row in np.flatnonzero(fold_of_row != fold)]
        fold_head = train_network(other_folds, projection)
        for row in np.flatnonzero(fold_of_row == fold).tolist():
            verdicts[row] = fold_head.verdict(answers[row].inputs, examples[row].reading[PLACES])
    return head, [verdicts[row] for row in range(len(examples))]
