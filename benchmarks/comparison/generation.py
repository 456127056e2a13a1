"""What the baselines ask of the language model beyond its answer: more answers, and a verdict."""

from collections.abc import Sequence
from typing import TypedDict

import torch
from scipy.special import expit

from featuregap_rag.backends.reading import read_tasks
from featuregap_rag.calibrate.readings.examples import Example
from featuregap_rag.engine.model import LanguageModel
from featuregap_rag.engine.task import Result, Task
from featuregap_rag.sampling import Sampling
from featuregap_rag.signals.reading import PERPLEXITY
from featuregap_rag.text.prompts.prompt import DEFAULT_TEMPLATE, Template
from featuregap_rag.text.words import Span

SAMPLES = 5
LOGITS_ONLY = (PERPLEXITY,)

_JUDGE = Template.from_text(
    "Context:\n{context}\n\nQuestion: {question}\n\nDoes the context show the proposed answer to be right? "
    "Reply Yes or No."
)


class Sample(TypedDict):
    text: str
    spans: list[Span]
    log_p: list[float]


def in_order(model: LanguageModel, tasks: Sequence[Task]) -> list[Result]:
    found = {index: result for batch in read_tasks(model, tasks) for index, result in batch.items()}
    if failed := [result.detail for result in found.values() if result.status in ("error", "too_long")]:
        raise RuntimeError(failed[0])
    return [found[index] for index in range(len(tasks))]


def draw_samples(model: LanguageModel, examples: Sequence[Example]) -> list[list[Sample]]:
    """At temperature 1. A question's samples are written in one batch, which reads the prompt once."""
    torch.manual_seed(int(examples[0].key[:8], 16))
    prompts = [DEFAULT_TEMPLATE.fill(each.row.question, each.context) for each in examples]
    tasks = [Task(prompt, LOGITS_ONLY, sampling=Sampling(temperature=1)) for prompt in prompts for _ in range(SAMPLES)]
    traces = [result.trace for result in in_order(model, tasks)]
    return [
        [
            Sample(text=trace.answer, spans=trace.spans, log_p=trace.statistics[:-1, 0].tolist())
            for trace in traces[start : start + SAMPLES]
            if trace and trace.statistics is not None  # an empty sample has none
        ]
        for start in range(0, len(traces), SAMPLES)
    ]


def judge(model: LanguageModel, examples: Sequence[Example]) -> list[float]:
    """The probability of "No" against "Yes", which ranks more finely than the word that the judge would write."""
    prompts = [_JUDGE.fill(f"{each.row.question}\nProposed answer: {each.answer}", each.context) for each in examples]
    results = in_order(model, [Task(prompt, LOGITS_ONLY, word) for prompt in prompts for word in ("No", "Yes")])
    log_p = [float(result.trace.statistics[:-1, 0].sum()) for result in results]
    return [float(expit(no - yes)) for no, yes in zip(log_p[::2], log_p[1::2], strict=True)]
