"""What calibration asks of a model, in this process or on Ray."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Protocol

from featuregap_rag.engine.task import Result, Task
from featuregap_rag.probe.fingerprint import Fingerprint, digest

#: Tasks by their keys in the cache.
Chunk = Mapping[str, Task]


@dataclass(frozen=True)
class ModelFacts:
    name: str
    depth: int  # its layers; 0 where there are only log-probabilities
    dtype: str
    fingerprint: Fingerprint
    revision: str | None = None  # the commit on the hub
    is_trainable: bool = False  # a checker can be trained on it

    @property
    def key(self) -> str:
        """The model's part of a key in the cache."""
        return digest([self.dtype, self.fingerprint.digests, self.fingerprint.weights.tobytes().hex()])


class Reader(Protocol):
    facts: ModelFacts

    def read(self, chunks: Iterable[Chunk]) -> Iterator[dict[str, Result]]:
        """Yield the results by key, without their traces, a batch at a time."""
