"""A checker on a model's device. Its adapter is added by hooks, to the checker's own tokens of a pass and no others."""

from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from typing import Any

import torch

from ...errors import FeatureGapError
from ...probe.checker import Checker
from .head import TokenHead


class Adapter:
    def __init__(self, checker: Checker, layers: torch.nn.ModuleList) -> None:
        self.head = TokenHead.from_tensors(checker.head)
        self._factors: dict[torch.nn.Module, tuple[torch.Tensor, torch.Tensor]] = {}
        for name in (name.removesuffix(".down") for name in checker.adapter if name.endswith(".down")):
            try:
                matrix = layers.get_submodule(name)
            except AttributeError as error:
                raise FeatureGapError(f"the probe's checker adapts {name}, which this model lacks") from error
            down = torch.tensor(checker.adapter[f"{name}.down"])
            up = torch.tensor(checker.adapter[f"{name}.up"])
            self._factors[matrix] = (down, up)

    def switch_on(self, rows: torch.Tensor, is_own_pass: Callable[[], bool], hooks: ExitStack) -> None:
        """Adapt these rows of a pass until `hooks` closes. Other passes may run through the same hooks meanwhile."""
        for matrix in self._factors:
            hooks.enter_context(matrix.register_forward_hook(partial(self._add, rows, is_own_pass)))

    def _add(self, rows: torch.Tensor, is_own_pass: Callable[[], bool], matrix: Any, inputs: Any, output: Any) -> None:
        if not is_own_pass():
            return
        down, up = self._factors_beside(matrix, output)
        rows = rows.to(output.device)
        given = inputs[0].reshape(-1, inputs[0].shape[-1])[rows]
        output.view(-1, output.shape[-1]).index_add_(0, rows, given @ down.T @ up.T)

    def _factors_beside(self, matrix: Any, output: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        """Move the factors once to where the layer runs, which an offloaded layer shows only then."""
        down, up = self._factors[matrix]
        self._factors[matrix] = (down.to(output), up.to(output))
        return self._factors[matrix]
