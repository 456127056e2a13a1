"""How a row becomes a task."""

from dataclasses import dataclass

from featuregap_rag.engine.task import Task
from featuregap_rag.probe.probe import ProbeInfo
from featuregap_rag.sampling import DEFAULT_MAX_NEW_TOKENS, Sampling
from featuregap_rag.score import Reads
from featuregap_rag.text.logprobs import logprobs_of
from featuregap_rag.text.passages import passages_of
from featuregap_rag.text.prompt import DEFAULT_TEMPLATE, Template

from ..data.rows import Row


@dataclass(frozen=True)
class Framing:
    """What a probe's readings depend on, beside the model."""

    template: Template = DEFAULT_TEMPLATE
    max_new_tokens: int = DEFAULT_MAX_NEW_TOKENS
    reads: Reads = "claims"
    temperature: float = 0.0

    @classmethod
    def of(cls, info: ProbeInfo) -> "Framing":
        return cls(info.template, info.max_new_tokens, info.reads)

    def task(self, row: Row, sources: tuple[str, ...]) -> Task:
        writing = Sampling(max_new_tokens=self.max_new_tokens, temperature=self.temperature, seed=0)
        sampling = writing if row.answer is None else Sampling()
        prompt = self.template.for_answer(row.answer, row.question, passages_of(row.context), row.history or ())
        return Task(prompt, sources, row.answer, sampling, reads=self.reads, logprobs=logprobs_of(row.logprobs))
