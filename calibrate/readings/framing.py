"""How a row becomes a task."""

from dataclasses import dataclass

from featuregap_rag.engine.task import Task
from featuregap_rag.probe.checker import Checker
from featuregap_rag.probe.probe import Probe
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
    checker: Checker | None = None

    @classmethod
    def of(cls, probe: Probe) -> "Framing":
        return cls(probe.info.template, probe.info.max_new_tokens, probe.info.reads, checker=probe.checker)

    def task(self, row: Row, sources: tuple[str, ...]) -> Task:
        writing = Sampling(max_new_tokens=self.max_new_tokens, temperature=self.temperature, seed=0)
        sampling = writing if row.answer is None else Sampling()
        fill = self.template.to_check if self.checker and row.answer is not None else self.template.fill
        prompt = fill(row.question, passages_of(row.context), row.history or ())
        return Task(prompt, sources, row.answer, sampling, (), self.reads, logprobs_of(row.logprobs), self.checker)
