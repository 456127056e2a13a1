"""A probe: a frozen linear map from a reading's signals to the probability that the answer is wrong."""

import hashlib
import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Literal

import numpy as np
from pydantic import BaseModel, ConfigDict, Field

from ..score import ProbeLabel, Reads, Sentence, Writer
from ..signals.exact import EXACT
from ..signals.reading import Reading
from ..text.prompts.prompt import Template
from .checker import Checker
from .doubts import LEAST_SHARE_OF_THRESHOLD, doubtful_words
from .fingerprint import Fingerprint
from .linear import ClaimJudge, Head, Linear
from .verdict import UNANSWERED, UNBACKED, Verdict

FORMAT_VERSION = 3
Method = Literal["auto", "paper"]
_LEAST_CLAIM_WEIGHT = 0.1  # noisy labels may flatten the order of claims, but never turn it round


class ProbeInfo(BaseModel):
    """All of `probe.json` but the list of signals and the checksum."""

    model_config = ConfigDict(frozen=True, allow_inf_nan=False)

    format_version: int = FORMAT_VERSION
    model: str | None  # None for the prior, which suits any model
    revision: str | None = None  # of the model on the hub
    method: Method
    writer: Writer
    reads: Reads = "whole"  # format 1 knew no other way
    calibrated: bool
    template: Template
    any_prompt: bool = False  # it also scores answers that were written under other prompts
    languages: dict[str, bool] | None = None  # those that it was tried in, and whether it told right from wrong
    max_new_tokens: int = Field(ge=1)
    threshold: float = Field(default=0.5, ge=0, le=1)
    bias: float
    left_out: dict[str, str] = {}  # signal: why
    metrics: dict[str, Any] = {}
    traffic: dict[str, list[float]] = {}  # quantiles of what it was fitted on, to tell drift by
    fitted_rows: str = ""  # a short digest of each row that it was fitted on, with spaces between


@dataclass(frozen=True)
class Probe:
    info: ProbeInfo
    heads: Mapping[str, Head]
    fingerprint: Fingerprint | None = None
    directions: Mapping[str, np.ndarray] = field(default_factory=dict)  # the paper's, by layer, for later calibrations
    claims: ClaimJudge | None = None
    companion: "Probe | None" = None  # pretraining gives one probe for each writer

    @cached_property
    def id(self) -> str:
        """Names the mapping and the threshold, not the folder."""
        content = hashlib.sha256(self.info.model_dump_json(include={"template", "bias", "threshold"}).encode())
        for name in sorted(self.heads):
            content.update(name.encode() + self.heads[name].weights.astype(np.float32).tobytes())
        for tensor in self.claims.tensors.values() if self.claims else ():
            content.update(tensor.astype(np.float32).tobytes())
        return f"{self.info.method}-{content.hexdigest()[:12]}"

    @cached_property
    def label(self) -> ProbeLabel:
        return ProbeLabel(probe_id=self.id, threshold=self.info.threshold, calibrated=self.info.calibrated)

    @property
    def checker(self) -> Checker | None:
        return self.claims if isinstance(self.claims, Checker) else None

    @property
    def sources(self) -> list[str]:
        return self.linear.sources

    @property
    def linear(self) -> Linear:
        return Linear(self.heads, self.info.bias, self.claims, adds_exact=True)

    def contributions(self, reading: Reading, verdict: Verdict | None = None) -> dict[str, float]:
        """Log-odds by each signal that the reading has. `verdict` is the claim head's, if it has been run."""
        if self.claims:
            reading = reading | (verdict or self.claims(reading)).as_reading()
        shares = replace(self.linear, claims=None).contributions([reading])
        absent = {name for name, head in self.heads.items() if head.source not in reading}
        return {name: float(share[0]) for name, share in shares.items() if name not in absent}

    def uncertainty(self, contributions: Mapping[str, float]) -> float:
        return probability(self.info.bias + sum(contributions.values()))

    def sentences(self, verdict: Verdict, contributions: Mapping[str, float], answer: str) -> list[Sentence]:
        """Return each claim's probability of being wrong, before the exact checks.

        The worst claim has that of the answer being unbacked.
        """
        weight = max(float(self.heads[UNBACKED].weights[0]), _LEAST_CLAIM_WEIGHT)
        worst = self.info.bias + sum(share for name, share in contributions.items() if name not in (UNANSWERED, EXACT))
        worst += min(contributions.get(UNANSWERED, 0), 0)  # no claim is worse than its answer
        behind = verdict.claims - verdict.claims.max()
        sentences = []
        for claim, ((start, end), log_odds) in enumerate(zip(verdict.spans, behind.tolist(), strict=True)):
            uncertainty = probability(worst + weight * log_odds)
            is_doubted = uncertainty >= LEAST_SHARE_OF_THRESHOLD * self.info.threshold
            doubtful = doubtful_words(verdict, claim, answer) if is_doubted else []
            sentences.append(Sentence(start=start, end=end, uncertainty=uncertainty, doubtful=doubtful))
        return sentences

    def for_writer(self, writer: Writer) -> "Probe":
        return self.companion if self.companion and self.companion.info.writer == writer else self


def probability(log_odds: float) -> float:
    return 0.5 + 0.5 * math.tanh(log_odds / 2)
