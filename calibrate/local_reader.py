"""Does jobs on a model in this process, with the very code that scores at run time."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from featuregap_rag.engine.model import LanguageModel
from featuregap_rag.engine.runner import Result, Task, run_tasks
from featuregap_rag.reading import NOT_FINITE, PERPLEXITY, SIGNALS, mean_state_name, needs_of, read
from featuregap_rag.sampling import Sampling

from .jobs import Extracted, Job, ModelFacts


class LocalReader:
    def __init__(self, model: Any, tokenizer: Any = None, device: str | None = None, dtype: Any = None) -> None:
        self._model = loaded = LanguageModel.load(model, tokenizer, device, dtype)
        self.facts = ModelFacts(loaded.name, len(loaded.layers), str(loaded.module.dtype), loaded.fingerprint)

    def read(self, chunks: Iterable[Sequence[Job]]) -> Iterator[dict[Job, Extracted]]:
        """A batch at a time."""
        for jobs in chunks:
            for results in run_tasks(self._model, [self._task(job) for job in jobs]):
                yield {jobs[index]: self._extracted(jobs[index], result) for index, result in results.items()}

    def _sources(self, job: Job) -> list[str]:
        states = [mean_state_name(layer) for layer in range(self.facts.depth)]
        return states if job.states_only else [*SIGNALS, PERPLEXITY, *states]

    def _task(self, job: Job) -> Task:
        needs = needs_of(self._sources(job), self.facts.depth)
        prompt = job.template.fill(job.question, job.context)
        return Task(prompt, needs, job.answer, Sampling(max_new_tokens=job.max_new_tokens))

    def _extracted(self, job: Job, result: Result) -> Extracted:
        reading = read(result.trace, self._sources(job)) if result.status == "scored" and result.trace else {}
        if not all(np.isfinite(value).all() for value in reading.values()):
            return Extracted(result.text, "error", NOT_FINITE)
        return Extracted(result.text, result.status, result.detail, result.truncated, reading)
