"""Where the answer's tokens look: those few rows of the attention matrix, worked out when the answer is complete."""

import torch

from .encoding import Encoded
from .runs import AttentionSpec

_ROWS_AT_ONCE = 64  # keeps memory linear in the context, however long the answer


def attention_regions(encoded: Encoded, length: int, answer_length: int, device: torch.device) -> torch.Tensor:
    """A weight for each of `length` positions in each of `trace.ATTENTION_MEASURES` but the last."""
    regions = torch.zeros(length, 4)
    regions[encoded.context.start : encoded.context.stop, 0] = 1
    regions[encoded.context.start : encoded.context.stop, 1] = torch.from_numpy(encoded.relevance)
    regions[encoded.question.start : encoded.question.stop, 2] = 1
    regions[length - answer_length :, 3] = 1
    return regions.to(device)


def summarise_attention(
    queries: torch.Tensor, keys: torch.Tensor, look: AttentionSpec, regions: torch.Tensor, context: range
) -> torch.Tensor:
    """Head, row, measure. `queries` (row, head, width) are the last positions of `keys` (head, position, width)."""
    rows, heads, width = queries.shape
    length = keys.shape[1]
    transposed = keys.float().transpose(1, 2)
    regions = regions.to(queries.device)
    summaries = []
    for first in range(0, rows, _ROWS_AT_ONCE):
        chunk = queries[first : first + _ROWS_AT_ONCE].transpose(0, 1).float() * look.scaling
        scores = (chunk.reshape(len(transposed), -1, width) @ transposed).view(heads, -1, length)
        own = torch.arange(chunk.shape[1], device=queries.device)[:, None] + (length - rows + first)
        start = 0 if look.window or look.chunk else length - rows  # otherwise only the answer's columns are masked
        distance = own - torch.arange(start, length, device=queries.device)
        reach = own % look.chunk + 1 if look.chunk else look.window or length
        scores[:, :, start:].masked_fill_((distance < 0) | (distance >= reach), -torch.inf)
        weights = scores.softmax(-1)
        peak = weights[:, :, context.start : max(context.stop, context.start + 1)].amax(-1, keepdim=True)
        summaries.append(torch.cat([weights @ regions, peak], -1))
    return torch.cat(summaries, 1)
