"""Attention and linear layers, each by the fastest route that PyTorch has on this machine."""

from typing import Any

import torch
from torch.nn.attention.bias import causal_lower_right
from torch.nn.functional import scaled_dot_product_attention

_CPU = torch.cpu.get_capabilities()
_ROWS_AT_ONCE = {"cpu": 64}  # whose scores stay in the processor's cache
_ROWS_AT_ONCE_ELSEWHERE = 512


def cpu_has_bfloat16() -> bool:
    return bool(_CPU.get("avx512_bf16"))


def attend(
    queries: torch.Tensor,
    keys: torch.Tensor,
    values: torch.Tensor,
    scaling: float,
    window: int | None = None,
    softcap: float | None = None,
    sinks: torch.Tensor | None = None,
) -> torch.Tensor:
    """Causal attention from a sequence's last positions. All are (head, position, width); heads may share keys."""
    heads, rows, width = queries.shape
    if window:
        keys, values = keys[:, -(window + rows - 1) :], values[:, -(window + rows - 1) :]
    is_plain = not softcap and sinks is None and keys.shape[1] <= (window or keys.shape[1])
    if is_plain and rows == 1:  # heads that share keys go in as rows, so that the keys are read once
        grouped = queries.reshape(1, len(keys), -1, width)
        return scaled_dot_product_attention(grouped, keys[None], values[None], scale=scaling).reshape(heads, 1, -1)
    # Without AMX, the fused kernel multiplies bfloat16 through MKL, at half the speed of oneDNN.
    is_slow = queries.is_cpu and queries.dtype == torch.bfloat16 and cpu_has_bfloat16() and not _CPU.get("amx_bf16")
    if is_plain and not is_slow:
        mask = causal_lower_right(rows, keys.shape[1])
        whole = queries[None], keys[None], values[None]
        return scaled_dot_product_attention(*whole, mask, scale=scaling, enable_gqa=heads > len(keys))[0]
    return _in_blocks(queries * scaling, keys, values, window, softcap, sinks)


def _in_blocks(
    queries: torch.Tensor,
    keys: torch.Tensor,
    values: torch.Tensor,
    window: int | None,
    softcap: float | None,
    sinks: torch.Tensor | None,
) -> torch.Tensor:
    heads, rows, width = queries.shape
    size = min(_ROWS_AT_ONCE.get(queries.device.type, _ROWS_AT_ONCE_ELSEWHERE), rows)
    future = queries.new_full((size, size), -torch.inf).triu_(1)
    blocks = []
    for first in range(0, rows, size):
        count = min(size, rows - first)
        end = keys.shape[1] - rows + first + count
        start = max(end - count + 1 - window, 0) if window else 0
        block = queries[:, first : first + count].reshape(len(keys), -1, width)
        scores = (block @ keys[:, start:end].mT).view(heads, count, -1)
        if softcap:
            scores.div_(softcap).tanh_().mul_(softcap)
        scores[:, :, -count:] += future[:count, :count]
        if window and end - start > window:
            scores += scores.new_full(scores.shape[1:], -torch.inf).tril_(end - start - count - window)
        if sinks is None:
            weights = torch.softmax(scores, -1, out=scores)
        else:
            weights = torch.cat([scores, sinks.view(-1, 1, 1).expand(-1, count, 1)], -1).softmax(-1)[..., :-1]
        weights = weights.reshape(len(keys), -1, end - start).to(values.dtype)
        blocks.append((weights @ values[:, start:end]).view(heads, count, -1))
    return torch.cat(blocks, 1)


class _Prepacked(torch.nn.Linear):
    def forward(self, input: torch.Tensor) -> torch.Tensor:
        return torch.ops.mkldnn._linear_pointwise(input, self.weight, self.bias, "none", [], "")


@torch.no_grad()
def prepack(module: Any, layers: torch.nn.ModuleList) -> None:
    """Give the layers' matrices, for good, the layout that oneDNN otherwise makes anew in every pass."""
    if not (cpu_has_bfloat16() and all(each.is_cpu for each in module.parameters()) and module.dtype == torch.bfloat16):
        return
    for part in layers.modules():
        if type(part) is torch.nn.Linear and part.weight.dtype == torch.bfloat16:
            packed = torch.ops.mkldnn._reorder_linear_weight(part.weight, 256)
            part.weight, part.__class__ = torch.nn.Parameter(packed, requires_grad=False), _Prepacked
    for each in (*module.parameters(), *module.buffers()):
        if not each.is_mkldnn:
            each.data = each.data.clone()  # the checkpoint's whole file stays in memory while any tensor maps it
