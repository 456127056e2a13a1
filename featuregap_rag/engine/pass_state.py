"""The state of one forward pass, which its hooks and its attention function share."""

from collections.abc import Mapping, Sequence
from contextvars import ContextVar
from dataclasses import dataclass, field

import torch

from ..signals.trace import Needs
from .runs import Activations, AttentionSpec, Run


class EnoughLayers(Exception):
    """Ends a pass whose remaining layers nobody reads."""


@dataclass
class PassState:
    runs: Sequence[Run]
    is_solo: bool
    depth: int  # of its deepest run
    windows: Mapping[int, int]  # how far back each sliding layer looks
    needs: Needs  # of all its recorded tokens
    recorded: torch.Tensor  # their places in the pass
    has_sliding_mask: bool = False  # the model asked for a mask with a window
    layer: int = 0  # the one that is running
    attention_calls: int = 0
    activations: Activations = field(default_factory=dict)
    attention_specs: dict[int, AttentionSpec] = field(default_factory=dict)  # by layer

    def is_current(self) -> bool:
        """Return whether the calling code runs inside this pass."""
        return CURRENT_PASS.get(None) is self


# Hooks are shared by every thread that uses the model; this tells them whose pass they are in.
CURRENT_PASS: ContextVar[PassState] = ContextVar("featuregap_pass")
