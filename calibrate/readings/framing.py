"""How a row becomes a task."""

from dataclasses import dataclass

from featuregap_rag.engine.task import Task
from featuregap_rag.probe.checker import Checker
from featuregap_rag.probe.probe import Probe
from featuregap_rag.sampling import DEFAULT_MAX_NEW_TOKENS, Sampling
from featuregap_rag.score import Reads
from featuregap_rag.text.logprobs import logprobs_of
from featuregap_rag.text.passages import passages_of
from featuregap_rag.text.prompts.prompt import DEFAULT_TEMPLATE, Template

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
        """Return the framing that the probe was fitted with."""
        return cls(probe.info.template, probe.info.max_new_tokens, probe.info.reads, checker=probe.checker)

    def task(self, row: Row, sources: tuple[str, ...]) -> Task:
        """Return the task that reads the row's answer, or writes one if it has none."""
        sampling = Sampling()
        if row.answer is None:
            sampling = Sampling(max_new_tokens=self.max_new_tokens, temperature=self.temperature, seed=0)
        return Task.from_template(
            self.template,
            row.question,
            passages_of(row.context),
            row.history or (),
            sources=sources,
            answer=row.answer,
            sampling=sampling,
            reads=self.reads,
            logprobs=logprobs_of(row.logprobs),
            checker=self.checker,
        )
