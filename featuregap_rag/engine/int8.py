"""Rereads in 8-bit integers, which a processor without bfloat16 multiplies twice as fast as float32.

Only a pass that stops early, as the checker's does, is rounded. Writing stays in float32, where it is faster.

A few channels of a language model's states are far larger than the rest, and would use up the whole range. So states
and weights are both turned by a Hadamard matrix, which spreads those channels out and leaves the product as it was.
"""

import math
from functools import cache, cached_property
from typing import Any

import torch
from scipy.linalg import hadamard
from torch.nn.functional import linear

from .paging import page_out
from .pass_state import CURRENT_PASS

INT8 = "int8"

_TURNED_TOGETHER = 32  # channels
_LARGEST_STATE = 127
_ZERO = 128  # states are stored without a sign
_LARGEST_WEIGHT = 64  # AVX2 adds two products in 16 bits, which a larger weight would overflow


@torch.no_grad()
def use_int8(module: Any, depth: int) -> None:
    """Make the model multiply in 8 bits in passes through fewer than `depth` layers, and do all else in float32."""
    for part in module.modules():
        if type(part) is torch.nn.Linear:
            part.__class__ = _Int8Linear
            vars(part).update(matrix=_Matrix(part.weight), model_depth=depth)
        elif isinstance(part, torch.nn.Embedding):
            part.register_forward_hook(lambda _part, _inputs, output: output.float())
        else:
            for parameter in part.parameters(recurse=False):
                parameter.data = parameter.data.float()


class _Matrix:
    """A layer's weights in both forms. Each is made at its first use, so a scorer that only rereads stays small."""

    def __init__(self, stored: torch.Tensor) -> None:
        self._stored = stored

    def float_product(self, states: torch.Tensor) -> torch.Tensor:
        return linear(states, self._wide)

    def int8_product(self, states: torch.Tensor) -> torch.Tensor:
        """Return the product. Each token has a scale of its own, so its neighbours in the pass do not change it."""
        packed, weight_scales, weight_zeros = self._rounded
        turned = _turned(states)
        scales = _row_scales(turned, _LARGEST_STATE)
        rounded = turned.div_(scales).add_(_ZERO + 0.5).to(torch.uint8)
        product = torch.ops.onednn.qlinear_pointwise(
            rounded, 1.0, _ZERO, packed, weight_scales, weight_zeros, None, 1.0, 0, torch.float32, "none", [], ""
        )
        return product.mul_(scales)

    @cached_property
    def _wide(self) -> torch.Tensor:
        wide = self._stored.detach().float()
        page_out(self._stored)
        return wide

    @cached_property
    def _rounded(self) -> tuple[torch.Tensor, torch.Tensor, torch.Tensor]:
        """The weights in oneDNN's layout, and each row's scale and zero."""
        turned = _turned(self._stored.detach())
        page_out(self._stored)
        scales = _row_scales(turned, _LARGEST_WEIGHT)
        rounded = turned.div_(scales).round_().to(torch.int8)
        zeros = torch.zeros(len(rounded), dtype=torch.long)
        return torch.ops.onednn.qlinear_prepack(rounded, None), scales[:, 0], zeros


class _Int8Linear(torch.nn.Linear):
    matrix: _Matrix
    model_depth: int

    def forward(self, input: torch.Tensor) -> torch.Tensor:
        state = CURRENT_PASS.get(None)
        states = input.flatten(0, -2)
        if state and state.depth < self.model_depth:
            product = self.matrix.int8_product(states)
        else:
            product = self.matrix.float_product(states)
        if self.bias is not None:
            product += self.bias
        return product.view(*input.shape[:-1], self.out_features)


def _turned(rows: torch.Tensor) -> torch.Tensor:
    size = math.gcd(rows.shape[1], _TURNED_TOGETHER)
    return (rows.float().reshape(-1, size) @ _rotation(size)).view(rows.shape)


@cache
def _rotation(size: int) -> torch.Tensor:
    return torch.tensor(hadamard(size) / math.sqrt(size), dtype=torch.float32)


def _row_scales(rows: torch.Tensor, largest: int) -> torch.Tensor:
    """Return what each row must be divided by to reach `largest`."""
    peaks = torch.maximum(rows.amax(1, keepdim=True), -rows.amin(1, keepdim=True))
    return peaks.clamp_(min=1e-20).div_(largest)
