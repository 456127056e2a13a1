"""What the checker is trained to minimise. A claim's log-odds of being wrong are the log-sum-exp of its tokens'."""

import torch
from torch.nn.functional import nll_loss, softplus

from featuregap_rag.signals.checker import REPLY_KINDS

from .batches import UNKNOWN_KIND, Batch

_WEIGHTS = {
    "right": 1.0,  # each claim of a right answer is right
    "wrong": 0.8,  # a wrong claim is wrong, from its first wrong token on
    "words": 0.2,  # the fault shows at the marked words themselves
    "twins": 1.0,  # a fault scores above what stands in its place in the right answer
    "unmarked": 1.5,  # a wrong answer without marks has a fault somewhere, or misses the question
    "reply": 0.5,  # the reply answers, claims nothing or misses the question
}


def losses_of(batch: Batch, log_odds: torch.Tensor, replies: torch.Tensor) -> dict[str, torch.Tensor]:
    """Return each kind of loss, with one value for each claim, fault or answer that it judges.

    `log_odds` has one value for each of the batch's scored tokens.
    """

    def pooled(groups: list[list[int]]) -> torch.Tensor:
        return torch.stack([log_odds[tokens].logsumexp(0) for tokens in groups]) if groups else log_odds[:0]

    paired = [fault for fault in batch.faults if fault.twin]
    margins = pooled([fault.shown for fault in paired]) - pooled([fault.twin for fault in paired])
    unmarked = pooled([fault.tokens for fault in batch.unmarked])
    misses = _log_odds_of_missing(replies[[fault.end for fault in batch.unmarked]])
    kinds = torch.tensor(batch.replies, dtype=torch.long, device=replies.device)
    return {
        "right": softplus(pooled(batch.right_claims)),
        "wrong": softplus(-pooled([fault.shown for fault in batch.faults])),
        "words": softplus(-pooled([fault.marked for fault in batch.faults])),
        "twins": softplus(-margins),
        "unmarked": softplus(-torch.logaddexp(unmarked, misses)),
        "reply": nll_loss(replies, kinds, reduction="none", ignore_index=UNKNOWN_KIND),
    }


def _log_odds_of_missing(replies: torch.Tensor) -> torch.Tensor:
    by_kind = dict(zip(REPLY_KINDS, replies.unbind(1), strict=True))
    return by_kind["misses"] - torch.logaddexp(by_kind["answers"], by_kind["claims_nothing"])


def total_loss(losses: dict[str, torch.Tensor]) -> torch.Tensor:
    """Return the weighted sum, in which a claim counts the same in a small batch as in a large one."""
    return torch.stack([_WEIGHTS[name] * values.sum() for name, values in losses.items()]).sum()
