"""What this processor can do, and attention by the fastest route that PyTorch has on it."""

import torch
from torch.nn.attention.bias import causal_lower_right
from torch.nn.functional import scaled_dot_product_attention

_CPU = torch.cpu.get_capabilities()
_ROWS_AT_ONCE = {"cpu": 64}  # whose scores stay in the processor's cache
_ROWS_AT_ONCE_ELSEWHERE = 512


def cpu_has_bfloat16() -> bool:
    return bool(_CPU.get("avx512_bf16"))


def cpu_has_int8() -> bool:
    return bool(_CPU.get("avx2")) and torch.backends.mkldnn.is_available()


def attend(
    queries: torch.Tensor,
    keys: torch.Tensor,
    values: torch.Tensor,
    scaling: float,
    window: int | None = None,
    softcap: float | None = None,
    sinks: torch.Tensor | None = None,
) -> torch.Tensor:
    """Return causal attention from a sequence's last positions.

    Queries, keys, values and the result are all (head, position, width). Several heads may share keys.
    """
    heads, rows, width = queries.shape
    if window:
        reach = window + rows - 1
        keys = keys[:, -reach:]
        values = values[:, -reach:]
    key_heads, length, _ = keys.shape
    fits_window = not window or length <= window
    is_plain = fits_window and not softcap and sinks is None
    if is_plain and rows == 1:  # heads that share keys go in as rows, so that the keys are read once
        grouped = queries.reshape(1, key_heads, -1, width)
        output = scaled_dot_product_attention(grouped, keys[None], values[None], scale=scaling)
        return output.reshape(heads, 1, -1)
    if is_plain and not _is_fused_kernel_slow(queries):
        mask = causal_lower_right(rows, length)
        output = scaled_dot_product_attention(
            queries[None], keys[None], values[None], mask, scale=scaling, enable_gqa=heads > key_heads
        )
        return output[0]
    return _in_blocks(queries * scaling, keys, values, window, softcap, sinks)


def _is_fused_kernel_slow(queries: torch.Tensor) -> bool:
    """Return whether it would multiply bfloat16 through MKL, at half the speed of oneDNN, as it does without AMX."""
    return queries.is_cpu and queries.dtype == torch.bfloat16 and cpu_has_bfloat16() and not _CPU.get("amx_bf16")


def _in_blocks(
    queries: torch.Tensor,
    keys: torch.Tensor,
    values: torch.Tensor,
    window: int | None,
    softcap: float | None,
    sinks: torch.Tensor | None,
) -> torch.Tensor:
    """Attend as `attend` does, a few rows at a time. The queries are already scaled."""
    heads, rows, width = queries.shape
    key_heads, length, _ = keys.shape
    size = min(_ROWS_AT_ONCE.get(queries.device.type, _ROWS_AT_ONCE_ELSEWHERE), rows)
    causal_mask = queries.new_full((size, size), -torch.inf).triu_(1)
    outputs = []
    for first in range(0, rows, size):
        count = min(size, rows - first)
        # These rows see the keys from `start` to `end`.
        end = length - rows + first + count
        start = max(end - count + 1 - window, 0) if window else 0
        block = queries[:, first : first + count].reshape(key_heads, -1, width)
        scores = (block @ keys[:, start:end].mT).view(heads, count, -1)
        if softcap:
            scores.div_(softcap).tanh_().mul_(softcap)
        scores[:, :, -count:] += causal_mask[:count, :count]
        if window and end - start > window:  # the later rows no longer see the earliest keys
            scores += scores.new_full(scores.shape[1:], -torch.inf).tril_(end - start - count - window)
        weights = _softmax(scores, sinks).reshape(key_heads, -1, end - start).to(values.dtype)
        outputs.append((weights @ values[:, start:end]).view(heads, count, -1))
    return torch.cat(outputs, 1)


def _softmax(scores: torch.Tensor, sinks: torch.Tensor | None) -> torch.Tensor:
    """Return the attention weights, perhaps in the scores' memory. A head's sink takes its share, and is dropped."""
    if sinks is None:
        return torch.softmax(scores, -1, out=scores)
    sink_column = sinks.view(-1, 1, 1).expand(-1, scores.shape[1], 1)
    return torch.cat([scores, sink_column], -1).softmax(-1)[..., :-1]
