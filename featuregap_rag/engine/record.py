"""What the hooks keep of one forward pass."""

from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any

import torch

from ..signals.trace import Needs


@dataclass
class Keys:
    """A layer's attention keys for every position so far, and how they are weighed."""

    tensor: torch.Tensor
    scaling: float
    window: int | None
    chunk: int | None = None  # a position sees only those in its own chunk of this length


@dataclass
class Record:
    needs: Needs
    positions: int
    states: dict[int, torch.Tensor] = field(default_factory=dict)  # batch, position, width
    queries: dict[int, torch.Tensor] = field(default_factory=dict)  # batch, head, position, width
    keys: dict[int, Keys] = field(default_factory=dict)
    logits: torch.Tensor | None = None
    cache: Any = None


# Hooks are shared by every thread that uses the model; this tells them whose pass they are in.
CURRENT: ContextVar[Record | None] = ContextVar("featuregap_record", default=None)
