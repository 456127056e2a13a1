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
    """Run the tasks, and return their results in the same order. A task that fails raises."""
    results: dict[int, Result] = {}
    for batch in read_tasks(model, tasks):
        results |= batch
    for result in results.values():
        if result.status in ("error", "too_long"):
            raise RuntimeError(result.detail)
    return [results[index] for index in range(len(tasks))]


def draw_samples(model: LanguageModel, examples: Sequence[Example]) -> list[list[Sample]]:
    """Return each question's samples at temperature 1. They are written in one batch, which reads the prompt once."""
    torch.manual_seed(int(examples[0].key[:8], 16))  # the key is a digest, so a rerun draws the same samples
    tasks = []
    for example in examples:
        prompt = DEFAULT_TEMPLATE.fill(example.row.question, example.context)
        tasks += [Task(prompt, LOGITS_ONLY, sampling=Sampling(temperature=1)) for _ in range(SAMPLES)]
    samples: list[list[Sample]] = [[] for _ in examples]
    for index, result in enumerate(in_order(model, tasks)):
        trace = result.trace
        if trace and trace.statistics is not None:  # an empty sample has none
            sample = Sample(text=trace.answer, spans=trace.spans, log_p=trace.log_p.tolist())
            samples[index // SAMPLES].append(sample)
    return samples


def judge(model: LanguageModel, examples: Sequence[Example]) -> list[float]:
    """Return the probability of "No" against "Yes", which ranks more finely than the word that would be written."""
    prompts = [
        _JUDGE.fill(f"{example.row.question}\nProposed answer: {example.answer}", example.context)
        for example in examples
    ]
    results = in_order(model, [Task(prompt, LOGITS_ONLY, word) for prompt in prompts for word in ("No", "Yes")])
    log_p = [float(result.trace.log_p.sum()) for result in results]
    return [float(expit(no - yes)) for no, yes in zip(log_p[::2], log_p[1::2], strict=True)]
