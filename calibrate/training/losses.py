"""What the checker is trained to minimise. A claim's log-odds of being wrong are the log-sum-exp of its tokens'."""

from collections.abc import Sequence
from itertools import chain

import torch
from torch.nn.functional import nll_loss, softplus

from .batches import Batch, Fault

_WEIGHTS = {"right": 1.0, "wrong": 0.8, "words": 0.2, "twins": 1.0, "reply": 0.5}
_MOST_LOG_ODDS = 40.0  # so that their exponentials stay finite


def losses_of(batch: Batch, log_odds: torch.Tensor, replies: torch.Tensor) -> dict[str, torch.Tensor]:
    """Return each kind of loss, with one value for each claim, fault or answer that it judges."""
    kinds = torch.tensor(batch.replies, dtype=torch.long, device=replies.device)
    losses = fault_losses(log_odds, batch.right_claims, batch.faults)
    return losses | {"reply": nll_loss(replies, kinds, reduction="none")}


def fault_losses(
    log_odds: torch.Tensor, right_claims: Sequence[list[int]], faults: Sequence[Fault]
) -> dict[str, torch.Tensor]:
    """Return the losses on the tokens' log-odds of a fault."""
    wrong = _pooled(log_odds, [fault.shown for fault in faults])
    paired = [index for index, fault in enumerate(faults) if fault.twin]
    twins = _pooled(log_odds, [faults[index].twin for index in paired])
    return {
        "right": softplus(_pooled(log_odds, right_claims)),
        "wrong": softplus(-wrong),
        "words": softplus(-_pooled(log_odds, [fault.marked for fault in faults])),
        "twins": softplus(twins - wrong[paired]),
    }


def total_loss(losses: dict[str, torch.Tensor]) -> torch.Tensor:
    """Return the weighted sum, in which a claim counts the same in a small batch as in a large one."""
    return torch.stack([_WEIGHTS[name] * values.sum() for name, values in losses.items()]).sum()


def _pooled(log_odds: torch.Tensor, groups: Sequence[list[int]]) -> torch.Tensor:
    """Return the log-sum-exp of each group of tokens."""
    tokens = log_odds.new_tensor(list(chain.from_iterable(groups)), dtype=torch.long)
    sizes = log_odds.new_tensor([len(group) for group in groups], dtype=torch.long)
    odds = log_odds[tokens].clamp(-_MOST_LOG_ODDS, _MOST_LOG_ODDS).exp()
    return odds.new_zeros(len(groups)).index_add(0, torch.repeat_interleave(sizes), odds).log()
