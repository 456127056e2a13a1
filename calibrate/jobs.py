"""One answer to write or reread for calibration, and what comes of it."""

import json
from dataclasses import dataclass, field

import safetensors.numpy

from featuregap_rag.fingerprint import Fingerprint, digest
from featuregap_rag.prompt import Template
from featuregap_rag.reading import SIGNALS, Reading
from featuregap_rag.score import Status

_READING_VERSION = 1  # raise it when a stored reading would come out differently


@dataclass(frozen=True)
class ModelFacts:
    name: str
    depth: int
    dtype: str
    fingerprint: Fingerprint

    @property
    def key(self) -> str:
        return digest([self.dtype, self.fingerprint.digests, self.fingerprint.weights.tobytes().hex()])


@dataclass(frozen=True)
class Job:
    template: Template
    question: str
    context: str
    answer: str | None
    max_new_tokens: int | None = None  # where the model answers
    states_only: bool = False

    def key(self, model_key: str) -> str:
        prompt = self.template.fill(self.question, self.context)
        what = [self.states_only or list(SIGNALS), _READING_VERSION]
        return digest([model_key, prompt.messages, prompt.places, self.answer, self.max_new_tokens, what])


@dataclass(frozen=True)
class Extracted:
    answer: str
    status: Status
    detail: str | None = None
    truncated: bool = False
    reading: Reading = field(default_factory=dict)

    def to_bytes(self) -> bytes:
        head = json.dumps([self.answer, self.status, self.detail, self.truncated]).encode()
        return head + b"\n" + safetensors.numpy.save(self.reading)

    @classmethod
    def from_bytes(cls, stored: bytes) -> "Extracted":
        head, _, tensors = stored.partition(b"\n")
        answer, status, detail, truncated = json.loads(head)
        return cls(answer, status, detail, truncated, safetensors.numpy.load(tensors))
