"""Does tasks on a model in this process, with the very code that scores at run time."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any

from featuregap_rag.backends.reading import read_tasks
from featuregap_rag.engine.model import LanguageModel
from featuregap_rag.engine.task import Result
from featuregap_rag.probe.choice import revision_for

from .reader import Chunk, ModelFacts


class LocalReader:
    def __init__(
        self,
        model: Any,
        tokenizer: Any = None,
        device: str | None = None,
        dtype: Any = None,
        revision: str | None = None,
    ) -> None:
        revision = revision or revision_for(model, None)
        self._model = LanguageModel.load(model, tokenizer, device, dtype, revision)
        self.facts = ModelFacts(
            name=self._model.name,
            depth=len(self._model.layers),
            dtype=self._model.precision,
            fingerprint=self._model.fingerprint,
            revision=self._model.revision,
            is_trainable=self._model.is_trainable,
        )

    def read(self, chunks: Iterable[Chunk]) -> Iterator[dict[str, Result]]:
        """Yield the results by key, a batch at a time."""
        for chunk in chunks:
            keys = list(chunk)
            for results in read_tasks(self._model, list(chunk.values())):
                yield {keys[index]: self._kept(result) for index, result in results.items()}

    def _kept(self, result: Result) -> Result:
        """Return the part of a result that is kept: all but its trace."""
        return replace(result, trace=None)
