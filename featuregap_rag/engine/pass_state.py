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
    is_alone: bool
    depth: int
    windows: Mapping[int, int]  # by layer
    needs: Needs  # of all its marks
    marked: torch.Tensor  # their places in the pass
    slides: bool = False  # the model asked for a mask with a window
    layer: int = 0
    calls: int = 0  # of the attention function
    notes: Activations = field(default_factory=dict)
    looks: dict[int, AttentionSpec] = field(default_factory=dict)


# Hooks are shared by every thread that uses the model; this tells them whose pass they are in.
CURRENT: ContextVar[PassState] = ContextVar("featuregap_record")
