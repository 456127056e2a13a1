"""Where the answer's tokens look: those few rows of the attention matrix, worked out when the answer is complete."""

import torch

from .encoding import Encoded
from .runs import AttentionSpec

_ROWS_AT_ONCE = 64  # keeps memory linear in the context, however long the answer


def attention_regions(encoded: Encoded, length: int, answer_length: int, device: torch.device) -> torch.Tensor:
    """Return each position's weight in each of `trace.ATTENTION_MEASURES` but the last, as (position, measure)."""
    regions = torch.zeros(length, 4)
    context, relevant_context, question, answer = regions.unbind(1)
    context[encoded.context.start : encoded.context.stop] = 1
    relevant_context[encoded.context.start : encoded.context.stop] = torch.from_numpy(encoded.relevance)
    question[encoded.question.start : encoded.question.stop] = 1
    answer[length - answer_length :] = 1
    return regions.to(device)


def summarise_attention(
    queries: torch.Tensor, keys: torch.Tensor, spec: AttentionSpec, regions: torch.Tensor, context: range
) -> torch.Tensor:
    """Return one layer's `trace.ATTENTION_MEASURES` as (head, row, measure).

    `queries` (row, head, width) belong to the last positions of `keys` (head, position, width).
    """
    rows, heads, width = queries.shape
    key_heads, length, _ = keys.shape
    transposed_keys = keys.float().transpose(1, 2)
    regions = regions.to(queries.device)
    context_columns = slice(context.start, max(context.stop, context.start + 1))
    summaries = []
    for first in range(0, rows, _ROWS_AT_ONCE):
        block = queries[first : first + _ROWS_AT_ONCE].transpose(0, 1).float() * spec.scaling
        scores = (block.reshape(key_heads, -1, width) @ transposed_keys).view(heads, -1, length)
        _mask_unseen(scores, spec, first_position=length - rows + first, answer_start=length - rows)
        weights = scores.softmax(-1)
        context_peak = weights[:, :, context_columns].amax(-1, keepdim=True)
        summaries.append(torch.cat([weights @ regions, context_peak], -1))
    return torch.cat(summaries, 1)


def _mask_unseen(scores: torch.Tensor, spec: AttentionSpec, first_position: int, answer_start: int) -> None:
    """Mask, in place, the keys that lie after a row's position, or outside its window or chunk."""
    _, rows, length = scores.shape
    positions = torch.arange(rows, device=scores.device)[:, None] + first_position
    # Without a window or a chunk, only the answer's columns need a mask.
    start = 0 if spec.window or spec.chunk else answer_start
    distance = positions - torch.arange(start, length, device=scores.device)
    reach: torch.Tensor | int = spec.window or length
    if spec.chunk:
        reach = positions % spec.chunk + 1
    scores[:, :, start:].masked_fill_((distance < 0) | (distance >= reach), -torch.inf)
