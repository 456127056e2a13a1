"""Tells a model from its fine-tunes without hashing gigabytes, and whatever dtype it is loaded in."""

import hashlib
import json
from dataclasses import dataclass
from typing import Any

import numpy as np

# The most that rounding to bfloat16 on one side and float16 on the other can move a weight.
_RELATIVE_ROUNDING = 2**-8 + 2**-10
_ABSOLUTE_ROUNDING = 2**-24


@dataclass(frozen=True)
class Fingerprint:
    digests: dict[str, str]  # of the architecture, the tokenizer and the chat template
    weights: np.ndarray  # a few values of every tensor; NaN where one cannot be read

    def difference(self, other: "Fingerprint") -> str | None:
        """Return what differs, in a word or two; None for the same model."""
        for part, digest in self.digests.items():
            if other.digests.get(part) != digest:
                return part.replace("_", " ")
        if self.weights.shape != other.weights.shape:
            return "architecture"
        allowed = _RELATIVE_ROUNDING * np.abs(self.weights) + _ABSOLUTE_ROUNDING
        if (np.abs(self.weights - other.weights) > allowed).any():
            return "weights"
        return None


def digest(value: Any) -> str:
    """Return a short hash of a JSON value."""
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:32]


#: In place of a model's name: the writer's own log-probabilities are read, and no model is run.
LOGPROBS = "logprobs"
NO_MODEL = Fingerprint({"architecture": LOGPROBS}, np.zeros(0, np.float32))
