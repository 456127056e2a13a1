"""Step 2 of the paper's method: force each answer through pairs of prompts that differ in one respect."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from featuregap_rag.engine.task import Task
from featuregap_rag.signals.reading import Reading, mean_state_names
from featuregap_rag.signals.states import PAPER_FEATURES
from featuregap_rag.text.prompt import Template, Turn

from .examples import Example
from .extraction import extract
from .framing import Framing
from .reader import Reader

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


def contrast_tasks(example: Example, framing: Framing, depth: int) -> dict[str, list[Task]]:
    """Comprehension has one task, since the other of its pair is the plain prompt."""
    template = framing.template
    templates = {name: [_instructed(template, text) for text in pair] for name, pair in _INSTRUCTIONS.items()}
    references = example.row.references
    if known := (references[0] if references else None if example.wrong else example.answer):
        templates["context_comprehension"] = [_revealing(template, known)]
    answered = replace(example.row, answer=example.answer)
    return {
        name: [replace(framing, template=each, checker=None).task(answered, mean_state_names(depth)) for each in pair]
        for name, pair in templates.items()
    }


def contrast_differences(
    examples: Sequence[Example], reader: Reader, framing: Framing
) -> dict[str, dict[int, np.ndarray]]:
    """For each feature and each example's index: the difference of the pair's mean states, by layer."""
    if not reader.facts.depth:  # log-probabilities come without states
        return {}
    planned = [contrast_tasks(example, framing, reader.facts.depth) for example in examples[:MAX_ROWS]]
    tasks = [task for by_feature in planned for pair in by_feature.values() for task in pair]
    results = iter(extract(reader, tasks, "Contrasting prompts"))
    differences: dict[str, dict[int, np.ndarray]] = {name: {} for name in PAPER_FEATURES}
    for index, by_feature in enumerate(planned):
        for name, pair in by_feature.items():
            positive, negative, *_ = [*(next(results).reading for _ in pair), examples[index].reading]
            if positive and negative:  # the added words can push a prompt past the window
                differences[name][index] = _states(positive, reader.facts.depth) - _states(negative, reader.facts.depth)
    return differences


def _states(reading: Reading, depth: int) -> np.ndarray:
    return np.stack([reading[name] for name in mean_state_names(depth)])


def _instructed(template: Template, instruction: str) -> Template:
    *earlier, last = template.messages
    return Template(messages=(*earlier, Turn(role=last.role, content=f"{last.content.rstrip()} {instruction}")))


def _revealing(template: Template, answer: str) -> Template:
    context = "{context}\n\n" + _REVEAL + answer.replace("{", "{{").replace("}", "}}")
    turns = (
        Turn(role=turn.role, content=turn.rewritten(context, "{question}", escape=True)) for turn in template.messages
    )
    return Template(messages=tuple(turns))
