"""A checker on a model. Its adapter is added by hooks, to the checker's own tokens of a pass and to no others."""

from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch

from ...errors import FeatureGapError
from ...probe.checker import Checker
from .head import TokenHead


@dataclass
class _LowRank:
    """What is added to one matrix of the model."""

    matrix: torch.nn.Module
    down: torch.Tensor
    up: torch.Tensor

    def add(self, rows: torch.Tensor, is_own_pass: Callable[[], bool], _module: Any, inputs: Any, output: Any) -> None:
        if not is_own_pass():
            return
        # They move once, to where the layer runs, which an offloaded layer shows only now.
        self.down = self.down.to(output)
        self.up = self.up.to(output)
        rows = rows.to(output.device)
        given = inputs[0].flatten(0, -2)[rows]
        output.view(-1, output.shape[-1]).index_add_(0, rows, given @ self.down.T @ self.up.T)


class Adapter:
    def __init__(self, checker: Checker, layers: torch.nn.ModuleList) -> None:
        self.head = TokenHead.from_tensors(checker.head)
        self._parts = []
        for name in (name.removesuffix(".down") for name in checker.adapter if name.endswith(".down")):
            try:
                matrix = layers.get_submodule(name)
            except AttributeError as error:
                raise FeatureGapError(f"the probe's checker adapts {name}, which this model lacks") from error
            down = torch.tensor(checker.adapter[f"{name}.down"])
            up = torch.tensor(checker.adapter[f"{name}.up"])
            self._parts.append(_LowRank(matrix, down, up))

    def switch_on(self, rows: torch.Tensor, is_own_pass: Callable[[], bool], hooks: ExitStack) -> None:
        """Adapt these rows of a pass until `hooks` closes. Other passes may run through the same hooks meanwhile."""
        for part in self._parts:
            hooks.enter_context(part.matrix.register_forward_hook(partial(part.add, rows, is_own_pass)))
