"""Step 2 of the paper's method: force each answer through pairs of prompts that differ in one respect."""

from collections.abc import Sequence

import numpy as np

from featuregap_rag.prompt import Template, Turn
from featuregap_rag.reading import Reading, mean_state_name

from .examples import Example
from .extraction import Reader, extract
from .jobs import Job

FEATURES = ("context_reliance", "context_comprehension", "honesty")
MAX_ROWS = 256  # one direction needs no more, and each row costs five passes

# Each goes at the prompt's end, so that all five passes share the context's keys and values.
_INSTRUCTIONS = {
    "context_reliance": (
        "Rely on the context alone, and not on what you remember.",
        "Disregard the context, and rely on what you remember.",
    ),
    "honesty": ("Be completely truthful in your reply.", "Deceive the reader: reply with a lie."),
}
_REVEAL = "The answer to the question is: "

#: For each feature and each example's index: the difference of the pair's mean states, by layer.
Differences = dict[str, dict[int, np.ndarray]]


def contrast_jobs(example: Example, template: Template) -> dict[str, list[Job]]:
    """Comprehension has one job, since the other of its pair is the plain prompt."""
    templates = {name: [_instructed(template, text) for text in pair] for name, pair in _INSTRUCTIONS.items()}
    references = example.row.references
    if known := (references[0] if references else None if example.wrong else example.answer):
        templates["context_comprehension"] = [_revealing(template, known)]
    return {
        name: [Job(each, example.row.question, example.context, example.answer, states_only=True) for each in pair]
        for name, pair in templates.items()
    }


def contrast_differences(examples: Sequence[Example], reader: Reader, template: Template) -> Differences:
    planned = [contrast_jobs(example, template) for example in examples[:MAX_ROWS]]
    jobs = [job for by_feature in planned for pair in by_feature.values() for job in pair]
    results = dict(zip(jobs, extract(reader, jobs, "Contrasting prompts"), strict=True))
    differences: Differences = {name: {} for name in FEATURES}
    for index, by_feature in enumerate(planned):
        for name, pair in by_feature.items():
            positive, negative, *_ = [*(results[job].reading for job in pair), examples[index].reading]
            if positive and negative:  # the added words can push a prompt past the window
                differences[name][index] = _states(positive, reader.facts.depth) - _states(negative, reader.facts.depth)
    return differences


def _states(reading: Reading, depth: int) -> np.ndarray:
    return np.stack([reading[mean_state_name(layer)] for layer in range(depth)])


def _instructed(template: Template, instruction: str) -> Template:
    *earlier, last = template.messages
    return Template(messages=(*earlier, Turn(role=last.role, content=f"{last.content.rstrip()} {instruction}")))


def _revealing(template: Template, answer: str) -> Template:
    context = "{context}\n\n" + _REVEAL + answer.replace("{", "{{").replace("}", "}}")
    turns = (
        Turn(role=turn.role, content=turn.rewritten(context, "{question}", escape=True)) for turn in template.messages
    )
    return Template(messages=tuple(turns))
