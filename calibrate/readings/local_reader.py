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
        self._model = loaded = LanguageModel.load(
            model, tokenizer, device, dtype, revision or revision_for(model, None)
        )
        self.facts = ModelFacts(
            loaded.name, len(loaded.layers), str(loaded.module.dtype), loaded.fingerprint, loaded.revision
        )

    def read(self, chunks: Iterable[Chunk]) -> Iterator[dict[str, Result]]:
        for chunk in chunks:
            keys = list(chunk)
            for results in read_tasks(self._model, list(chunk.values())):
                yield {keys[index]: self._kept(result) for index, result in results.items()}

    def _kept(self, result: Result) -> Result:
        return replace(result, trace=None)
