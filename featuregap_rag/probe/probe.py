"""A probe: a frozen linear map from a reading's signals to the probability that the answer is wrong."""

import hashlib
import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal

import numpy as np
from pydantic import BaseModel, ConfigDict, Field

from ..score import ProbeLabel, Writer
from ..signals.reading import Reading
from ..text.prompt import Template
from .fingerprint import Fingerprint
from .linear import Head, Linear

FORMAT_VERSION = 1
Method = Literal["auto", "paper"]


class ProbeInfo(BaseModel):
    """All of `probe.json` but the list of signals and the checksum."""

    model_config = ConfigDict(frozen=True, allow_inf_nan=False)

    format_version: int = FORMAT_VERSION
    model: str | None  # None for the prior, which suits any model
    method: Method
    writer: Writer
    calibrated: bool
    template: Template
    max_new_tokens: int = Field(ge=1)
    threshold: float = Field(default=0.5, ge=0, le=1)
    bias: float
    left_out: dict[str, str] = {}  # signal: why
    metrics: dict[str, Any] = {}
    traffic: dict[str, list[float]] = {}  # quantiles of what it was fitted on, to tell drift by


@dataclass(frozen=True)
class Probe:
    info: ProbeInfo
    heads: Mapping[str, Head]
    fingerprint: Fingerprint | None = None
    directions: Mapping[str, np.ndarray] = field(default_factory=dict)  # the paper's, by layer, for later calibrations

    @cached_property
    def id(self) -> str:
        """Names the mapping and the threshold, not the folder."""
        content = hashlib.sha256(self.info.model_dump_json(include={"template", "bias", "threshold"}).encode())
        for name in sorted(self.heads):
            content.update(name.encode() + self.heads[name].weights.astype(np.float32).tobytes())
        return f"{self.info.method}-{content.hexdigest()[:12]}"

    @cached_property
    def label(self) -> ProbeLabel:
        return ProbeLabel(probe_id=self.id, threshold=self.info.threshold, calibrated=self.info.calibrated)

    @property
    def sources(self) -> list[str]:
        return list(dict.fromkeys(head.source for head in self.heads.values()))

    @property
    def linear(self) -> Linear:
        return Linear(self.heads, self.info.bias)

    def contributions(self, reading: Reading) -> dict[str, float]:
        """Log-odds by each signal that the reading has."""
        shares = self.linear.contributions([reading])
        return {name: float(shares[name][0]) for name, head in self.heads.items() if head.source in reading}

    def uncertainty(self, contributions: Mapping[str, float]) -> float:
        return 0.5 + 0.5 * math.tanh((self.info.bias + sum(contributions.values())) / 2)
