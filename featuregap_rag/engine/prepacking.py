"""Gives bfloat16 matrices, once, the layout that oneDNN otherwise makes anew in every pass."""

from functools import cached_property
from typing import Any

import torch

from .kernels import cpu_has_bfloat16
from .paging import page_out

_ROWS = 256  # the size of pass for which oneDNN chooses its layout


def can_prepack(module: Any) -> bool:
    """Tell whether this is a bfloat16 model on a processor that has bfloat16."""
    is_on_cpu = all(parameter.is_cpu for parameter in module.parameters())
    return cpu_has_bfloat16() and is_on_cpu and module.dtype == torch.bfloat16


def prepack(layers: torch.nn.ModuleList) -> None:
    """Make the layers multiply by packed weights."""
    for part in layers.modules():
        if type(part) is torch.nn.Linear and part.weight.dtype == torch.bfloat16:
            part.__class__ = _PrepackedLinear
            vars(part).update(matrix=_Matrix(part.weight))


class _Matrix:
    """A layer's weights. They are packed at their first use, so a scorer that only rereads stays small."""

    def __init__(self, stored: torch.Tensor) -> None:
        self._stored = stored

    @cached_property
    def packed(self) -> torch.Tensor:
        packed = torch.ops.mkldnn._reorder_linear_weight(self._stored.detach(), _ROWS)
        page_out(self._stored)
        return packed


class _PrepackedLinear(torch.nn.Linear):
    matrix: _Matrix

    def forward(self, input: torch.Tensor) -> torch.Tensor:
        return torch.ops.mkldnn._linear_pointwise(input, self.matrix.packed, self.bias, "none", [], "")
