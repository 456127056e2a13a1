"""Does tasks from the log-probabilities that came with their answers."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

from featuregap_rag.backends.logprob_reading import read_logprobs
from featuregap_rag.engine.task import Result
from featuregap_rag.probe.fingerprint import LOGPROBS, NO_MODEL
from featuregap_rag.signals import claims
from featuregap_rag.signals.reading import PERPLEXITY

from .reader import Chunk, ModelFacts

_SOURCES = ("tokens", "grounding", PERPLEXITY, claims.MEASURES, claims.PLACES)


class LogprobReader:
    facts = ModelFacts(LOGPROBS, depth=0, dtype="", fingerprint=NO_MODEL)

    def read(self, chunks: Iterable[Chunk]) -> Iterator[dict[str, Result]]:
        """Yield each chunk's results by key."""
        for chunk in chunks:
            results = {key: read_logprobs(replace(task, sources=_SOURCES)) for key, task in chunk.items()}
            yield {key: replace(result, trace=None) for key, result in results.items()}
