"""The checker's token head, as it is both trained and run."""

from collections.abc import Mapping

import numpy as np
import torch
from torch import nn
from torch.nn.functional import gelu, rms_norm

from ...signals.checker import MEASURE_COUNT, REPLY_KINDS

_UNITS = 64
_CLIP = 6.0  # deviations from the mean
_STATE_LENGTH = 8.0  # of the standardised states together, so that they do not drown the word measures


class TokenHead(nn.Module):
    """States come as (token, layer, width), and measures as (token, measure)."""

    centre: torch.Tensor
    scale: torch.Tensor

    def __init__(self, state_size: int) -> None:
        super().__init__()
        size = state_size + MEASURE_COUNT
        self.register_buffer("centre", torch.zeros(size))
        self.register_buffer("scale", torch.ones(size))
        self.direct = nn.Linear(size, 1)
        self.hidden = nn.Linear(size, _UNITS)
        self.output = nn.Linear(_UNITS, 1, bias=False)
        self.reply = nn.Linear(state_size, len(REPLY_KINDS))
        self._state_size = state_size

    @classmethod
    def from_tensors(cls, tensors: Mapping[str, np.ndarray]) -> "TokenHead":
        with torch.device("meta"):  # so that loading draws nothing from the caller's random numbers
            head = cls(len(tensors["centre"]) - MEASURE_COUNT)
        head.load_state_dict({name: torch.tensor(value).float() for name, value in tensors.items()}, assign=True)
        return head.requires_grad_(False)

    def faults(self, states: torch.Tensor, measures: torch.Tensor) -> torch.Tensor:
        """Return each token's log-odds of showing a fault."""
        inputs = self._standardised(_joined(states, measures))
        return (self.direct(inputs) + self.output(gelu(self.hidden(inputs))))[:, 0]

    def features(self, states: torch.Tensor, measures: torch.Tensor) -> torch.Tensor:
        """Return what `faults` is linear in: the inputs of `direct`, and then those of `output`."""
        inputs = self._standardised(_joined(states, measures))
        return torch.cat([inputs, gelu(self.hidden(inputs))], 1)

    def replies(self, states: torch.Tensor) -> torch.Tensor:
        """Return the log-probability of each kind of reply, from the states at the last word."""
        no_measures = states.new_zeros(len(states), MEASURE_COUNT)
        inputs = self._standardised(_joined(states, no_measures))
        return self.reply(inputs[:, : self._state_size]).log_softmax(-1)

    @torch.no_grad()
    def standardise_by(self, states: torch.Tensor, measures: torch.Tensor) -> None:
        """Take each input's mean and deviation from a sample of tokens."""
        inputs = _joined(states, measures)
        self.centre = inputs.mean(0)
        self.scale = inputs.std(0).clamp(min=1e-3)
        self.scale[self._state_size :].clamp_(min=0.25)  # a flag that is rare in the sample must not explode

    def _standardised(self, inputs: torch.Tensor) -> torch.Tensor:
        standard = ((inputs - self.centre) / self.scale).clamp(-_CLIP, _CLIP)
        states, measures = standard.split([self._state_size, MEASURE_COUNT], 1)
        return torch.cat([states * _STATE_LENGTH / self._state_size**0.5, measures], 1)


def _joined(states: torch.Tensor, measures: torch.Tensor) -> torch.Tensor:
    return torch.cat([rms_norm(states.float(), states.shape[-1:]).flatten(1), measures.float()], 1)
